"""The unique index from a statement's uuid to its row id, in two levels.

Uuids are random, so each insert into a large index would rewrite a page of its own. Writers therefore only read
`statement_keys`, and insert into the small `recent_statement_keys`, which is merged into it in key order.
"""

import time
from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import batched, count

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql

from forewarn.db.database import WRITE_PAUSE_SECONDS, Database
from forewarn.db.dialects import (
    MAX_QUERY_PARAMETERS,
    PLACEHOLDER,
    STATEMENT_CACHE_SIZE,
    acquire_advisory_lock,
    build_insert,
    execute_compiled,
)
from forewarn.db.statements.pending_keys import PendingKeyFilter
from forewarn.db.statements.row_ids import ID_SEQUENCE, STATEMENTS_LOCK, get_max_statement_id, get_settled_statement_id
from forewarn.db.tables.statements import recent_statement_keys, statement_keys

MERGE_THRESHOLD = 100_000  # recent keys; a larger merge rewrites fewer pages per key, but slows the writers before it
MERGE_BATCH_SIZE = 2_000

_KEY_TABLES = (statement_keys, recent_statement_keys)


def claim_uuids(connection: sa.Connection, uuids: Sequence[bytes], pending_keys: PendingKeyFilter) -> dict[bytes, int]:
    """Assigns ascending row ids to those of the distinct `uuids` that are not stored. Needs `STATEMENTS_LOCK`."""
    if not uuids:
        return {}
    if connection.dialect.name != "sqlite":
        return dict(execute_compiled(connection.connection, _build_claim_insert(), [uuids]))
    max_id = get_max_statement_id(connection)
    pending_keys.prepare_lookup(connection, uuids, max_id)
    stored_ids = load_statement_ids(connection, uuids)
    new_uuids = (uuid for uuid in uuids if uuid not in stored_ids)
    return dict(zip(new_uuids, count(max_id + 1), strict=False))


def load_statement_ids(connection: sa.Connection, uuids: Collection[bytes]) -> dict[bytes, int]:
    """Maps those of `uuids` that have a key to their row ids. See `insert_pending_keys`."""
    row_ids: dict[bytes, int] = {}
    for chunk in batched(uuids, MAX_QUERY_PARAMETERS // len(_KEY_TABLES)):
        row_ids.update(execute_compiled(connection.connection, _build_id_query(len(chunk)), chunk * len(_KEY_TABLES)))
    return row_ids


def delete_keys(connection: sa.Connection, uuids: Collection[bytes]) -> None:
    for table in _KEY_TABLES:
        connection.execute(sa.delete(table).where(table.c.uuid.in_(uuids)))


def merge_recent_keys(database: Database) -> None:
    """Does nothing below `MERGE_THRESHOLD`. Safe to interrupt or to run concurrently: a key may be in both tables."""
    recent = recent_statement_keys.c
    with database.begin_read() as connection:
        if connection.scalar(sa.select(recent.uuid).offset(MERGE_THRESHOLD - 1).limit(1)) is None:
            return
    is_settled, last_uuid = recent.statement_id <= get_settled_statement_id(database), b""
    while True:
        with database.begin_write() as connection:
            acquire_advisory_lock(connection, STATEMENTS_LOCK, shared=True)
            is_pending = sa.and_(is_settled, recent.uuid > last_uuid)
            query = sa.select(recent.uuid).where(is_pending).order_by(recent.uuid).limit(MERGE_BATCH_SIZE)
            if not (uuids := connection.scalars(query).all()):
                return
            in_batch = sa.and_(is_pending, recent.uuid <= (last_uuid := uuids[-1]))
            rows = sa.select(recent_statement_keys).where(in_batch).order_by(recent.uuid)
            insert = build_insert(connection, statement_keys).from_select(recent.keys(), rows)
            connection.execute(insert.on_conflict_do_nothing())
        with database.begin_write() as connection:
            # A writer whose snapshot predates the copy must still meet the key in the recent table.
            acquire_advisory_lock(connection, STATEMENTS_LOCK)
            connection.execute(sa.delete(recent_statement_keys).where(in_batch))
        time.sleep(WRITE_PAUSE_SECONDS)


@lru_cache(STATEMENT_CACHE_SIZE)
def _build_id_query(uuid_count: int) -> sa.CompoundSelect[bytes, int]:
    return sa.union_all(*(sa.select(table).where(table.c.uuid.in_([b""] * uuid_count)) for table in _KEY_TABLES))


@lru_cache(1)
def _build_claim_insert() -> sa.ClauseElement:
    """Inserts in uuid order, so that writers with overlapping batches cannot deadlock."""
    uuid = sa.func.unnest(sa.cast(PLACEHOLDER, postgresql.ARRAY(sa.LargeBinary))).column_valued("uuid")
    row_id = sa.func.nextval(sa.select(sa.cast(ID_SEQUENCE, postgresql.REGCLASS)).scalar_subquery())
    batch = sa.select(uuid.label("uuid"), row_id.label("row_id")).cte("batch").prefix_with("MATERIALIZED")
    # A scalar subquery, because the planner may turn NOT EXISTS into a scan of the whole table.
    merged_id = sa.select(statement_keys.c.statement_id).where(statement_keys.c.uuid == batch.c.uuid).scalar_subquery()
    rows = sa.select(batch).where(merged_id.is_(None)).order_by(batch.c.uuid)
    insert = postgresql.insert(recent_statement_keys).from_select(recent_statement_keys.c.keys(), rows)
    return insert.on_conflict_do_nothing().returning(*recent_statement_keys.c)
