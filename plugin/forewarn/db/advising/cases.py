"""The advisors' case on a person: its baseline, and its entries, which have no course."""

from collections.abc import Collection, Mapping
from datetime import UTC, datetime

import sqlalchemy as sa

from forewarn.db.dialects import acquire_advisory_lock, upsert_row
from forewarn.db.outreach.cases import CONTACT_KINDS, CONVERSATION_KINDS, CaseEntry
from forewarn.db.tables.advising import advising_cases
from forewarn.db.tables.courses import learners
from forewarn.db.tables.outreach import case_entries, outbox


class PersonEntry(CaseEntry, frozen=True):
    """`learner_id` is the person's id, so that the entries of all their learners compare as one student's."""

    course_id: int | None  # None for an advisor's entry


def lock_case(connection: sa.Connection, person_id: int) -> None:
    acquire_advisory_lock(connection, f"advising {person_id}")


def save_baseline(connection: sa.Connection, learner_id: int, levels: Mapping[str, str]) -> None:
    """`levels` is keyed by course key."""
    values = {"baseline_levels": dict(levels), "baseline_at": datetime.now(UTC)}
    upsert_row(connection, advising_cases, learner_id=learner_id, **values)


def list_person_entries(
    connection: sa.Connection, learner_ids: Collection[int] | sa.Select[int], *, with_course_contacts: bool = False
) -> list[PersonEntry]:
    """Ordered newest first. A course's contacts lack their subject and text, which are for that course's staff."""
    is_advising = case_entries.c.course_id.is_(None)
    columns = {
        **dict(case_entries.c.items()),
        **{name: sa.case((is_advising, case_entries.c[name]), else_="") for name in ("subject", "text")},
        "learner_id": learners.c.person_id,
        "delivery": outbox.c.status,
    }
    is_contact = case_entries.c.kind.in_((*CONTACT_KINDS, *CONVERSATION_KINDS))
    query = (
        sa.select(*(columns[name] for name in PersonEntry.__struct_fields__))
        .join_from(case_entries, learners)
        .outerjoin(outbox, outbox.c.entry_id == case_entries.c.id)
        .where(
            case_entries.c.learner_id.in_(learner_ids),
            is_advising | is_contact if with_course_contacts else is_advising,
        )
    )
    return [PersonEntry(*row) for row in connection.execute(query.order_by(case_entries.c.id.desc())).all()]
