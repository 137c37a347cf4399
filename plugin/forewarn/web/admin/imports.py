"""The list of imports, and the page that previews and confirms an undo."""

from flask import Blueprint, Response, render_template, request

from forewarn.db.courses.setup import MAX_ID
from forewarn.services.imports.entries import list_imports
from forewarn.services.imports.undo import commit_undo, preview_undo
from forewarn.web.admin.audit import get_admin_actor
from forewarn.web.admin.helpers import redirect_to, report_errors
from forewarn.web.context import get_database
from forewarn.web.pagination import DEFAULT_PAGE_SIZE

blueprint = Blueprint("imports", __name__, url_prefix="/imports")


@blueprint.get("", endpoint="listing")
def show_imports() -> str:
    course_key, page_number = request.args.get("course"), min(max(1, request.args.get("page", 1, int)), MAX_ID)
    entries = []
    with report_errors():
        entries = list_imports(get_database(), course_key, DEFAULT_PAGE_SIZE + 1, (page_number - 1) * DEFAULT_PAGE_SIZE)
    page = {"entries": entries[:DEFAULT_PAGE_SIZE], "has_more": len(entries) > DEFAULT_PAGE_SIZE}
    return render_template("admin/imports.html", course_key=course_key, page_number=page_number, **page)


@blueprint.route("/<int:import_id>/undo", methods=["GET", "POST"], endpoint="undo")
def undo_import(import_id: int) -> Response | str:
    with report_errors():
        plan = preview_undo(get_database(), import_id)
        if request.method != "POST":
            return render_template("admin/import_undo.html", entry=plan.entry, difference=plan.difference)
        commit_undo(get_database(), plan, get_admin_actor().key)
        notice = f"Undid import {import_id}. {plan.difference.format_summary()} A running course is scored again."
        return redirect_to("admin.uploads.choose", notice, course_id=plan.entry.course_id)
    return redirect_to(".listing")
