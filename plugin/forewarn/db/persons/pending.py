"""Defers the refresh of many courses' persons, which in one transaction would hold SQLite's write lock too long."""

import time
from collections.abc import Collection

import sqlalchemy as sa

from forewarn.db.database import WRITE_PAUSE_SECONDS, Database
from forewarn.db.dialects import build_insert
from forewarn.db.persons.refresh import refresh_course_persons
from forewarn.db.privacy.ledger import lock_ledger
from forewarn.db.tables.persons import pending_person_refreshes

MAX_COURSES_PER_TRANSACTION = 10


def refresh_or_defer_persons(connection: sa.Connection, course_ids: Collection[int]) -> None:
    """The caller must call `refresh_pending_persons` after its commit."""
    if len(course_ids) <= MAX_COURSES_PER_TRANSACTION:
        refresh_course_persons(connection, course_ids)
    else:
        insert = build_insert(connection, pending_person_refreshes).on_conflict_do_nothing()
        connection.execute(insert, [{"course_id": course_id} for course_id in course_ids])


def refresh_pending_persons(database: Database) -> None:
    """Safe to interrupt or to run concurrently. Call it before relying on persons, in case an import was killed."""
    while database.run_read(_list_next_course_ids):
        with database.begin_write() as connection:
            lock_ledger(connection)
            course_ids = _list_next_course_ids(connection)
            refresh_course_persons(connection, course_ids)
            is_done = pending_person_refreshes.c.course_id.in_(course_ids)
            connection.execute(sa.delete(pending_person_refreshes).where(is_done))
        time.sleep(WRITE_PAUSE_SECONDS)


def _list_next_course_ids(connection: sa.Connection) -> list[int]:
    course_id = pending_person_refreshes.c.course_id
    return list(connection.scalars(sa.select(course_id).order_by(course_id).limit(MAX_COURSES_PER_TRANSACTION)))
