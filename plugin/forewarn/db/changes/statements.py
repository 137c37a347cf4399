"""Turns new, voided, rewritten and relinked statements into changes of courses."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa

from forewarn.common.statement_kind import StatementKind
from forewarn.db.changes.log import Change, ChangeKind, record_changes
from forewarn.db.courses.caches import delete_caches
from forewarn.db.courses.catalog import StoredCourse, get_course_by_id, mark_course_changed
from forewarn.db.database import Database
from forewarn.db.dialects import select_in_chunks, upsert_row
from forewarn.db.statements.course_statements import build_course_filter, build_unvoided_filter
from forewarn.db.statements.keys import load_statement_ids
from forewarn.db.statements.pending_keys import insert_pending_keys
from forewarn.db.statements.row_ids import get_settled_statement_id
from forewarn.db.statements.subject_index import list_subject_row_ids
from forewarn.db.tables.base import EPOCH, MICROSECOND
from forewarn.db.tables.changes import course_activities
from forewarn.db.tables.statements import ANY_SOURCE_ID, place_activities, statement_cursors, statements, voided

WATERMARK_NAME = "change tracker"
TRACKING_BATCH_SIZE = 50_000
VOID_BATCH_SIZE = 2_000

_INTERVAL = timedelta(minutes=15)  # every UTC offset is a multiple of it, so an interval lies within one local day
_INTERVAL_INDEX = sa.type_coerce(statements.c.time, sa.BigInteger) // sa.literal_column(
    str(_INTERVAL // MICROSECOND), sa.BigInteger
)
_MAX_INTERVAL_INDEX = (datetime(9999, 1, 1, tzinfo=UTC) - EPOCH) // _INTERVAL
_IS_ACTIVITY = statements.c.meaning == sa.literal_column(f"{StatementKind.ACTIVITY:d}")

type _Group = tuple[int, int, ChangeKind]  # place id, interval index and kind


def track_changes(database: Database) -> None:
    """Records the changes of all statements and voids that are committed. Safe to interrupt or to run concurrently."""
    settled_id = get_settled_statement_id(database)
    while (watermark := database.run_read(get_watermark)) < settled_id:
        end_id = min(watermark + TRACKING_BATCH_SIZE, settled_id)
        changes = database.run_read(_list_new_changes, statements.c.id.between(watermark + 1, end_id))
        with database.begin_write() as connection:
            record_changes(connection, changes)
            # A concurrent call can only move it back, which repeats changes and loses none.
            upsert_row(connection, statement_cursors, name=WATERMARK_NAME, row_id=end_id)
    while voids := database.run_read(_list_untracked_voids):
        database.run_write(insert_pending_keys)
        changes = database.run_read(_list_void_changes, voids)
        with database.begin_write() as connection:
            record_changes(connection, changes)
            update = sa.update(voided).filter_by(uuid=sa.bindparam("key"), source_id=sa.bindparam("source"))
            connection.execute(update.values(is_tracked=True), [{"key": key, "source": id_} for key, id_ in voids])


def get_watermark(connection: sa.Connection) -> int:
    """The id up to which statements are tracked."""
    return connection.scalar(sa.select(statement_cursors.c.row_id).filter_by(name=WATERMARK_NAME)) or 0


def list_untracked_changes(connection: sa.Connection, course: StoredCourse) -> list[Change]:
    """The changes of the course's statements beyond the watermark, for a reader that cannot wait for the tracker."""
    condition = sa.and_(statements.c.id > get_watermark(connection), build_course_filter(course.settings))
    return [change for change in _list_new_changes(connection, condition) if change.course_id == course.id]


