"""Matches ledger entries to learners by hash, since learner ids differ between backups and keys change."""

from collections.abc import Iterable, Mapping
from datetime import datetime

import sqlalchemy as sa

from forewarn.db.persons.identifiers import load_graph
from forewarn.db.persons.records import Person, find_learners, load_person
from forewarn.db.persons.types import IdentifierGraph, Learner
from forewarn.db.privacy.hash_key import HashKey
from forewarn.db.privacy.ledger import LedgerAction, LedgerEntry
from forewarn.db.privacy.tombstones import hash_account, hash_learner_key, load_tombstones
from forewarn.db.tables.base import EPOCH
from forewarn.db.tables.privacy import restrictions

RESTRICTING_ACTIONS: dict[str, LedgerAction] = {"excluded": "exclude", "no_contact": "no-contact"}
# The values that each action gives to the columns of `restrictions`.
ACTION_FLAGS: dict[LedgerAction, dict[str, bool]] = {
    "exclude": {"excluded": True},
    "include": {"excluded": False},
    "no-contact": {"no_contact": True},
    "allow-contact": {"no_contact": False},
    "readmit": {"excluded": False, "no_contact": False},
    "erase": {},
    "revoke-token": {},
}


class RestrictionHistory:
    """The latest decision about each restriction of each identifier."""

    def __init__(self, key: HashKey, entries: Iterable[LedgerEntry]) -> None:
        """`entries` must be in time order."""
        self._key = key
        self._decisions = {
            (digest, flag): (entry.at, value)
            for entry in entries
            for flag, value in ACTION_FLAGS[entry.action].items()
            for digest in entry.digests
        }

    def find_restriction_time(self, learner: Learner, digests: Iterable[bytes], flag: str) -> datetime | None:
        """Returns None if `flag` does not apply. Only a decision about the learner's own key lifts it."""
        own_decision = self._decisions.get((sign_learner_key(self._key, learner), flag))
        decisions = filter(None, (self._decisions.get((digest, flag)) for digest in digests))
        times = [at for at, is_set in decisions if is_set and (not own_decision or at >= own_decision[0])]
        return max(times, default=None)

    def is_recorded(self, digests: Iterable[bytes], flag: str) -> bool:
        return all(self._decisions.get((digest, flag), (EPOCH, False))[1] for digest in digests)

    @property
    def has_restrictions(self) -> bool:
        return any(is_set for _, is_set in self._decisions.values())


def sign_learner_key(key: HashKey, learner: Learner) -> bytes:
    return key.sign(hash_learner_key(learner.realm, learner.key))


def sign_identifiers(key: HashKey, subject: Person) -> set[bytes]:
    return set(map(key.sign, subject.identifier_hashes))


def sign_learner_identifiers(key: HashKey, graph: IdentifierGraph, learner_id: int) -> dict[bytes, int | None]:
    """Maps the hash of each account to its digest in `graph`, and the hash of the learner key to None.

    Omits placeholders and addresses that classmates share, since they identify nobody.
    """
    accounts: dict[bytes, int | None] = {
        key.sign(hash_account((row.home, row.value.lower() if row.home == "mbox" else row.value))): row.digest
        for row in graph.by_learner[learner_id]
        if row.kind in ("account", "link", "email")
    }
    return accounts | {sign_learner_key(key, graph.learners[learner_id]): None}


def load_whole_graph(connection: sa.Connection) -> IdentifierGraph:
    """For entries that the database lacks: a hash can be matched only by hashing every identifier."""
    return load_graph(connection, [learner.id for learner in find_learners(connection)])


def index_learner_ids(key: HashKey, graph: IdentifierGraph) -> dict[bytes, list[int]]:
    learner_ids: dict[bytes, list[int]] = {}
    for learner_id in graph.learners:
        for digest in sign_learner_identifiers(key, graph, learner_id):
            learner_ids.setdefault(digest, []).append(learner_id)
    return learner_ids


def find_entry_persons(
    connection: sa.Connection, key: HashKey, entry: LedgerEntry, learner_ids: Mapping[bytes, list[int]]
) -> list[Person]:
    """Omits a learner whose only match is an identifier that another person has too."""
    candidate_ids = {id_ for digest in entry.digests for id_ in learner_ids.get(digest, ())}
    candidates = (load_person(connection, learner_id) for learner_id in candidate_ids)
    return [person for person in candidates if sign_identifiers(key, person).intersection(entry.digests)]


def build_initial_entries(connection: sa.Connection, key: HashKey) -> list[LedgerEntry]:
    """Returns entries for restrictions that predate the ledger. Their time is EPOCH, so that any request overrides."""
    tombstones = load_tombstones(connection)
    return [
        LedgerEntry.build(
            EPOCH, RESTRICTING_ACTIONS[flag], key.id, sign_identifiers(key, load_person(connection, learner.id))
        )
        for learner_id, flag in load_restriction_flags(connection)
        for learner in find_learners(connection, id=learner_id)
        if not tombstones.has_learner(learner.realm, learner.key)
    ]


def load_restriction_flags(connection: sa.Connection) -> set[tuple[int, str]]:
    """Returns (learner id, column name) for each restriction in force."""
    rows = connection.execute(sa.select(restrictions)).mappings()
    return {(row["learner_id"], flag) for row in rows for flag in RESTRICTING_ACTIONS if row[flag]}
