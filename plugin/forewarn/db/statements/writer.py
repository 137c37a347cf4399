"""Idempotent storage of xAPI statements.

On PostgreSQL, a writer waits for another only if both insert the same new key. Every writer visits the tables in the
same order and inserts each table's keys in sorted order, so they cannot deadlock.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa

from forewarn.db.changes.statements import track_rewritten_statements
from forewarn.db.database import WRITE_PAUSE_SECONDS, Database
from forewarn.db.dialects import acquire_advisory_lock, build_insert, select_in_chunks
from forewarn.db.keyed_rows import ensure_rows
from forewarn.db.privacy.tombstones import Identity, TombstoneSet, get_erasure_version, load_tombstones
from forewarn.db.statements.counts import add_to_statement_count
from forewarn.db.statements.keys import claim_uuids, load_statement_ids
from forewarn.db.statements.lookups import ActivityContext, RowIdCache, RowIds
from forewarn.db.statements.pending_keys import PendingKeyFilter
from forewarn.db.statements.row_ids import STATEMENTS_LOCK, insert_statement_rows
from forewarn.db.statements.sources import Source
from forewarn.db.statements.subject_index import insert_mentions
from forewarn.db.tables.base import to_epoch_microseconds
from forewarn.db.tables.statements import ANY_SOURCE_ID, SEGMENT_SIZE, set_aside, statements, voided

MAX_TRANSACTION_ROWS = 20_000  # counts every row that a statement might add; a typical statement counts 5
BYTES_PER_ROW = 1_000  # a larger value counts as several rows
UNKNOWN_FINGERPRINT = 0  # for a statement rebuilt from a stored copy, whose free text was redacted
ID_CONFLICT_REASON = "A different statement with this id is already stored"

# The columns that an xAPI profile computes, and that reprocessing can therefore change.
MAPPED_COLUMNS = ("identity_id", "place_id", "meaning", "action", "page", "attempt", "detail", "score", "score_max")
_COLUMNS = ("id", "segment", "source_id", "received_at", "uuid", "fingerprint", "time", "original", *MAPPED_COLUMNS)
_SET_ASIDE_COLUMNS = ("digest", "source_id", "received_at", "reason", "original")


class NewStatement(msgspec.Struct, kw_only=True, gc=False):
    uuid: bytes
    fingerprint: int
    time: int
    identity: Identity | None
    place: ActivityContext
    meaning: int
    action: str
    page: int | None
    attempt: str | None
    detail: str | None
    score: float | None
    score_max: float | None
    voided_uuid: bytes | None
    original: bytes
    mentions: tuple[Identity, ...]  # distinct, and without `identity`


class RejectedStatement(msgspec.Struct, gc=False):
    digest: bytes  # unique key, so that a resent statement is set aside only once
    reason: str
    original: bytes
    identity: Identity | None
    mentions: tuple[Identity, ...]


type PreparedStatement = NewStatement | RejectedStatement
type MentionRedactor = Callable[[PreparedStatement, TombstoneSet], None]


class _ErasureState(NamedTuple):
    """Replaced as a whole, so that a thread that finishes late cannot add a deleted id to the current cache."""

    version: int
    tombstones: TombstoneSet
    id_cache: RowIdCache


class StatementWriter:
    """Statements of erased learners are dropped without an error, so that the sender does not retry them.

    `redact_mentions` removes erased learners from another person's statement, in place.
    """

    def __init__(self, database: Database, redact_mentions: MentionRedactor) -> None:
        self._database, self._redact_mentions = database, redact_mentions
        self._state = _ErasureState(0, TombstoneSet(), RowIdCache())
        self._pending_keys = PendingKeyFilter()

    def save(
        self, source: Source, accepted: Sequence[NewStatement], rejected: Sequence[RejectedStatement], now: datetime
    ) -> tuple[int, int]:
        """Returns the number of new statements and the number set aside. A large batch takes several transactions."""
        new_count = set_aside_count = 0
        batch: list[PreparedStatement] = [*accepted, *rejected]
        for chunk in _split_into_transactions(batch, _estimate_row_count):
            chunk_new_count, chunk_set_aside_count = self._save_chunk(source, chunk, to_epoch_microseconds(now))
            new_count, set_aside_count = new_count + chunk_new_count, set_aside_count + chunk_set_aside_count
        return new_count, set_aside_count

    def update_mapped_columns(self, by_row_id: dict[int, NewStatement]) -> None:
        for row_ids in _split_into_transactions(by_row_id, lambda row_id: _estimate_row_count(by_row_id[row_id])):
            self._update_chunk({row_id: by_row_id[row_id] for row_id in row_ids})

    def _save_chunk(self, source: Source, chunk: Sequence[PreparedStatement], received_at: int) -> tuple[int, int]:
        with self._database.begin_write() as connection:
            _, tombstones, id_cache = self._lock_and_load_state(connection)
            if tombstones:
                chunk = [statement for statement in chunk if self._apply_tombstones(statement, tombstones)]
            accepted = [s for s in chunk if isinstance(s, NewStatement)]
            new, conflicts = _claim_statements(connection, accepted, self._pending_keys)
            rejected = [*(s for s in chunk if isinstance(s, RejectedStatement)), *conflicts]
            people = _collect_people([*new.values(), *rejected])
            ids, cache_entries = id_cache.resolve_ids(connection, people, {s.place for s in new.values()})
            if new:
                _insert_statements(connection, source, new, ids, received_at)
            if rejected:
                _insert_set_aside(connection, source, rejected, ids, received_at)
        id_cache.add_entries(cache_entries)
        return len(new), len(rejected)

    def _update_chunk(self, by_row_id: dict[int, NewStatement]) -> None:
        with self._database.begin_write() as connection:
            _, tombstones, id_cache = self._lock_and_load_state(connection)
            by_row_id = {row_id: s for row_id, s in by_row_id.items() if self._apply_tombstones(s, tombstones)}
            actors = {s.identity for s in by_row_id.values() if s.identity}
            ids, cache_entries = id_cache.resolve_ids(connection, actors, {s.place for s in by_row_id.values()})
            rows = [
                dict(zip(MAPPED_COLUMNS, _get_mapped_values(statement, ids), strict=True), row_id=row_id)
                for row_id, statement in by_row_id.items()
            ]
            if rows:
                with track_rewritten_statements(connection, list(by_row_id)):
                    connection.execute(sa.update(statements).where(statements.c.id == sa.bindparam("row_id")), rows)
        id_cache.add_entries(cache_entries)

    def _lock_and_load_state(self, connection: sa.Connection) -> _ErasureState:
        """An erasure takes the lock exclusively, so the state stays valid until the transaction ends."""
        acquire_advisory_lock(connection, STATEMENTS_LOCK, shared=True)
        if (version := get_erasure_version(connection)) != (state := self._state).version:
            state = self._state = _ErasureState(version, load_tombstones(connection), RowIdCache())
        return state

    def _apply_tombstones(self, statement: PreparedStatement, tombstones: TombstoneSet) -> bool:
        """Redacts mentions of erased learners. Returns False if the statement is an erased learner's own."""
        if tombstones.has_account(statement.identity):
            return False
        if any(map(tombstones.has_account, statement.mentions)):
            self._redact_mentions(statement, tombstones)
        return True


