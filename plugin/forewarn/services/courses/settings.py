"""Creates and updates courses. Changes are planned in a read transaction, then applied atomically."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec

from forewarn.db.courses.calendars import Calendar, find_course_calendar, get_calendar, set_course_calendar
from forewarn.db.courses.catalog import DEFAULT_REALM, StoredCourse, find_course, get_course_by_key, save_course
from forewarn.db.courses.setup import delete_course, is_course_unused
from forewarn.db.database import Connection, Database
from forewarn.db.lti.platforms import Platform, get_platform_by_name
from forewarn.errors import ForewarnError
from forewarn.services.courses.assessments import check_target
from forewarn.services.courses.calendars import build_term_settings
from forewarn.services.courses.copy import compute_copied_settings
from forewarn.services.courses.validation import build_validated_course, lock_course_settings


class CourseChangeRequest(msgspec.Struct, frozen=True):
    """`settings` takes precedence over the values from `calendar` and `copy_from`."""

    key: str
    settings: dict[str, Any] = {}
    calendar: str | None = None  # "" detaches the course from its calendar
    copy_from: str | None = None
    platform: str | None = None  # the LMS that will supply a new course's roster


class CourseChangePlan(msgspec.Struct, frozen=True):
    before: StoredCourse | None
    after: StoredCourse  # a new course's id is 0
    previous_calendar: Calendar | None
    calendar: Calendar | None
    unmatched_count: int  # assessments of the copy source that have no match

    @property
    def note(self) -> str:
        note = f"Assessments with no match in this course yet: {self.unmatched_count}."
        return f"{note} Copy again when they have appeared." if self.unmatched_count else ""

    @property
    def effect(self) -> str:
        is_same = self.before == self.after and self.previous_calendar == self.calendar
        return "unchanged" if is_same else "changed" if self.before else "new"


def create_course(database: Database, request: CourseChangeRequest) -> tuple[StoredCourse, CourseChangePlan]:
    with database.begin_read() as connection:
        if find_course(connection, request.key.strip()):
            raise ForewarnError(f"There is a course {request.key.strip()!r} already: choose another key.")
        plan = build_course_plan(connection, request)
    return apply_course_plans(database, [plan])[0], plan


def update_course(database: Database, request: CourseChangeRequest) -> CourseChangePlan:
    return update_courses(database, [request])[0]


def update_courses(database: Database, requests: Sequence[CourseChangeRequest]) -> list[CourseChangePlan]:
    with database.begin_read() as connection:
        for request in requests:
            get_course_by_key(connection, request.key)
        plans = [build_course_plan(connection, request) for request in requests]
    apply_course_plans(database, plans)
    return plans


def remove_course(database: Database, key: str) -> None:
    """Only a course with no records and no LTI link can be removed."""
    with lock_course_settings(database) as connection:
        course = get_course_by_key(connection, key)
        if not is_course_unused(connection, course.id):
            raise ForewarnError(f"{key} has records or is opened from an LMS: only an empty course can be removed.")
        delete_course(connection, course.id)


def build_course_plan(connection: Connection, request: CourseChangeRequest) -> CourseChangePlan:
    key = request.key.strip()
    before = find_course(connection, key)
    old_calendar = find_course_calendar(connection, before.id) if before else None
    calendar, changes = old_calendar, dict(request.settings)
    if request.calendar is not None:
        calendar = get_calendar(connection, request.calendar) if request.calendar else None
    if calendar and request.calendar:
        breaks = changes.pop("breaks", before.settings.breaks if before else ())
        changes = build_term_settings(calendar.term, breaks, old_calendar.term if old_calendar else None) | changes
    source = get_course_by_key(connection, request.copy_from) if request.copy_from else None
    if before:
        course = StoredCourse(before.id, before.realm, build_validated_course(before.settings, **changes))
    else:
        course = _build_new_course(connection, key, changes, source, request.platform)
    target = changes.get("target")
    if target and target != (before.settings.target if before else None):
        check_target(connection, course, target.assessment)
    if before and request.platform and get_platform_by_name(connection, request.platform).settings.url != before.realm:
        raise ForewarnError(f"{key} exists, and where its roster comes from cannot change: leave the platform out.")
    unmatched_count = 0
    if source:
        copied, unmatched_count = compute_copied_settings(connection, source, course)
        course = StoredCourse(course.id, course.realm, build_validated_course(course.settings, **copied | changes))
    return CourseChangePlan(before, course, old_calendar, calendar, unmatched_count)


def apply_course_plans(database: Database, plans: Sequence[CourseChangePlan]) -> list[StoredCourse]:
    saved = []
    with lock_course_settings(database) as connection:
        for plan in plans:
            course, calendar = plan.after.settings, plan.calendar
            is_stale = calendar and get_calendar(connection, calendar.name) != calendar
            if is_stale or find_course(connection, course.key) != plan.before:
                raise ForewarnError(f"Someone else has just changed {course.key}, so nothing was saved: try again.")
            saved.append(save_course(connection, course, plan.after.realm))
            if calendar != plan.previous_calendar:
                set_course_calendar(connection, saved[-1].id, calendar)
    return saved


def _build_new_course(
    connection: Connection, key: str, changes: dict[str, Any], source: StoredCourse | None, platform_name: str | None
) -> StoredCourse:
    if not key:
        raise ForewarnError("A course needs a key: give a short name such as stat101-2027s.")
    values = ({"timezone": source.settings.timezone} if source else {}) | changes
    platform = get_platform_by_name(connection, platform_name).settings if platform_name else None
    if platform:
        values = ({"timezone": platform.timezone} if platform.timezone else {}) | values
        values |= _derive_platform_links(platform, values)
    if missing := [name for name in ("start", "end", "timezone") if name not in values]:
        raise ForewarnError(f"The new course {key} has no {' or '.join(missing)}: give that, or name a calendar.")
    return StoredCourse(0, platform.url if platform else DEFAULT_REALM, build_validated_course(None, key=key, **values))


def _derive_platform_links(platform: Platform, values: dict[str, Any]) -> dict[str, Any]:
    """Requires the course's LMS URL as an activity: without it, the first launch would create a duplicate course."""
    if not (prefix := platform.course_url_prefix):
        raise ForewarnError(f"Courses of {platform.name} are created by their first launch: leave the platform out.")
    if not any(re.fullmatch(re.escape(prefix) + r"\d+", url.strip()) for url in values.get("activities", ())):
        raise ForewarnError(f"A course of {platform.name} needs its address there as an activity, as in {prefix}7.")
    return {"account_homes": [*values.get("account_homes", ()), platform.issuer]} if platform.sends_user_ids else {}
