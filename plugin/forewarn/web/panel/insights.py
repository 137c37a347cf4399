"""The Insights pages: the studies, their reports, and the findings for each student."""

from collections.abc import Sequence
from datetime import UTC, datetime

import msgspec
from flask import Blueprint, abort, g, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from forewarn.common.i18n import parse_locale
from forewarn.common.localizer import Localizer
from forewarn.db.courses.catalog import get_course_by_id
from forewarn.db.outreach.class_list import Student, StudentFilter, StudentRow
from forewarn.db.scoring import studies
from forewarn.services.studies.live import OpenAttempt, load_open_attempts
from forewarn.services.studies.panel import InvalidTaskSettingsError, request_study, save_task_settings
from forewarn.services.studies.registry import STUDIES, build_study_report, summarize_study_result
from forewarn.services.studies.reports.common import describe_term, round_to_tenths
from forewarn.services.studies.reports.types import Result, StudySummary
from forewarn.services.studies.types import ClassFindings, LearnerFindings
from forewarn.web.context import get_app_context
from forewarn.web.i18n import gettext
from forewarn.web.panel import forms, insights_form, lists
from forewarn.web.panel.context import PanelContext, require_panel_context

blueprint = Blueprint("insights", __name__, url_prefix="/insights")
blueprint.add_app_template_filter(round_to_tenths, "tenths")


@blueprint.get("", endpoint="page")
@require_panel_context
def show_insights(panel: PanelContext) -> str:
    context = {"findings": _load_class_findings(panel), "studies": _list_visible_studies(panel)}
    return render_template("insights/page.html", **context, attempts=_list_open_attempts(panel))


@blueprint.post("", endpoint="start")
@require_panel_context
def start_study(panel: PanelContext) -> ResponseReturnValue:
    _require_whole_class(panel)
    name, subject = request.form.get("study", ""), request.form.get("subject", "")
    if name not in STUDIES or subject not in STUDIES[name].list_subjects(_load_findings_or_empty(panel)):
        abort(400, gettext("The form was incomplete. Go back, reload the page and try again."))
    request_study(get_app_context().database, panel.course_id, name, subject)
    return redirect(url_for(".page", _anchor=name), 303)


@blueprint.get("/studies/<int:number>", endpoint="report")
@require_panel_context
def show_study_report(panel: PanelContext, number: int) -> ResponseReturnValue:
    study = _get_study_or_404(panel, number)
    if not (result := _load_result(panel, study, _load_findings_or_empty(panel))):
        return redirect(url_for(".page", _anchor=study.name), 303)
    localizer = _get_localizer()
    context = {"report": build_study_report(result, localizer), "term": describe_term(result, localizer)}
    return render_template("insights/report.html", **context, study=study, localizer=localizer)


@blueprint.get("/studies/<int:number>/state", endpoint="state")
@require_panel_context
def show_study_state(panel: PanelContext, number: int) -> str:
    study = _get_study_or_404(panel, number)
    return render_template("insights/state.html", study=study, findings=_load_findings_or_empty(panel))


@blueprint.get("/live", endpoint="live")
@require_panel_context
def show_live_attempts(panel: PanelContext) -> str:
    return render_template("insights/live.html", attempts=_list_open_attempts(panel))


@blueprint.get("/students", endpoint="students")
@require_panel_context
def show_student_findings(panel: PanelContext) -> str:
    sort_keys = studies.load_urgency_sort_keys(panel.connection, panel.course_id)
    students = sorted(panel.find_students(StudentFilter(), StudentRow), key=lambda student: sort_keys[student.id])
    page = lists.paginate_students(panel, students)
    rows = list(zip(page.rows, _load_learner_findings(panel, page.rows), strict=True))
    return render_template("insights/students.html", findings=_load_class_findings(panel), rows=rows, page=page)


