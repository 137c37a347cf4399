"""Reads stored and set-aside statements in their original form."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from forewarn.db.changes.rescoring import request_pending_rescorings
from forewarn.db.statements.writer import ID_CONFLICT_REASON
from forewarn.db.tables.models import training_rows
from forewarn.db.tables.statements import set_aside, sources, statements

READ_BATCH_SIZE = 2_000


class RawStatement(NamedTuple):
    id: int
    source_id: int
    received_at: datetime
    original: bytes


class SetAsideSummary(NamedTuple):
    source: str
    reason: str
    statement_count: int
    last_received_at: datetime


def list_stored_after(connection: sa.Connection, row_id: int) -> list[RawStatement]:
    return _read_page(connection, statements, row_id)


def list_set_aside_after(connection: sa.Connection, row_id: int) -> list[RawStatement]:
    """Omits id conflicts, which reprocessing cannot resolve."""
    return _read_page(connection, set_aside, row_id, set_aside.c.reason != ID_CONFLICT_REASON)


def list_set_aside_summaries(connection: sa.Connection) -> list[SetAsideSummary]:
    """Groups by source and reason, largest count first."""
    query = sa.select(sources.c.name, set_aside.c.reason, sa.func.count(), sa.func.max(set_aside.c.received_at))
    query = query.join_from(set_aside, sources).group_by(sources.c.name, set_aside.c.reason)
    rows = connection.execute(query.order_by(sa.func.count().desc(), set_aside.c.reason))
    return [SetAsideSummary(*row) for row in rows]


def delete_set_aside(connection: sa.Connection, row_ids: Sequence[int]) -> None:
    connection.execute(sa.delete(set_aside).where(set_aside.c.id.in_(row_ids)))


def invalidate_derived_data(connection: sa.Connection) -> None:
    """Deletes the cached training rows and requests rescoring of the changed courses, after a reprocessing."""
    connection.execute(sa.delete(training_rows))
    request_pending_rescorings(connection)


def _read_page(
    connection: sa.Connection, table: sa.Table, after_id: int, *conditions: sa.ColumnElement[bool]
) -> list[RawStatement]:
    query = sa.select(*table.c[RawStatement._fields]).where(table.c.id > after_id, *conditions)
    return [RawStatement(*row) for row in connection.execute(query.order_by(table.c.id).limit(READ_BATCH_SIZE))]
