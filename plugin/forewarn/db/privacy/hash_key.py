"""The secret that keys the stored identifier hashes. It is derived from the vault key, so no backup contains it."""

import hmac
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa

from forewarn.common.encryption import KEY_FILENAME, derive_secret
from forewarn.db.database import DatabaseUnavailableError, get_connection_settings
from forewarn.db.tables.privacy import erasure_state

DIGEST_BYTES = 16


class HashKeyError(DatabaseUnavailableError):
    """Erased students cannot be recognized. The web server responds with 503, so that senders retry."""


class HashKey(NamedTuple):
    secret: bytes

    @property
    def id(self) -> str:
        return self.sign(b"key id").hex()

    def sign(self, digest: bytes) -> bytes:
        """Takes the unkeyed hash, so that hashes stored by release 0.1.0 can be keyed without their identifiers."""
        return hmac.digest(self.secret, digest, "sha256")[:DIGEST_BYTES]


def find_stored_key_id(connection: sa.Connection) -> str | None:
    """Returns None if the database has no keyed hash."""
    key_id: str | None = connection.scalar(sa.select(erasure_state.c.key_id))
    return key_id


def load_hash_key(connection: sa.Connection, expected_id: str | None) -> HashKey:
    """Raises HashKeyError unless the key has `expected_id`. If that is None, a missing key file is created."""
    settings = get_connection_settings(connection)
    key_file = settings.home / KEY_FILENAME
    if expected_id and not key_file.exists():
        raise _build_key_error(key_file)
    key = HashKey(derive_secret(settings, "identifier hashes"))
    if expected_id not in (None, key.id):
        raise _build_key_error(key_file)
    return key


def find_hash_key(connection: sa.Connection) -> HashKey | None:
    """Returns the key of the stored hashes, or None if there is no keyed hash."""
    key_id = find_stored_key_id(connection)
    return load_hash_key(connection, key_id) if key_id else None


def _build_key_error(key_file: Path) -> HashKeyError:
    problem = "is not the key" if key_file.exists() else "is missing, and it is the key"
    return HashKeyError(
        f"{key_file} {problem} that recognises erased and restricted students: put the original file there. "
        "If it is lost for good, run `forewarn student reset-ledger`."
    )