@blueprint.route("/task", methods=["GET", "POST"], endpoint="task")
@require_panel_context
def edit_task(panel: PanelContext) -> ResponseReturnValue:
    panel.require_instructor()
    _require_whole_class(panel)
    findings, item = _load_class_findings(panel), request.args.get("item", "")
    if not findings or item not in findings.tasks:
        abort(404, gettext("That task is not in this course."))
    task, settings = findings.tasks[item], panel.staff_context.course.studies.get_task_settings(item)
    form = insights_form.TaskForm(forms.get_clean_form_data(), settings, task.actions)
    if request.method == "POST" and form.validate():
        try:
            save_task_settings(get_app_context().database, panel.course_id, form.task)
        except InvalidTaskSettingsError as error:
            abort(400, str(error))
        return redirect(url_for(".page", done="saved"), 303)
    return render_template("insights/task.html", form=form, task=task), 422 if form.errors else 200


@blueprint.app_template_global()
def load_student_insights(student: Student) -> tuple[ClassFindings | None, LearnerFindings]:
    """Called by insights/student.html, which the student's page includes."""
    return _load_class_findings(g.panel), _load_learner_findings(g.panel, [student])[0]


@blueprint.app_template_global()
def summarize_study(study: studies.StoredStudy, findings: ClassFindings) -> tuple[StudySummary, str]:
    """Called by insights/state.html. Also returns the term that the result describes, if it is an earlier one."""
    result, localizer = _load_result(g.panel, study, findings), _get_localizer()
    is_earlier = result["course"] != g.panel.staff_context.course.key
    return summarize_study_result(result, localizer), describe_term(result, localizer) if is_earlier else ""


def _get_localizer() -> Localizer:
    return Localizer(parse_locale(g.get("locale")))


def _load_result(panel: PanelContext, study: studies.StoredStudy, findings: ClassFindings) -> Result:
    """Adds the task's live windows while the course is running. Empty if the study has no result."""
    result: Result = studies.load_study_result(panel.connection, study) or {}
    if result and study.name == "task" and panel.staff_context.course.is_running(findings.day):
        windows = findings.live_windows.get(study.subject, [])
        result["live_windows"] = [{window.unit: window.size, "auc": window.auc} for window in windows]
    return result


def _require_whole_class(panel: PanelContext) -> None:
    if panel.staff_context.staff_member.is_section_limited:
        abort(403, gettext("Studies cover the whole class, and you can see only some sections."))


def _load_class_findings(panel: PanelContext) -> ClassFindings | None:
    body = studies.load_class_findings(panel.connection, panel.course_id)
    return msgspec.convert(body, ClassFindings) if body else None


def _load_findings_or_empty(panel: PanelContext) -> ClassFindings:
    return _load_class_findings(panel) or ClassFindings(day=panel.staff_context.today)


def _load_learner_findings(panel: PanelContext, students: Sequence[Student]) -> list[LearnerFindings]:
    learner_ids = [student.id for student in students]
    bodies = studies.load_learner_findings(panel.connection, panel.course_id, learner_ids)
    return [msgspec.convert(bodies.get(learner_id, {}), LearnerFindings) for learner_id in learner_ids]


def _list_visible_studies(panel: PanelContext) -> list[studies.StoredStudy]:
    if panel.staff_context.staff_member.is_section_limited:
        return []
    return studies.list_studies(panel.connection, panel.course_id)


def _get_study_or_404(panel: PanelContext, study_id: int) -> studies.StoredStudy:
    _require_whole_class(panel)
    match = next((study for study in _list_visible_studies(panel) if study.id == study_id), None)
    return match or abort(404, gettext("That study is not in this course."))


def _list_open_attempts(panel: PanelContext) -> list[tuple[Student, OpenAttempt]]:
    course = get_course_by_id(panel.connection, panel.course_id)
    attempts = load_open_attempts(panel.connection, course, datetime.now(UTC))
    keys = {attempt.learner for attempt in attempts}
    students = panel.find_students(StudentFilter(keys=keys), Student) if keys else []
    by_key = {student.key: student for student in students}
    return [(by_key[attempt.learner], attempt) for attempt in attempts if attempt.learner in by_key]
