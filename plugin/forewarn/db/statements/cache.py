"""Keeps a columnar copy of each course's statements, and reads from `statements` only the days that have changed.

The copy has one row for each statement and not daily totals, because sessions, reading patterns and the delay of a feed
depend on exact times. It has identity ids, so a change of the roster, a link or an exclusion leaves it valid.
"""

from collections.abc import Iterator
from datetime import date, timedelta
from itertools import groupby

import msgspec
import polars as pl
import sqlalchemy as sa

from forewarn.course import Course
from forewarn.db.changes.log import list_changed_days, load_statement_revisions
from forewarn.db.courses import caches
from forewarn.db.courses.catalog import get_course_by_id
from forewarn.db.database import Database
from forewarn.db.frames import decode_frame, encode_frame
from forewarn.db.statements.rows import read_statement_rows
from forewarn.db.tables.statements import statements

CACHE_VERSION = 1  # increment when the columns or the filter of `read_statement_rows` change
MAX_DAY_RANGES = 20  # each costs a query; with more, one query for the whole course is faster
# The tracker assigns a time outside these years to the nearest day, and ALL_DAYS is earlier still.
_TRACKED_YEARS = range(1971, 9998)


class _Revision(msgspec.Struct, frozen=True):
    version: int
    days: dict[date, int]


def load_cached_statement_rows(database: Database, course_id: int) -> pl.DataFrame:
    """Equals `read_statement_rows` for the whole course, as of the latest call of `track_changes`."""
    with database.begin_read() as connection:
        course = get_course_by_id(connection, course_id).settings
        revision = _Revision(CACHE_VERSION, load_statement_revisions(connection, course_id))
        cache = caches.find_cache(connection, course_id, "statements")
        stored = msgspec.json.decode(cache.revision, type=_Revision) if cache else _Revision(0, {})
        changed_days = list_changed_days(stored.days, revision.days)
        ranges = list(_iter_day_ranges(changed_days))
        is_reusable = len(ranges) <= MAX_DAY_RANGES and all(day.year in _TRACKED_YEARS for day in changed_days)
        if cache and stored.version == CACHE_VERSION and is_reusable:
            rows = _replace_days(connection, course, decode_frame(cache.parquet), ranges)
            if not ranges:
                return rows
        else:
            rows = read_statement_rows(connection, course)
    cache = caches.Cache(msgspec.json.encode(revision).decode(), encode_frame(rows))
    with database.begin_write() as connection:
        caches.lock_caches(connection)
        # Otherwise `rows` might have statements that were erased after they were read.
        if load_statement_revisions(connection, course_id) == revision.days:
            caches.save_cache(connection, course_id, "statements", cache)
    return rows


def _iter_day_ranges(days: list[date]) -> Iterator[tuple[date, date]]:
    """Yields the first and the last of each run of consecutive `days`, which are ascending."""
    for _, pairs in groupby(enumerate(days), lambda pair: pair[1].toordinal() - pair[0]):
        run = [day for _, day in pairs]
        yield run[0], run[-1]


def _replace_days(
    connection: sa.Connection, course: Course, rows: pl.DataFrame, ranges: list[tuple[date, date]]
) -> pl.DataFrame:
    """`rows` and `ranges` must be sorted by time."""
    parts, index = [], 0
    for first_day, last_day in ranges:
        start, end = course.get_day_start(first_day), course.get_day_start(last_day + timedelta(days=1))
        parts.append(rows[index : rows["time"].search_sorted(start, "left")])
        parts.append(read_statement_rows(connection, course, statements.c.time >= start, statements.c.time < end))
        index = rows["time"].search_sorted(end, "left")
    return pl.concat([*parts, rows[index:]], rechunk=True)
