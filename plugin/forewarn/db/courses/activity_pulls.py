"""The schedule and result of each course's activity pull."""

from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from forewarn.db.dialects import upsert_row
from forewarn.db.tables.activity import activity_pulls


class ActivityPull(NamedTuple):
    course_id: int
    retry_at: datetime | None = None
    polled_at: datetime | None = None
    pulled_at: datetime | None = None
    error: str | None = None
    warning: str | None = None


def load_activity_pulls(connection: sa.Connection) -> dict[int, ActivityPull]:
    return {row.course_id: ActivityPull(*row) for row in connection.execute(sa.select(activity_pulls))}


def load_activity_pull(connection: sa.Connection, course_id: int) -> ActivityPull:
    row = connection.execute(sa.select(activity_pulls).filter_by(course_id=course_id)).first()
    return ActivityPull(*row) if row else ActivityPull(course_id)


def save_activity_pull(connection: sa.Connection, course_id: int, **state: datetime | str | None) -> None:
    upsert_row(connection, activity_pulls, course_id=course_id, **state)


def clear_retry_delays(connection: sa.Connection) -> None:
    connection.execute(sa.update(activity_pulls).values(retry_at=None))
