"""Reconciles the ledger file with the database: each gains the entries that only the other has."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from datetime import UTC, datetime
from itertools import takewhile
lazy from concurrent.futures import ProcessPoolExecutor
lazy from multiprocessing import get_context

from forewarn.db.admin import job_queue
from forewarn.db.api.tokens import apply_ledger_revocations
from forewarn.db.database import Connection, Database
from forewarn.db.persons.pending import refresh_pending_persons
from forewarn.db.persons.records import merge_persons
from forewarn.db.persons.search import scan_identities
from forewarn.db.persons.types import IdentifierGraph
from forewarn.db.privacy import audit, ledger, ledger_matching
from forewarn.db.privacy.hash_key import HashKey, HashKeyError, find_stored_key_id, load_hash_key
from forewarn.db.privacy.ledger import LedgerEntry
from forewarn.db.privacy.restriction_sync import reapply_restrictions
from forewarn.db.privacy.tombstones import TombstoneSet
from forewarn.db.statements.subject_index import load_backfill_cursors
from forewarn.errors import ForewarnError
from forewarn.services.privacy.ledger import load_verified_key, open_ledger
from forewarn.services.privacy.ledger_file import append_to_ledger_file, get_ledger_path, read_ledger_file
from forewarn.settings import Settings

# Lazy, because they import polars, and every command syncs the ledger.
lazy from forewarn.db.privacy import erasures
lazy from forewarn.services.privacy import erasure

LEDGER_ACTOR = audit.AuditActor("command", "privacy ledger")


def sync_ledger(settings: Settings, database: Database) -> int:
    """Returns the number of entries applied to the database. Does not take the write lock if it has them all."""
    refresh_pending_persons(database)  # the ledger's restrictions reach a killed import's new learners only then
    file_entries, applied_count = read_ledger_file(settings), 0
    is_database_behind, is_file_behind = database.run_read(_compare_with_file, file_entries)
    if is_database_behind:
        while (batch_size := database.run_write(_apply_next_entries, file_entries.values())) is not None:
            applied_count += batch_size
            erasure.process_pending_erasures(settings, database)
    if is_database_behind or is_file_behind:
        stored_entries = database.run_read(ledger.list_entries)
        append_to_ledger_file(settings, (entry for entry in stored_entries if entry.id not in file_entries))
    return applied_count


def sync_ledger_before_fork(settings: Settings, database: Database) -> None:
    """Applies entries in a child process, because an erasure uses polars, whose thread pool is not fork-safe."""
    if any(database.run_read(_compare_with_file, read_ledger_file(settings))):
        with ProcessPoolExecutor(1, get_context("spawn")) as executor:
            executor.submit(_open_and_sync, settings).result()


def run_periodic_privacy_tasks(settings: Settings, database: Database) -> None:
    """The sync gives this server the requests made on others, and notices a database restored while it runs."""
    sync_ledger(settings, database)
    if not database.run_read(load_backfill_cursors):  # otherwise this would wait for the whole backfill
        erasure.remove_stale_mentions(database)


def reset_ledger(settings: Settings, database: Database, actor: audit.AuditActor) -> int:
    """Discards the hashes of a lost key. Returns the number of erased students who are no longer recognized."""
    file_entries, path = read_ledger_file(settings), get_ledger_path(settings)
    with database.begin_write() as connection:
        ledger.lock_ledger(connection)
        usable_entries = [entry for entry in file_entries.values() if _has_key(connection, entry.key_id)]
        is_database_usable = _has_key(connection, find_stored_key_id(connection))
        if is_database_usable and len(usable_entries) == len(file_entries):
            raise ForewarnError("The key matches the ledger and the database, so nothing was reset.")
        lost_count = sum(entry.action == "erase" for entry in file_entries.values() if entry not in usable_entries)
        if not is_database_usable:
            lost_count = max(lost_count, ledger.delete_keyed_hashes(connection))
            erasures.recreate_pending_tombstones(connection)
        description = f"reset the privacy ledger; erased students no longer recognised: {lost_count}"
        audit.insert_audit_entries(connection, actor.build_entries("changed", description))
        if len(usable_entries) < len(file_entries):
            path.rename(path.with_suffix(f".{datetime.now(UTC):%Y%m%dT%H%M%S}.old"))
            append_to_ledger_file(settings, usable_entries)
    sync_ledger(settings, database)
    return lost_count


def _open_and_sync(settings: Settings) -> None:
    with closing(Database(settings)) as database:
        sync_ledger(settings, database)


def _compare_with_file(connection: Connection, file_entries: Mapping[str, LedgerEntry]) -> tuple[bool, bool]:
    """Returns whether the database lacks entries, and whether the file does. Raises HashKeyError for a wrong key."""
    has_key = bool(find_stored_key_id(connection))
    if not (has_key or file_entries or ledger.has_requests(connection)):
        return False, False
    load_verified_key(connection, file_entries.values())
    stored_ids = ledger.load_entry_ids(connection)
    return not has_key or bool(file_entries.keys() - stored_ids), bool(stored_ids - file_entries.keys())


def _has_key(connection: Connection, key_id: str | None) -> bool:
    try:
        return not key_id or bool(load_hash_key(connection, key_id))
    except HashKeyError:
        return False


def _apply_next_entries(connection: Connection, file_entries: Collection[LedgerEntry]) -> int | None:
    """Returns the number of entries applied, or None if none is missing.

    Stops before a readmission, since the tombstones that it deletes are needed to complete the erasure first.
    """
    key = open_ledger(connection)
    stored_ids = ledger.load_entry_ids(connection)
    missing = sorted((entry for entry in file_entries if entry.id not in stored_ids), key=lambda entry: entry.at)
    if not missing:
        return None
    if missing[0].action == "readmit":
        if not _apply_readmission(connection, missing[0]):
            return 0
        entries = missing[:1]
    else:
        entries = list(takewhile(lambda entry: entry.action != "readmit", missing))
    ledger.insert_entries(connection, entries)
    apply_ledger_revocations(connection, entries)
    graph = ledger_matching.load_whole_graph(connection)
    if changed_ids := reapply_restrictions(connection, key, entries, graph):
        audit_entries = LEDGER_ACTOR.build_entries("changed", "applied restrictions again", learner_ids=changed_ids)
        audit.insert_audit_entries(connection, audit_entries)
    _apply_erasures(connection, key, [entry for entry in entries if entry.action == "erase"], graph)
    return len(entries)


def _apply_readmission(connection: Connection, entry: LedgerEntry) -> bool:
    """Returns False if the erasure has not deleted the rows yet."""
    for stored in erasures.list_erasures(connection):
        if stored.asked_at == entry.erased_at:
            if stored.step == "rows":
                return False
            erasures.delete_tombstones(connection, stored.id)
    return True


def _apply_erasures(
    connection: Connection, key: HashKey, entries: Sequence[LedgerEntry], graph: IdentifierGraph
) -> None:
    if not entries:
        return
    all_tombstones = TombstoneSet((digest for entry in entries for digest in entry.digests), key)
    has_accounts = bool(scan_identities(connection, all_tombstones))
    learner_ids = ledger_matching.index_learner_ids(key, graph)
    for entry in entries:
        matches = ledger_matching.find_entry_persons(connection, key, entry, learner_ids)
        subject = merge_persons(matches)
        entry_digests = {*entry.digests, *ledger_matching.sign_identifiers(key, subject)}
        erasure_id = erasures.start_erasure(connection, subject, entry.at, entry_digests, has_all_accounts=False)
        if matches or has_accounts:  # otherwise a new database stays empty, so that it can be restored into
            job_queue.enqueue_job(connection, job_queue.ERASURE_JOB)
            description = f"erasure {erasure_id}, first asked for on {entry.at:%Y-%m-%d}"
            audit.insert_audit_entries(connection, LEDGER_ACTOR.build_entries("erased", description))
