"""Students' pending requests for help. A request is a timestamp on the case, which a staff action clears."""

from collections.abc import Collection
from datetime import UTC, datetime
from typing import NamedTuple

import sqlalchemy as sa

from forewarn.db.tables.courses import learners
from forewarn.db.tables.outreach import cases


class HelpRequest(NamedTuple):
    course_id: int
    learner_id: int
    at: datetime


def list_help_requests(connection: sa.Connection, learner_ids: Collection[int] | sa.Select[int]) -> list[HelpRequest]:
    """Ordered oldest first."""
    query = sa.select(*cases.c["course_id", "learner_id", "help_requested_at"]).order_by(cases.c.help_requested_at)
    query = query.where(cases.c.learner_id.in_(learner_ids), cases.c.help_requested_at.is_not(None))
    return [HelpRequest(*row) for row in connection.execute(query)]


def clear_help_requests(
    connection: sa.Connection, learner_ids: Collection[int], course_id: int | None = None, until: datetime | None = None
) -> None:
    """Clears the requests of the learners' persons up to `until` (default: now), in `course_id` or in all courses."""
    person_ids = sa.select(learners.c.person_id).where(learners.c.id.in_(learner_ids))
    member_ids = sa.select(learners.c.id).where(learners.c.person_id.in_(person_ids.correlate(None)))
    is_earlier = cases.c.help_requested_at <= (until or datetime.now(UTC))
    update = sa.update(cases).where(cases.c.learner_id.in_(member_ids), is_earlier)
    if course_id is not None:
        update = update.filter_by(course_id=course_id)
    connection.execute(update.values(help_requested_at=None))
