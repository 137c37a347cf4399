"""Writes course datasets (parts): batches are staged in short transactions, then promoted atomically."""

import hashlib
import logging
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import polars as pl
import sqlalchemy as sa

from forewarn.course import Course
from forewarn.db.changes.log import record_course_change
from forewarn.db.courses import learners, origins
from forewarn.db.courses.catalog import DEFAULT_REALM, find_course, get_course_by_key, mark_course_changed, save_course
from forewarn.db.database import Database, DatabaseUnavailableError
from forewarn.db.dialects import acquire_advisory_lock, insert_values
from forewarn.db.frames import flatten_frame
from forewarn.db.persons.pending import refresh_or_defer_persons, refresh_pending_persons
from forewarn.db.privacy.roster_changes import track_roster_change
from forewarn.db.privacy.tombstones import find_latest_erasure_id, load_tombstones
from forewarn.db.tables.courses import PART_TABLES, batches
from forewarn.errors import ForewarnError
from forewarn.records import UTC_DATETIME, conform_to_schema, exclude_learners

log = logging.getLogger(__name__)

INSERT_BATCH_SIZE = 20_000
PAUSE_SECONDS = 0.005  # lets a waiting writer acquire the write lock
MAX_STAGED_AGE = timedelta(days=1)

# A course has one batch of each of these parts. It has one batch per origin of the other parts.
SINGLE_COPY_PARTS = ("roster", "outcomes")


@dataclass(frozen=True)
class CourseUpdate:
    """Each entry of `parts` replaces the batch with the same part and `origin`. Other parts are unchanged."""

    course: Course
    parts: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    origin: str = origins.FOLDER_ORIGIN
    keep_settings: bool = False  # write only `parts`, so that a concurrent settings edit is not overwritten
    base_batch_ids: frozenset[int] | None = None  # optimistic lock: the active batches that `parts` derive from
    digests: Mapping[str, str] = field(default_factory=dict)  # `compute_digest` of `parts`, where already known
    removed_parts: Collection[str] = ()  # parts whose batch is deleted without a replacement
    saved_at: datetime | None = None  # for an undo: when the restored rows were first saved
    triggers_scoring: bool = True  # False if `parts` differ only in rows that the current run cannot use


class ActiveBatch(NamedTuple):
    id: int
    digest: str
    created_at: datetime


@dataclass(frozen=True)
class _StagedBatch:
    id: int | None  # None removes the active batch
    course_key: str
    part: str
    origin: str
    base_batch_ids: frozenset[int] | None
    saved_at: datetime | None = None
    triggers_scoring: bool = True


def save_course_updates(
    database: Database, updates: Iterable[CourseUpdate], on_switch: Callable[[sa.Connection], None] | None = None
) -> None:
    """Applies all updates atomically. `updates` may be a lazy iterator, and may raise.

    `on_switch` runs last in the transaction that activates the updates, and may also raise.
    """
    staged: list[_StagedBatch] = []
    courses: list[Course] = []
    initial_erasure_id = database.run_read(find_latest_erasure_id)
    try:
        for update in updates:
            if not update.keep_settings:
                courses.append(update.course)
            _stage_update(database, update, staged)
        with database.begin_write() as connection:
            acquire_advisory_lock(connection, "switching")
            if find_latest_erasure_id(connection) != initial_erasure_id:
                raise ForewarnError("A student was erased meanwhile, so nothing was changed: try again.")
            course_keys = {batch.course_key for batch in staged}
            for course in courses:
                if (stored := find_course(connection, course.key)) and stored.settings != course:
                    course_keys.add(course.key)  # its account homes may have changed
                save_course(connection, course, refresh_persons=False)
            replaced_ids = [batch_id for batch in staged for batch_id in _promote_batch(connection, batch)]
            refresh_or_defer_persons(connection, [get_course_by_key(connection, key).id for key in course_keys])
            if on_switch:
                on_switch(connection)
    except BaseException:
        discard_batches(database, [batch.id for batch in staged if batch.id])
        raise
    refresh_pending_persons(database)
    discard_batches(database, replaced_ids)


def get_active_batch_ids(connection: sa.Connection, course_id: int) -> frozenset[int]:
    return frozenset(connection.scalars(sa.select(batches.c.id).filter_by(course_id=course_id)))


def load_active_batches(connection: sa.Connection, course_id: int) -> dict[tuple[str, str], ActiveBatch]:
    """The keys are (part, origin)."""
    rows = connection.execute(sa.select(batches).filter_by(course_id=course_id))
    return {(row.part, row.origin): ActiveBatch(row.id, row.digest, row.created_at) for row in rows}


def compute_digest(rows: pl.DataFrame) -> str:
    return hashlib.sha256(_convert_timestamps(rows).write_csv().encode()).hexdigest()


