"""Defers the keys of the newest statements on SQLite, whose commit writes a whole page for each new key.

The statements above a cursor have no key yet. A writer holds their uuids in memory, and inserts their keys in one
sorted pass when there are many, or before it looks one of them up. The statements themselves are committed as usual.
"""

from collections.abc import Iterable

import sqlalchemy as sa

from forewarn.db.dialects import PLACEHOLDER, execute_compiled, upsert_row
from forewarn.db.tables.statements import recent_statement_keys, statement_cursors, statements

MAX_PENDING_KEYS = 10_000

_CURSOR_NAME = "last statement with a key"
_SELECT_CURSOR = sa.select(statement_cursors.c.row_id).filter_by(name=PLACEHOLDER)
_SELECT_UUIDS_AFTER = sa.select(statements.c.uuid).where(statements.c.id > PLACEHOLDER)


class PendingKeyFilter:
    """Holds only committed uuids, so a rollback leaves it valid. SQLite's write lock serializes its use."""

    def __init__(self) -> None:
        self._cursor: int | None = None
        self._last_id = 0
        self._uuids: set[bytes] = set()

    def prepare_lookup(self, connection: sa.Connection, uuids: Iterable[bytes], max_id: int) -> None:
        """Ensures that each stored one of `uuids` has a key. Call it before inserting statements above `max_id`."""
        if rows := execute_compiled(connection.connection, _SELECT_CURSOR, [_CURSOR_NAME]):
            if (cursor := rows[0][0]) != self._cursor:
                self._cursor, self._last_id, self._uuids = cursor, cursor, set()
            self._uuids.update(*execute_compiled(connection.connection, _SELECT_UUIDS_AFTER, [self._last_id]))
            self._last_id = max_id
            if len(self._uuids) < MAX_PENDING_KEYS and self._uuids.isdisjoint(uuids):
                return
            insert_pending_keys(connection)
        upsert_row(connection, statement_cursors, name=_CURSOR_NAME, row_id=max_id)


def insert_pending_keys(connection: sa.Connection) -> None:
    """Afterwards every statement has a key, and there is no cursor."""
    delete = sa.delete(statement_cursors).filter_by(name=_CURSOR_NAME).returning(statement_cursors.c.row_id)
    if (cursor := connection.scalar(delete)) is not None:
        keys = sa.select(*statements.c["uuid", "id"]).where(statements.c.id > cursor).order_by(statements.c.uuid)
        connection.execute(sa.insert(recent_statement_keys).from_select(recent_statement_keys.c.keys(), keys))
