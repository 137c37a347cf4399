"""Reads one page of each API resource from one snapshot, within a token's scope."""

from collections.abc import Iterable
from datetime import UTC, date, datetime
from gettext import NullTranslations
from typing import Any

from forewarn.analytics.risk.reason_messages import format_reason
from forewarn.analytics.types import Level, Reason
from forewarn.common.text import replace_nul
from forewarn.db.api import level_changes, scopes
from forewarn.db.api.enrolments import EnrolmentFilter, EnrolmentRow
from forewarn.db.api.published_runs import PublishedRun, load_published_runs
from forewarn.db.api.tokens import ApiToken
from forewarn.db.courses.catalog import StoredCourse
from forewarn.db.database import Connection, Database
from forewarn.db.scoring.risk_export import load_student_numbers
from forewarn.errors import ForewarnError
from forewarn.services.api import schemas
from forewarn.services.api.students import Enrolment, load_enrolment_page, parse_cursor

_ENGLISH = NullTranslations()


class UnknownCourseError(ForewarnError):
    """The course does not exist or is outside the token's scope, which a client must not be able to tell apart."""


class UnknownCursorError(ForewarnError):
    """This database did not issue the cursor."""


class _StudentRow(EnrolmentRow, frozen=True):
    key: str
    no_contact: bool | None
    no_contact_anywhere: bool

    @property
    def is_contactable(self) -> bool:
        return not (self.no_contact or self.no_contact_anywhere)


class _RiskRow(_StudentRow, frozen=True):
    performance_level: Level
    engagement_level: Level
    performance_risk: float | None
    engagement_risk: float | None
    engagement_score: float | None
    reasons: tuple[Reason, ...] | None


class _CaseRow(_StudentRow, frozen=True):
    state: Any
    status: str
    due: date | None
    contacted_at: datetime | None


def load_course_page(database: Database, token: ApiToken, query: schemas.PageQuery) -> schemas.CoursePage:
    now, min_id = datetime.now(UTC), parse_cursor(query.cursor)[0]
    with database.begin_read() as connection:
        scope = _get_scope(connection, token, query.course or None)
        courses = scopes.list_scope_courses(connection, scope, min_id, query.limit + 1)
        published_runs = load_published_runs(connection, courses, now)
    items = [_build_course(course, published_runs[course.id], now) for course in courses[: query.limit]]
    return schemas.CoursePage(items, f"{courses[-1].id}-0" if len(courses) > query.limit else None)


def load_risk_page(database: Database, token: ApiToken, query: schemas.RiskQuery) -> schemas.RiskPage:
    with database.begin_read() as connection:
        scope = _get_scope(connection, token, query.course or None)
        criteria = EnrolmentFilter(
            after=parse_cursor(query.cursor), learner_ids=scope.learner_ids, level=query.level or None
        )
        rows, next_cursor = load_enrolment_page(connection, scope, criteria, _RiskRow, query.limit)
        numbers = load_student_numbers(connection, {row.student.id for row in rows})
    return schemas.RiskPage([_build_risk(row, numbers[row.student.id]) for row in rows], next_cursor)


def load_case_page(database: Database, token: ApiToken, query: schemas.PageQuery) -> schemas.CasePage:
    with database.begin_read() as connection:
        scope = _get_scope(connection, token, query.course or None)
        criteria = EnrolmentFilter(after=parse_cursor(query.cursor), learner_ids=scope.learner_ids, requires_case=True)
        rows, next_cursor = load_enrolment_page(connection, scope, criteria, _CaseRow, query.limit)
        numbers = load_student_numbers(connection, {row.student.id for row in rows})
    return schemas.CasePage([_build_case(row, numbers[row.student.id]) for row in rows], next_cursor)