def _split_into_transactions[T](items: Iterable[T], count_rows: Callable[[T], int]) -> Iterator[list[T]]:
    """Yields chunks of at most `MAX_TRANSACTION_ROWS`, and pauses between them so that other writers get the lock."""
    chunk: list[T] = []
    row_count = 0
    for item in items:
        item_row_count = count_rows(item)
        if chunk and row_count + item_row_count > MAX_TRANSACTION_ROWS:
            yield chunk
            time.sleep(WRITE_PAUSE_SECONDS)
            chunk, row_count = [], 0
        chunk.append(item)
        row_count += item_row_count
    if chunk:
        yield chunk


def _estimate_row_count(statement: PreparedStatement) -> int:
    """An upper bound: the statement, its identity and activity context, their links, and two rows per mention."""
    activity_count = len(statement.place.activities) if isinstance(statement, NewStatement) else 0
    return 3 + activity_count + 2 * len(statement.mentions) + len(statement.original) // BYTES_PER_ROW


def _collect_people(batch: Sequence[PreparedStatement]) -> set[Identity]:
    return {s.identity for s in batch if s.identity}.union(*[s.mentions for s in batch if s.mentions])


def _get_mapped_values(s: NewStatement, ids: RowIds) -> tuple[Any, ...]:
    identity_id, place_id = ids.get(s.identity), ids[s.place]
    return identity_id, place_id, int(s.meaning), s.action, s.page, s.attempt, s.detail, s.score, s.score_max


