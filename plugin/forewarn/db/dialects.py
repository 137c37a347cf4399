"""Dialect-specific SQL for SQLite and PostgreSQL, and DBAPI cursor access that skips SQLAlchemy's execution layer."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import batched, chain
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

MAX_QUERY_PARAMETERS = 5_000
# Rows in one INSERT. Each call can wait for the GIL, but each length of the SQL must be compiled.
SQLITE_INSERT_SIZES = (2_000, 100, 20)
SQLITE_MAX_PARAMETERS = 32_766  # the default of SQLITE_MAX_VARIABLE_NUMBER
STATEMENT_CACHE_SIZE = 1_024
PLACEHOLDER: Any = sa.bindparam("placeholder", None)  # marks a positional parameter for `execute_compiled`

_SQLITE_DIALECT = sqlite.dialect(paramstyle="qmark")
_POSTGRESQL_DIALECT = postgresql.psycopg.dialect(paramstyle="format")  # type: ignore[no-untyped-call]
_ACQUIRE_LOCK = sa.select(sa.func.pg_advisory_xact_lock(sa.func.hashtext(PLACEHOLDER)))
_ACQUIRE_SHARED_LOCK = sa.select(sa.func.pg_advisory_xact_lock_shared(sa.func.hashtext(PLACEHOLDER)))


def build_insert(connection: sa.Connection, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
    """Returns an INSERT that supports `on_conflict_do_nothing` and `on_conflict_do_update`."""
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


def upsert_row(connection: sa.Connection, table: sa.Table, **values: Any) -> None:
    """Inserts a row, or updates the row with the same primary key."""
    insert = build_insert(connection, table).values(values)
    connection.execute(insert.on_conflict_do_update(index_elements=table.primary_key.columns.keys(), set_=values))


def select_in_chunks(
    connection: sa.Connection, query: sa.Select[*tuple[Any, ...]], column: sa.ColumnElement[Any], values: Iterable[Any]
) -> Iterator[Any]:
    """Yields the rows of `query` whose `column` is in `values`, with one query per MAX_QUERY_PARAMETERS values."""
    for chunk in batched(values, MAX_QUERY_PARAMETERS):
        yield from connection.execute(query.where(build_in_filter(connection, column, chunk)))


def build_in_filter(
    connection: sa.Connection, column: sa.ColumnElement[Any], values: Sequence[Any]
) -> sa.ColumnElement[bool]:
    """On PostgreSQL `values` is one array parameter, so that the SQL is parsed once and not for each length."""
    if connection.dialect.name == "sqlite":
        return column.in_(values)
    return column == sa.any_(sa.literal(list(values), postgresql.ARRAY(column.type, dimensions=1)))


def insert_rows(
    connection: sa.Connection, table: sa.Table, columns: Sequence[str], rows: Sequence[Sequence[Any]]
) -> None:
    """Bulk insert without type conversion: a `UtcTimestamp` value must be in epoch microseconds."""
    insert_values(connection, table, columns, list(chain.from_iterable(rows)))


def insert_values(connection: sa.Connection, table: sa.Table, columns: Sequence[str], values: Sequence[Any]) -> None:
    """Like `insert_rows`, for the concatenated `values` of all rows."""
    cursor: Any = connection.connection.cursor()
    if connection.dialect.name == "sqlite":
        offset, width = 0, len(columns)
        while offset < len(values):
            remaining = max((len(values) - offset) // width, 1)  # so that SQLite rejects an incomplete row
            sizes = (size for size in SQLITE_INSERT_SIZES if size <= min(remaining, SQLITE_MAX_PARAMETERS // width))
            row_count = next(sizes, remaining)
            sql = _compile_sqlite_insert(table.name, tuple(columns), row_count)
            cursor.execute(sql, values[offset : (offset := offset + row_count * width)])
        return
    quote = connection.dialect.identifier_preparer.quote  # SQLAlchemy has no COPY construct
    with cursor.copy(f"COPY {quote(table.name)} ({', '.join(map(quote, columns))}) FROM STDIN") as copy:
        for row in batched(values, len(columns), strict=True):
            copy.write_row(row)


def execute_compiled(connection: Any, statement: sa.ClauseElement, values: Sequence[Any] = ()) -> list[Any]:
    """Executes `statement` on a DBAPI connection, for hot paths where SQLAlchemy's overhead exceeds the query time.

    The SQL is cached by the identity of `statement`, so reuse the object. `values` bind in placeholder order
    (for VALUES and SET, the table's column order). Neither they nor the result rows are type-converted.
    """
    cursor = connection.cursor()
    cursor.execute(_compile_statement(statement, isinstance(cursor, sqlite3.Cursor)), values)
    return list(cursor.fetchall()) if cursor.description else []


def acquire_advisory_lock(connection: sa.Connection, name: str, *, shared: bool = False) -> None:
    """Takes the lock `name` until the transaction ends. A no-op on SQLite, which serializes write transactions."""
    if connection.dialect.name != "sqlite":
        execute_compiled(connection.connection, _ACQUIRE_SHARED_LOCK if shared else _ACQUIRE_LOCK, [f"forewarn {name}"])


def list_lock_holders(connection: sa.Connection, name: str) -> set[str]:
    """Returns the virtual ids of the PostgreSQL transactions that hold the advisory lock `name`."""
    query = sa.text(
        "SELECT virtualtransaction FROM pg_locks JOIN pg_database ON pg_database.oid = database"
        " WHERE locktype = 'advisory' AND granted AND datname = current_database() AND objid = hashtext(:name)::oid"
    )
    return set(connection.scalars(query, {"name": f"forewarn {name}"}))


@lru_cache(STATEMENT_CACHE_SIZE)
def _compile_statement(statement: sa.ClauseElement, is_sqlite: bool) -> str:
    dialect = _SQLITE_DIALECT if is_sqlite else _POSTGRESQL_DIALECT
    return str(statement.compile(dialect=dialect, compile_kwargs={"render_postcompile": True}))  # expands IN lists


@lru_cache(STATEMENT_CACHE_SIZE)
def _compile_sqlite_insert(table_name: str, columns: tuple[str, ...], row_count: int) -> str:
    insert = sa.table(table_name, *map(sa.column, columns)).insert()
    # Any error rolls back the whole transaction, so OR FAIL is safe, and spares SQLite the statement journal.
    head, _, row = str(insert.prefix_with("OR FAIL").compile(dialect=_SQLITE_DIALECT)).rpartition(" VALUES ")
    return f"{head} VALUES {', '.join([row] * row_count)}"
