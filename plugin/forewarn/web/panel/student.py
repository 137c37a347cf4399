"""The student page, its case forms, and the advisor summary."""

from datetime import UTC, datetime
from typing import Any

from flask import Blueprint, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from forewarn.analytics.forecast import RANGE_COVERAGE
from forewarn.analytics.types import RISKS
from forewarn.db.advising.advisors import load_advisors
from forewarn.db.outreach.class_list import Student
from forewarn.services.outreach import cases
from forewarn.services.outreach.contacts import load_recent_outside_contacts
from forewarn.services.outreach.referral_routing import load_latest_routes
from forewarn.web.panel import charts, filters, student_summary
from forewarn.web.panel.case_forms import build_case_forms
from forewarn.web.panel.context import PanelContext, require_panel_context
from forewarn.web.panel.forms import compute_submission_key

blueprint = Blueprint("student", __name__, url_prefix="/students")


@blueprint.route("/<int:number>", methods=["GET", "POST"], endpoint="page")
@require_panel_context
def show_student(panel: PanelContext, number: int) -> ResponseReturnValue:
    (student,) = panel.get_students_or_404([number])
    action, forms = request.form.get("action"), build_case_forms(panel, student)
    if request.method == "POST" and (update := forms.parse_update(action)):
        cases.update_cases(panel, [student], compute_submission_key(), update)
        done = {"extend": "rescoring", "withdraw": "rescoring", "cancel": None, "refer": None}.get(
            action or "", "saved"
        )
        anchor = {"cancel": "history", "refer": "referral"}.get(action or "")  # these sections show the outcome
        return redirect(url_for(".page", number=number, done=done, _anchor=anchor), 303)
    connection, course_id = panel.connection, panel.course_id
    context = {
        "route": load_latest_routes(connection, course_id, [number]).get(number),
        "advisors": load_advisors(connection, [number])[number],
        "outside_contact": load_recent_outside_contacts(connection, course_id, [number]).get(number),
    }
    page = _render_student("panel/student.html", panel, student, **context, **vars(forms))
    return page, 422 if request.method == "POST" else 200


@blueprint.get("/<int:number>/summary", endpoint="summary")
@require_panel_context
def show_advisor_summary(panel: PanelContext, number: int) -> str:
    (student,) = panel.get_students_or_404([number])
    cases.record_summary_export(panel, student)
    return _render_student("panel/summary.html", panel, student)


@blueprint.post("/chosen", endpoint="chosen")
@require_panel_context
def apply_bulk_action(panel: PanelContext) -> ResponseReturnValue:
    """Applies `action` to the students selected in a list, and redirects back to that list."""
    students, action = panel.get_selected_students(), request.form.get("action")
    list_endpoint = "panel.lists.students" if request.form.get("list") == "students" else "panel.lists.work"
    params: dict[str, Any] = filters.get_filter_params()
    if not students:
        return redirect(url_for(list_endpoint, done="nobody", **params), 303)
    if action == "write":
        return redirect(url_for("panel.contact.write", student=[student.id for student in students]), 303)
    loaded_at = request.form.get("loaded_at", type=datetime.fromisoformat)
    targets = students
    if action == "resolve" and loaded_at:  # resolving would clear a follow-up date that the list did not show
        targets = cases.exclude_changed_cases(panel, students, loaded_at.replace(tzinfo=UTC))
    cases.update_cases(panel, targets, compute_submission_key(), lambda editor: editor.apply_bulk_action(action))
    return redirect(url_for(list_endpoint, done="saved" if targets == students else "skipped", **params), 303)


def _render_student(template: str, panel: PanelContext, student: Student, **context: object) -> str:
    course, summary = panel.staff_context.course, panel.load_learner_summaries([student]).get(student.id)
    entries, history = panel.list_case_entries([student]), panel.load_risk_history(student)
    weeks = student_summary.summarize_weekly_activity(panel.class_summary, summary)
    contact_days = [course.to_local_date(entry.at) for entry in entries if entry.is_contact]
    return render_template(
        template,
        student=student,
        learner_summary=summary,
        may_be_active_later=summary and student_summary.has_unknown_days_since(course, summary, summary.last_active),
        since_contact=student_summary.summarize_since_contact(panel.staff_context, student, summary),
        entries=entries,
        range_coverage=RANGE_COVERAGE,
        coursework=student_summary.list_coursework(panel.class_summary, summary),
        weeks=weeks,
        activity_chart=weeks and charts.plot_student_activity(course, panel.class_summary, weeks, contact_days),
        history=history,
        risk_charts={risk: charts.plot_risk_history(history, risk) for risk in RISKS} if history else {},
        **context,
    )
