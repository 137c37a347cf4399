"""Reads a course's rows of `statements`, before their actors are matched to learners."""

from datetime import datetime

import polars as pl
import sqlalchemy as sa

from forewarn.common.statement_kind import ESSAY_ANSWER_DETAIL, StatementKind
from forewarn.course import Course
from forewarn.db.frames import read_frame
from forewarn.db.statements.course_statements import build_course_filter, build_place_ids_query, build_unvoided_filter
from forewarn.db.statements.memberships import MEMBERSHIP_ACTIONS
from forewarn.db.statements.writer import MAPPED_COLUMNS
from forewarn.db.tables.statements import IS_RESULT, places, statements

_LESSON_URL_PATH = "/mod/lesson/"
_IS_MEMBERSHIP = (statements.c.meaning == StatementKind.NOTHING) & statements.c.action.in_(MEMBERSHIP_ACTIONS)
_QUERY = sa.select(*statements.c["time", "source_id", *MAPPED_COLUMNS], statements.c.id).where(
    (statements.c.meaning != StatementKind.NOTHING) | _IS_MEMBERSHIP, build_unvoided_filter()
)


def read_statement_rows(connection: sa.Connection, course: Course, *conditions: sa.ColumnElement[bool]) -> pl.DataFrame:
    """The unvoided statements that have an actor and a meaning or state a membership, by time and then by row id."""
    return read_frame(connection, _QUERY.where(build_course_filter(course), *conditions)).sort("time", "id").drop("id")


def read_rows_before(connection: sa.Connection, course: Course, until: datetime | None) -> pl.DataFrame:
    """Also returns the later memberships: see `filter_membership_rows`."""
    return read_statement_rows(connection, course, (statements.c.time < until) | _IS_MEMBERSHIP if until else sa.true())


def read_rows_since(connection: sa.Connection, course: Course, since: datetime) -> pl.DataFrame:
    return read_statement_rows(connection, course, statements.c.time >= since)


def read_result_rows(connection: sa.Connection, course: Course) -> pl.DataFrame:
    """Only the rows that scores, outcomes and memberships depend on. An index serves each part of the query."""
    place_ids = sa.select(places.c.id).where(places.c.id.in_(build_place_ids_query(course)))
    lesson_ids = place_ids.where(places.c.item.contains(_LESSON_URL_PATH))
    is_answer = (statements.c.meaning == StatementKind.ACTIVITY, statements.c.detail == ESSAY_ANSWER_DETAIL)
    queries = (
        _QUERY.where(build_course_filter(course), IS_RESULT),
        _QUERY.where(statements.c.place_id.in_(lesson_ids), *is_answer),
        _QUERY.where(statements.c.place_id.in_(place_ids.where(places.c.item.is_(None))), _IS_MEMBERSHIP),
    )
    return pl.concat(read_frame(connection, query) for query in queries).sort("time", "id").drop("id")
