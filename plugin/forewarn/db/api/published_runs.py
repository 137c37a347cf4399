"""The run and the levels that the API reports for a course."""

from collections.abc import Collection
from datetime import date, datetime, timedelta
from typing import NamedTuple

import sqlalchemy as sa

from forewarn.analytics.types import Level
from forewarn.course import Course
from forewarn.db.courses.catalog import StoredCourse
from forewarn.db.scoring.run_history import Run, load_shown_runs
from forewarn.db.tables.runs import runs

MAX_RUN_AGE = timedelta(days=1)


class PublishedRun(NamedTuple):
    """The run that the panel shows."""

    run: Run | None
    is_stale: bool = False
    prior_week_id: int | None = None

    @property
    def run_id(self) -> int | None:
        return self.run.id if self.run else None

    def get_level(self, stored_level: Level) -> Level:
        """A stale run cannot show that a student is still well. A flag stays, since staff may yet have to act."""
        return "unknown" if self.is_stale and stored_level == "low" else stored_level


def load_published_runs(
    connection: sa.Connection, courses: Collection[StoredCourse], now: datetime
) -> dict[int, PublishedRun]:
    """Keyed by course id. Takes a fixed number of queries."""
    shown = load_shown_runs(connection, {course.id: course.settings for course in courses})
    run_ids = [latest.id for latest, _ in shown.values() if latest]
    start_times = dict(connection.execute(sa.select(runs.c.id, runs.c.began_at).where(runs.c.id.in_(run_ids))).all())
    published_runs = {}
    for course in courses:
        run, prior_week_id = shown[course.id]
        is_stale = run is not None and is_run_stale(course.settings, run.day, start_times[run.id], now)
        published_runs[course.id] = PublishedRun(run, is_stale, prior_week_id)
    return published_runs


def is_run_stale(course: Course, day: date, began_at: datetime, now: datetime) -> bool:
    """A stale run stays stale when its course ends. A replay of a finished course is never stale."""
    is_replay = course.is_finished(course.to_local_date(began_at))
    return not is_replay and min(course.to_local_date(now), course.end) - day > MAX_RUN_AGE
