"""Merges a course's old steps into one checkpoint, so that nightly imports do not grow its history without limit."""

import logging
from datetime import UTC, datetime, timedelta
from itertools import takewhile

from forewarn.db.courses.catalog import get_course_by_key
from forewarn.db.courses.datasets import compute_digest
from forewarn.db.database import Database
from forewarn.db.dialects import acquire_advisory_lock
from forewarn.db.imports import snapshots, steps
from forewarn.db.imports.steps import StepParameters, StoredStep
from forewarn.db.privacy.tombstones import get_erasure_version
from forewarn.errors import ForewarnError
from forewarn.records import SCHEMAS
from forewarn.services.imports.history import CourseHistory, collect_zones

log = logging.getLogger(__name__)

# An import stays reversible while it is this recent, or among this many latest steps of its origin.
UNDO_PERIOD = timedelta(days=14)
MIN_RETAINED_STEP_COUNT = 20


def compact_history(database: Database, course_key: str) -> None:
    """Only logs a failure, because the import that calls this has committed, and the next one tries again."""
    try:
        while _compact_next_origin(database, course_key):
            pass
    except ForewarnError as error:
        log.warning("The import history of %s was not compacted. %s", course_key, error)


def _compact_next_origin(database: Database, course_key: str) -> bool:
    """Returns False if no origin has expired steps."""
    with database.begin_read() as connection:
        course, erasure_version = get_course_by_key(connection, course_key), get_erasure_version(connection)
        history = CourseHistory(connection, course)
        if not (expired := _find_expired_steps(history.steps)):
            return False
        state = history.replay_steps(expired, SCHEMAS)
    last, zones = expired[-1], collect_zones(expired)
    zone = zones.pop() if len(zones) == 1 else None
    parameters = StepParameters("checkpoint", last.parameters.origin, last.parameters.created_at, zone=zone)
    digests = {part: compute_digest(rows) for part, rows in state.items()}
    with snapshots.stage_snapshots(database) as stager:
        snapshot_ids = stager.stage_datasets(course.realm, state, digests, history.snapshot_ids)
        with database.begin_write() as connection:
            acquire_advisory_lock(connection, "switching")
            if get_erasure_version(connection) != erasure_version:
                raise ForewarnError("A student was erased meanwhile.")
            steps.require_unchanged_history(connection, course_key, [step.id for step in history.steps])
            for step in expired:
                steps.delete_step(connection, step.id)
            steps.insert_step(connection, course.id, None, parameters, snapshot_ids, last.id)
    snapshots.discard_snapshots(database, {snapshot.id for step in expired for snapshot in step.snapshots.values()})
    return True


def _find_expired_steps(all_steps: list[StoredStep]) -> list[StoredStep]:
    """Returns the expired steps of the first origin that has several."""
    cutoff = datetime.now(UTC) - UNDO_PERIOD
    for origin in sorted({step.parameters.origin for step in all_steps}):
        candidates = [step for step in all_steps if step.parameters.origin == origin][:-MIN_RETAINED_STEP_COUNT]
        if len(expired := list(takewhile(lambda step: step.parameters.created_at < cutoff, candidates))) > 1:
            return expired
    return []
