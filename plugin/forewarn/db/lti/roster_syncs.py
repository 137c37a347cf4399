"""Each roster's sync schedule and last result, and queries on its staff members."""

from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from forewarn.db.courses.catalog import build_roster_filter
from forewarn.db.dialects import upsert_row
from forewarn.db.tables.courses import enrolments, learners, staff
from forewarn.db.tables.lti import roster_syncs


@dataclass(frozen=True)
class RosterSync:
    course_id: int
    due_at: datetime
    synced_at: datetime | None
    error: str | None


def find_sync(connection: sa.Connection, course_id: int) -> RosterSync | None:
    row = connection.execute(sa.select(roster_syncs).where(roster_syncs.c.course_id == course_id)).first()
    return RosterSync(*row) if row else None


def list_due_syncs(connection: sa.Connection, now: datetime) -> list[RosterSync]:
    query = sa.select(roster_syncs).where(roster_syncs.c.due_at <= now).order_by(roster_syncs.c.due_at)
    return [RosterSync(*row) for row in connection.execute(query)]


def save_sync(connection: sa.Connection, course_id: int, due_at: datetime, **outcome: datetime | str | None) -> None:
    upsert_row(connection, roster_syncs, course_id=course_id, due_at=due_at, **outcome)


def delete_sync(connection: sa.Connection, course_id: int) -> None:
    connection.execute(sa.delete(roster_syncs).where(roster_syncs.c.course_id == course_id))


def claim_sync(connection: sa.Connection, sync: RosterSync, retry_at: datetime) -> bool:
    """Returns True to exactly one concurrent caller. If that process dies, the sync is due again at `retry_at`."""
    unclaimed = sa.update(roster_syncs).filter_by(course_id=sync.course_id, due_at=sync.due_at)
    return connection.execute(unclaimed.values(due_at=retry_at)).rowcount == 1


def is_on_roster(connection: sa.Connection, course_id: int, realm: str, key: str) -> bool:
    """Whether `key` is currently enrolled, even if it is also a staff key."""
    query = (
        sa.select(learners.c.id)
        .join_from(enrolments, learners, learners.c.id == enrolments.c.learner_id)
        .where(build_roster_filter(course_id), enrolments.c.left.is_(None))
    )
    return connection.scalar(query.where(learners.c.realm == realm, learners.c.key == key)) is not None


def remove_staff_key(connection: sa.Connection, course_id: int, key: str) -> None:
    connection.execute(sa.delete(staff).filter_by(course_id=course_id, key=key))
