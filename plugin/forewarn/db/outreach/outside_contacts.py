"""Contacts with a student by an advisor or from another course. Only the time and that distinction are selected."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from forewarn.db.outreach.cases import CONTACT_KINDS, CONVERSATION_KINDS
from forewarn.db.tables.courses import learners
from forewarn.db.tables.outreach import case_entries, outbox


class OutsideContact(NamedTuple):
    at: datetime
    is_by_advisor: bool


def load_outside_contacts(
    connection: sa.Connection, course_id: int, learner_ids: Collection[int], since: datetime
) -> dict[int, OutsideContact]:
    """The latest contact after `since` with each learner's person, by learner id. Undelivered mail is no contact."""
    member, entry = learners.alias("member"), case_entries.c
    query = (
        sa.select(learners.c.id, entry.at, entry.course_id.is_(None))
        .join_from(learners, member, member.c.person_id == learners.c.person_id)
        .join(case_entries, entry.learner_id == member.c.id)
        .outerjoin(outbox, outbox.c.entry_id == entry.id)
        .where(learners.c.id.in_(learner_ids), entry.course_id.is_distinct_from(course_id), entry.at > since)
        .where(entry.kind.in_((*CONTACT_KINDS, *CONVERSATION_KINDS)))
        .where(sa.func.coalesce(outbox.c.status, "sent") == "sent")
    )
    rows = connection.execute(query.order_by(entry.at))
    return {learner_id: OutsideContact(at, is_by_advisor) for learner_id, at, is_by_advisor in rows}
