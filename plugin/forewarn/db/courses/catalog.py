"""Courses and their settings."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import msgspec
import sqlalchemy as sa

from forewarn.course import Course
from forewarn.db.changes.log import ALL_DAYS, Change, ChangeKind, record_changes, record_course_change
from forewarn.db.dialects import acquire_advisory_lock, build_insert
from forewarn.db.statements.course_statements import list_course_activity_ids
from forewarn.db.tables.changes import course_activities
from forewarn.db.tables.courses import batches, courses, enrolments, staff
from forewarn.errors import ForewarnError
lazy from forewarn.db.persons.refresh import refresh_course_persons  # it imports this module

DEFAULT_REALM = ""


@dataclass(frozen=True)
class StoredCourse:
    id: int
    realm: str
    settings: Course


def list_courses(connection: sa.Connection) -> list[StoredCourse]:
    return [_build_stored_course(row) for row in connection.execute(sa.select(courses).order_by(courses.c.key))]


def list_series_courses(connection: sa.Connection, series: str) -> list[StoredCourse]:
    query = sa.select(courses).where(courses.c.settings["series"].as_string() == series).order_by(courses.c.key)
    return [_build_stored_course(row) for row in connection.execute(query)]


def get_course_by_id(connection: sa.Connection, course_id: int) -> StoredCourse:
    return _build_stored_course(connection.execute(sa.select(courses).where(courses.c.id == course_id)).one())


def find_course(connection: sa.Connection, key: str) -> StoredCourse | None:
    row = connection.execute(sa.select(courses).where(courses.c.key == key)).first()
    return _build_stored_course(row) if row else None


def get_course_by_key(connection: sa.Connection, key: str) -> StoredCourse:
    if course := find_course(connection, key):
        return course
    raise ForewarnError(f"There is no course {key!r}: `forewarn status` lists the keys.")


def save_course(
    connection: sa.Connection, course: Course, realm: str = DEFAULT_REALM, *, refresh_persons: bool = True
) -> StoredCourse:
    """Creates the course or replaces its settings. `realm` applies only on creation."""
    if (stored := find_course(connection, course.key)) and stored.settings == course:
        return stored
    if has_new_homes := bool(stored and stored.settings.account_homes != course.account_homes):
        acquire_advisory_lock(connection, "switching")  # before the row lock, in the same order as an import
    values = {"settings": msgspec.to_builtins(course), "changed_at": datetime.now(UTC)}
    statement = build_insert(connection, courses).values(key=course.key, realm=realm, **values)
    statement = statement.on_conflict_do_update(index_elements=["key"], set_=values)
    saved = _build_stored_course(connection.execute(statement.returning(courses)).one())
    if not stored or _get_statement_scope(stored.settings) != _get_statement_scope(course):
        _index_activities(connection, saved)
        record_changes(connection, [Change(saved.id, ChangeKind.CORRECTION, ALL_DAYS)])
    record_course_change(connection, saved.id)
    if has_new_homes and refresh_persons:
        refresh_course_persons(connection, [saved.id])
    return saved


def build_roster_filter(course_id: int) -> sa.ColumnElement[bool]:
    """Matches the enrolments in the course's active roster batch."""
    active_batch_id = sa.select(batches.c.id).where(batches.c.course_id == course_id, batches.c.part == "roster")
    return enrolments.c.batch_id == active_batch_id.scalar_subquery()


def mark_course_changed(connection: sa.Connection, course_id: int) -> None:
    """Makes the scheduler refresh the course's current facts and score it again today."""
    connection.execute(sa.update(courses).where(courses.c.id == course_id).values(changed_at=datetime.now(UTC)))
    record_course_change(connection, course_id)


def add_staff_key(connection: sa.Connection, course_id: int, key: str) -> None:
    connection.execute(build_insert(connection, staff).values(course_id=course_id, key=key).on_conflict_do_nothing())


def load_staff_keys(connection: sa.Connection, course_id: int) -> set[str]:
    return set(connection.scalars(sa.select(staff.c.key).where(staff.c.course_id == course_id)))


def _get_statement_scope(course: Course) -> tuple[set[str], str]:
    """The settings that decide which statements belong to each day of the course."""
    return set(list_course_activity_ids(course)), course.timezone


def _index_activities(connection: sa.Connection, course: StoredCourse) -> None:
    connection.execute(sa.delete(course_activities).filter_by(course_id=course.id))
    if rows := [{"activity": activity} for activity in set(list_course_activity_ids(course.settings))]:
        connection.execute(sa.insert(course_activities).values(course_id=course.id), rows)


def _build_stored_course(row: Any) -> StoredCourse:
    return StoredCourse(row.id, row.realm, msgspec.convert(row.settings, Course))
