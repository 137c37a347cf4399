"""Moodle's categories, and the courses in them."""

import html
from collections.abc import Collection

from msgspec import Struct

from forewarn.errors import ForewarnError
from forewarn.integrations.lms_types import CourseListing, Scope
from forewarn.integrations.moodle.client import Call, MoodleClient
from forewarn.integrations.moodle.responses import UnixTime, parse_unix_time

DEFAULT_DURATION_SECONDS = 365 * 24 * 3600  # of the end date that the form for a new course proposes
DURATION_TOLERANCE_SECONDS = 2 * 3600  # for a change of the UTC offset
SEPARATE_GROUPS = 1


class _Category(Struct):
    id: int
    name: str
    path: str  # the ids from the top level down to `id`, as in /1/4

    @property
    def path_ids(self) -> list[str]:
        return self.path.strip("/").split("/")


class _Course(Struct):
    id: int
    fullname: str
    shortname: str = ""
    startdate: UnixTime | None = None  # None if the token's user may not enter the course
    enddate: UnixTime = 0
    timecreated: UnixTime = 0
    visible: int = 1
    groupmode: int = 0


class _CoursesResponse(Struct):
    courses: list[_Course]


class _Setting(Struct):
    name: str
    value: object = None


class _ConfigResponse(Struct):
    settings: list[_Setting]


def fetch_scopes(client: MoodleClient) -> list[Scope]:
    scopes = [Scope("category", str(key), path) for key, path in _build_paths(_fetch_categories(client)).items()]
    return sorted(scopes, key=lambda scope: scope.name)


def fetch_courses(client: MoodleClient, category_ids: Collection[str]) -> list[CourseListing]:
    categories = _fetch_categories(client)
    paths = _build_paths(categories)
    calls = {
        row.id: Call("core_course_get_courses_by_field", _CoursesResponse, {"field": "category", "value": row.id})
        for row in categories
        if any(key in category_ids for key in row.path_ids)
    }
    client.prefetch(list(calls.values()))
    courses = [(course, paths[key]) for key, call in calls.items() for course in client.fetch(call).courses]
    if courses and all(course.startdate is None for course, _ in courses):
        raise ForewarnError(
            "The token's user may not open these courses: give it moodle/course:view with a system role."
        )
    timezone = _fetch_timezone(client)
    return [_build_listing(course, path, timezone) for course, path in courses]


def _fetch_categories(client: MoodleClient) -> list[_Category]:
    return client.call("core_course_get_categories", list[_Category])


def _build_paths(categories: list[_Category]) -> dict[int, str]:
    names = {str(category.id): html.unescape(category.name) for category in categories}
    return {row.id: " / ".join(names[key] for key in row.path_ids if key in names) for row in categories}


def _fetch_timezone(client: MoodleClient) -> str | None:
    response = client.call_if_allowed("tool_mobile_get_config", _ConfigResponse, section="locationsettings")
    return next((str(row.value) for row in response.settings if row.name == "timezone"), None) if response else None


def _build_listing(course: _Course, category: str, timezone: str | None) -> CourseListing:
    duration = course.enddate - (course.startdate or 0)
    return CourseListing(
        id=str(course.id),
        title=html.unescape(course.fullname),
        code=html.unescape(course.shortname),
        start=parse_unix_time(course.startdate),
        end=parse_unix_time(course.enddate),
        is_end_default=abs(duration - DEFAULT_DURATION_SECONDS) <= DURATION_TOLERANCE_SECONDS,
        created_at=parse_unix_time(course.timecreated),
        timezone=timezone,
        is_visible=bool(course.visible) and course.startdate is not None,
        has_separate_groups=course.groupmode == SEPARATE_GROUPS,
        category=category,
    )
