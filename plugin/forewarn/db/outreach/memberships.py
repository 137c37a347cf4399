"""The courses in which one LMS user is staff."""

from datetime import datetime
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from forewarn.common.staff import LmsUser, Viewer
from forewarn.course import Course
from forewarn.db.courses.lms_people import LmsStaffMember, list_lms_staff
from forewarn.db.tables.courses import courses
from forewarn.db.tables.discovery import lms_staff
from forewarn.db.tables.gradebooks import gradebook_pulls
from forewarn.db.tables.lti import course_links, roster_syncs
from forewarn.db.tables.outreach import colleagues


class LaunchedRole(NamedTuple):
    course: Course
    viewer: Viewer  # from the latest launch, as roster syncs have since updated it
    synced_at: datetime | None


class DiscoveredRole(NamedTuple):
    course: Course
    member: LmsStaffMember
    synced_at: datetime | None


def list_discovered_roles(connection: sa.Connection, user: LmsUser) -> list[DiscoveredRole]:
    query = (
        sa.select(lms_staff, courses.c.settings, gradebook_pulls.c.pulled_at)
        .join_from(lms_staff, courses)
        .outerjoin(gradebook_pulls, gradebook_pulls.c.course_id == courses.c.id)
        .where(lms_staff.c.site == user.realm, lms_staff.c.lti_user_id == user.key)
    )
    return [
        DiscoveredRole(
            msgspec.convert(row.settings, Course),
            msgspec.convert(row, LmsStaffMember, from_attributes=True),
            row.pulled_at,
        )
        for row in connection.execute(query)
    ]


def list_launched_roles(connection: sa.Connection, user: LmsUser) -> list[LaunchedRole]:
    """Omits a course that is no longer linked to the user's platform."""
    is_linked = sa.exists().where(
        course_links.c.course_id == courses.c.id, course_links.c.platform_id == user.platform_id
    )
    query = (
        sa.select(courses.c.settings, colleagues.c.viewer, roster_syncs.c.synced_at)
        .join_from(colleagues, courses)
        .outerjoin(roster_syncs, roster_syncs.c.course_id == courses.c.id)
        .where(colleagues.c.key == user.key, colleagues.c.viewer["realm"].as_string() == user.realm, is_linked)
    )
    return [
        LaunchedRole(msgspec.convert(settings, Course), msgspec.convert(viewer, Viewer), synced_at)
        for settings, viewer, synced_at in connection.execute(query)
    ]


def load_instructor_keys(connection: sa.Connection, course_id: int) -> set[str]:
    """LTI user ids, and prefixed LMS user ids. Omits administrators, who open many unrelated courses."""
    members = list_lms_staff(connection, course_id=course_id, role="instructor")
    keys = {f"{row.site} {row.user_id}" for row in members} | {row.lti_user_id for row in members if row.lti_user_id}
    viewers = connection.scalars(sa.select(colleagues.c.viewer).filter_by(course_id=course_id))
    return keys | {
        viewer.key
        for viewer in msgspec.convert(list(viewers), list[Viewer])
        if viewer.role == "instructor" and not viewer.is_lms_administrator
    }
