"""Schedules the sync of each course at a connected LMS, and records its result."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import NamedTuple

from forewarn.common.http import INTERACTIVE_TIMEOUT_SECONDS, UnreachableError
from forewarn.course import Course
from forewarn.db.admin.job_queue import GRADEBOOK_JOB, enqueue_job
from forewarn.db.admin.jobs import hold_job_lease
from forewarn.db.courses import discovery, gradebooks
from forewarn.db.courses.catalog import StoredCourse, get_course_by_id, get_course_by_key, list_courses
from forewarn.db.courses.gradebooks import GradebookPull
from forewarn.db.database import Connection, Database
from forewarn.errors import ForewarnError, describe_failure
from forewarn.integrations.connectors import open_connector
from forewarn.integrations.course_urls import LmsCourse, list_lms_courses
from forewarn.services.sync.connections import SiteRegistry, load_site_registry, parse_site_url
from forewarn.services.sync.course_sync import fetch_snapshot, sync_course
from forewarn.services.sync.discovery import discover_due_sites, link_course
from forewarn.services.sync.gradebook import PullResult
from forewarn.settings import Settings

log = logging.getLogger(__name__)

PULL_LEAD_TIME = timedelta(minutes=45)  # after the roster's sync, and before the nightly run
RETRY_DELAY = timedelta(hours=1)
LATE_SCORE_PERIOD = timedelta(days=30)  # scores still arrive after a course's end
THREADS_PER_SITE = 3  # so that a course that hangs delays no other, within Canvas's quota for one token


class GradebookLink(NamedTuple):
    course: StoredCourse
    lms_courses: list[LmsCourse]
    last_pull: GradebookPull | None


class SyncReport(NamedTuple):
    synced_count: int
    errors: list[str]


def list_gradebook_links(connection: Connection) -> list[GradebookLink]:
    """The courses that have an activity at a site with a token."""
    sites, pulls = gradebooks.load_encrypted_tokens(connection), gradebooks.load_gradebook_pulls(connection)
    courses = list_courses(connection) if sites else []
    return [
        GradebookLink(course, lms_courses, pulls.get(course.id))
        for course in courses
        if (lms_courses := _list_connected_courses(course.settings, sites))
    ]


def load_inactive_keys(connection: Connection, course: StoredCourse) -> set[str]:
    """Empty once the course's site is disconnected, since no pull could then reverse a suspension."""
    if not _list_connected_courses(course.settings, gradebooks.load_encrypted_tokens(connection)):
        return set()
    statuses = gradebooks.load_enrolment_statuses(connection, course.id)
    return {key for key, status in statuses.items() if status == "inactive"}


def run_gradebook_pull(settings: Settings, database: Database, course_key: str) -> str:
    """A full sync. Records the result in `gradebook_pulls`, and returns a summary for the user."""
    course, sites = database.run_read(get_course_by_key, course_key), load_site_registry(settings, database)
    if not sites.list_connected_courses(course):
        raise ForewarnError(
            f"No activity of {course_key} is a Moodle or Canvas course at a site with a token: "
            "link its page in the LMS, and run `forewarn gradebook connect` for that site."
        )
    return _run_and_record(database, course, partial(sync_course, database, sites, course)).summary


def request_gradebook_pull(database: Database, course_key: str) -> None:
    """Queues a pull, since a large gradebook takes too long for an HTTP request."""
    with database.begin_write() as connection:
        enqueue_job(connection, GRADEBOOK_JOB, get_course_by_key(connection, course_key).id)


def request_sync(database: Database, address: str) -> None:
    """Makes the site's discovery and all its courses due now."""
    site, now = parse_site_url(address), datetime.now(UTC)
    with database.begin_write() as connection:
        discovery.update_connection(connection, site, discovery_due_at=now)
        for link in list_gradebook_links(connection):
            if any(lms_course.site == site for lms_course in link.lms_courses):
                gradebooks.save_pull(connection, link.course.id, now)


def run_pull_job(settings: Settings, database: Database, course_id: int) -> None:
    with database.begin_read() as connection:
        course = get_course_by_id(connection, course_id)
    run_gradebook_pull(settings, database, course.settings.key)


def sync_all_courses(settings: Settings, database: Database) -> SyncReport:
    """Raises JobBusyError while the scheduler is syncing."""
    with hold_job_lease(database, GRADEBOOK_JOB):
        return pull_due_gradebooks(settings, database, force=True)


