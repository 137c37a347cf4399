"""Bulk deletion that does not block ingestion: a read transaction finds rows, short write transactions delete them."""

import time
from collections import Counter
from collections.abc import Sequence
from itertools import batched

import sqlalchemy as sa

from forewarn.db.changes.statements import track_rewritten_statements
from forewarn.db.database import Database
from forewarn.db.dialects import acquire_advisory_lock
from forewarn.db.statements.counts import add_to_statement_count
from forewarn.db.statements.keys import delete_keys
from forewarn.db.statements.row_ids import STATEMENTS_LOCK, save_max_statement_id
from forewarn.db.tables.statements import statements

DELETE_BATCH_SIZE = 2_000
SCAN_BATCH_SIZE = 100_000
PAUSE_SECONDS = 0.02  # lets a waiting writer acquire the write lock


def delete_rows(database: Database, table: sa.Table, condition: sa.ColumnElement[bool]) -> int:
    keys = list(table.primary_key)
    delete = sa.delete(table).where(*(key == sa.bindparam(f"key_{key.name}") for key in keys))
    query = sa.select(*(key.label(f"key_{key.name}") for key in keys)).where(condition).limit(SCAN_BATCH_SIZE)
    deleted_count = 0
    while True:
        with database.begin_read() as connection:
            rows = [dict(row) for row in connection.execute(query).mappings()]
        for chunk in batched(rows, DELETE_BATCH_SIZE):
            with database.begin_write() as connection:
                connection.execute(delete, chunk)
            time.sleep(PAUSE_SECONDS)
        deleted_count += len(rows)
        if len(rows) < SCAN_BATCH_SIZE:
            return deleted_count


def delete_statements(connection: sa.Connection, row_ids: Sequence[int]) -> None:
    """Also deletes their keys and mentions, and decrements their sources' counts."""
    acquire_advisory_lock(connection, STATEMENTS_LOCK)
    save_max_statement_id(connection)
    delete = sa.delete(statements).where(statements.c.id.in_(row_ids)).returning(*statements.c["uuid", "source_id"])
    with track_rewritten_statements(connection, row_ids):
        rows = connection.execute(delete).all()
    delete_keys(connection, [row.uuid for row in rows])
    for source_id, deleted_count in Counter(row.source_id for row in rows).items():
        add_to_statement_count(connection, source_id, -deleted_count, None)
