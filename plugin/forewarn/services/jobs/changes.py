"""Follows the change tracker: keeps the shown runs' facts current, and requests rescoring for late data."""

import logging
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from forewarn.db.changes.facts import load_course_facts
from forewarn.db.changes.log import ALL_DAYS, PendingChange, clear_pending_changes, load_pending_changes
from forewarn.db.changes.rescoring import request_due_rescorings
from forewarn.db.changes.statements import track_changes
from forewarn.db.changes.summaries import compute_summary_updates, save_summary_updates
from forewarn.db.courses.catalog import get_course_by_id
from forewarn.db.database import Database, DatabaseUnavailableError
from forewarn.db.scoring.run_history import find_latest_run
from forewarn.errors import ForewarnError, describe_failure
from forewarn.services.scoring.job import GRACE_PERIOD
from forewarn.settings import Settings

log = logging.getLogger(__name__)

CHANGES_JOB = "changes"
MAX_BULK_COURSES = 30  # per pass, so that a setting applied to every course does not delay new statements


def process_changes(settings: Settings, database: Database, now: datetime | None = None) -> None:
    """A course whose facts fail does not delay the others, and is tried again at its next change."""
    failures = []
    for course_id, changes in _iter_pending_courses(database, now):
        try:
            _refresh_facts(database, course_id, changes, now or datetime.now(UTC))
        except DatabaseUnavailableError:
            raise
        except Exception as error:
            log.exception("Refreshing the facts of course_id %d failed.", course_id)
            failures.append(describe_failure(error))
            database.run_write(clear_pending_changes, "facts_pending_since", changes)
    if failures:
        raise ForewarnError(f"Courses whose pages could not be updated: {len(failures)}. {failures[0]}")


def _iter_pending_courses(database: Database, now: datetime | None) -> Iterator[tuple[int, list[PendingChange]]]:
    """Each pass yields the courses with changed statements, then the most recently changed of the others."""
    has_backlog = True
    while has_backlog:
        track_changes(database)
        request_due_rescorings(database, now or datetime.now(UTC), GRACE_PERIOD)
        pending = database.run_read(load_pending_changes, "facts_pending_since")
        bulk_ids = [id_ for id_, changes in pending.items() if all(change.day == ALL_DAYS for change in changes)]
        bulk_ids.sort(key=lambda id_: max(change.changed_at for change in pending[id_]), reverse=True)
        bulk = [(id_, pending.pop(id_)) for id_ in bulk_ids]
        yield from [*pending.items(), *bulk[:MAX_BULK_COURSES]]
        has_backlog = len(bulk) > MAX_BULK_COURSES


def _refresh_facts(database: Database, course_id: int, changes: Sequence[PendingChange], now: datetime) -> None:
    with database.begin_read() as connection:
        course, run = get_course_by_id(connection, course_id), find_latest_run(connection, course_id)
        facts = run and load_course_facts(connection, course, run, changes, course.settings.to_local_date(now))
        updates = compute_summary_updates(connection, course, run.day, facts) if run and facts else []
    with database.begin_write() as connection:
        if not (run and updates) or save_summary_updates(connection, course, run.id, updates):
            clear_pending_changes(connection, "facts_pending_since", changes)
