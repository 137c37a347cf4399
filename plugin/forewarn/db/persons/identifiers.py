"""Derives the rows of `learner_identifiers` from their sources, and reads them."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from forewarn.db.courses.catalog import DEFAULT_REALM, StoredCourse, build_roster_filter
from forewarn.db.dialects import select_in_chunks
from forewarn.db.persons import types
from forewarn.db.persons.types import Identifier, IdentifierGraph, IdentifierKind, IdentifierState, Learner
from forewarn.db.privacy.tombstones import ERASED_REALM
from forewarn.db.statements.identities import derive_email_identities
from forewarn.db.tables.courses import batches, enrolments, learners
from forewarn.db.tables.discovery import lms_students
from forewarn.db.tables.persons import LINK_COURSE_ID, batch_learners, learner_identifiers
from forewarn.db.tables.privacy import former_enrolments
from forewarn.db.tables.statements import identities

IS_NOT_ERASED = learners.c.realm != ERASED_REALM


def derive_course_identifiers(connection: sa.Connection, course: StoredCourse) -> set[Identifier]:
    roster = connection.execute(sa.select(enrolments).where(build_roster_filter(course.id))).all()
    former_rows = connection.execute(sa.select(former_enrolments).filter_by(course_id=course.id)).all()
    batch_ids = sa.select(batches.c.id).filter_by(course_id=course.id)
    listed_ids = connection.scalars(
        sa.select(batch_learners.c.learner_id).where(batch_learners.c.batch_id.in_(batch_ids))
    )
    members: dict[int, tuple[IdentifierState, str | None]] = dict.fromkeys(listed_ids, ("listed", None))
    members |= {row.learner_id: ("listed" if row.left else "enrolled", row.name) for row in roster}
    members |= {row.learner_id: ("former", row.name) for row in former_rows}
    key_query = sa.select(learners.c.id, learners.c.key).where(IS_NOT_ERASED)
    keys = dict(select_in_chunks(connection, key_query, learners.c.id, members))
    derived: dict[tuple[int, str, int], Identifier] = {}  # by primary key

    former_emails = {row.learner_id: row.email for row in former_rows}

    def add_identifier(id_: int, kind: IdentifierKind, digest: int, home: str, value: str) -> None:
        if id_ in keys:
            state, name = members[id_]
            if kind == "email" and state == "former" and value.lower() != former_emails[id_]:
                state = "listed"  # the key did not have this address alone when it left, so it has no successor
            row = Identifier(id_, course.id, kind, digest, home, value, state, name if kind == "key" else None)
            derived[id_, kind, digest] = row

    homes = {home.rstrip("/") for home in course.settings.account_homes}
    for id_, key in keys.items():
        add_identifier(id_, "key", types.compute_key_digest(course.realm, key), course.realm, key)
        for home in homes:
            add_identifier(id_, "account", types.compute_account_digest(home, key), home, key)
    for id_, kind, home, value in _derive_emails(roster, former_rows):
        add_identifier(id_, kind, types.compute_account_digest(home, value), home, value)
    numbers = sa.select(lms_students.c.learner_id, lms_students.c.number).filter_by(course_id=course.id)
    for id_, number in connection.execute(numbers):
        if number and not types.is_placeholder_number(number):
            add_identifier(id_, "number", types.compute_key_digest(DEFAULT_REALM, number), course.realm, number)
    return set(derived.values())


def derive_link_identifiers(connection: sa.Connection, learner_ids: Iterable[int]) -> set[Identifier]:
    query = sa.select(*identities.c["learner_id", "home", "name"]).order_by(identities.c.id)
    accounts = {
        (id_, types.compute_account_digest(home, name)): (home, name)
        for id_, home, name in select_in_chunks(connection, query, identities.c.learner_id, learner_ids)
    }
    return {
        Identifier(id_, LINK_COURSE_ID, "link", digest, home, name, "listed")
        for (id_, digest), (home, name) in accounts.items()
    }


def load_identifiers(connection: sa.Connection, column: str, values: Iterable[int]) -> list[Identifier]:
    rows = select_in_chunks(connection, sa.select(learner_identifiers), learner_identifiers.c[column], values)
    return list(map(Identifier._make, rows))


def load_graph(
    connection: sa.Connection, learner_ids: Collection[int], digests: Collection[int] = ()
) -> IdentifierGraph:
    """Loads `learner_ids`, the holders of `digests`, and every learner whom an identifier connects to those."""
    graph, pending_ids, pending_digests, seen_digests = IdentifierGraph(), set(learner_ids), set(digests), set[int]()
    holder_query = sa.select(learner_identifiers.c.learner_id).distinct()
    learner_query = sa.select(*learners.c["id", "realm", "key", "person_id"]).where(IS_NOT_ERASED)
    while pending_ids or pending_digests:
        holders = select_in_chunks(connection, holder_query, learner_identifiers.c.digest, pending_digests)
        seen_digests |= pending_digests
        pending_ids = pending_ids.union(row.learner_id for row in holders).difference(graph.learners)
        rows = list(select_in_chunks(connection, learner_query, learners.c.id, pending_ids))
        for id_, realm, key, person_id in rows:
            graph.add_learner(Learner(id_, realm, key), person_id)
        graph.add_identifiers(identifiers := load_identifiers(connection, "learner_id", [row.id for row in rows]))
        pending_ids, pending_digests = set(), {row.digest for row in identifiers if row.kind != "placeholder"}
        pending_digests -= seen_digests
    return graph


def _derive_emails(roster: Sequence[Any], former_rows: Sequence[Any]) -> Iterator[tuple[int, IdentifierKind, str, str]]:
    """Yields (learner id, kind, home, value)."""
    holder_counts = Counter(row.email.lower() for row in roster if row.email and not row.left)
    for id_, email in ((row.learner_id, row.email) for row in (*former_rows, *roster) if row.email):
        if types.is_placeholder_email(email):
            yield id_, "placeholder", "mbox", email
            continue
        yield id_, "shared_email" if holder_counts[email.lower()] > 1 else "email", "mbox", email
        if email != email.lower():
            yield id_, "email_hash", *derive_email_identities(email)[1]