def _convert_timestamps(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(pl.col(UTC_DATETIME).cast(pl.Int64))


def discard_abandoned_batches(database: Database) -> None:
    """Deletes inactive batches older than MAX_STAGED_AGE, which killed imports leave behind."""
    is_expired = batches.c.created_at < datetime.now(UTC) - MAX_STAGED_AGE
    with database.begin_read() as connection:
        abandoned = connection.scalars(sa.select(batches.c.id).where(batches.c.course_id.is_(None), is_expired)).all()
    discard_batches(database, abandoned)


def find_erased_keys(connection: sa.Connection, update: CourseUpdate) -> set[str]:
    """Returns the keys in `update` that match a tombstone. Their rows are not stored."""
    if not (tombstones := load_tombstones(connection)):
        return set()
    keys = [key for rows in update.parts.values() if "learner" in rows.columns for key in rows["learner"].unique()]
    roster = conform_to_schema("roster", update.parts.get("roster")).select("learner", "email")
    emails = dict.fromkeys(keys) | dict(roster.iter_rows())
    stored = find_course(connection, update.course.key)
    return tombstones.find_matching_keys(stored.realm if stored else DEFAULT_REALM, update.course.account_homes, emails)


def _stage_update(database: Database, update: CourseUpdate, staged: list[_StagedBatch]) -> None:
    with database.begin_read() as connection:
        stored = find_course(connection, update.course.key)
        active = load_active_batches(connection, stored.id) if stored else {}
        erased_keys = find_erased_keys(connection, update)
    key, base_batch_ids = update.course.key, update.base_batch_ids
    staged += [_StagedBatch(None, key, part, update.origin, base_batch_ids) for part in update.removed_parts]
    for part, frame in update.parts.items():
        rows = exclude_learners(conform_to_schema(part, frame), erased_keys)
        origin = origins.FOLDER_ORIGIN if part in SINGLE_COPY_PARTS else update.origin
        digest = update.digests[part] if part in update.digests and not erased_keys else compute_digest(rows)
        if (part, origin) in active and active[part, origin].digest == digest:
            continue
        with database.begin_write() as connection:
            insert = sa.insert(batches).values(part=part, origin=origin, digest=digest, created_at=datetime.now(UTC))
            batch_id = connection.execute(insert.returning(batches.c.id)).scalar_one()
        staged.append(
            _StagedBatch(batch_id, key, part, origin, base_batch_ids, update.saved_at, update.triggers_scoring)
        )
        rows = add_learner_ids(database, stored.realm if stored else DEFAULT_REALM, _convert_timestamps(rows))
        _write_rows(database, PART_TABLES[part], batch_id, rows)


def add_learner_ids(database: Database, realm: str, rows: pl.DataFrame) -> pl.DataFrame:
    if "learner" not in rows.columns:
        return rows
    ids = learners.ensure_learners(database, realm, rows["learner"].unique())
    return rows.with_columns(learner_id=pl.col("learner").replace_strict(ids, default=None, return_dtype=pl.Int32))


def _write_rows(database: Database, table: sa.Table, batch_id: int, rows: pl.DataFrame) -> None:
    if "learner_id" in rows.columns:
        database.run_write(learners.index_batch_learners, batch_id, rows["learner_id"].unique())
    rows = rows.with_row_index("position").with_columns(batch_id=batch_id).select(table.columns.keys())
    # SQLite's driver binds None far more slowly than other values, so omit all-null columns.
    rows = rows.select(column.name for column in rows if column.null_count() < rows.height)
    for chunk in rows.iter_slices(INSERT_BATCH_SIZE):
        values = flatten_frame(chunk)  # outside the transaction, so that other writers can take the lock
        database.run_write(insert_values, table, rows.columns, values)


def _promote_batch(connection: sa.Connection, batch: _StagedBatch) -> list[int]:
    course = find_course(connection, batch.course_key)
    assert course
    deactivate = sa.update(batches).filter_by(course_id=course.id, part=batch.part, origin=batch.origin)
    activate = sa.update(batches).values(course_id=course.id, created_at=batch.saved_at or batches.c.created_at)
    is_undo = batch.id is None or batch.saved_at is not None
    with track_roster_change(connection, course.id, is_undo) if batch.part == "roster" else nullcontext():
        replaced = list(connection.scalars(deactivate.values(course_id=None).returning(batches.c.id)))
        if batch.base_batch_ids is not None and not batch.base_batch_ids.issuperset(replaced):
            raise ForewarnError(f"A concurrent update changed the {batch.part} of {batch.course_key}: try again.")
        connection.execute(activate.where(batches.c.id == batch.id))
    if batch.triggers_scoring:
        mark_course_changed(connection, course.id)
    else:
        record_course_change(connection, course.id)
    return replaced


def discard_batches(database: Database, batch_ids: Iterable[int]) -> None:
    try:
        for batch_id in batch_ids:
            while _delete_next_chunk(database, batch_id):
                time.sleep(PAUSE_SECONDS)
    except DatabaseUnavailableError:
        log.warning("The database is unavailable: the nightly job will delete the unused batches.")


def _delete_next_chunk(database: Database, batch_id: int) -> bool:
    """Returns whether rows remain. Does not delete from an active batch."""
    is_inactive = sa.and_(batches.c.id == batch_id, batches.c.course_id.is_(None))
    with database.begin_write() as connection:
        if (part := connection.scalar(sa.select(batches.c.part).where(is_inactive))) is None:
            return False
        table = PART_TABLES[part]
        in_batch = table.c.batch_id == batch_id
        max_position = connection.scalar(sa.select(sa.func.max(table.c.position)).where(in_batch)) or 0
        connection.execute(sa.delete(table).where(in_batch, table.c.position > max_position - INSERT_BATCH_SIZE))
        if max_position < INSERT_BATCH_SIZE:
            connection.execute(sa.delete(batches).where(is_inactive))
        return max_position >= INSERT_BATCH_SIZE
