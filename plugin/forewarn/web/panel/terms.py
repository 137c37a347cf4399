"""The start and the end of a term: the choices taken from the previous term, and the final grades."""

from flask import Blueprint, abort, g, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from forewarn.errors import ForewarnError
from forewarn.services.courses import next_term
from forewarn.services.imports import final_grades
from forewarn.services.outreach import terms
from forewarn.web.i18n import gettext as _
from forewarn.web.panel.context import PanelContext, require_panel_context
from forewarn.web.panel.course_settings import handle_save_error

blueprint = Blueprint("terms", __name__, url_prefix="/settings/course")
blueprint.register_error_handler(ForewarnError, handle_save_error)
blueprint.add_app_template_global(terms.load_term_notices)


@blueprint.route("/last-term", methods=["GET", "POST"], endpoint="previous")
@require_panel_context
def edit_inheritance(panel: PanelContext) -> ResponseReturnValue:
    panel.require_instructor()
    inheritance = terms.load_inheritance(panel)
    if request.method != "POST":
        return render_template("panel/previous_term.html", inheritance=inheritance, titles=terms.load_titles(panel))
    if not inheritance:
        abort(404, _("This course has no earlier term."))
    change = next_term.restore_inheritance if "restore" in request.form else next_term.undo_inheritance
    change(panel.database, panel.course_id)
    return redirect(url_for(".previous", done="rescoring"), 303)


@blueprint.route("/final-grades", methods=["GET", "POST"], endpoint="final_grades")
@require_panel_context
def edit_final_grades(panel: PanelContext) -> ResponseReturnValue:
    panel.require_instructor()
    if panel.staff_context.staff_member.is_section_limited:
        abort(403, _("Only an instructor of the whole class can change this."))
    entry, actor = terms.find_final_grades_import(panel), panel.staff_context.staff_member.name
    if request.method != "POST":
        preview = terms.preview_final_grades(panel)
        students = terms.list_grades_to_review(panel, preview) if preview else []
        g.learner_ids = [row.student.id for row in students]  # for the audit log
        return render_template("panel/final_grades.html", preview=preview, students=students, entry=entry)
    if "undo" not in request.form:
        final_grades.import_final_grades(panel.database, [panel.course_id], actor)
    elif entry and request.form["undo"] == str(entry.id):
        final_grades.undo_final_grades(panel.database, entry, actor)
    else:
        abort(400, _("That import has been undone or replaced already. Nothing was saved."))
    return redirect(url_for(".final_grades", done="saved"), 303)