def load_level_change_page(
    database: Database, token: ApiToken, query: schemas.LevelChangeQuery
) -> schemas.LevelChangePage:
    """First logs the runs that have become stale, since that happens exactly when no job is running."""
    with database.begin_read() as connection:
        scope = _get_scope(connection, token, query.course or None)
        if not level_changes.is_known_position(connection, position := int(query.cursor)):
            raise UnknownCursorError(
                f"This database did not issue the cursor {position}, or was restored from a backup that predates it: "
                "discard the levels that you hold, and read again without a cursor."
            )
        unlogged_ids = level_changes.list_unlogged_course_ids(connection, scopes.list_scope_courses(connection, scope))
    for course_id in unlogged_ids:
        database.run_write(level_changes.record_level_changes, course_id)
    with database.begin_read() as connection:
        changes = level_changes.list_level_changes(connection, scope, position, query.limit + 1)
        has_more, changes = len(changes) > query.limit, changes[: query.limit]
        next_position = changes[-1].position if has_more else level_changes.get_head_position(connection)
        numbers = load_student_numbers(connection, {change.learner_id for change in changes})
    items = [_build_level_change(change, numbers[change.learner_id]) for change in changes]
    return schemas.LevelChangePage(items, str(next_position), has_more)


def _get_scope(connection: Connection, token: ApiToken, course_key: str | None) -> scopes.ReadScope:
    scope = scopes.load_read_scope(connection, token, course_key and replace_nul(course_key))
    if course_key and not scopes.list_scope_courses(connection, scope):
        raise UnknownCourseError(f"There is no course {course_key!r} in the token's scope: check the key.")
    return scope


def _build_reasons(reasons: Iterable[Reason]) -> list[schemas.Reason]:
    return [
        schemas.Reason(reason.code, reason.values, format_reason(reason, _ENGLISH), reason.is_outdated)
        for reason in reasons
    ]


def _build_run_fields(course: StoredCourse, published: PublishedRun, today: date) -> dict[str, Any]:
    run = published.run
    return {
        "is_running": course.settings.is_running(today),
        "as_of": run.day if run else None,
        "is_stale": published.is_stale,
        "data_warnings": _build_reasons(run.warning.flatten()) if run and run.warning else [],
    }


def _build_course(course: StoredCourse, published: PublishedRun, now: datetime) -> schemas.Course:
    settings = course.settings
    run_fields = _build_run_fields(course, published, settings.to_local_date(now))
    return schemas.Course(
        settings.key, settings.name, settings.series, settings.start, settings.end, settings.timezone, **run_fields
    )


def _build_risk(row: Enrolment[_RiskRow], student_number: str | None) -> schemas.Risk:
    course, published, today, student = row
    return schemas.Risk(
        course=course.settings.key,
        learner=student.key,
        student_number=student_number,
        level=published.get_level(student.level),
        performance_level=published.get_level(student.performance_level),
        engagement_level=published.get_level(student.engagement_level),
        performance_risk=student.performance_risk,
        engagement_risk=student.engagement_risk,
        engagement_score=student.engagement_score,
        basis=published.run.performance_basis if published.run else None,
        reasons=_build_reasons(student.reasons or ()),
        is_contactable=student.is_contactable,
        **_build_run_fields(course, published, today),
    )


def _build_case(row: Enrolment[_CaseRow], student_number: str | None) -> schemas.Case:
    student = row.student
    return schemas.Case(
        course=row.course.settings.key,
        learner=student.key,
        student_number=student_number,
        state=student.state,
        status=student.status,
        follow_up_date=student.due,
        contacted_at=student.contacted_at,
        is_contactable=student.is_contactable,
    )


def _build_level_change(change: level_changes.StoredLevelChange, student_number: str | None) -> schemas.LevelChange:
    return schemas.LevelChange(
        id=str(change.position),
        course=change.course_key,
        learner=change.learner_key,
        student_number=student_number,
        previous_level=change.previous_level,
        level=change.level,
        as_of=change.day,
        is_stale=change.is_stale,
        recorded_at=change.recorded_at,
        is_contactable=not change.no_contact,
    )
