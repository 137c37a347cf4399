"""The metadata and the column types that all tables share."""

from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)

metadata = sa.MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)

# SQLite generates row ids only for the type INTEGER, which has 64 bits there.
BigId = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


class UtcTimestamp(sa.TypeDecorator[datetime]):
    """Microseconds since 1970 in UTC: compact, identical in both databases, and the representation that polars uses."""

    impl = sa.BigInteger
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> int | None:
        return None if value is None else to_epoch_microseconds(value)

    def process_result_value(self, value: int | None, dialect: sa.Dialect) -> datetime | None:
        return None if value is None else EPOCH + value * MICROSECOND


def to_epoch_microseconds(timestamp: datetime) -> int:
    return (timestamp - EPOCH) // MICROSECOND


def build_id_column() -> sa.Column[int]:
    return sa.Column("id", sa.Integer, primary_key=True)


def build_foreign_key(name: str, table: str, *, primary_key: bool = False) -> sa.Column[int]:
    """A non-null reference to `table`.id, with ON DELETE CASCADE."""
    return sa.Column(name, sa.ForeignKey(f"{table}.id", ondelete="CASCADE"), nullable=False, primary_key=primary_key)


def define_table(name: str, *items: sa.schema.SchemaItem, **options: Any) -> sa.Table:
    return sa.Table(name, metadata, *items, **options)
