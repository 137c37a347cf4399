"""Records the keys that leave a roster, so that a person can be joined to the key that replaces theirs."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import sqlalchemy as sa

from forewarn.db.courses.catalog import build_roster_filter
from forewarn.db.dialects import build_insert, upsert_row
from forewarn.db.persons.names import NameRelation, compare_names
from forewarn.db.persons.refresh import refresh_course_persons
from forewarn.db.privacy import ledger
from forewarn.db.tables.courses import enrolments, learners
from forewarn.db.tables.outreach import cases
from forewarn.db.tables.privacy import former_enrolments


class _Enrolment(NamedTuple):
    email: str  # in lower case; empty if it is missing or a classmate has it too
    name: str | None


@contextmanager
def track_roster_change(connection: sa.Connection, course_id: int, is_undo: bool = False) -> Iterator[None]:
    """Wraps the statements that switch the course's active roster batch. The caller must refresh persons afterwards."""
    ledger.lock_ledger(connection)
    old = _load_enrolments(connection, course_id)
    yield
    new = _load_enrolments(connection, course_id)
    is_enrolled = former_enrolments.c.learner_id.in_(_build_enrolled_query(course_id, "learner_id"))
    delete = sa.delete(former_enrolments).filter_by(course_id=course_id).where(is_enrolled)
    returned_ids = set(connection.scalars(delete.returning(former_enrolments.c.learner_id)))
    holder_ids = {enrolment.email: id_ for id_, enrolment in new.items() if enrolment.email}
    rows = []
    for id_ in old.keys() - new.keys():
        (email, name), holder_id = old[id_], holder_ids.get(old[id_].email)
        # An undo, or an address that returns to its earlier key, shows that the file was wrong to give it to this key.
        if is_undo or holder_id in returned_ids:
            holder_name = new[holder_id].name if holder_id else None
            if compare_names([name or ""], [holder_name or ""]) != NameRelation.EQUAL:
                if is_undo:
                    continue
                email = ""
        rows.append({"course_id": course_id, "learner_id": id_, "email": email, "name": name})
    if rows:
        connection.execute(build_insert(connection, former_enrolments).on_conflict_do_nothing(), rows)
    _copy_no_contact_marks(connection, course_id, new.keys() - old.keys())


def _build_enrolled_query(course_id: int, *columns: str) -> sa.Select[tuple[int]]:
    return sa.select(*enrolments.c[columns]).where(build_roster_filter(course_id), enrolments.c.left.is_(None))


def _load_enrolments(connection: sa.Connection, course_id: int) -> dict[int, _Enrolment]:
    rows = connection.execute(_build_enrolled_query(course_id, "learner_id", "email", "name")).all()
    emails = {row.learner_id: (row.email or "").lower() for row in rows}
    holder_counts = Counter(emails.values())
    return {
        row.learner_id: _Enrolment(email if holder_counts[email := emails[row.learner_id]] == 1 else "", row.name)
        for row in rows
    }


def _copy_no_contact_marks(connection: sa.Connection, course_id: int, added_ids: set[int]) -> None:
    """Copies the do-not-contact mark that staff set in this course from a former key to its successor."""
    marked = sa.select(learners.c.person_id).join(cases).where(cases.c.course_id == course_id, cases.c.no_contact)
    if not (added_ids and connection.scalar(marked.limit(1))):
        return
    refresh_course_persons(connection, [course_id])
    query = sa.select(learners.c.id).where(learners.c.person_id.in_(marked.correlate(None)))
    for learner_id in added_ids.intersection(connection.scalars(query).all()):
        upsert_row(connection, cases, course_id=course_id, learner_id=learner_id, no_contact=True)
