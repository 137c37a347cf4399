"""Cases and their history."""

from collections.abc import Collection
from datetime import UTC, date, datetime
from typing import Any

import msgspec
import sqlalchemy as sa

from forewarn.common.tokens import generate_token
from forewarn.db import dialects, structs
from forewarn.db.tables.outreach import case_entries, cases, outbox

MESSAGE_KINDS = ("mailed", "copied")
CONTACT_KINDS = (*MESSAGE_KINDS, "contacted")
CONVERSATION_KINDS = ("replied", "met")
WAITING_DELIVERIES = ("queued", "sending")
UNSENT_DELIVERIES = ("failed", "cancelled")


class CaseEntry(msgspec.Struct, frozen=True):
    id: int
    learner_id: int
    once: str  # idempotency key
    at: datetime
    author: str
    author_name: str
    kind: str
    until: date | None
    subject: str
    text: str
    delivery: str | None  # outbox status, or None if the entry was not mailed

    @property
    def is_contact(self) -> bool:
        """Whether the entry shows that staff reached the student."""
        return self.kind in (*CONTACT_KINDS, "met") and self.delivery in (None, "sent")


def add_case_entry(connection: sa.Connection, **values: Any) -> int | None:
    """Returns the new entry's id, or None if the student has an entry with the same idempotency key."""
    statement = dialects.build_insert(connection, case_entries).values(values).on_conflict_do_nothing()
    return connection.execute(statement.returning(case_entries.c.id)).scalar()


def add_event_entry(
    connection: sa.Connection, course_id: int, learner_id: int, kind: str, author: str, author_name: str, text: str = ""
) -> None:
    """Adds an entry whose author is not on the course's staff. The caller prevents duplicates."""
    values = {"course_id": course_id, "learner_id": learner_id, "author": author, "author_name": author_name}
    add_case_entry(connection, once=generate_token(), at=datetime.now(UTC), kind=kind, subject="", text=text, **values)


def find_entry_time(connection: sa.Connection, entry_id: int) -> datetime | None:
    return connection.execute(sa.select(case_entries.c.at).filter_by(id=entry_id)).scalar()


def update_entry_text(connection: sa.Connection, entry_id: int, subject: str, text: str) -> None:
    connection.execute(sa.update(case_entries).filter_by(id=entry_id).values(subject=subject, text=text))


def upsert_case(connection: sa.Connection, course_id: int, learner_id: int, **values: Any) -> None:
    dialects.upsert_row(connection, cases, course_id=course_id, learner_id=learner_id, **values)


def lock_case(connection: sa.Connection, course_id: int, learner_id: int) -> sa.Row[*tuple[Any, ...]]:
    """Returns the case and holds its row lock until the transaction ends, creating the row if necessary."""
    upsert_case(connection, course_id, learner_id)
    return connection.execute(sa.select(cases).filter_by(course_id=course_id, learner_id=learner_id)).one()


def list_case_entries(
    connection: sa.Connection, course_id: int | None, learner_ids: Collection[int]
) -> list[CaseEntry]:
    """Ordered newest first. `course_id=None` selects the advisors' entries."""
    query = (
        sa.select(case_entries, outbox.c.status.label("delivery"))
        .outerjoin_from(case_entries, outbox)
        .where(case_entries.c.course_id == course_id, case_entries.c.learner_id.in_(list(learner_ids)))
    )
    return structs.convert_rows(CaseEntry, connection.execute(query.order_by(case_entries.c.id.desc())))


def count_handled_students(
    connection: sa.Connection, course_id: int, author: str, since: datetime, kinds: Collection[str]
) -> int:
    """Counts the students for whom `author` has recorded an entry of one of `kinds` at or after `since`."""
    entry = case_entries.c
    query = sa.select(sa.func.count(entry.learner_id.distinct())).where(
        entry.course_id == course_id, entry.at >= since, entry.author == author, entry.kind.in_(list(kinds))
    )
    is_unsent = sa.exists().where(outbox.c.entry_id == entry.id, outbox.c.status.in_(UNSENT_DELIVERIES))
    return connection.scalar(query.where(~is_unsent)) or 0
