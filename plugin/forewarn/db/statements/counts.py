"""The exact number of stored statements of each source, without counting them."""

import sqlalchemy as sa

from forewarn.db.dialects import PLACEHOLDER, execute_compiled
from forewarn.db.tables.statements import sources, statement_counts

_COUNTS = statement_counts.alias("counts")
_TOTALS = sa.select(_COUNTS).where(_COUNTS.c.source_id == sources.c.id).correlate(sources)
_TOTAL_COUNT = sa.cast(sa.func.coalesce(sa.func.sum(_COUNTS.c.statement_count), 0), sa.BigInteger)
# For a query of `sources`.
SOURCE_TOTAL_COLUMNS = (
    _TOTALS.with_only_columns(_TOTAL_COUNT).label("statement_count"),
    _TOTALS.with_only_columns(sa.func.max(_COUNTS.c.last_statement_at)).label("last_statement_at"),
)

_UNLOCKED_ROW_ID = sa.select(_COUNTS.c.id).filter_by(source_id=PLACEHOLDER).with_for_update(skip_locked=True)
_UPDATE_UNLOCKED_ROW = (
    sa.update(statement_counts)
    .values(
        statement_count=statement_counts.c.statement_count + PLACEHOLDER,
        last_statement_at=sa.func.coalesce(PLACEHOLDER, statement_counts.c.last_statement_at),
    )
    .filter_by(id=_UNLOCKED_ROW_ID.suffix_with("LIMIT 1").scalar_subquery())
    .returning(statement_counts.c.id)
)
_INSERT_ROW = sa.insert(statement_counts).values(
    dict.fromkeys(("source_id", "statement_count", "last_statement_at"), PLACEHOLDER)
)


def add_to_statement_count(connection: sa.Connection, source_id: int, delta: int, received_at: int | None) -> None:
    """Never waits: if other writers have locked all of the source's rows, this adds one."""
    if not execute_compiled(connection.connection, _UPDATE_UNLOCKED_ROW, (delta, received_at, source_id)):
        execute_compiled(connection.connection, _INSERT_ROW, (source_id, delta, received_at))
