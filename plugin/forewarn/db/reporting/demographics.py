"""Stores and reads demographic groups."""

from datetime import UTC, datetime
from typing import NamedTuple

import polars as pl
import sqlalchemy as sa

from forewarn.db.bulk_delete import delete_rows
from forewarn.db.database import Database
from forewarn.db.dialects import acquire_advisory_lock, insert_rows
from forewarn.db.frames import read_frame
from forewarn.db.tables.base import to_epoch_microseconds
from forewarn.db.tables.courses import learners
from forewarn.db.tables.demographics import demographic_groups


class StoredGroups(NamedTuple):
    student_count: int
    imported_at: datetime
    attributes: list[str]


def replace_groups(connection: sa.Connection, rows: pl.DataFrame) -> None:
    """`rows` has learner_id, attribute and value."""
    delete_groups(connection)
    now = pl.lit(to_epoch_microseconds(datetime.now(UTC)), pl.Int64)
    rows = rows.select("learner_id", "attribute", "value", imported_at=now).sort("learner_id", "attribute")
    insert_rows(connection, demographic_groups, rows.columns, rows.rows())


def delete_groups(connection: sa.Connection) -> None:
    acquire_advisory_lock(connection, "demographic groups")
    connection.execute(sa.delete(demographic_groups))


def purge_groups(database: Database, before: datetime) -> int:
    return delete_rows(database, demographic_groups, demographic_groups.c.imported_at < before)


def find_stored_groups(connection: sa.Connection) -> StoredGroups | None:
    columns = demographic_groups.c
    totals = sa.select(sa.func.count(columns.learner_id.distinct()), sa.func.max(columns.imported_at))
    student_count, imported_at = connection.execute(totals).one()
    attributes = sorted(connection.scalars(sa.select(columns.attribute).distinct()))
    return StoredGroups(student_count, imported_at, attributes) if student_count else None


def load_person_groups(connection: sa.Connection) -> pl.DataFrame:
    """Returns person_id, attribute and group. Omits a value on which the learners of a merged person disagree."""
    columns = demographic_groups.c
    query = sa.select(learners.c.person_id, columns.attribute, columns.value.label("group"))
    rows = read_frame(connection, query.join_from(demographic_groups, learners)).unique()
    return rows.unique(["person_id", "attribute"], keep="none")
