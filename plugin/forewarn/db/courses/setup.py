"""Queries for the course setup pages. None scans a course's activity statements."""

from collections.abc import Collection

import polars as pl
import sqlalchemy as sa

from forewarn.common.statement_kind import StatementKind
from forewarn.db.courses import catalog, records
from forewarn.db.statements.course_statements import build_place_ids_query, build_valid_statement_filter
from forewarn.db.tables.courses import batches, courses
from forewarn.db.tables.lti import course_links
from forewarn.db.tables.runs import runs
from forewarn.db.tables.statements import IS_RESULT, places, statements
from forewarn.records import conform_to_schema

MAX_ID = 2**31 - 1
ASSESSMENT_KINDS = ("quiz", "homework", "task")


def find_course_by_id(connection: sa.Connection, course_id: int) -> catalog.StoredCourse | None:
    exists = course_id <= MAX_ID and connection.scalar(sa.select(courses.c.id).filter_by(id=course_id))
    return catalog.get_course_by_id(connection, course_id) if exists else None


def load_known_assessments(connection: sa.Connection, course: catalog.StoredCourse) -> pl.DataFrame:
    """Returns assessments from files, gradebooks, and submission or grade statements, with nulls not filled."""
    is_result = sa.and_(statements.c.place_id == places.c.id, IS_RESULT, statements.c.meaning != StatementKind.OUTCOME)
    latest = sa.select(statements.c.id).where(is_result, build_valid_statement_filter())
    latest = latest.order_by(statements.c.id.desc()).limit(1)
    maximum = latest.with_only_columns(statements.c.score_max).where(statements.c.score_max.is_not(None))
    query = sa.select(places.c.item, places.c.title, latest.scalar_subquery(), maximum.scalar_subquery())
    query = query.where(places.c.id.in_(build_place_ids_query(course.settings)), places.c.item.is_not(None))
    schema = pl.Schema({"assessment": pl.String(), "title": pl.String(), "latest": pl.Int64(), "max": pl.Float64()})
    rows = pl.DataFrame([tuple(row) for row in connection.execute(query)], schema, orient="row")
    by_key = rows.drop_nulls("latest").sort("latest").group_by("assessment").agg(pl.all().drop_nulls().last())
    discovered = conform_to_schema("assessments", by_key.sort("title", "assessment"))
    return records.load_merged_assessments(connection, course, discovered)


def load_assessment_titles(
    connection: sa.Connection, course: catalog.StoredCourse, kinds: Collection[str] = ASSESSMENT_KINDS
) -> dict[str, str | None]:
    """Maps item to title for each item of one of `kinds` that a statement names, even with no submission."""
    query = sa.select(places.c.item, sa.func.max(places.c.title)).group_by(places.c.item).order_by(places.c.item)
    condition = sa.and_(places.c.id.in_(build_place_ids_query(course.settings)), places.c.kind.in_(kinds))
    return {item: title for item, title in connection.execute(query.where(condition)) if item}


def is_course_unused(connection: sa.Connection, course_id: int) -> bool:
    """Returns whether the course has no batches, runs or LTI links."""
    has_rows = (sa.exists().where(table.c.course_id == course_id) for table in (batches, runs, course_links))
    return not connection.scalar(sa.select(sa.or_(*has_rows)))


def delete_course(connection: sa.Connection, course_id: int) -> None:
    connection.execute(sa.delete(courses).filter_by(id=course_id))
