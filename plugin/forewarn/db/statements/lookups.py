"""The rows that many statements share: identities and activity contexts."""

import hashlib
from collections.abc import Collection
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa

from forewarn.db.dialects import insert_rows
from forewarn.db.keyed_rows import ensure_rows
from forewarn.db.privacy.tombstones import Identity
from forewarn.db.tables.statements import identities, place_activities, places

MAX_CACHED_IDS = 100_000
MAX_CACHED_KEY_BYTES = 1_000


class ActivityContext(NamedTuple):
    item: str | None
    title: str | None
    kind: str
    activities: tuple[str, ...]


type RowIds = dict[Any, int]  # by `Identity` or `ActivityContext`


class RowIdCache:
    """Valid until identities are deleted, which increments `erasure_state.version`."""

    def __init__(self) -> None:
        self._ids: RowIds = {}

    def resolve_ids(
        self, connection: sa.Connection, people: Collection[Identity], contexts: Collection[ActivityContext]
    ) -> tuple[RowIds, RowIds]:
        """Returns the row ids, and the entries to pass to `add_entries`. Creates the rows that are missing."""
        ids: RowIds = {key: row_id for key in (*people, *contexts) if (row_id := self._ids.get(key))}
        if len(ids) == len(people) + len(contexts):
            return ids, {}
        entries: RowIds = ensure_identity_ids(connection, [person for person in people if person not in ids])
        entries |= _ensure_place_ids(connection, [context for context in contexts if context not in ids])
        return ids | entries, entries

    def add_entries(self, entries: RowIds) -> None:
        """Call only after the commit: ids from a rolled-back transaction are invalid."""
        if len(self._ids) > MAX_CACHED_IDS:
            self._ids.clear()
        self._ids |= {key: id_ for key, id_ in entries.items() if len(msgspec.json.encode(key)) <= MAX_CACHED_KEY_BYTES}


def ensure_identity_ids(connection: sa.Connection, people: Collection[Identity]) -> dict[Identity, int]:
    ids, _ = ensure_rows(connection, identities, ("home", "name"), dict.fromkeys(people, ()))
    return ids


def _ensure_place_ids(connection: sa.Connection, contexts: Collection[ActivityContext]) -> dict[ActivityContext, int]:
    by_key = {(hashlib.sha256(msgspec.json.encode(context)).digest()[:16],): context for context in contexts}
    rows = {key: (context.item, context.title, context.kind) for key, context in by_key.items()}
    ids, inserted_keys = ensure_rows(connection, places, ("digest", "item", "title", "kind"), rows)
    if links := [(activity, ids[key]) for key in inserted_keys for activity in set(by_key[key].activities)]:
        insert_rows(connection, place_activities, ("activity", "place_id"), links)
    return {by_key[key]: row_id for key, row_id in ids.items()}
