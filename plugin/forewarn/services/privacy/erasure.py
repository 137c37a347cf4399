"""Erases a student. The request is one short transaction; a background job or command performs the steps."""

import time
from collections.abc import Collection
from contextlib import suppress
from itertools import batched

from forewarn.db.admin import job_queue, jobs
from forewarn.db.bulk_delete import DELETE_BATCH_SIZE, PAUSE_SECONDS
from forewarn.db.database import Connection, Database
from forewarn.db.dialects import MAX_QUERY_PARAMETERS
from forewarn.db.persons.records import Person
from forewarn.db.persons.search import find_identities, scan_identities
from forewarn.db.privacy import audit, erasures, statement_copies
from forewarn.db.privacy.ledger_matching import sign_identifiers
from forewarn.db.privacy.tombstones import Identity, increment_erasure_version, load_tombstones
from forewarn.db.scoring.models import load_paused_targets
from forewarn.db.statements.subject_index import INDEXED_TABLES, list_subject_row_ids
from forewarn.errors import ForewarnError
from forewarn.integrations.xapi.mentions import extract_identity
from forewarn.integrations.xapi.redaction import compress_document
from forewarn.services.privacy.ledger import open_ledger, record_request
from forewarn.services.privacy.lookup import SubjectQuery, find_erasure_ids
from forewarn.services.privacy.statement_scan import scan_statements
from forewarn.services.statements.mention_index import backfill_mentions, reindex_mentions
from forewarn.settings import Settings

ERASURE_STEP_MESSAGES = {
    "rows": "Their data is being deleted. They are already off every list.",
    "file": "Their data is deleted. Old pages wait in SQLite's journal until a long read has ended.",
    "models": "Their data is deleted. The models are retired once training is neither running nor paused.",
    "done": "Erased. Models that learned from them are retired, and new ones are trained before the next scoring.",
}


def request_erasure(database: Database, actor: audit.AuditActor, subject: Person) -> int:
    """Returns the erasure's id."""
    with database.begin_write() as connection:
        key = open_ledger(connection)
        for erasure in erasures.list_erasures(connection, "rows"):
            if {*erasure.learner_ids} & {*subject.learner_ids}:
                return erasure.id
        entry = record_request(connection, key, "erase", sign_identifiers(key, subject))
        erasure_id = erasures.start_erasure(connection, subject, entry.at, entry.digests)
        job_queue.enqueue_job(connection, job_queue.ERASURE_JOB)
        audit.insert_audit_entries(connection, actor.build_entries("erased", f"erasure {erasure_id}"))
    return erasure_id


def readmit_student(database: Database, actor: audit.AuditActor, query: SubjectQuery) -> int:
    """Deletes an erased student's tombstones, so that their data is accepted again. Returns the erasure's id."""
    with database.begin_write() as connection:
        key = open_ledger(connection)
        erasure_ids = find_erasure_ids(connection, query)
        if len(erasure_ids) != 1:
            problem = "Several erased students have that key: add the realm, or give an email address."
            raise ForewarnError(problem if erasure_ids else "No erased student had that key, address or account.")
        (erasure_id,) = erasure_ids
        (erasure,) = (erasure for erasure in erasures.list_erasures(connection) if erasure.id == erasure_id)
        if erasure.step == "rows":
            raise ForewarnError(f"Erasure {erasure_id} is still under way: try again when it is done.")
        record_request(connection, key, "readmit", erasures.delete_tombstones(connection, erasure_id), erasure.asked_at)
        entries = actor.build_entries("changed", f"readmitted the student of erasure {erasure_id}")
        audit.insert_audit_entries(connection, entries)
    return erasure_id


def run_erasure_job(settings: Settings, database: Database, _subject_id: int) -> None:
    """Enqueues itself again while a step is blocked by a long read, a nightly run or paused training."""
    process_pending_erasures(settings, database)
    with database.begin_write() as connection:
        if any(erasure.step != "done" for erasure in erasures.list_erasures(connection)):
            job_queue.enqueue_job(connection, job_queue.ERASURE_JOB)


