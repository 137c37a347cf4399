"""Tombstones: keyed hashes of erased learners' identifiers. Every ingestion path drops matching records."""

import hashlib
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Self

import sqlalchemy as sa

from forewarn.db.dialects import acquire_advisory_lock, build_insert, execute_compiled
from forewarn.db.privacy.hash_key import HashKey, find_hash_key
from forewarn.db.statements.identities import normalize_account_name
from forewarn.db.tables.privacy import erased_names, erasure_state, erasures

Identity = tuple[str, str]

ERASED_REALM = "erased"  # the realm of anonymized learner rows, which remain so that their ids are never reused

_SELECT_ERASURE_VERSION = sa.select(erasure_state.c.version)


class TombstoneSet(frozenset[bytes]):
    """Hashes of learner keys, accounts and email addresses. If `key` is None, they are unkeyed."""

    key: HashKey | None

    def __new__(cls, digests: Iterable[bytes] = (), key: HashKey | None = None) -> Self:
        tombstones = super().__new__(cls, digests)
        tombstones.key = key
        return tombstones

    def has_hash(self, unkeyed_hash: bytes) -> bool:
        return (self.key.sign(unkeyed_hash) if self.key else unkeyed_hash) in self

    def has_account(self, identity: Identity | None) -> bool:
        return bool(self and identity and self.has_hash(hash_account(identity)))

    def has_learner(self, realm: str, key: str) -> bool:
        return bool(self) and self.has_hash(hash_learner_key(realm, key))

    def find_matching_keys(self, realm: str, homes: Iterable[str], emails: Mapping[str, str | None]) -> set[str]:
        """Returns the keys of `emails` whose learner key, account or email address is in this set."""
        return {
            key
            for key, email in (emails.items() if self else ())
            if self.has_learner(realm, key)
            or any(self.has_account((home.rstrip("/"), key)) for home in homes)
            or (email and self.has_account(("mbox", email.lower())))
        }


def hash_learner_key(realm: str, key: str) -> bytes:
    return _hash_parts("learner", realm, key)


@lru_cache(maxsize=50_000)
def hash_account(identity: Identity) -> bytes:
    """All of BookRoll's variants of an account name have the same hash."""
    return _hash_parts("account", identity[0], normalize_account_name(identity[1]))


def load_tombstones(connection: sa.Connection) -> TombstoneSet:
    """Raises HashKeyError if the key is missing or wrong, since no hash would match."""
    return TombstoneSet(connection.scalars(sa.select(erased_names.c.digest)).all(), find_hash_key(connection))


def get_erasure_version(connection: sa.Connection) -> int:
    rows = execute_compiled(connection.connection, _SELECT_ERASURE_VERSION)
    return int(rows[0][0]) if rows else 0


def find_latest_erasure_id(connection: sa.Connection) -> int | None:
    return connection.execute(sa.select(sa.func.max(erasures.c.id))).scalar()


def increment_erasure_version(connection: sa.Connection) -> None:
    """Invalidates cached tombstones and ids: statement and batch writers see it in their next transaction."""
    acquire_advisory_lock(connection, "switching")
    acquire_advisory_lock(connection, "statements")
    values = {"version": erasure_state.c.version + 1}
    insert = build_insert(connection, erasure_state).values(id=1, version=1)
    connection.execute(insert.on_conflict_do_update(index_elements=["id"], set_=values))


def _hash_parts(*parts: str) -> bytes:
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).digest()[:16]
