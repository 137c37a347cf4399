"""Resolves a learner key, student number, email address or account name to one data subject."""

from dataclasses import dataclass

from forewarn.db.courses.catalog import DEFAULT_REALM, list_courses
from forewarn.db.database import Connection
from forewarn.db.persons import records, search
from forewarn.db.persons.records import Person
from forewarn.db.persons.types import Learner
from forewarn.db.privacy import erasures
from forewarn.db.privacy.tombstones import Identity, hash_account, hash_learner_key
from forewarn.errors import ForewarnError

IMPORTED_REALM_LABEL = "imported"  # the display name of DEFAULT_REALM, which has the institution's own keys


@dataclass(frozen=True)
class SubjectQuery:
    text: str  # a key, a student number or an email address; with `home`, an account's name
    realm: str | None = None
    home: str | None = None

    @property
    def account(self) -> Identity | None:
        """The query as a (home, name) pair, normalized as in the `identities` table."""
        if self.home and self.home != "mbox":
            return self.home.rstrip("/"), self.text.lower() if self.home == "mbox_sha1sum" else self.text
        return ("mbox", self.text.lower().removeprefix("mailto:")) if "@" in self.text else None

    def matches_realm(self, realm: str) -> bool:
        return not self.realm or self.realm.rstrip("/") == format_realm(realm)


def format_realm(realm: str) -> str:
    return IMPORTED_REALM_LABEL if realm == DEFAULT_REALM else realm


def format_learner(learner: Learner) -> str:
    return f"{learner.key} (realm {format_realm(learner.realm)})"


def format_unjoined_warning(subject: Person) -> str | None:
    """For a data subject request. A married name, say, cannot be told from a sibling's, so the admin must decide."""
    if not subject.similar_learners:
        return None
    return (
        f"Not included: {', '.join(map(format_learner, subject.similar_learners))}. Each such key shares an email "
        "address, account or student number with this student, but may be someone else's, for example because its "
        "name differs. If it is the same student, repeat this request for that key."
    )


def find_subjects(connection: Connection, query: SubjectQuery) -> list[Person]:
    by_key = [] if query.home else records.find_learners(connection, key=query.text)
    by_key = [learner for learner in by_key if query.matches_realm(learner.realm)]
    # With a realm, a key is unique, and must stay so even if it equals another student's number.
    by_number = [] if query.home or (query.realm and by_key) else search.find_number_holders(connection, query.text)
    by_account = search.find_account_holders(connection, query.account) if query.account else []
    matches: list[Person] = []
    for learner in sorted({*by_key, *by_number, *by_account}):
        if query.matches_realm(learner.realm) and not any(learner in match.learners for match in matches):
            matches.append(records.load_person(connection, learner.id))
    if matches or by_account or not query.account:
        return matches
    unmatched = Person(accounts=frozenset(records.list_account_forms(*query.account)))
    return [unmatched] if search.find_identities(connection, unmatched.accounts) else []


def resolve_subject(connection: Connection, query: SubjectQuery) -> Person:
    matches = find_subjects(connection, query)
    if len(matches) > 1:
        learners = (match.learners[0] for match in matches)
        options = (f"{learner.key} --realm '{format_realm(learner.realm)}'" for learner in learners)
        raise ForewarnError(f"That could be {len(matches)} students: name one as {' or as '.join(options)}.")
    if not matches:
        raise ForewarnError(format_not_found_message(connection, query))
    return matches[0]


def format_not_found_message(connection: Connection, query: SubjectQuery) -> str:
    if erasure_ids := find_erasure_ids(connection, query):
        return f"That student was erased (erasure {erasure_ids[0]}), and nothing new of theirs is taken in."
    return "Nobody has that key, number, address or account: give it exactly as the roster or the statements have it."


def find_erasure_ids(connection: Connection, query: SubjectQuery) -> list[int]:
    realms = {DEFAULT_REALM, *(course.realm for course in list_courses(connection))}
    keys = [] if query.home else [hash_learner_key(realm, query.text) for realm in realms if query.matches_realm(realm)]
    accounts = [hash_account(query.account)] if query.account else []
    return erasures.find_erasure_ids_by_hash(connection, keys + accounts)
