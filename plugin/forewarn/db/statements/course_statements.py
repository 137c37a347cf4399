"""SQL filters that select the xAPI statements of a course."""

import re
from datetime import datetime

import sqlalchemy as sa

from forewarn.common.statement_kind import StatementKind
from forewarn.course import Course
from forewarn.db.tables.statements import ANY_SOURCE_ID, place_activities, statements, voided

_MOODLE_COURSE_PATTERN = re.compile(r"/course/view\.php\?id=(\d+)$")


def build_context_activity_id(home: str, context_id: str) -> str:
    """Returns a synthetic activity id for a course that a tool such as BookRoll identifies only by its LMS id."""
    return f"{home.rstrip('/')}#context_id={context_id}"


def list_course_activity_ids(course: Course) -> list[str]:
    moodle_ids = [match[1] for activity in course.activities if (match := _MOODLE_COURSE_PATTERN.search(activity))]
    context_ids = [build_context_activity_id(home, id_) for home in course.account_homes for id_ in moodle_ids]
    return [*course.activities, *context_ids]


def build_place_ids_query(course: Course) -> sa.Select[int]:
    activity_ids = list_course_activity_ids(course)
    return sa.select(place_activities.c.place_id).where(place_activities.c.activity.in_(activity_ids))


def build_course_filter(course: Course, until: datetime | None = None) -> sa.ColumnElement[bool]:
    """Matches statements in the course, before `until` if given. The index on (place_id, time) covers it."""
    in_course = statements.c.place_id.in_(build_place_ids_query(course))
    return sa.and_(in_course, statements.c.time < until) if until else in_course


def build_valid_statement_filter() -> sa.ColumnElement[bool]:
    """Matches statements that have an actor and a kind other than NOTHING, and are not voided."""
    return sa.and_(statements.c.meaning != StatementKind.NOTHING, build_unvoided_filter())


def build_unvoided_filter() -> sa.ColumnElement[bool]:
    """Matches statements that have an actor and are not voided."""
    may_void = sa.or_(voided.c.source_id == ANY_SOURCE_ID, voided.c.source_id == statements.c.source_id)
    is_voided = sa.exists().where(voided.c.uuid == statements.c.uuid, may_void)
    return sa.and_(statements.c.identity_id.is_not(None), ~is_voided)