@contextmanager
def track_rewritten_statements(connection: sa.Connection, row_ids: Collection[int]) -> Iterator[None]:
    """Records a correction for each of `row_ids` that the block deletes or maps differently."""
    columns = (column for column in statements.c if column.name not in ("original", "uuid"))
    query = sa.select(*columns, _INTERVAL_INDEX.label("interval_index"))
    before = set(select_in_chunks(connection, query, statements.c.id, row_ids))
    yield
    after = set(select_in_chunks(connection, query, statements.c.id, row_ids))
    groups = {(row.place_id, row.interval_index, ChangeKind.CORRECTION) for row in before ^ after}
    changes = _resolve_changes(connection, groups)
    if len(after) < len(before):  # a deleted statement must not outlive its deletion in a cache
        delete_caches(connection, {change.course_id for change in changes})
    record_changes(connection, changes)


def track_relinked_actors(connection: sa.Connection, identity_ids: Collection[int]) -> None:
    """Call with the identities whose learner has changed. Their courses are rescored without delay."""
    if not identity_ids:
        return
    query = sa.select(statements.c.place_id, _INTERVAL_INDEX, statements.c.identity_id).distinct()
    rows = select_in_chunks(
        connection, query, statements.c.id, list_subject_row_ids(connection, "statements", identity_ids)
    )
    actor_ids = set(identity_ids)
    groups = {(place_id, index, ChangeKind.ACTORS) for place_id, index, actor_id in rows if actor_id in actor_ids}
    changes = _resolve_changes(connection, groups)
    for course_id in sorted({change.course_id for change in changes}):
        mark_course_changed(connection, course_id)
    record_changes(connection, changes)


def _list_new_changes(connection: sa.Connection, condition: sa.ColumnElement[bool]) -> set[Change]:
    """A statement that arrives after its void changes nothing."""
    query = sa.select(statements.c.place_id, _INTERVAL_INDEX, _IS_ACTIVITY).distinct()
    rows = connection.execute(query.where(condition, build_unvoided_filter()))
    kinds = {True: ChangeKind.ACTIVITY, False: ChangeKind.RESULTS}
    return _resolve_changes(connection, [(id_, index, kinds[bool(is_activity)]) for id_, index, is_activity in rows])


def _list_untracked_voids(connection: sa.Connection) -> list[Any]:
    query = sa.select(*voided.c["uuid", "source_id"]).where(voided.c.is_tracked == sa.false())
    return list(connection.execute(query.limit(VOID_BATCH_SIZE)))


def _list_void_changes(connection: sa.Connection, voids: Collection[Any]) -> set[Change]:
    keys, row_ids = set(map(tuple, voids)), load_statement_ids(connection, {void.uuid for void in voids}).values()
    query = sa.select(*statements.c["uuid", "source_id", "place_id"], _INTERVAL_INDEX)
    groups = [
        (place_id, index, ChangeKind.CORRECTION)
        for uuid, source_id, place_id, index in select_in_chunks(connection, query, statements.c.id, row_ids)
        if (uuid, ANY_SOURCE_ID) in keys or (uuid, source_id) in keys
    ]
    return _resolve_changes(connection, groups)


def _resolve_changes(connection: sa.Connection, groups: Collection[_Group]) -> set[Change]:
    course_ids = _load_course_ids(connection, {place_id for place_id, _, _ in groups})
    intervals = {(id_, index, kind) for place_id, index, kind in groups for id_ in course_ids.get(place_id, ())}
    courses = {id_: get_course_by_id(connection, id_).settings for id_ in {interval[0] for interval in intervals}}
    now, changes = datetime.now(UTC), set()
    for course_id, index, kind in intervals:
        course = courses[course_id]
        day = course.to_local_date(EPOCH + min(max(index, 0), _MAX_INTERVAL_INDEX) * _INTERVAL)
        changes.add(Change(course_id, kind, day, is_late=day < course.to_local_date(now)))
    return changes


def _load_course_ids(connection: sa.Connection, place_ids: Iterable[int]) -> dict[int, set[int]]:
    """By place id."""
    query = sa.select(place_activities.c.place_id, course_activities.c.course_id)
    query = query.join(course_activities, course_activities.c.activity == place_activities.c.activity)
    course_ids: dict[int, set[int]] = {}
    for place_id, course_id in select_in_chunks(connection, query, place_activities.c.place_id, place_ids):
        course_ids.setdefault(place_id, set()).add(course_id)
    return course_ids
