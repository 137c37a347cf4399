"""Lists the platforms with their deployments and linked courses, for administrators."""

from dataclasses import dataclass

from forewarn.db.courses.catalog import get_course_by_id
from forewarn.db.database import Connection, Database
from forewarn.db.lti.course_links import find_links
from forewarn.db.lti.platforms import Platform, StoredPlatform, list_deployments, list_platforms
from forewarn.db.lti.roster_syncs import RosterSync, find_sync


@dataclass(frozen=True)
class LinkedCourse:
    key: str
    context: str
    sync: RosterSync | None  # None if the roster is not synchronized from the LMS


@dataclass(frozen=True)
class PlatformOverview:
    platform: Platform
    deployments: list[str]
    courses: list[LinkedCourse]


def list_platform_overviews(database: Database) -> list[PlatformOverview]:
    with database.begin_read() as connection:
        return [_load_overview(connection, platform) for platform in list_platforms(connection)]


def _load_overview(connection: Connection, platform: StoredPlatform) -> PlatformOverview:
    courses = []
    for link in find_links(connection, platform_id=platform.id):
        key = get_course_by_id(connection, link.course_id).settings.key
        courses.append(LinkedCourse(key, link.context, find_sync(connection, link.course_id)))
    courses.sort(key=lambda course: course.key)
    return PlatformOverview(platform.settings, list_deployments(connection, platform.id), courses)
