"""Ledger entries, and the table of those that this database has applied."""

import hashlib
from collections.abc import Collection, Iterable
from datetime import UTC, datetime
from typing import Literal, Self

import msgspec
import sqlalchemy as sa

from forewarn.db.dialects import acquire_advisory_lock, build_insert
from forewarn.db.privacy.hash_key import HashKey
from forewarn.db.privacy.tombstones import increment_erasure_version
from forewarn.db.tables.base import EPOCH, MICROSECOND
from forewarn.db.tables.privacy import erased_names, erasure_state, erasures, ledger_entries, restrictions

LedgerAction = Literal["erase", "readmit", "exclude", "include", "no-contact", "allow-contact", "revoke-token"]


class LedgerEntry(msgspec.Struct, frozen=True, omit_defaults=True):
    """One request of one student, or the revocation of the API token whose SHA-256 is the only digest."""

    id: str  # a checksum of the other fields
    at: datetime
    action: LedgerAction
    key_id: str
    digests: tuple[bytes, ...]  # keyed hashes of the student's keys, accounts and email addresses
    erased_at: datetime | None = None  # of action `readmit`: identifies the erasure, whose id a restore may change

    @classmethod
    def build(
        cls,
        at: datetime,
        action: LedgerAction,
        key_id: str,
        digests: Iterable[bytes],
        erased_at: datetime | None = None,
    ) -> Self:
        fields = (at, action, key_id, tuple(sorted(set(digests))), erased_at)
        return cls(hashlib.sha256(msgspec.json.encode(fields)).hexdigest()[:24], *fields)

    @property
    def is_intact(self) -> bool:
        return self == self.build(self.at, self.action, self.key_id, self.digests, self.erased_at)


def lock_ledger(connection: sa.Connection) -> None:
    """Shares the lock of batch switches, which read the ledger and extend it."""
    acquire_advisory_lock(connection, "switching")


def load_entry_ids(connection: sa.Connection) -> set[str]:
    return set(connection.scalars(sa.select(ledger_entries.c.id)))


def list_entries(connection: sa.Connection) -> list[LedgerEntry]:
    """Orders by ascending time."""
    query = sa.select(ledger_entries.c.body).order_by(ledger_entries.c.at, ledger_entries.c.id)
    return [msgspec.json.decode(body, type=LedgerEntry) for body in connection.scalars(query)]


def insert_entries(connection: sa.Connection, entries: Iterable[LedgerEntry]) -> None:
    if rows := [{"id": entry.id, "at": entry.at, "body": msgspec.json.encode(entry)} for entry in entries]:
        connection.execute(build_insert(connection, ledger_entries).on_conflict_do_nothing(), rows)


def compute_next_entry_time(connection: sa.Connection) -> datetime:
    """Later than every entry, even if another server's clock is ahead."""
    latest_at: datetime = connection.scalar(sa.select(sa.func.max(ledger_entries.c.at))) or EPOCH
    return max(datetime.now(UTC), latest_at + MICROSECOND)


def has_requests(connection: sa.Connection) -> bool:
    return any(connection.scalar(sa.select(sa.exists().select_from(table))) for table in (erased_names, restrictions))


def adopt_hash_key(connection: sa.Connection, key: HashKey) -> None:
    """Keys the unkeyed tombstones of release 0.1.0, and adds an entry for each of their erasures."""
    increment_erasure_version(connection)
    connection.execute(sa.update(erasure_state).values(key_id=key.id))
    unkeyed_rows = connection.execute(sa.delete(erased_names).returning(erased_names)).all()
    digests: dict[int, list[bytes]] = {}
    for digest, erasure_id in unkeyed_rows:
        digests.setdefault(erasure_id, []).append(key.sign(digest))
    for erasure_id, asked_at in connection.execute(sa.select(erasures.c.id, erasures.c.asked_at)).all():
        if erasure_id in digests:
            insert_tombstones(connection, erasure_id, digests[erasure_id])
            insert_entries(connection, [LedgerEntry.build(asked_at, "erase", key.id, digests[erasure_id])])


def insert_tombstones(connection: sa.Connection, erasure_id: int, digests: Collection[bytes]) -> None:
    connection.execute(sa.insert(erased_names), [{"digest": digest, "erasure_id": erasure_id} for digest in digests])


def delete_keyed_hashes(connection: sa.Connection) -> int:
    """Returns the number of erasures whose tombstones were deleted."""
    increment_erasure_version(connection)
    connection.execute(sa.update(erasure_state).values(key_id=None))
    connection.execute(sa.delete(ledger_entries))
    return len(set(connection.scalars(sa.delete(erased_names).returning(erased_names.c.erasure_id))))
