"""Each connection's latest check, and how far each of its courses has come from discovery to warnings."""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Literal

from forewarn.db.admin.health import CourseHealth, list_course_health
from forewarn.db.courses.discovery import DiscoveredCourse, StoredConnection, list_discovered_courses
from forewarn.db.courses.gradebooks import GradebookPull
from forewarn.db.database import Database
from forewarn.integrations.check_types import CheckResult
from forewarn.services.sync.connection_checks import describe_problem, list_used_features, load_checks
from forewarn.services.sync.connections import list_connections
from forewarn.services.sync.gradebook_sites import list_gradebook_links

type SyncState = Literal["failed", "waiting", "unscored", "scored", "empty", "not_running"]

_STATE_ORDER: tuple[SyncState, ...] = ("failed", "waiting", "unscored", "scored", "empty", "not_running")


@dataclass(frozen=True)
class CourseProgress:
    title: str
    state: SyncState
    error: str | None
    health: CourseHealth | None = None  # None until the first sync has created the course
    last_pull: GradebookPull | None = None

    @property
    def is_incomplete(self) -> bool:
        return bool(self.last_pull and self.last_pull.warning)


@dataclass(frozen=True)
class ConnectionProgress:
    connection: StoredConnection
    checked_at: datetime | None
    check: CheckResult | None
    courses: list[CourseProgress]  # those with problems first

    @cached_property
    def state_counts(self) -> Counter[SyncState]:
        return Counter(course.state for course in self.courses)

    @property
    def course_count(self) -> int:
        return len(self.courses) - self.state_counts["empty"] - self.state_counts["not_running"]

    @property
    def scored_count(self) -> int:
        """Unlike the state `scored`, includes courses whose next sync is due or has failed."""
        running = (row.health for row in self.courses if row.health and row.state != "not_running")
        return sum(not health.problem for health in running)

    @property
    def is_in_progress(self) -> bool:
        return bool(self.state_counts["waiting"] or self.state_counts["unscored"])

    @property
    def problem(self) -> str | None:
        problem = describe_problem(self.check, list_used_features(self.connection)) if self.check else None
        return problem or self.connection.discovery_error


def load_connection_progress(database: Database) -> list[ConnectionProgress]:
    """The query count is independent of the number of courses."""
    if not (connections := list_connections(database)):
        return []
    with database.begin_read() as connection:
        links, checks = list_gradebook_links(connection), load_checks(connection)
        healths = list_course_health(connection, [link.course for link in links], checks={})
        new_rows = list_discovered_courses(connection, course_id=None)
    courses: dict[str, list[CourseProgress]] = {stored.site: [] for stored in connections}
    for link, health in zip(links, healths, strict=True):
        for site in {lms_course.site for lms_course in link.lms_courses} & courses.keys():
            courses[site].append(_build_course_progress(health, link.last_pull))
    for row in new_rows:
        courses.get(row.site, []).append(_build_new_course_progress(row))
    for rows in courses.values():
        rows.sort(key=lambda row: (_STATE_ORDER.index(row.state), not row.is_incomplete, row.title.casefold()))
    return [
        ConnectionProgress(row, checked_at, check, courses[row.site])
        for row in connections
        for checked_at, check in [checks.get(row.site, (None, None))]
    ]


def _build_course_progress(health: CourseHealth, pull: GradebookPull | None) -> CourseProgress:
    state: SyncState = "unscored" if health.problem else "scored"
    if health.state != "running":
        state = "not_running"
    elif not pull or pull.due_at <= datetime.now(UTC):
        state = "waiting"
    elif pull.error:
        state = "failed"
    return CourseProgress(health.title, state, pull.error if pull else None, health, pull)


def _build_new_course_progress(row: DiscoveredCourse) -> CourseProgress:
    state: SyncState = "waiting" if row.due_at <= datetime.now(UTC) else "failed" if row.error else "empty"
    return CourseProgress(row.listing["title"], state, row.error)
