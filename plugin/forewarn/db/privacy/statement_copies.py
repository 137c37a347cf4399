"""Reads, redacts and deletes the stored and set-aside statements that name a person, and their profile URLs."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from forewarn.db import bulk_delete
from forewarn.db.dialects import select_in_chunks
from forewarn.db.privacy.tombstones import Identity
from forewarn.db.statements.identities import normalize_account_name
from forewarn.db.statements.subject_index import INDEXED_TABLES
from forewarn.db.tables.persons import PERSONAL_URL_COLUMNS, build_personal_url_filter
from forewarn.db.tables.statements import place_activities, places, set_aside


class StatementCopy(NamedTuple):
    id: int
    identity_id: int | None
    original: bytes


def load_copies(connection: sa.Connection, table: str, row_ids: Collection[int]) -> list[StatementCopy]:
    columns = INDEXED_TABLES[table].c
    query = sa.select(*(columns.get(name, sa.null().label(name)) for name in StatementCopy._fields))
    return list(map(StatementCopy._make, select_in_chunks(connection, query.order_by(columns.id), columns.id, row_ids)))


def delete_copies(connection: sa.Connection, table: str, row_ids: Sequence[int]) -> None:
    if table == "statements":
        bulk_delete.delete_statements(connection, row_ids)
    else:
        connection.execute(sa.delete(set_aside).where(set_aside.c.id.in_(row_ids)))


def replace_copies(connection: sa.Connection, table: str, originals: Mapping[int, bytes]) -> None:
    update = sa.update(INDEXED_TABLES[table]).filter_by(id=sa.bindparam("row_id"))
    if rows := [{"row_id": row_id, "original": original} for row_id, original in originals.items()]:
        connection.execute(update, rows)


def find_personal_urls(connection: sa.Connection, accounts: Collection[Identity] | None) -> set[str]:
    """Returns the item and activity IRIs that may be a profile page or address of `accounts`, or of anyone if None."""
    urls: set[str] = set()
    for column in PERSONAL_URL_COLUMNS:
        query = sa.select(column).where(build_personal_url_filter(column))
        if accounts is not None:
            user_ids = filter(str.isdecimal, {normalize_account_name(name) for _, name in accounts})
            query = query.where(sa.or_(*map(column.contains, ("@", *user_ids))))
        urls.update(connection.scalars(query))
    return urls


def anonymize_places(connection: sa.Connection, urls: Sequence[str]) -> None:
    """Also clears `title`, which for these URLs is the user's name."""
    update = sa.update(places).where(build_personal_url_filter(places.c.item), places.c.item.in_(urls))
    connection.execute(update.values(item=None, title=None))
    connection.execute(sa.delete(place_activities).where(place_activities.c.activity.in_(urls)))
