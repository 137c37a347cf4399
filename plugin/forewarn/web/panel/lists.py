"""The work list, the student list and its CSV export."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

from flask import Blueprint, Response, render_template

from forewarn.db.outreach.class_list import Student, StudentFilter, StudentRow
from forewarn.services.outreach import team, worklist
from forewarn.services.outreach.contacts import load_recent_outside_contacts
from forewarn.services.outreach.referral_routing import load_latest_routes
from forewarn.web.i18n import gettext as _
from forewarn.web.pagination import ResultPage, paginate_rows
from forewarn.web.panel import forms, labels, student_summary
from forewarn.web.panel.class_csv import StudentExportRow, build_class_download
from forewarn.web.panel.context import PanelContext, require_panel_context
from forewarn.web.panel.filters import STRUGGLING_REASON, build_student_filter, get_filter_params

blueprint = Blueprint("lists", __name__)

PAGE_SIZE = 25


@blueprint.get("/", endpoint="work")
@require_panel_context
def show_work_list(panel: PanelContext) -> str:
    params = {name: value for name, value in get_filter_params().items() if name in ("section", "owner")}
    params = {"owner": "free"} | params
    criteria = build_student_filter(panel, params)
    work_list = worklist.load_panel_work_list(panel, criteria)
    students = [student for group in work_list.groups.values() for student in group]
    is_anyone_low = is_class_empty = False
    if not students and not work_list.overflow_count:  # these select the empty-state message
        is_anyone_low = bool(panel.find_students(replace(criteria, levels=("low",)), StudentRow))
        is_class_empty = not is_anyone_low and not panel.find_students(StudentFilter(), StudentRow)
    context = {"work_list": work_list, "is_anyone_low": is_anyone_low, "is_class_empty": is_class_empty}
    return _render_student_list("panel/work.html", panel, students, filters=params, **context)


@blueprint.get("/students", endpoint="students")
@require_panel_context
def show_students(panel: PanelContext) -> str:
    params = get_filter_params()
    rows = panel.find_students(build_student_filter(panel, params), StudentRow, params.get("sort", "need"))
    page, level_counts = paginate_students(panel, rows), Counter(row.level for row in rows)
    reasons = dict(labels.REASONS)
    if panel.class_summary.has_engagement_scores or params.get("reason") == STRUGGLING_REASON:
        reasons[STRUGGLING_REASON] = _("Working hard, scoring low")
    statuses = {name: labels.STATUSES[name] for name in worklist.STATUS_FILTERS}
    context = {"level_counts": level_counts, "page": page, "reasons": reasons, "statuses": statuses}
    return _render_student_list("panel/students.html", panel, page.rows, filters=params, **context)


def paginate_students(panel: PanelContext, rows: Sequence[StudentRow]) -> ResultPage[Student]:
    page = paginate_rows(rows, PAGE_SIZE)
    return ResultPage(panel.load_student_details(page.rows), page.number, page.page_count, page.total_count)


def _render_student_list(template: str, panel: PanelContext, students: Sequence[Student], **context: object) -> str:
    summaries = panel.load_learner_summaries(students)
    context["summaries"] = summaries
    context["since_contact"] = {
        student.id: student_summary.summarize_since_contact(panel.staff_context, student, summaries.get(student.id))
        for student in students
    }
    learner_ids = [student.id for student in students]
    context["routes"] = load_latest_routes(panel.connection, panel.course_id, learner_ids)
    context["outside_contacts"] = load_recent_outside_contacts(panel.connection, panel.course_id, learner_ids)
    context["loaded_at"] = datetime.now(UTC).isoformat()
    return render_template(template, students=students, idempotency_key=forms.generate_idempotency_key(), **context)


@blueprint.get("/students.csv", endpoint="export")
@require_panel_context
def export_students(panel: PanelContext) -> Response:
    params = get_filter_params()
    rows = panel.find_students(build_student_filter(panel, params), StudentExportRow, params.get("sort", "need"))
    team.record_list_export(panel, len(rows))
    return build_class_download(panel, rows)
