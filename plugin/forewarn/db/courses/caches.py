"""Stores each course's derived tables. A cache is one row, so an interrupted write leaves the earlier one whole."""

from collections.abc import Collection
from typing import Literal, NamedTuple

import sqlalchemy as sa

from forewarn.db.dialects import acquire_advisory_lock, upsert_row
from forewarn.db.tables.models import course_caches

type CacheKind = Literal["statements", "features"]


class Cache(NamedTuple):
    revision: str
    parquet: bytes


def find_cache(connection: sa.Connection, course_id: int, kind: CacheKind) -> Cache | None:
    query = sa.select(*course_caches.c[Cache._fields]).filter_by(course_id=course_id, kind=kind)
    row = connection.execute(query).first()
    return Cache(*row) if row else None


def save_cache(connection: sa.Connection, course_id: int, kind: CacheKind, cache: Cache) -> None:
    upsert_row(connection, course_caches, course_id=course_id, kind=kind, **cache._asdict())


def lock_caches(connection: sa.Connection) -> None:
    """Waits for a transaction that has called `delete_caches`, so that the caller's next query sees its changes."""
    acquire_advisory_lock(connection, "course caches")


def delete_caches(connection: sa.Connection, course_ids: Collection[int]) -> None:
    """Call in the transaction that deletes personal data of these courses."""
    if course_ids:
        lock_caches(connection)
        connection.execute(sa.delete(course_caches).where(course_caches.c.course_id.in_(course_ids)))
