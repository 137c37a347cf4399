"""Records a student's request in the privacy ledger, which a database restore does not roll back."""

from collections.abc import Iterable
from datetime import datetime

from forewarn.db.database import Connection, get_connection_settings
from forewarn.db.privacy import ledger
from forewarn.db.privacy.hash_key import HashKey, find_stored_key_id, load_hash_key
from forewarn.db.privacy.ledger import LedgerAction, LedgerEntry
from forewarn.db.privacy.ledger_matching import build_initial_entries, load_whole_graph
from forewarn.db.privacy.restriction_sync import reapply_restrictions
from forewarn.services.privacy.ledger_file import append_to_ledger_file, read_ledger_file


def open_ledger(connection: Connection) -> HashKey:
    """Locks the ledger and verifies the key. On first use, enters the erasures and restrictions that predate it."""
    ledger.lock_ledger(connection)
    stored_key_id = find_stored_key_id(connection)
    key = load_verified_key(connection, read_ledger_file(get_connection_settings(connection)).values())
    if not stored_key_id:
        ledger.adopt_hash_key(connection, key)
        if entries := build_initial_entries(connection, key):
            ledger.insert_entries(connection, entries)
            # Release 0.1.0 did not restrict the keys that a person gained after the request.
            reapply_restrictions(connection, key, entries, load_whole_graph(connection))
    return key


def load_verified_key(connection: Connection, file_entries: Iterable[LedgerEntry]) -> HashKey:
    """Raises HashKeyError unless the key file matches both the database and `file_entries`."""
    key_ids = {find_stored_key_id(connection), *(entry.key_id for entry in file_entries)} - {None}
    keys = [load_hash_key(connection, key_id) for key_id in key_ids]
    return keys[0] if keys else load_hash_key(connection, None)


def record_request(
    connection: Connection,
    key: HashKey,
    action: LedgerAction,
    digests: Iterable[bytes],
    erased_at: datetime | None = None,
) -> LedgerEntry:
    """Writes the file before the transaction commits. After a crash in between, the next sync applies the entry."""
    entry = LedgerEntry.build(ledger.compute_next_entry_time(connection), action, key.id, digests, erased_at)
    ledger.insert_entries(connection, [entry])
    append_to_ledger_file(get_connection_settings(connection), [entry])
    return entry
