"""Previews and imports the final grades of finished courses in bulk."""

from flask import Blueprint, Response, render_template, request

from forewarn.services.imports import final_grades
from forewarn.services.imports.difference import format_count
from forewarn.web.admin.audit import get_admin_actor
from forewarn.web.admin.helpers import add_notice, redirect_to, report_errors
from forewarn.web.context import get_database
from forewarn.web.pagination import paginate_rows

blueprint = Blueprint("final_grades", __name__, url_prefix="/final-grades")

PAGE_SIZE = 100


@blueprint.route("", methods=["GET", "POST"], endpoint="listing")
def edit_final_grades() -> Response | str:
    offers = final_grades.list_offered_courses(get_database())
    if request.method != "POST":
        page = paginate_rows(offers, PAGE_SIZE)
        previews = final_grades.preview_courses(get_database(), page.rows)
        return render_template("admin/final_grades.html", result_page=page, previews=previews)
    keys = set(request.form.getlist("course"))
    course_ids = [course.id for course, _ in offers if course.settings.key in keys]
    if not keys or len(course_ids) < len(keys):
        add_notice("Nothing was imported: tick at least one course, and only courses that are still listed.", "bad")
        return redirect_to(".listing")
    with report_errors():
        count = final_grades.import_final_grades(get_database(), course_ids, get_admin_actor().key)
        summary = f"Imported {format_count(count, 'outcome')} of {format_count(len(course_ids), 'course')}."
        add_notice(f"{summary} The Imports page can undo each course's.")
    return redirect_to(".listing")
