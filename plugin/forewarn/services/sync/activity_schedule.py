"""Schedules each course's activity pull, and a poll at its midnight.

An LMS keeps only the last access, so a day must be polled before the next day's accesses overwrite it. The pull
shortly before midnight limits what an access in the first minutes of a day can overwrite.
"""

import logging
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from itertools import batched, groupby
from typing import NamedTuple

from forewarn.common.http import BACKGROUND_TIMEOUT_SECONDS, HttpSession, UnreachableError
from forewarn.db.admin.jobs import hold_job_lease
from forewarn.db.courses.activity_pulls import ActivityPull, load_activity_pull, load_activity_pulls, save_activity_pull
from forewarn.db.courses.catalog import StoredCourse
from forewarn.db.database import Connection, Database
from forewarn.errors import ForewarnError, describe_failure
from forewarn.integrations.course_urls import LmsKind
from forewarn.services.sync.activity import Poller, pull_activity
from forewarn.services.sync.connections import SiteRegistry, load_site_registry
from forewarn.services.sync.gradebook_sites import PULL_LEAD_TIME, RETRY_DELAY, THREADS_PER_SITE, list_gradebook_links
from forewarn.settings import Settings

log = logging.getLogger(__name__)

ACTIVITY_JOB = "LMS activity"
FIRST_RETRY_DELAY = timedelta(minutes=5)
MAX_QUEUE_AGE_SECONDS = 30  # so that a poll that falls due overtakes the slower pulls
COURSES_PER_POLL = {"moodle": 25, "canvas": 1}
MAX_UNREACHABLE_COURSES = 3  # after this many in a row, the site is down and its other courses are not attempted


class _Task(NamedTuple):
    course: StoredCourse
    kind: LmsKind
    site: str
    poll_only: bool


def pull_all_activity(settings: Settings, database: Database) -> list[str]:
    """Pulls every running course now, and returns the errors. Raises JobBusyError while the scheduler is pulling."""
    with hold_job_lease(database, ACTIVITY_JOB):
        tasks = database.run_read(_list_tasks, force=True)
        return _TaskRunner(database, load_site_registry(settings, database)).run_tasks(tasks, float("inf"))


def pull_due_activity(settings: Settings, database: Database) -> None:
    while tasks := database.run_read(_list_tasks, force=False):
        runner = _TaskRunner(database, load_site_registry(settings, database))
        runner.run_tasks(tasks, time.monotonic() + MAX_QUEUE_AGE_SECONDS)


def _list_tasks(connection: Connection, *, force: bool) -> list[_Task]:
    """The polls come first. They end with the course, since the LMS course may be reset for the next term."""
    now, pulls, tasks = datetime.now(UTC), load_activity_pulls(connection), []
    for link in list_gradebook_links(connection):
        course, pull = link.course.settings, pulls.get(link.course.id, ActivityPull(link.course.id))
        today = course.to_local_date(now)
        if not course.start - timedelta(days=1) <= today <= course.end + timedelta(days=1):
            continue
        is_poll_due = not pull.polled_at or course.to_local_date(pull.polled_at) < today
        is_pull_due = not pull.pulled_at or course.compute_next_daily_time(PULL_LEAD_TIME, pull.pulled_at) <= now
        if force or ((is_poll_due or is_pull_due) and not (pull.retry_at and pull.retry_at > now)):
            lms_course = link.lms_courses[0]
            tasks.append(_Task(link.course, lms_course.kind, lms_course.site, is_poll_due and not force))
    return sorted(tasks, key=lambda task: (not task.poll_only, task.site))


class _TaskRunner:
    """One course's failure does not stop the others."""

    def __init__(self, database: Database, sites: SiteRegistry) -> None:
        self._database, self._sites = database, sites
        self._unreachable_counts = Counter[str]()

    def run_tasks(self, tasks: list[_Task], deadline: float) -> list[str]:
        """Returns the errors. Skips the tasks that have not begun at `deadline`, a `time.monotonic` value."""
        groups = groupby(tasks, lambda task: (task.kind, task.site, task.poll_only))
        batches = [batch for (kind, *_), group in groups for batch in batched(group, COURSES_PER_POLL[kind])]
        with ThreadPoolExecutor(THREADS_PER_SITE) as pool:
            results = pool.map(lambda batch: self._run_batch(batch) if time.monotonic() < deadline else [], batches)
            return [error for errors in results for error in errors if error]

    def _run_batch(self, tasks: tuple[_Task, ...]) -> list[str | None]:
        with HttpSession(BACKGROUND_TIMEOUT_SECONDS) as session:
            poller = Poller(session, self._sites, (task.course for task in tasks))
            return [self._run_task(task, poller) for task in tasks]

    def _run_task(self, task: _Task, poller: Poller) -> str | None:
        try:
            if self._unreachable_counts[task.site] >= MAX_UNREACHABLE_COURSES:
                raise UnreachableError(f"{task.site} does not respond: check that this server can reach it.")
            pull_activity(self._database, poller, task.course, poll_only=task.poll_only)
        except Exception as error:
            self._unreachable_counts[task.site] += isinstance(error, UnreachableError)
            message, is_unexpected = describe_failure(error), not isinstance(error, ForewarnError)
            log.warning("The activity of course %d was not read. %s", task.course.id, message, exc_info=is_unexpected)
            self._database.run_write(_record_failure, task.course, message)
            return f"{task.course.settings.key}: {message}"
        self._unreachable_counts[task.site] = 0
        return None


def _record_failure(connection: Connection, course: StoredCourse, message: str) -> None:
    now = datetime.now(UTC)
    delay = RETRY_DELAY if load_activity_pull(connection, course.id).error else FIRST_RETRY_DELAY
    retry_at = min(now + delay, course.settings.compute_next_daily_time(timedelta(), now))
    save_activity_pull(connection, course.id, retry_at=retry_at, error=message)
