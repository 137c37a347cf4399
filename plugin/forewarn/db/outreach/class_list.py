"""One course's students. `_build_students_query` limits every query here to a staff member's scope."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa

from forewarn.analytics.types import Level, Reason
from forewarn.db.courses.catalog import build_roster_filter
from forewarn.db.outreach import statuses
from forewarn.db.outreach.statuses import earlier_predictions, latest_predictions
from forewarn.db.privacy.restrictions import EXCLUDED_IDS_QUERY
from forewarn.db.tables.courses import batches, courses, enrolments, learners, staff
from forewarn.db.tables.outreach import cases
from forewarn.db.text_search import build_normalized_column, normalize_search_text

type _Query = sa.Select[*tuple[Any, ...]]

NO_RUN_ID = 0  # not None: for `run_id IS NULL`, SQLite scans all predictions once per student

_learner_key = sa.select(learners.c.key).where(learners.c.id == enrolments.c.learner_id).scalar_subquery()
_display_name = sa.func.coalesce(sa.func.nullif(enrolments.c.name, ""), _learner_key, type_=sa.Text)
_search_text = _display_name + " " + _learner_key + " " + sa.func.coalesce(enrolments.c.email, "")

_LEVEL_COLUMNS = ("level", "engagement_level", "performance_level")
STUDENT_COLUMNS: dict[str, Any] = {
    **dict(cases.c.items()),
    **dict(latest_predictions.c.items()),
    **dict(enrolments.c.items()),
    **{name: sa.func.coalesce(latest_predictions.c[name], "unknown") for name in _LEVEL_COLUMNS},
    "id": enrolments.c.learner_id,
    "key": _learner_key,
    "name": _display_name,
    "status": statuses.STATUS_EXPRESSION,
    "state": statuses.STATE_EXPRESSION,
    "contacted_at": statuses.CONTACTED_AT_EXPRESSION,
    "has_waiting_mail": statuses.has_waiting_mail,
    "trend": statuses.TREND_EXPRESSION,
    "reasons_json": sa.cast(latest_predictions.c.reasons, sa.Text),
    "no_contact_anywhere": statuses.no_contact_anywhere,
}


@dataclass(frozen=True, kw_only=True)
class StudentScope:
    course_id: int
    sections: Collection[str] | None  # visible values of the roster's `section` column; None means all
    sections_by_owner: Mapping[str, Collection[str]]  # the same for each section-limited staff member, by key
    enrolled_at: datetime
    today: date
    run_id: int
    earlier_run_id: int


@dataclass(frozen=True, kw_only=True)
class StudentFilter:
    """A field that is None does not filter."""

    ids: Collection[int] | None = None
    keys: Collection[str] | None = None
    search: str = ""
    sections: Collection[str] | None = None
    levels: Collection[str] | None = None
    reason: str | None = None
    statuses: Collection[str] | None = None
    owners: Collection[str] | None = None  # "" matches students without an owner
    include_non_students: bool = False
    exclude_low_risk: bool = False  # omits students with a low level and no case


class StudentRow(msgspec.Struct, frozen=True, array_like=True):
    """The minimal projection. Subclasses add fields named in STUDENT_COLUMNS, and only those columns are selected."""

    id: int
    level: Level


class Student(StudentRow, frozen=True):
    key: str
    name: str
    email: str | None
    section: str | None
    status: str
    engagement_level: Level
    performance_level: Level
    trend: str | None  # relative to the level one week earlier
    engagement_risk: float | None
    performance_risk: float | None
    engagement_score: float | None
    reasons: tuple[Reason, ...] | None
    state: str | None
    owner: str | None
    due: date | None
    contacted_at: datetime | None
    undelivered: bool | None
    has_waiting_mail: bool
    pause: str | None
    pause_until: date | None
    help_requested_at: datetime | None
    no_contact: bool | None  # set by this course's staff
    no_contact_anywhere: bool  # set by an admin

    @property
    def is_contactable(self) -> bool:
        return not (self.no_contact or self.no_contact_anywhere)


class StudentCount(NamedTuple):
    status: str
    level: Level
    student_count: int


def load_roster_sections(connection: sa.Connection, course_ids: Collection[int]) -> dict[int, list[str]]:
    query = (
        sa.select(batches.c.course_id, enrolments.c.section)
        .distinct()
        .join_from(batches, enrolments, enrolments.c.batch_id == batches.c.id)
        .where(batches.c.course_id.in_(course_ids), batches.c.part == "roster", enrolments.c.section != "")
    )
    sections: dict[int, list[str]] = {course_id: [] for course_id in course_ids}
    for course_id, section in connection.execute(query):
        sections[course_id].append(section)
    return sections


def count_students(
    connection: sa.Connection, scopes: Sequence[StudentScope], criteria: StudentFilter
) -> dict[int, list[StudentCount]]:
    """Counts by course id, in one query. SQLite accepts at most 500 `scopes`."""
    counts: dict[int, list[StudentCount]] = {scope.course_id: [] for scope in scopes}
    if not scopes:
        return counts
    rows = sa.union_all(
        *(
            _build_students_query(scope, criteria).add_columns(
                sa.literal(scope.course_id).label("course_id"),
                statuses.build_status_expression(scope.today).label("status"),
                STUDENT_COLUMNS["level"].label("level"),
            )
            for scope in scopes
        )
    ).subquery()
    query = sa.select(*rows.c, sa.func.count()).group_by(*rows.c)
    for course_id, *values in _execute_without_nestloop(connection, query, {}):
        counts[course_id].append(StudentCount(*values))
    return counts


def find_students[R: StudentRow](
    connection: sa.Connection, scope: StudentScope, criteria: StudentFilter, row_type: type[R], sort: str = "need"
) -> list[R]:
    """To list a whole class, pass a narrow `row_type` and call `load_student_details` for the rows displayed."""
    fields, terms = row_type.__struct_fields__, normalize_search_text(criteria.search).split()
    columns = STUDENT_COLUMNS | {"owner": _build_owner_column(scope)}
    query = _build_students_query(scope, criteria).add_columns(*(columns[name].label(name) for name in fields))
    query = query.order_by(*_build_order_by(connection, sort), enrolments.c.learner_id)
    if criteria.reason:
        query = query.where(_build_reason_filter(connection, criteria.reason))
    if terms:
        query = query.add_columns(_search_text)
    rows = list(map(tuple, _execute_without_nestloop(connection, query, {"today": scope.today})))
    if terms:  # filtered in Python, because PostgreSQL's lower() may handle only ASCII
        rows = [row for row in rows if all(map(normalize_search_text(row[-1]).__contains__, terms))]
    students: list[R] = msgspec.convert(rows, list[row_type])  # type: ignore[valid-type]
    return students


def load_student_details(connection: sa.Connection, scope: StudentScope, rows: Sequence[StudentRow]) -> list[Student]:
    """Loads all fields, preserving the order of `rows`, which must come from the same transaction."""
    criteria = StudentFilter(ids=[row.id for row in rows], include_non_students=True)
    students_by_id = {student.id: student for student in find_students(connection, scope, criteria, Student)}
    return [students_by_id[row.id] for row in rows]


def _execute_without_nestloop(connection: sa.Connection, query: _Query, parameters: dict[str, Any]) -> Sequence[Any]:
    """PostgreSQL estimates one row for a run or roster newer than its statistics, and picks a quadratic join."""
    if connection.dialect.name == "sqlite":
        return connection.execute(query, parameters).all()
    connection.exec_driver_sql("SET LOCAL enable_nestloop = off")
    rows = connection.execute(query, parameters).all()
    connection.exec_driver_sql("SET LOCAL enable_nestloop TO DEFAULT")
    return rows


def build_enrolments_query(
    source: sa.FromClause,
    course_id: int | sa.ColumnElement[int],
    run_id: int | sa.ColumnElement[int],
    earlier_run_id: int | sa.ColumnElement[int],
    enrolled_at: datetime | sa.ColumnElement[datetime],
) -> _Query:
    """Joins `source`, which includes `enrolments`, to the tables of STUDENT_COLUMNS. The caller selects the roster."""
    learner_id, latest, earlier = enrolments.c.learner_id, latest_predictions.c, earlier_predictions.c
    return (
        sa.select()
        .select_from(source)
        .outerjoin(latest_predictions, (latest.run_id == run_id) & (latest.learner_id == learner_id))
        .outerjoin(cases, (cases.c.course_id == course_id) & (cases.c.learner_id == learner_id))
        .outerjoin(earlier_predictions, (earlier.run_id == earlier_run_id) & (earlier.learner_id == learner_id))
        .where(
            learner_id.not_in(EXCLUDED_IDS_QUERY),
            sa.or_(enrolments.c.joined.is_(None), enrolments.c.joined < enrolled_at),
            sa.or_(enrolments.c.left.is_(None), enrolments.c.left >= enrolled_at),
        )
    )


def _build_students_query(scope: StudentScope, criteria: StudentFilter) -> _Query:
    learner_id = enrolments.c.learner_id
    is_student = learner_id.not_in(_build_staff_ids_query(scope.course_id))
    query = build_enrolments_query(enrolments, scope.course_id, scope.run_id, scope.earlier_run_id, scope.enrolled_at)
    query = query.where(
        build_roster_filter(scope.course_id),
        is_student | (cases.c.pause == "not_student") if criteria.include_non_students else is_student,
    )
    for column, allowed_values in (
        (enrolments.c.section, scope.sections),
        (enrolments.c.section, criteria.sections),
        (learner_id, criteria.ids),
        (_learner_key, criteria.keys),
        (STUDENT_COLUMNS["level"], criteria.levels),
        (STUDENT_COLUMNS["status"], criteria.statuses),
    ):
        if allowed_values is not None:
            query = query.where(column.in_(list(allowed_values)))
    if criteria.owners is not None:
        is_match: sa.ColumnElement[bool] = sa.func.coalesce(_build_owner_column(scope), "").in_(list(criteria.owners))
        # A request for help is on every colleague's list, since the case's owner may be absent.
        query = query.where(is_match | cases.c.help_requested_at.is_not(None) if "" in criteria.owners else is_match)
    if criteria.exclude_low_risk:
        query = query.where((STUDENT_COLUMNS["level"] != "low") | cases.c.learner_id.is_not(None))
    return query


def _build_owner_column(scope: StudentScope) -> sa.ColumnElement[str]:
    """NULL while the owner cannot see the student's section, so that the case is on the other staff's lists."""
    section = sa.func.coalesce(enrolments.c.section, "")
    is_hidden = (
        (cases.c.owner == key) & section.not_in(list(sections)) for key, sections in scope.sections_by_owner.items()
    )
    return sa.case((sa.or_(sa.false(), *is_hidden), sa.null()), else_=cases.c.owner)


def _build_reason_filter(connection: sa.Connection, code: str) -> sa.Exists:
    """Matches if the latest prediction's `reasons` array has an element with that `code`."""
    expand_array = sa.func.json_each if connection.dialect.name == "sqlite" else sa.func.json_array_elements
    reasons = expand_array(latest_predictions.c.reasons).table_valued(sa.column("value", sa.JSON))
    return sa.exists().select_from(reasons).where(reasons.c.value["code"].as_string() == code)


def _build_staff_ids_query(course_id: int) -> sa.Select[int]:
    realm = sa.select(courses.c.realm).filter_by(id=course_id).scalar_subquery()
    learner_id = sa.select(learners.c.id).filter_by(realm=realm, key=staff.c.key).scalar_subquery()
    return sa.select(learner_id).where(staff.c.course_id == course_id, learner_id.is_not(None))


def _build_order_by(connection: sa.Connection, sort: str) -> list[Any]:
    match sort:
        case "name":
            return [build_normalized_column(connection, _display_name)]
        case "engagement" | "performance":
            return _build_severity_order(f"{sort}_level", f"{sort}_risk")
        case "due":
            return [cases.c.due.nulls_last(), *_build_severity_order("level", "need")]
        case _:
            return _build_severity_order("level", "need")


def _build_severity_order(level_column: str, score_column: str) -> list[Any]:
    level_index = sa.case({"high": 0, "medium": 1, "low": 3}, value=latest_predictions.c[level_column], else_=2)
    return [level_index, latest_predictions.c[score_column].desc().nulls_last()]