def pull_due_gradebooks(settings: Settings, database: Database, force: bool = False) -> SyncReport:
    """Runs discovery, then syncs the courses that are due, or with `force` all current ones.

    Each course is saved as it completes, so an interrupted run resumes with the others.
    """
    database.run_write(gradebooks.delete_pending_uploads)
    errors = discover_due_sites(settings, database, force)
    synchronizer, now = _Synchronizer(database, load_site_registry(settings, database)), datetime.now(UTC)
    with database.begin_read() as connection:
        links = [link for link in list_gradebook_links(connection) if _is_due(link, now, force)]
        kinds = {site: row.kind for site, row in discovery.load_connections(connection).items()}
        new_courses = [
            LmsCourse(kind, row.site, row.lms_id)
            for row in discovery.list_discovered_courses(connection, course_id=None)
            if (kind := kinds[row.site]) and row.due_at <= now
        ]
    futures: dict[Future[bool], str] = {}
    with ExitStack() as stack:
        pools: dict[str, ThreadPoolExecutor] = defaultdict(partial(_create_pool, stack))
        for lms_course in new_courses:
            futures[pools[lms_course.site].submit(synchronizer.sync_new_course, lms_course)] = lms_course.url
        for course, lms_courses, _ in links:
            if not set(lms_courses) <= set(new_courses):
                future = pools[lms_courses[0].site].submit(synchronizer.sync_course, course, lms_courses[0])
                futures[future] = course.settings.key
        for future, label in futures.items():
            if error := future.exception():
                errors.append(f"{label}: {describe_failure(error)}")
                log.warning(
                    "A course was not synced. %s", errors[-1], exc_info=not isinstance(error, ForewarnError) and error
                )
    return SyncReport(sum(not future.exception() and future.result() for future in futures), errors)


class _Synchronizer:
    """Its methods return whether there was a course to sync. A site that is down is not tried for each course."""

    def __init__(self, database: Database, sites: SiteRegistry) -> None:
        self._database, self._sites = database, sites
        self._site_errors: dict[str, UnreachableError] = {}

    def sync_course(self, course: StoredCourse, lms_course: LmsCourse) -> bool:
        sync = partial(sync_course, self._database, self._sites, course, incremental=True)
        _run_and_record(self._database, course, partial(self._call_site, lms_course, sync))
        return True

    def sync_new_course(self, lms_course: LmsCourse) -> bool:
        """A course without students is not created. The next discovery makes it due again."""
        database, error_message = self._database, None
        try:
            snapshot = self._call_site(lms_course, partial(fetch_snapshot, self._sites, lms_course))
            if not any(member.role == "student" and member.is_active for member in snapshot.members):
                return False
            course = link_course(database, lms_course.site, lms_course.id)
        except Exception as error:
            error_message = describe_failure(error)
            raise
        finally:
            due_at = datetime.now(UTC) + (RETRY_DELAY if error_message else timedelta(days=1))
            filters: dict[str, str | int] = {"site": lms_course.site, "lms_id": lms_course.id}
            database.run_write(discovery.update_discovered_courses, filters, due_at=due_at, error=error_message)
        _run_and_record(
            database, course, partial(sync_course, database, self._sites, course, snapshots={lms_course: snapshot})
        )
        return True

    def _call_site[T](self, lms_course: LmsCourse, function: Callable[[], T]) -> T:
        if error := self._site_errors.get(lms_course.site):
            raise UnreachableError(str(error))
        try:
            return function()
        except UnreachableError as error:
            if not self._is_reachable(lms_course):
                self._site_errors[lms_course.site] = error
            raise

    def _is_reachable(self, lms_course: LmsCourse) -> bool:
        try:
            with open_connector(
                self._sites.get_site(lms_course.kind, lms_course.site), INTERACTIVE_TIMEOUT_SECONDS
            ) as connector:
                connector.check_connection()
        except ForewarnError as error:
            return not isinstance(error, UnreachableError)
        return True


def _create_pool(stack: ExitStack) -> ThreadPoolExecutor:
    pool = ThreadPoolExecutor(THREADS_PER_SITE)
    stack.callback(pool.shutdown, cancel_futures=True)  # so that an interrupt waits only for the courses in progress
    return pool


def _run_and_record(database: Database, course: StoredCourse, sync: Callable[[], PullResult]) -> PullResult:
    now = datetime.now(UTC)
    try:
        result = sync()
    except Exception as error:
        database.run_write(
            gradebooks.save_pull, course.id, datetime.now(UTC) + RETRY_DELAY, error=describe_failure(error)
        )
        raise
    next_due_at = course.settings.compute_next_daily_time(PULL_LEAD_TIME, now)
    database.run_write(gradebooks.save_pull, course.id, next_due_at, pulled_at=now, error=None, **result._asdict())
    return result


def _is_due(link: GradebookLink, now: datetime, force: bool) -> bool:
    """Pulls stop `LATE_SCORE_PERIOD` after the end, since the LMS course may be reset for the next term."""
    course = link.course.settings
    is_current = course.start <= course.to_local_date(now) <= course.end + LATE_SCORE_PERIOD
    return is_current and (force or not link.last_pull or link.last_pull.due_at <= now)


def _list_connected_courses(course: Course, sites: Collection[str]) -> list[LmsCourse]:
    return [lms_course for lms_course in list_lms_courses(course) if lms_course.site in sites]
