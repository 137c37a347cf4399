"""An advisor's work list, caseload and end-of-term counts, and their downloads."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from datetime import UTC, date, datetime
from functools import cache

from flask import Blueprint, Response, abort, g, render_template, request

from forewarn.db.advising.students import build_learner_ids_query
from forewarn.db.text_search import normalize_search_text
from forewarn.services.advising.actions import record_list_export
from forewarn.services.advising.caseload import Caseload, load_calendar
from forewarn.services.advising.course_details import load_summaries
from forewarn.services.advising.ranking import Advisee, decode_reasons
from forewarn.services.advising.term_counts import compute_term_counts, get_term_start
from forewarn.web.advising import labels
from forewarn.web.advising.context import AdvisingContext, require_advisor
from forewarn.web.context import get_database
from forewarn.web.downloads import build_csv_response
from forewarn.web.i18n import gettext as _
from forewarn.web.pagination import paginate_rows
from forewarn.web.panel.labels import format_reason
from forewarn.web.panel.lists import PAGE_SIZE

blueprint = Blueprint("lists", __name__)

CSV_HEADER = (
    *("student", "name", "email", "pattern", "status", "open_referrals", "contacted_on", "follow_up_date"),
    *("do_not_contact", "course", "course_title", "level", "reasons", "as_of", "data_problem"),
)


@blueprint.get("/", endpoint="work")
@require_advisor
def show_work_list(context: AdvisingContext) -> str:
    caseload = context.load_caseload()
    students = [student for student in caseload.students if student.group]
    page = paginate_rows(students, PAGE_SIZE)
    return render_template(
        "advising/work.html",
        caseload=caseload,
        page=page,
        summaries=load_summaries(context.connection, page.rows),
        group_counts=Counter(student.group for student in students),
        unassessed_count=sum(bool(student.unassessed_count or not student.standings) for student in caseload.students),
    )


@blueprint.get("/students", endpoint="students")
@require_advisor
def show_students(context: AdvisingContext) -> str:
    caseload = context.load_caseload()
    page = paginate_rows(_filter_students(caseload), PAGE_SIZE)
    summaries = load_summaries(context.connection, page.rows)
    return render_template("advising/students.html", caseload=caseload, page=page, summaries=summaries)


@blueprint.get("/students.csv", endpoint="export")
@require_advisor
def export_students(context: AdvisingContext) -> Response:
    caseload = context.load_caseload()
    students = _filter_students(caseload)
    record_list_export(get_database(), context.advisor, len(students))
    return build_csv_response(f"caseload-{caseload.today}.csv", CSV_HEADER, _iter_csv_rows(caseload, students))


@blueprint.get("/term", endpoint="term")
@require_advisor
def show_term_counts(context: AdvisingContext) -> Response | str:
    learner_ids = build_learner_ids_query(context.advisor.id)
    calendar = load_calendar(context.connection, learner_ids, datetime.now(UTC))
    g.zone = calendar.zone
    since, until = _parse_date("since", get_term_start(calendar)), _parse_date("until", calendar.today)
    if until < since:
        abort(400, _("Choose a last day that is not before the first."))
    counts = asdict(compute_term_counts(context.connection, learner_ids, calendar.zone, since, until))
    if "csv" in request.args:
        return build_csv_response(
            f"advising-{until}.csv", ("since", "until", *counts), [(since, until, *counts.values())]
        )
    return render_template("advising/term.html", counts=counts, since=since, until=until)


def _parse_date(name: str, default: date) -> date:
    if not request.args.get(name):
        return default
    return request.args.get(name, type=date.fromisoformat) or abort(400, _("Enter a date such as 2027-03-04."))


def _filter_students(caseload: Caseload) -> list[Advisee]:
    students = caseload.students
    if (pattern := request.args.get("pattern")) in labels.PATTERNS:
        students = [student for student in students if student.pattern == pattern]
    for term in normalize_search_text(request.args.get("search", "")).split():
        students = [
            row for row in students if term in normalize_search_text(f"{row.name} {row.number} {row.email or ''}")
        ]
    return students


def _iter_csv_rows(caseload: Caseload, students: Sequence[Advisee]) -> Iterator[Sequence[object]]:
    """A row for each student and course. A course with unreliable data has the level "unknown"."""

    @cache  # many students have identical reasons
    def format_reasons(reasons_json: str | None) -> str:
        return " | ".join(map(format_reason, decode_reasons(reasons_json)))

    for student in students:
        contacted_on = student.case.contacted_at and student.case.contacted_at.astimezone(caseload.zone).date()
        person = (
            *(student.number, student.name, student.email, student.pattern, student.status, len(student.referrals)),
            *(contacted_on, student.case.due, None if student.is_contactable else "yes"),
        )
        if not student.standings:
            yield (*person, *[None] * (len(CSV_HEADER) - len(person)))
        for row in student.list_standings():
            course, reasons = row.course, format_reasons(row.enrolment.reasons_json) if row.rank else None
            level = "unknown" if row.problem else "wrong_flag" if row.enrolment.is_wrong_flag else row.enrolment.level
            yield (
                *person,
                course.settings.key,
                course.settings.name,
                level,
                reasons,
                course.run and course.run.day,
                row.problem,
            )
