"""Setup progress on each route, derived from stored data rather than from steps that an admin marks as done."""

from dataclasses import dataclass
from typing import Literal

from forewarn.db.admin.health import CourseHealth, has_panel_visit, load_health_report
from forewarn.db.courses.checks import load_cached_checks
from forewarn.db.database import Database
from forewarn.db.lti.course_links import find_links
from forewarn.db.lti.platforms import list_platforms
from forewarn.services.sync.connection_progress import ConnectionProgress, load_connection_progress
from forewarn.settings import Settings

type Route = Literal["token", "xapi", "files"]

ROUTE_STEPS: dict[Route, tuple[str, ...]] = {
    "token": ("connection", "selection", "sync", "address", "platform", "link"),
    "xapi": ("address", "platform", "data", "launch", "dates", "roster", "warnings"),
    "files": ("course", "roster_file", "data_file", "warnings", "address", "platform", "launch"),
}


@dataclass(frozen=True)
class SetupProgress:
    route: Route
    step_completion: dict[str, bool]  # of the route's steps, in order
    course: CourseHealth | None  # the furthest along, preferring launched courses
    connection: ConnectionProgress | None  # the furthest along
    is_canvas: bool
    has_source: bool
    has_scheduler: bool
    has_history: bool

    @property
    def next_step(self) -> str | None:
        return next((step for step, is_done in self.step_completion.items() if not is_done), None)


def compute_setup_progress(settings: Settings, database: Database, route: Route | None = None) -> SetupProgress:
    """`route` defaults to the one that the stored data shows to be in use."""
    with database.begin_read() as connection:
        health = load_health_report(connection, load_cached_checks(connection))
        platforms = list_platforms(connection)
        launched_ids = {link.course_id for link in find_links(connection)}
        is_link_opened = has_panel_visit(connection)
    current = [course for course in health.courses if course.state != "finished"] or health.courses

    def rank_course(course: CourseHealth) -> tuple[bool, int]:
        return course.id in launched_ids, sum(_evaluate_course_steps(course).values())

    def rank_connection(progress: ConnectionProgress) -> tuple[bool, int]:
        return bool(progress.connection.selection), sum(_evaluate_connection_steps(progress).values())

    course = max(current, key=rank_course, default=None)
    lms_connection = max(load_connection_progress(database), key=rank_connection, default=None)
    has_source = any(source.has_credentials for source in health.sources)
    completion = {
        "address": bool(settings.public_url),
        "platform": bool(platforms),
        "data": bool(health.statements),
        "launch": bool(course and course.id in launched_ids),
        "link": is_link_opened,
    }
    completion |= _evaluate_course_steps(course) | _evaluate_connection_steps(lms_connection)
    route_usage: list[tuple[Route, object]] = [
        ("token", lms_connection and lms_connection.connection.selection),
        ("xapi", health.statements or any(source.is_connected for source in health.sources)),
        ("token", lms_connection),
        ("files", course and (course.last_file_at or not completion["launch"])),
    ]
    route = route or next((candidate for candidate, is_used in route_usage if is_used), "token")
    return SetupProgress(
        route,
        {step: completion[step] for step in ROUTE_STEPS[route]},
        course,
        lms_connection,
        is_canvas=any(platform.settings.kind == "canvas" for platform in platforms),
        has_source=has_source,
        has_scheduler=health.has_scheduler,
        has_history=any(course.state == "finished" and course.roster for course in health.courses),
    )


def _evaluate_course_steps(course: CourseHealth | None) -> dict[str, bool]:
    is_matched = course and not course.has_low_match_rate and (course.matched_share or course.last_file_at)
    return {
        "course": bool(course),
        "roster_file": bool(course and course.roster),
        "data_file": bool(course and course.last_file_at),
        "dates": bool(course and not course.unconfirmed),
        "roster": bool(course and course.roster and is_matched),
        "warnings": bool(course and course.last_run and not course.problem and not course.warning),
    }


def _evaluate_connection_steps(progress: ConnectionProgress | None) -> dict[str, bool]:
    is_selected = bool(progress and progress.connection.selection)
    return {
        "connection": bool(progress and progress.check and progress.check.is_ok),
        "selection": is_selected,
        "sync": bool(is_selected and progress and 0 < progress.scored_count == progress.course_count),
    }
