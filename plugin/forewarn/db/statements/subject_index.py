"""Finds stored and set-aside statements by their actor and by the people whom they mention."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import batched
from typing import Any

import sqlalchemy as sa

from forewarn.db.dialects import MAX_QUERY_PARAMETERS, acquire_advisory_lock, insert_rows, select_in_chunks
from forewarn.db.privacy.tombstones import Identity, increment_erasure_version
from forewarn.db.statements.lookups import ensure_identity_ids
from forewarn.db.statements.row_ids import STATEMENTS_LOCK
from forewarn.db.tables.statements import (
    SEGMENT_SIZE,
    identities,
    set_aside,
    set_aside_mentions,
    statement_cursors,
    statement_mentions,
    statements,
)

INDEXED_TABLES = {"statements": statements, "set_aside": set_aside}
MENTION_TABLES = {"statements": statement_mentions, "set_aside": set_aside_mentions}
# Marks a statement that is too deeply nested to search. No actor has this identity: an account's name is not empty.
ANY_PERSON: Identity = ("any", "")


def list_subject_row_ids(connection: sa.Connection, table_name: str, identity_ids: Collection[int]) -> list[int]:
    """Returns, in order, the ids of the rows whose actor is one of `identity_ids` or that may mention one.

    Run `backfill_mentions` first, and before `identity_ids` are looked up.
    """
    any_person = sa.select(identities.c.id).filter_by(home=ANY_PERSON[0], name=ANY_PERSON[1])
    mentioned_ids, mentions = [*identity_ids, *connection.scalars(any_person)], MENTION_TABLES[table_name]
    filters = _iter_identity_filters(connection, mentions, mentioned_ids)
    queries = [sa.select(mentions.c.row_id).where(condition) for condition in filters]
    if table_name == "statements":
        filters = _iter_identity_filters(connection, statements, identity_ids)
        queries += [sa.select(statements.c.id).where(condition) for condition in filters]
    return sorted({row_id for query in queries for row_id in connection.scalars(query)})


def insert_mentions(connection: sa.Connection, table_name: str, mentions: Iterable[tuple[int, int]]) -> None:
    """`mentions` are distinct (row id, identity id) pairs."""
    if rows := [(row_id, identity_id, row_id // SEGMENT_SIZE) for row_id, identity_id in mentions]:
        insert_rows(connection, MENTION_TABLES[table_name], ("row_id", "identity_id", "segment"), rows)


def replace_mentions(connection: sa.Connection, table_name: str, mentions: Mapping[int, Collection[Identity]]) -> None:
    """Sets whom each row id in `mentions` mentions, and deletes the identities that only those rows referred to."""
    increment_erasure_version(connection)
    table = MENTION_TABLES[table_name]
    delete = sa.delete(table).where(table.c.row_id.in_(mentions)).returning(table.c.identity_id)
    unused_ids = set(connection.scalars(delete))
    unused_ids -= _add_mentions(connection, table_name, mentions)
    for referrer in (statements, *MENTION_TABLES.values()):
        for condition in _iter_identity_filters(connection, referrer, list(unused_ids)):
            unused_ids -= set(connection.scalars(sa.select(referrer.c.identity_id).distinct().where(condition)))
    for ids in batched(unused_ids, MAX_QUERY_PARAMETERS):
        connection.execute(sa.delete(identities).where(identities.c.id.in_(ids), identities.c.learner_id.is_(None)))


def load_backfill_cursors(connection: sa.Connection) -> dict[str, int]:
    """Maps a table's name to the id at and below which its mentions are not indexed. Omits a fully indexed table."""
    query = sa.select(statement_cursors).where(statement_cursors.c.name.in_(INDEXED_TABLES))
    return dict(connection.execute(query).all())


def list_unindexed_rows(connection: sa.Connection, table_name: str, cursor: int, limit: int) -> list[Any]:
    """Returns the `id` and `original` of the rows at and below `cursor`, highest first."""
    table = INDEXED_TABLES[table_name]
    query = sa.select(*table.c["id", "original"]).where(table.c.id <= cursor)
    return list(connection.execute(query.order_by(table.c.id.desc()).limit(limit)))


def save_backfill_page(
    connection: sa.Connection, table_name: str, cursor: int, mentions: Mapping[int, Collection[Identity]]
) -> None:
    """`mentions` has every row id of the page at `cursor`. Does nothing if another process has saved that page."""
    acquire_advisory_lock(connection, STATEMENTS_LOCK)
    if load_backfill_cursors(connection).get(table_name) != cursor:
        return
    if not mentions:
        connection.execute(sa.delete(statement_cursors).filter_by(name=table_name))
        return
    _add_mentions(connection, table_name, mentions)
    connection.execute(sa.update(statement_cursors).filter_by(name=table_name).values(row_id=min(mentions) - 1))


def _add_mentions(connection: sa.Connection, table_name: str, mentions: Mapping[int, Collection[Identity]]) -> set[int]:
    """Skips the rows that have been deleted. Returns the ids of the identities that the others mention."""
    table, mentioning_ids = INDEXED_TABLES[table_name], (row_id for row_id, people in mentions.items() if people)
    row_ids = [row.id for row in select_in_chunks(connection, sa.select(table.c.id), table.c.id, mentioning_ids)]
    ids = ensure_identity_ids(connection, {person for row_id in row_ids for person in mentions[row_id]})
    insert_mentions(connection, table_name, ((id_, ids[person]) for id_ in row_ids for person in mentions[id_]))
    return set(ids.values())


def _iter_identity_filters(
    connection: sa.Connection, table: sa.Table, identity_ids: Collection[int]
) -> Iterator[sa.ColumnElement[bool]]:
    """Lists every segment, so that the index on (segment, identity_id) is probed and not scanned."""
    last_segment = connection.scalar(sa.select(sa.func.max(table.c.segment))) or 0
    for segments in batched(range(last_segment + 1), MAX_QUERY_PARAMETERS):
        for ids in batched(identity_ids, MAX_QUERY_PARAMETERS):
            yield sa.and_(table.c.segment.in_(segments), table.c.identity_id.in_(ids))
