"""Keeps persons up to date. Whatever changes a source of identifiers calls this module in the same transaction.

Each function compares the derived identifiers with the stored ones, and regroups only the learners that the
differences connect to.
"""

from collections.abc import Collection, Iterable, Mapping

import sqlalchemy as sa

from forewarn.db.courses.catalog import get_course_by_id
from forewarn.db.dialects import build_insert, insert_rows, select_in_chunks
from forewarn.db.persons import identifiers
from forewarn.db.persons.matching import group_learners
from forewarn.db.persons.types import Identifier, IdentifierGraph
from forewarn.db.privacy.ledger import lock_ledger
from forewarn.db.privacy.restriction_sync import propagate_restrictions
from forewarn.db.privacy.tombstones import ERASED_REALM
from forewarn.db.statements.identities import link_identities
from forewarn.db.tables.courses import courses, learners
from forewarn.db.tables.persons import learner_identifiers, persons
from forewarn.db.tables.statements import identities
from forewarn.db.tables.student_sessions import student_sessions

type _Changes = tuple[set[Identifier], set[Identifier]]  # removed, added


def refresh_course_persons(connection: sa.Connection, course_ids: Iterable[int]) -> None:
    """Call after a change to the courses' batches, former enrolments, account homes or student numbers."""
    lock_ledger(connection)
    _apply_changes(connection, [_compare_course(connection, course_id) for course_id in course_ids])


def link_accounts(connection: sa.Connection, home: str, learner_ids: Mapping[str, int | None]) -> None:
    """Links each account name to its learner id, or unlinks it if that is None."""
    lock_ledger(connection)
    query = sa.select(identities.c.name, identities.c.learner_id).filter_by(home=home.rstrip("/"))
    old_ids = dict(select_in_chunks(connection, query, identities.c.name, learner_ids))
    if changed := {name: id_ for name, id_ in learner_ids.items() if id_ != old_ids.get(name)}:
        link_identities(connection, home, changed)
        # A student's session may have been opened through the old link.
        if unlinked_ids := set(filter(None, map(old_ids.get, changed))):
            connection.execute(sa.delete(student_sessions).where(student_sessions.c.learner_id.in_(unlinked_ids)))
        affected_ids = unlinked_ids.union(filter(None, changed.values()))
        _apply_changes(connection, [_compare_links(connection, affected_ids)])


def anonymize_learners(connection: sa.Connection, learner_ids: Collection[int]) -> None:
    """Keeps only the ids, so that they are never reused. Their other rows must have been deleted."""
    lock_ledger(connection)
    connection.execute(sa.update(identities).where(identities.c.learner_id.in_(learner_ids)).values(learner_id=None))
    anonymize = sa.update(learners).values(realm=ERASED_REALM, key=sa.cast(learners.c.id, sa.Text), person_id=None)
    connection.execute(anonymize.where(learners.c.id.in_(learner_ids)))
    connection.execute(sa.delete(persons).where(persons.c.id.in_(learner_ids)))
    _apply_changes(connection, [(set(identifiers.load_identifiers(connection, "learner_id", learner_ids)), set())])


def rebuild_persons(connection: sa.Connection) -> None:
    """For a migration or a restore. Leaves restrictions to the ledger sync, since the hash key may be missing."""
    linked_ids = set(connection.scalars(sa.select(identities.c.learner_id).where(identities.c.learner_id.is_not(None))))
    changes = [
        _compare_course(connection, course_id) for course_id in connection.scalars(sa.select(courses.c.id)).all()
    ]
    _apply_changes(connection, [*changes, _compare_links(connection, linked_ids)], updates_restrictions=False)


def _compare_course(connection: sa.Connection, course_id: int) -> _Changes:
    expected = identifiers.derive_course_identifiers(connection, get_course_by_id(connection, course_id))
    stored = set(identifiers.load_identifiers(connection, "course_id", [course_id]))
    return stored - expected, expected - stored


def _compare_links(connection: sa.Connection, learner_ids: Collection[int]) -> _Changes:
    expected = identifiers.derive_link_identifiers(connection, learner_ids)
    stored = {row for row in identifiers.load_identifiers(connection, "learner_id", learner_ids) if row.kind == "link"}
    return stored - expected, expected - stored


def _apply_changes(connection: sa.Connection, changes: list[_Changes], updates_restrictions: bool = True) -> None:
    removed, added = [row for rows, _ in changes for row in rows], [row for _, rows in changes for row in rows]
    if not (removed or added):
        return
    if removed:
        conditions = (column == sa.bindparam(column.name) for column in learner_identifiers.primary_key)
        connection.execute(sa.delete(learner_identifiers).where(*conditions), [row._asdict() for row in removed])
    insert_rows(connection, learner_identifiers, Identifier._fields, sorted(added, key=lambda row: row[:4]))
    changed_ids = {row.learner_id for row in (*removed, *added)}
    graph = identifiers.load_graph(
        connection, changed_ids, {row.digest for row in removed if row.kind != "placeholder"}
    )
    old_person_ids, graph.person_ids = graph.person_ids, group_learners(graph)
    _save_persons(connection, graph, old_person_ids)
    if updates_restrictions:
        propagate_restrictions(connection, graph, changed_ids, old_person_ids)


def _save_persons(connection: sa.Connection, graph: IdentifierGraph, old_person_ids: Mapping[int, int]) -> None:
    moved = [{"learner": id_, "person_id": new} for id_, new in graph.person_ids.items() if new != old_person_ids[id_]]
    if moved:
        connection.execute(sa.update(learners).filter_by(id=sa.bindparam("learner")), moved)
    numbers = _select_student_numbers(graph)
    stored = dict(select_in_chunks(connection, sa.select(persons), persons.c.id, graph.learners))
    if merged_ids := stored.keys() - numbers.keys():
        connection.execute(sa.delete(persons).filter_by(id=sa.bindparam("id")), [{"id": id_} for id_ in merged_ids])
    if rows := [{"id": id_, "student_number": number} for id_, number in numbers.items() - stored.items()]:
        insert = build_insert(connection, persons)
        values = {"student_number": insert.excluded.student_number}
        connection.execute(insert.on_conflict_do_update(index_elements=["id"], set_=values), rows)


def _select_student_numbers(graph: IdentifierGraph) -> dict[int, str | None]:
    """By person id. Of several numbers, the one in the newest course of a current enrolment wins."""
    rows = (row for rows in graph.by_learner.values() for row in rows if row.kind == "number")
    ordered = sorted(rows, key=lambda row: (row.state == "enrolled", row.course_id, row.value))
    return dict.fromkeys(graph.person_ids.values()) | {graph.person_ids[row.learner_id]: row.value for row in ordered}
