"""Student lookups, erasure status and retention periods, for the console and the command line."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from forewarn.db.admin.health import has_scheduler
from forewarn.db.courses.setup import MAX_ID
from forewarn.db.database import Database
from forewarn.db.persons.pending import refresh_pending_persons
from forewarn.db.persons.records import Person, find_learners, load_person
from forewarn.db.persons.search import find_identities
from forewarn.db.privacy import erasures, restrictions, retention
from forewarn.db.privacy.tombstones import Identity, load_tombstones
from forewarn.services.privacy import lookup
from forewarn.services.transactions import with_read_transaction

MAX_RECENT_ERASURES = 20

find_subjects = with_read_transaction(lookup.find_subjects)
resolve_subject = with_read_transaction(lookup.resolve_subject)
list_erasures = with_read_transaction(erasures.list_erasures)
load_retention_periods = with_read_transaction(retention.load_retention_periods)


class SearchResult(NamedTuple):
    """The matches, then the lists of the search page, which are empty if `is_unique`."""

    subjects: list[Person]
    was_erased: bool
    is_unique: bool
    not_found_message: str | None = None
    restricted_learners: Sequence[Any] = ()
    recent_erasures: Sequence[erasures.Erasure] = ()
    has_scheduler: bool = False


def search_subjects(database: Database, query: lookup.SubjectQuery | None) -> SearchResult:
    """Omits students with a tombstone, whose rows remain until their erasure completes."""
    refresh_pending_persons(database)
    with database.begin_read() as connection:
        tombstones = load_tombstones(connection)
        matches = lookup.find_subjects(connection, query) if query else []
        subjects = [subject for subject in matches if not all(map(tombstones.has_hash, subject.identifier_hashes))]
        was_erased = bool(query and lookup.find_erasure_ids(connection, query))
        if len(subjects) == 1 and not was_erased:
            return SearchResult(subjects, was_erased, is_unique=True)
        message = lookup.format_not_found_message(connection, query) if query and not subjects else None
        restricted = restrictions.list_restricted_learners(connection)
        restricted = [row for row in restricted if not tombstones.has_learner(row.realm, row.key)]
        recent = erasures.list_erasures(connection)[:MAX_RECENT_ERASURES]
        return SearchResult(subjects, was_erased, False, message, restricted, recent, has_scheduler(connection))


def find_subject_by_learner_id(database: Database, learner_id: int) -> Person | None:
    """Returns None for an unknown or erased learner."""
    refresh_pending_persons(database)
    with database.begin_read() as connection:
        learners = find_learners(connection, id=learner_id) if 0 < learner_id <= MAX_ID else []
        if not learners or load_tombstones(connection).has_learner(learners[0].realm, learners[0].key):
            return None
        return load_person(connection, learner_id)


def list_subject_accounts(database: Database, subject: Person) -> list[Identity]:
    with database.begin_read() as connection:
        return sorted(find_identities(connection, subject.accounts).values())
