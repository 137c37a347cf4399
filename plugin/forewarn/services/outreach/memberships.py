"""Decides which courses an LMS user teaches, and their role in each. The role in a launch's own context is unused."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from msgspec.structs import asdict, replace

from forewarn.common.staff import LmsUser, Viewer
from forewarn.course import Course
from forewarn.db.database import Database
from forewarn.db.lti.platforms import Platform, list_platforms
from forewarn.db.outreach.memberships import DiscoveredRole, LaunchedRole, list_discovered_roles, list_launched_roles
from forewarn.integrations.course_urls import list_lms_courses

# After this long without a sync, the user may have been removed from the course, so only a launch opens it.
MAX_ROLE_AGE = timedelta(days=3)


class Membership(NamedTuple):
    course: Course
    viewer: Viewer
    is_verified: bool  # if False, `viewer` must not get a session, nor any figure about the course
    default_limit: tuple[str, ...] | None = None  # the sections of a Moodle assistant who has not opened the course


def list_memberships(database: Database, user: LmsUser, current_viewer: Viewer | None = None) -> list[Membership]:
    """Running courses first, then future ones, then finished ones. `current_viewer` has a session in its course."""
    now = datetime.now(UTC)
    with database.begin_read() as connection:
        platform = next(stored.settings for stored in list_platforms(connection) if stored.id == user.platform_id)
        launched_roles, discovered_roles = (
            list_launched_roles(connection, user),
            list_discovered_roles(connection, user),
        )
    memberships = {}
    for role in launched_roles:
        viewer = replace(role.viewer, **asdict(user))
        if viewer == current_viewer or _has_membership(viewer):
            memberships[viewer.course_id] = Membership(role.course, viewer, _is_verified(role, platform, now))
    memberships |= {row.member.course_id: _build_membership(row, user, platform, now) for row in discovered_roles}
    if current_viewer and (current := memberships.get(current_viewer.course_id)):
        memberships[current_viewer.course_id] = current._replace(viewer=current_viewer, is_verified=True)
    return sorted(memberships.values(), key=lambda membership: _get_sort_key(membership.course, now))


def _build_membership(role: DiscoveredRole, user: LmsUser, platform: Platform, now: datetime) -> Membership:
    """Canvas's section limit is binding. Moodle's groups are a default, which an instructor can change."""
    is_moodle, sections = platform.kind == "moodle", role.member.sections
    urls = [row.url for row in list_lms_courses(role.course) if row.site == role.member.site]
    viewer = Viewer.from_user(
        user,
        course_id=role.member.course_id,
        role=role.member.role,
        sections=None if is_moodle else sections,
        course_url=next(iter(urls), platform.url),
        requires_membership=True,
    )
    return Membership(role.course, viewer, _is_recent(role.synced_at, now), sections if is_moodle else None)


def _has_membership(viewer: Viewer) -> bool:
    """False for access that came from an administrative right, and for access that a sync has revoked."""
    return viewer.requires_membership and not viewer.is_lms_administrator and viewer.sections != ()


def _is_verified(role: LaunchedRole, platform: Platform, now: datetime) -> bool:
    """Moodle's member list calls a non-editing teacher a Learner, so it cannot show that they became a student."""
    is_revocable = platform.kind != "moodle" or role.viewer.role == "instructor"
    return is_revocable and _is_recent(role.synced_at, now)


def _is_recent(synced_at: datetime | None, now: datetime) -> bool:
    return synced_at is not None and now - synced_at <= MAX_ROLE_AGE


def _get_sort_key(course: Course, now: datetime) -> tuple[int, int, str, str]:
    today = course.to_local_date(now)
    days_since_end = max(0, (today - course.end).days)
    return days_since_end, today < course.start, course.name.casefold(), course.key
