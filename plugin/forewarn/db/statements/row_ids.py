"""The row ids of statements. They only grow, so a reader can follow new statements behind a watermark."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from forewarn.db.database import Database
from forewarn.db.dialects import PLACEHOLDER, execute_compiled, insert_rows, upsert_row
from forewarn.db.tables.statements import statement_cursors, statements

# Writers share this advisory lock. Whatever deletes statements or identities, or changes tombstones, takes it alone.
STATEMENTS_LOCK = "statements"
ID_SEQUENCE = sa.func.pg_get_serial_sequence(sa.literal_column("'statements'"), sa.literal_column("'id'"))

_MAX_ID_CURSOR = "highest id before a deletion"
_SELECT_MAX_IDS = sa.select(
    sa.select(sa.func.max(statements.c.id)).scalar_subquery(),
    sa.select(statement_cursors.c.row_id).filter_by(name=PLACEHOLDER).scalar_subquery(),
)


def get_settled_statement_id(database: Database) -> int:
    """Returns an id such that no statement will ever be committed at or below it.

    PostgreSQL's writers commit out of id order, so this waits for those in progress, without blocking any.
    Read the statements in a transaction that begins after this call.
    """
    max_id = database.run_read(get_max_statement_id)
    database.wait_for_lock_holders(STATEMENTS_LOCK)
    return max_id


def get_max_statement_id(connection: sa.Connection) -> int:
    """Returns the highest id that has been committed, even if its statement has since been deleted."""
    (row,) = execute_compiled(connection.connection, _SELECT_MAX_IDS, [_MAX_ID_CURSOR])
    return max(int(row_id or 0) for row_id in row)


def insert_statement_rows(connection: sa.Connection, columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """The first of `columns` is `id`, with the values that `claim_uuids` assigned, in its order."""
    if connection.dialect.name != "sqlite":
        insert_rows(connection, statements, columns, rows)
        return
    # Explicit ids make SQLite copy each changed page to a statement journal, which doubles the bytes written.
    # These ids are consecutive and the highest, so SQLite assigns the same ones after the first.
    assert rows[-1][0] == rows[0][0] + len(rows) - 1
    insert_rows(connection, statements, columns, rows[:1])
    insert_rows(connection, statements, columns[1:], [row[1:] for row in rows[1:]])


def save_max_statement_id(connection: sa.Connection) -> None:
    """Call before deleting statements, so that their ids are not reused."""
    upsert_row(connection, statement_cursors, name=_MAX_ID_CURSOR, row_id=get_max_statement_id(connection))


def reset_statement_id_sequence(connection: sa.Connection) -> None:
    """Call after a restore on PostgreSQL."""
    connection.execute(sa.select(sa.func.setval(ID_SEQUENCE, get_max_statement_id(connection) + 1, False)))
