"""Dumps and restores all tables, in a format that is portable across dialects and to later releases."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from forewarn.db.database import migrate_schema
from forewarn.db.dialects import acquire_advisory_lock, insert_rows
from forewarn.db.statements.pending_keys import insert_pending_keys
from forewarn.db.statements.row_ids import reset_statement_id_sequence
from forewarn.errors import ForewarnError

DUMP_BATCH_SIZE = 2_000
LARGE_ROW_BATCH_SIZE = 5
# A row of these may hold megabytes.
LARGE_ROW_TABLES = ("models", "training_rows", "studies", "waiting_uploads", "import_snapshot_chunks")
DERIVED_TABLES = ("course_caches",)  # not dumped: the next night rebuilds them
# Opening a new database fills these: with job leases, and from the privacy ledger, which is applied again.
REPLACEABLE_TABLES = ("jobs", "ledger_entries", "erasures", "erased_names", "erasure_state")


class TableChunk(NamedTuple):
    table: str
    columns: list[str]
    rows: list[Sequence[Any]]


def iter_table_chunks(connection: sa.Connection) -> Iterator[TableChunk]:
    """Yields tables in foreign key dependency order."""
    for table in _load_table_schemas(connection):
        if table.name in DERIVED_TABLES:
            continue
        columns = [sa.cast(col, sa.Text) if isinstance(col.type, sa.JSON | sa.Date) else col for col in table.columns]
        batch_size = LARGE_ROW_BATCH_SIZE if table.name in LARGE_ROW_TABLES else DUMP_BATCH_SIZE
        query = sa.select(*columns).order_by(*table.primary_key).execution_options(yield_per=batch_size)
        for rows in connection.execute(query).partitions():
            yield TableChunk(str(table.name), [str(col.name) for col in table.columns], [tuple(row) for row in rows])


def restore_tables(connection: sa.Connection, revision: str, chunks: Iterable[TableChunk]) -> None:
    """Creates the schema at `revision`, inserts `chunks`, and migrates to the head revision."""
    acquire_advisory_lock(connection, "migrating")
    existing = _load_table_schemas(connection)
    data_tables = [table for table in existing if table.name not in REPLACEABLE_TABLES]
    if any(connection.scalar(sa.select(sa.exists().select_from(table))) for table in data_tables):
        raise ForewarnError("The database is not empty: restore into a new data folder or a new database.")
    existing[0].metadata.drop_all(connection)
    migrate_schema(connection, revision)
    tables = {table.name: table for table in _load_table_schemas(connection)}
    for chunk in chunks:
        table = tables[chunk.table]
        insert_rows(connection, table, [table.c[name].name for name in chunk.columns], chunk.rows)
    if connection.dialect.name == "postgresql":
        for table in tables.values():
            _reset_id_sequence(connection, table)
    migrate_schema(connection, "head")
    insert_pending_keys(connection)  # writers on PostgreSQL expect every statement to have a key
    if connection.dialect.name == "postgresql":
        reset_statement_id_sequence(connection)


def _load_table_schemas(connection: sa.Connection) -> list[sa.Table]:
    """Reflects the tables, because during a restore the schema may be older than the code."""
    metadata = sa.MetaData()
    metadata.reflect(connection)
    return [table for table in metadata.sorted_tables if table.name != "alembic_version"]


def _reset_id_sequence(connection: sa.Connection, table: sa.Table) -> None:
    if "id" in table.c and isinstance(table.c.id.type, sa.Integer):
        next_id = sa.func.coalesce(sa.func.max(table.c.id), 0) + 1
        connection.execute(sa.select(sa.func.setval(sa.func.pg_get_serial_sequence(table.name, "id"), next_id, False)))