def _claim_statements(
    connection: sa.Connection, batch: Sequence[NewStatement], pending_keys: PendingKeyFilter
) -> tuple[dict[int, NewStatement], list[RejectedStatement]]:
    """Returns the new statements by row id, and the conflicts. Drops exact duplicates.

    A conflict reuses a uuid with another fingerprint; the first statement wins.
    """
    row_ids = claim_uuids(connection, list(dict.fromkeys([statement.uuid for statement in batch])), pending_keys)
    if len(row_ids) == len(batch):
        return {row_ids[statement.uuid]: statement for statement in batch}, []
    stored_ids = load_statement_ids(connection, {statement.uuid for statement in batch} - row_ids.keys())
    query = sa.select(*statements.c["uuid", "fingerprint"])
    fingerprints = dict(select_in_chunks(connection, query, statements.c.id, stored_ids.values()))
    new, conflicts = {}, []
    for s in batch:
        if s.uuid not in fingerprints:
            fingerprints[s.uuid], new[row_ids[s.uuid]] = s.fingerprint, s
        elif fingerprints[s.uuid] not in (s.fingerprint, UNKNOWN_FINGERPRINT):
            digest = s.uuid + s.fingerprint.to_bytes(8, signed=True)
            conflicts.append(RejectedStatement(digest, ID_CONFLICT_REASON, s.original, s.identity, s.mentions))
    return new, conflicts


def _insert_statements(
    connection: sa.Connection, source: Source, new: Mapping[int, NewStatement], ids: RowIds, received_at: int
) -> None:
    receipt = source.id, received_at
    rows = [
        (id_, id_ // SEGMENT_SIZE, *receipt, s.uuid, s.fingerprint, s.time, s.original, *_get_mapped_values(s, ids))
        for id_, s in new.items()
    ]
    insert_statement_rows(connection, _COLUMNS, rows)
    insert_mentions(connection, "statements", [(id_, ids[person]) for id_, s in new.items() for person in s.mentions])
    if voided_uuids := sorted({s.voided_uuid for s in new.values() if s.voided_uuid}):
        insert = build_insert(connection, voided).values(source_id=source.id if source.sites else ANY_SOURCE_ID)
        connection.execute(insert.on_conflict_do_nothing(), [{"uuid": uuid} for uuid in voided_uuids])
    add_to_statement_count(connection, source.id, len(new), received_at)


def _insert_set_aside(
    connection: sa.Connection, source: Source, rejected: Sequence[RejectedStatement], ids: RowIds, received_at: int
) -> None:
    by_key = {(s.digest,): s for s in reversed(rejected)}  # the first of equal digests wins
    rows = {key: (source.id, received_at, s.reason, s.original) for key, s in by_key.items()}
    row_ids, inserted_keys = ensure_rows(connection, set_aside, _SET_ASIDE_COLUMNS, rows)
    mentions = [(row_ids[key], ids[person]) for key in inserted_keys for person in _collect_people([by_key[key]])]
    insert_mentions(connection, "set_aside", mentions)
