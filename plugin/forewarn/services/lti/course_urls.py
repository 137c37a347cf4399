"""Derives the LMS URL of a course from its launch. The URL links the course to its events and its gradebook."""

import re
from datetime import UTC, datetime

import msgspec

from forewarn.db.courses import catalog
from forewarn.db.courses.catalog import StoredCourse
from forewarn.db.database import Connection
from forewarn.db.lti.course_links import CourseLink, find_links
from forewarn.db.lti.platforms import Platform
from forewarn.db.lti.roster_syncs import find_sync, save_sync


def build_course_url(platform: Platform, context: str, members_url: str | None) -> str | None:
    """Returns the URL of the course in the LMS, if it can be derived."""
    if platform.kind == "moodle":
        return f"{platform.course_url_prefix}{context}"
    # Not from $Canvas.course.id: a teacher can set a custom variable to another course's id. The host of the signed
    # `members_url` is ignored: it is the account's primary domain, which may differ from `platform.url`.
    if platform.kind == "canvas" and members_url:
        match = re.search(r"/api/lti/courses/(\d+)/names_and_roles", members_url)
        return f"{platform.course_url_prefix}{match[1]}" if match else None
    return None


def add_missing_course_url(connection: Connection, platform: Platform, link: CourseLink) -> StoredCourse:
    """Adds the URL to a Canvas course that a launch created without one, unless a concurrent course has it."""
    course = catalog.get_course_by_id(connection, link.course_id)
    settings, course_url = course.settings, build_course_url(platform, link.context, link.members_url)
    if platform.kind != "canvas" or course.realm != platform.url or not course_url:
        return course
    if any(activity.startswith(f"{platform.course_url_prefix}") for activity in settings.activities):
        return course
    others = [other.settings for other in catalog.list_courses(connection) if course_url in other.settings.activities]
    if any(other.start <= settings.end and settings.start <= other.end for other in others):
        return course
    activities = (*settings.activities, course_url)
    return catalog.save_course(connection, msgspec.structs.replace(settings, activities=activities))


def repair_linked_courses(connection: Connection, platform_id: int, platform: Platform) -> None:
    """Adds missing course URLs, and reschedules failed roster syncs, after a change to `platform.other_origins`."""
    for link in find_links(connection, platform_id=platform_id):
        add_missing_course_url(connection, platform, link)
        if (sync := find_sync(connection, link.course_id)) and sync.error:
            save_sync(connection, link.course_id, datetime.now(UTC))
