"""Reads one person, with everything that export, erasure and restrictions need to find their data."""

from collections.abc import Collection
from dataclasses import dataclass

import sqlalchemy as sa

from forewarn.db.courses.catalog import StoredCourse, get_course_by_id
from forewarn.db.persons.identifiers import IS_NOT_ERASED, load_graph
from forewarn.db.persons.types import EMAIL_KINDS, IdentifierGraph, Learner, compute_account_digest
from forewarn.db.privacy.tombstones import Identity, TombstoneSet, hash_account, hash_learner_key
from forewarn.db.statements.identities import derive_email_identities
from forewarn.db.tables.courses import learners
from forewarn.db.tables.outreach import cases
from forewarn.db.tables.persons import learner_identifiers, persons
from forewarn.db.tables.privacy import restrictions
from forewarn.db.tables.runs import predictions, runs

MAX_SIMILAR_LEARNERS = 10


@dataclass(frozen=True)
class Person:
    """If `learners` is empty, this is an account that is on no roster."""

    learners: tuple[Learner, ...] = ()
    courses: tuple[StoredCourse, ...] = ()
    full_names: tuple[str, ...] = ()
    student_number: str | None = None
    accounts: frozenset[Identity] = frozenset()  # includes accounts with no statements
    shared_emails: tuple[str, ...] = ()  # placeholders, and addresses that another person has too
    similar_learners: tuple[Learner, ...] = ()  # other persons' learners that have one of this person's identifiers
    is_excluded: bool = False
    no_contact: bool = False

    @property
    def learner_ids(self) -> list[int]:
        return [learner.id for learner in self.learners]

    @property
    def course_ids(self) -> list[int]:
        return [course.id for course in self.courses]

    @property
    def emails(self) -> list[str]:
        return sorted(name for home, name in self.accounts if home == "mbox")

    @property
    def identifier_hashes(self) -> TombstoneSet:
        keys = [hash_learner_key(learner.realm, learner.key) for learner in self.learners]
        return TombstoneSet([*keys, *map(hash_account, self.accounts)])


def find_learners(connection: sa.Connection, **filters: str | int) -> list[Learner]:
    query = sa.select(*learners.c["id", "realm", "key"]).where(IS_NOT_ERASED).order_by(learners.c.id)
    return list(map(Learner._make, connection.execute(query.filter_by(**filters))))


def load_person(connection: sa.Connection, learner_id: int) -> Person:
    """Returns the person of `learner_id`, who must not be erased."""
    person_query = sa.select(persons).join(learners, learners.c.person_id == persons.c.id)
    person_id, student_number = connection.execute(person_query.where(learners.c.id == learner_id)).one()
    members = find_learners(connection, person_id=person_id)
    ids = [learner.id for learner in members]
    courses = [get_course_by_id(connection, course_id) for course_id in list_course_ids(connection, ids)]
    # A course whose roster was undone has no identifiers, but may have attributed statements to the key.
    candidates = {
        (home.rstrip("/"), learner.key)
        for course in courses
        for home in course.settings.account_homes
        for learner in members
        if learner.realm == course.realm
    }
    graph = load_graph(connection, ids, [compute_account_digest(*account) for account in candidates])
    rows = [row for id_ in ids for row in graph.by_learner[id_]]
    candidates |= {(row.home, row.value) for row in rows if row.kind in ("account", "link", "email", "shared_email")}
    owned = {account for account in candidates if _is_account_owner(graph, ids, account)}
    accounts = {form for home, name in owned for form in list_account_forms(home, name)}
    holder_ids = {
        holder.learner_id for row in rows if row.kind != "placeholder" for holder in graph.by_digest[row.digest]
    }
    emails = {row.value for row in rows if row.kind in EMAIL_KINDS}
    restriction_rows = connection.execute(sa.select(restrictions).where(restrictions.c.learner_id.in_(ids))).all()
    return Person(
        learners=tuple(members),
        courses=tuple(sorted(courses, key=lambda course: (course.settings.start, course.id), reverse=True)),
        full_names=tuple(sorted({row.full_name for row in rows if row.full_name})),
        student_number=student_number,
        accounts=frozenset(accounts),
        shared_emails=tuple(sorted(email for email in emails if ("mbox", email.lower()) not in accounts)),
        similar_learners=tuple(graph.learners[id_] for id_ in sorted(holder_ids - {*ids})[:MAX_SIMILAR_LEARNERS]),
        is_excluded=any(row.excluded for row in restriction_rows),
        no_contact=any(row.no_contact for row in restriction_rows),
    )


def list_course_ids(connection: sa.Connection, learner_ids: Collection[int]) -> list[int]:
    """Returns the courses that have any data of `learner_ids`, who may no longer be on the roster."""
    identifier = learner_identifiers.c
    query = sa.union(
        sa.select(identifier.course_id).where(identifier.learner_id.in_(learner_ids), identifier.kind == "key"),
        sa.select(runs.c.course_id).join(predictions).where(predictions.c.learner_id.in_(learner_ids)),
        sa.select(cases.c.course_id).where(cases.c.learner_id.in_(learner_ids)),
    )
    return sorted(connection.scalars(query))


def list_account_forms(home: str, name: str) -> list[Identity]:
    """An email address is also sent as its SHA-1."""
    return derive_email_identities(name) if home == "mbox" else [(home, name)]


def merge_persons(members: Collection[Person]) -> Person:
    """Returns the union of the learners, courses and accounts of `members`."""
    return Person(
        learners=tuple(sorted({learner for person in members for learner in person.learners})),
        courses=tuple({course.id: course for person in members for course in person.courses}.values()),
        accounts=frozenset(account for person in members for account in person.accounts),
    )


def _is_account_owner(graph: IdentifierGraph, learner_ids: Collection[int], account: Identity) -> bool:
    """If several persons have `account`, it belongs only to a learner whose realm is the account's home."""
    holder_ids = {holder.learner_id for holder in graph.list_owner_identifiers(compute_account_digest(*account))}
    native_ids = {id_ for id_ in holder_ids if graph.learners[id_].realm == account[0]}
    return (native_ids or holder_ids) <= {*learner_ids}