def process_pending_erasures(settings: Settings, database: Database) -> None:
    """Advances every unfinished erasure as far as possible. Safe to run concurrently, so commands call it directly."""
    remove_stale_mentions(database)
    if pending_erasures := database.run_read(erasures.list_erasures, "rows"):
        for erasure in pending_erasures:
            _erase_accounts(database, erasure.accounts)
            erasures.delete_learner_rows(database, erasure)
            database.run_write(erasures.erase_identifiers, erasure)
        erasures.rebuild_indexes(database)
        with database.begin_write() as connection:
            for erasure in pending_erasures:
                erasures.set_erasure_step(connection, erasure, "file")
    _run_journal_step(database)
    _run_models_step(database)


def remove_stale_mentions(database: Database) -> None:
    if database.run_read(erasures.has_stale_mentions):
        _erase_accounts(database, None)
        database.run_write(erasures.clear_stale_mentions_flag)


def _erase_accounts(database: Database, accounts: Collection[Identity] | None) -> None:
    """Erases the statements, mentions and identities of `accounts`, or of every account with a tombstone if None."""
    backfill_mentions(database)
    with database.begin_read() as connection:
        tombstones = load_tombstones(connection)
        found = scan_identities(connection, tombstones) if accounts is None else find_identities(connection, accounts)
        row_ids = {table: list_subject_row_ids(connection, table, found) for table in INDEXED_TABLES}
        urls = statement_copies.find_personal_urls(connection, accounts)
    for url_chunk in batched(
        (url for url in urls if tombstones.has_account(extract_identity(url))), MAX_QUERY_PARAMETERS
    ):
        database.run_write(statement_copies.anonymize_places, url_chunk)
    for table in INDEXED_TABLES:
        for chunk in batched(row_ids[table], DELETE_BATCH_SIZE):
            database.run_write(_erase_from_statements, table, chunk, found)
            time.sleep(PAUSE_SECONDS)
    database.run_write(erasures.delete_identities, found)


def _erase_from_statements(
    connection: Connection, table: str, row_ids: Collection[int], identity_ids: Collection[int]
) -> None:
    """Reads under the lock, so that a concurrent erasure's redaction of the same statement is not overwritten."""
    increment_erasure_version(connection)
    copies = statement_copies.load_copies(connection, table, row_ids)
    matches = scan_statements(copies, load_tombstones(connection), identity_ids)
    redacted = {id_: compress_document(document) for id_, document in (matches.redacted | matches.truncated).items()}
    deleted_ids = [copy.id for copy in matches.subject_statements]
    reindex_mentions(connection, table, {**redacted, **dict.fromkeys(deleted_ids)})
    statement_copies.replace_copies(connection, table, redacted)
    statement_copies.delete_copies(connection, table, deleted_ids)


def _run_journal_step(database: Database) -> None:
    pending_erasures = database.run_read(erasures.list_erasures, "file")
    if pending_erasures and erasures.truncate_wal(database):
        with database.begin_write() as connection:
            for erasure in pending_erasures:
                erasures.set_erasure_step(connection, erasure, "models")


def _run_models_step(database: Database) -> None:
    """Holds the nightly job's lease, since a run that began before the erasure may have saved rows after it."""
    with database.begin_read() as connection:
        if "training" in load_paused_targets(connection):
            return
        pending_erasures = erasures.list_erasures(connection, "models")
    for erasure in pending_erasures:
        with suppress(jobs.JobBusyError), jobs.hold_job_lease(database, "nightly"):
            erasures.delete_learner_rows(database, erasure)
            with database.begin_write() as connection:
                erasures.invalidate_models(connection, erasure)
                erasures.anonymize_audit_entries(connection, erasure)
                erasures.set_erasure_step(connection, erasure, "done")
