"""Finds the learners who have taken part in a course, which tells a leaver from a wrongly listed person."""

from datetime import UTC, datetime

import sqlalchemy as sa

from forewarn.db.courses.catalog import StoredCourse
from forewarn.db.courses.checks import load_actor_summaries
from forewarn.db.tables.courses import batches, events, learners, outcomes, scores


def load_participant_keys(connection: sa.Connection, course: StoredCourse) -> set[str]:
    """Returns the keys that have an event, a statement, a submission, a score or an outcome in `course`."""
    batch_ids = sa.select(batches.c.id).filter_by(course_id=course.id)
    has_work = scores.c.submitted.is_not(None) | scores.c.score.is_not(None)
    learner_ids = sa.union(
        sa.select(events.c.learner_id).where(events.c.batch_id.in_(batch_ids)),
        sa.select(scores.c.learner_id).where(scores.c.batch_id.in_(batch_ids), has_work),
        sa.select(outcomes.c.learner_id).where(outcomes.c.batch_id.in_(batch_ids)),
    )
    keys = set(connection.scalars(sa.select(learners.c.key).where(learners.c.id.in_(learner_ids))))
    actors = load_actor_summaries(connection, course, datetime.min.replace(tzinfo=UTC), datetime.now(UTC))
    return keys | {actor.learner for actor in actors.values() if actor.learner}
