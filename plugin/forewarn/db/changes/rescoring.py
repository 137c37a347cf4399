"""Decides when late data about earlier days rescores a course."""

from collections.abc import Sequence
from datetime import date, datetime, timedelta

import sqlalchemy as sa

from forewarn.db.changes.log import ChangeKind, PendingChange, clear_pending_changes, load_pending_changes
from forewarn.db.courses.catalog import get_course_by_id, mark_course_changed
from forewarn.db.database import Database
from forewarn.db.dialects import upsert_row
from forewarn.db.tables.changes import late_rescorings
from forewarn.db.tables.runs import runs

DEBOUNCE_DELAY = timedelta(minutes=1)  # without a late statement, after which a backfill counts as complete
MAX_DEBOUNCE_TIME = timedelta(minutes=10)
INITIAL_BACKOFF = timedelta(minutes=2)  # doubles with each rescoring of a course on one day
MAX_BACKOFF = timedelta(minutes=30)
BACKFILL_DAY_COUNT = 7  # changes to this many days are not subject to the backoff, and nor are corrections


def request_due_rescorings(database: Database, now: datetime, grace_period: timedelta) -> None:
    """Marks as changed the courses whose late data is due. A day is first scored `grace_period` after its start."""
    for course_id, changes in database.run_read(load_pending_changes, "rescoring_pending_since").items():
        with database.begin_read() as connection:
            course = get_course_by_id(connection, course_id).settings
            day = course.to_local_date(now - grace_period)
            unscored = _filter_unscored(connection, course_id, day, changes) if course.is_running(day) else []
            query = sa.select(*late_rescorings.c["request_count", "requested_at"])
            count, requested_at = connection.execute(query.filter_by(course_id=course_id, day=day)).first() or (0, now)
        if unscored and now < compute_due_time(unscored, count, requested_at):
            continue
        with database.begin_write() as connection:
            if unscored:
                mark_course_changed(connection, course_id)
                values = {"day": day, "request_count": count + 1, "requested_at": now}
                upsert_row(connection, late_rescorings, course_id=course_id, **values)
            clear_pending_changes(connection, "rescoring_pending_since", changes)


def request_pending_rescorings(connection: sa.Connection) -> None:
    """Skips the delays, for a caller that knows that its changes are complete."""
    for course_id in sorted(load_pending_changes(connection, "rescoring_pending_since")):
        mark_course_changed(connection, course_id)


def compute_due_time(changes: Sequence[PendingChange], request_count: int, requested_at: datetime) -> datetime:
    """`request_count` and `requested_at` describe the course's earlier rescorings of the day."""
    first_time = min(change.pending_since for change in changes)
    if request_count:  # a row that changed during the last request is still pending since before it
        first_time = max(first_time, requested_at)
    due_time = min(max(change.changed_at for change in changes) + DEBOUNCE_DELAY, first_time + MAX_DEBOUNCE_TIME)
    is_backfill = len({change.day for change in changes}) >= BACKFILL_DAY_COUNT
    if not request_count or is_backfill or any(change.kind == ChangeKind.CORRECTION for change in changes):
        return due_time
    backoff = timedelta(seconds=min(INITIAL_BACKOFF.seconds * 2 ** (request_count - 1), MAX_BACKOFF.seconds))
    return max(due_time, requested_at + backoff)


def _filter_unscored(
    connection: sa.Connection, course_id: int, day: date, changes: Sequence[PendingChange]
) -> list[PendingChange]:
    """The changes that the run for `day` needs and may not have read. That run can still be in progress."""
    began_at = connection.scalar(sa.select(runs.c.began_at).filter_by(course_id=course_id, day=day))
    return [change for change in changes if change.day < day and not (began_at and change.changed_at <= began_at)]
