"""Course settings for instructors. Only admins can link a course to activities, accounts and other courses."""

import msgspec
from flask import Blueprint, abort, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from forewarn.db.database import DatabaseUnavailableError
from forewarn.errors import ForewarnError
from forewarn.services.courses.assessments import TargetAssessmentError
from forewarn.services.courses.settings import CourseChangeRequest, update_course
from forewarn.services.outreach import courses, terms
from forewarn.services.scoring.gap_questions import GapUndo, answer_gap_question, build_undo_changes, list_gap_notices
from forewarn.web.course_settings.assessments import AssessmentsEditor
from forewarn.web.course_settings.forms import CourseForm
from forewarn.web.i18n import gettext as _
from forewarn.web.panel.context import PanelContext, require_panel_context
from forewarn.web.panel.forms import get_clean_form_data

blueprint = Blueprint("course_settings", __name__, url_prefix="/settings/course")
blueprint.add_app_template_global(list_gap_notices)


@blueprint.route("", methods=["GET", "POST"], endpoint="edit")
@require_panel_context
def edit_course_settings(panel: PanelContext) -> ResponseReturnValue:
    panel.require_instructor()
    course = panel.staff_context.course
    form = CourseForm(get_clean_form_data(), course, courses.load_assessment_configs(panel))
    if request.method == "POST" and form.validate():
        update_course(panel.database, CourseChangeRequest(course.key, form.to_settings()))
        return redirect(url_for(".edit", done="saved"), 303)
    earlier, inheritance = courses.find_previous_offering(panel), terms.load_inheritance(panel)
    page = render_template("panel/course_settings.html", form=form, earlier=earlier, inheritance=inheritance)
    return page, 422 if form.errors else 200


@blueprint.post("/copy", endpoint="copy")
@require_panel_context
def copy_previous_term(panel: PanelContext) -> ResponseReturnValue:
    panel.require_instructor()
    source = courses.find_previous_offering(panel) or abort(404, _("This course has no earlier term."))
    change = CourseChangeRequest(panel.staff_context.course.key, copy_from=source.settings.key)
    plan = update_course(panel.database, change)
    return redirect(url_for(".assessments", done="saved", unmatched=plan.unmatched_count or None), 303)


@blueprint.post("/gap", endpoint="gap")
@require_panel_context
def submit_gap_answer(panel: PanelContext) -> ResponseReturnValue:
    panel.require_instructor()
    course = panel.staff_context.course
    notices = list_gap_notices(course, panel.staff_context.run)
    questions = {f"{question.key}:{question.first_day}": question for _warning, question in notices if question}
    question = questions.get(request.form.get("question", ""))
    if not (question and (answer := request.form.get("answer")) in question.answers):
        abort(409, _("That question has been answered, or no longer applies. Nothing was saved."))
    undo = answer_gap_question(panel.database, course, question, answer)
    result = "saved" if answer == "ended" else "rescoring"
    return redirect(url_for("panel.lists.work", done=result, undo=msgspec.json.encode(undo).decode()), 303)


@blueprint.post("/gap/undo", endpoint="undo_gap")
@require_panel_context
def undo_gap_answer(panel: PanelContext) -> ResponseReturnValue:
    panel.require_instructor()
    course = panel.staff_context.course
    try:
        changes = build_undo_changes(course, msgspec.json.decode(request.form.get("undo", ""), type=GapUndo))
    except msgspec.DecodeError:
        changes = {}
    if not changes:
        abort(409, _("That answer has been undone or changed already. Nothing was saved."))
    update_course(panel.database, CourseChangeRequest(course.key, changes))
    return redirect(url_for("panel.lists.work", done="rescoring"), 303)


@blueprint.route("/assessments", methods=["GET", "POST"], endpoint="assessments")
@require_panel_context
def edit_assessments(panel: PanelContext) -> ResponseReturnValue:
    panel.require_instructor()
    form_data, error = get_clean_form_data(), None
    editor = AssessmentsEditor(courses.load_assessment_catalog(panel), form_data)
    try:
        if request.method == "POST" and editor.save(panel.database):
            return redirect(url_for(".assessments", done="saved", page=request.args.get("page")), 303)
    except TargetAssessmentError:
        error = _("Performance risk is aimed at that assessment: change this in the course's settings first.")
    return render_template("setup/assessments.html", work=editor, problem=error), 422 if form_data else 200


@blueprint.errorhandler(ForewarnError)
def handle_save_error(error: ForewarnError) -> ResponseReturnValue:
    """A fallback: the forms report the expected errors with translated messages."""
    status = 503 if isinstance(error, DatabaseUnavailableError) else 422
    message = _("Nothing was saved. Please try again in a minute.") if status == 503 else str(error)
    return render_template("panel/refused.html", message=message), status
