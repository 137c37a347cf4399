"""Sets and clears a student's restrictions: exclusion from analysis, and no contact."""

from typing import cast

from forewarn.db.database import Connection, Database
from forewarn.db.persons.identifiers import load_graph
from forewarn.db.persons.records import Person
from forewarn.db.privacy import audit, ledger, restrictions, tombstones
from forewarn.db.privacy.hash_key import HashKey
from forewarn.db.privacy.ledger_matching import (
    ACTION_FLAGS,
    load_restriction_flags,
    sign_identifiers,
    sign_learner_identifiers,
    sign_learner_key,
)
from forewarn.errors import ForewarnError
from forewarn.services.privacy.ledger import open_ledger, record_request

# choice: description of the resulting state
RESTRICTION_CHOICES = {
    "exclude": "left out of analysis",
    "include": "included in analysis",
    "no-contact": "not to be contacted",
    "allow-contact": "open to contact",
}


def apply_restriction_choice(database: Database, actor: audit.AuditActor, subject: Person, choice: str) -> str:
    """Returns the confirmation message."""
    state, action = RESTRICTION_CHOICES[choice], cast(ledger.LedgerAction, choice)
    flags = ACTION_FLAGS[action]
    if not subject.learners:
        raise ForewarnError("That account is on no roster, so it is neither analysed nor contacted.")
    with database.begin_write() as connection:
        hash_key = open_ledger(connection)
        if any(tombstones.load_tombstones(connection).has_learner(realm, key) for _, realm, key in subject.learners):
            raise ForewarnError("That student is being erased, which cannot be stopped.")
        digests = sign_identifiers(hash_key, subject)
        if not any(flags.values()):  # also lifts it from the identifiers that the student no longer has
            key_digests = {sign_learner_key(hash_key, learner) for learner in subject.learners}
            own_entries = (entry for entry in ledger.list_entries(connection) if key_digests & {*entry.digests})
            past_digests = {digest for entry in own_entries for digest in entry.digests}
            digests |= past_digests - _sign_other_restricted_persons(connection, hash_key, subject)
        record_request(connection, hash_key, action, digests)
        restrictions.set_restrictions(connection, subject.learner_ids, **flags)
        if "excluded" in flags:
            restrictions.schedule_reanalysis(connection, subject.course_ids)
        entries = actor.build_entries("changed", f"now {state}", learner_ids=subject.learner_ids)
        audit.insert_audit_entries(connection, entries)
    return f"The student is now {state}, in all of their courses."


def _sign_other_restricted_persons(connection: Connection, key: HashKey, subject: Person) -> set[bytes]:
    """A request that was made while two students were wrongly joined names the identifiers of both."""
    other_ids = {learner_id for learner_id, _ in load_restriction_flags(connection)} - {*subject.learner_ids}
    graph = load_graph(connection, other_ids)
    return {digest for id_ in other_ids & graph.learners.keys() for digest in sign_learner_identifiers(key, graph, id_)}
