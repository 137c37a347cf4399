"""The log of level changes. Replaying it gives the levels of each course's published run.

Positions are assigned under a lock that is held until the commit, so they become visible in ascending order, and a
reader that has seen one has seen all below it. Each range starts at the current time in microseconds, so a restored
database does not assign the positions that it lost, and can tell a cursor from that lost history.
"""

from collections.abc import Collection
from datetime import UTC, date, datetime

import msgspec
import sqlalchemy as sa

from forewarn.analytics.types import Level
from forewarn.db.api.published_runs import PublishedRun, load_published_runs
from forewarn.db.api.scopes import IS_VISIBLE_LEARNER, ReadScope, list_scope_courses
from forewarn.db.courses.catalog import StoredCourse
from forewarn.db.dialects import acquire_advisory_lock, upsert_row
from forewarn.db.privacy.restrictions import NO_CONTACT_IDS_QUERY
from forewarn.db.structs import convert_rows
from forewarn.db.tables.api import level_change_ranges, level_changes, logged_runs
from forewarn.db.tables.base import to_epoch_microseconds
from forewarn.db.tables.courses import courses, learners
from forewarn.db.tables.outreach import cases
from forewarn.db.tables.runs import predictions


class StoredLevelChange(msgspec.Struct, frozen=True):
    position: int
    course_id: int
    course_key: str
    learner_id: int
    learner_key: str
    day: date | None
    recorded_at: datetime
    previous_level: Level | None
    level: Level | None
    is_stale: bool
    no_contact: bool


def record_level_changes(connection: sa.Connection, course_id: int) -> None:
    """Appends the differences between the log and the published run. Idempotent. Call it last in a transaction."""
    acquire_advisory_lock(connection, "level changes")
    now = datetime.now(UTC)
    matches = list_scope_courses(connection, ReadScope(courses.c.id == course_id))
    if not (published := load_published_runs(connection, matches, now).get(course_id)):
        return
    values = {"course_id": course_id, "is_stale": published.is_stale}
    upsert_row(connection, logged_runs, run_id=published.run_id, **values)
    history = sa.select(*level_changes.c["learner_id", "level"]).filter_by(course_id=course_id)
    logged_levels: dict[int, Level | None] = dict(connection.execute(history.order_by(level_changes.c.position)).all())
    levels = _load_levels(connection, published)
    changed_ids = [key for key in sorted({*levels, *logged_levels}) if levels.get(key) != logged_levels.get(key)]
    if not changed_ids:
        return
    first_position = max(get_head_position(connection) + 1, to_epoch_microseconds(now))
    rows = [
        {"position": position, "learner_id": key, "previous_level": logged_levels.get(key), "level": levels.get(key)}
        for position, key in enumerate(changed_ids, first_position)
    ]
    day = published.run.day if published.run else None
    connection.execute(sa.insert(level_changes).values(day=day, recorded_at=now, **values), rows)
    insert_range = sa.insert(level_change_ranges)
    connection.execute(insert_range.values(first_position=first_position, last_position=rows[-1]["position"]))


def list_unlogged_course_ids(connection: sa.Connection, candidates: Collection[StoredCourse]) -> list[int]:
    """The courses whose published run changed without being saved: it became stale, say, or predates the log."""
    logged = {row.course_id: (row.run_id, row.is_stale) for row in connection.execute(sa.select(logged_runs))}
    return [
        course_id
        for course_id, published in load_published_runs(connection, candidates, datetime.now(UTC)).items()
        if logged.get(course_id, (None, False)) != (published.run_id, published.is_stale)
    ]


def get_head_position(connection: sa.Connection) -> int:
    return connection.scalar(sa.select(sa.func.max(level_change_ranges.c.last_position))) or 0


def is_known_position(connection: sa.Connection, position: int) -> bool:
    ranges = level_change_ranges.c
    query = sa.select(ranges.first_position).where(ranges.last_position >= position).order_by(ranges.last_position)
    first_position: int | None = connection.scalar(query.limit(1))
    return position == 0 or (first_position is not None and first_position <= position)


def list_level_changes(
    connection: sa.Connection, scope: ReadScope, after_position: int, limit: int
) -> list[StoredLevelChange]:
    query = sa.select(level_changes, courses.c.key.label("course_key"), learners.c.key.label("learner_key"))
    case_flag = sa.exists().where(
        cases.c.course_id == courses.c.id, cases.c.learner_id == learners.c.id, cases.c.no_contact
    )
    query = query.add_columns((case_flag | learners.c.id.in_(NO_CONTACT_IDS_QUERY)).label("no_contact"))
    query = query.join_from(level_changes, courses).join_from(level_changes, learners)
    query = query.where(level_changes.c.position > after_position, scope.course_filter, IS_VISIBLE_LEARNER)
    if scope.learner_ids is not None:
        query = query.where(level_changes.c.learner_id.in_(scope.learner_ids))
    return convert_rows(StoredLevelChange, connection.execute(query.order_by(level_changes.c.position).limit(limit)))


def _load_levels(connection: sa.Connection, published: PublishedRun) -> dict[int, Level]:
    if not published.run:
        return {}
    query = sa.select(*predictions.c["learner_id", "level"]).join(learners)
    rows = connection.execute(query.where(predictions.c.run_id == published.run.id, IS_VISIBLE_LEARNER))
    return {learner_id: published.get_level(level) for learner_id, level in rows}
