"""Finds the course that a launch is for, or creates it."""

import itertools
from datetime import UTC, datetime

import msgspec

from forewarn.course import Course
from forewarn.db.courses import catalog
from forewarn.db.courses.catalog import StoredCourse
from forewarn.db.database import Connection, Database
from forewarn.db.lti.course_links import CourseLink, delete_link, find_links, save_link
from forewarn.db.lti.platforms import Platform, StoredPlatform, get_platform_by_name, list_deployments, lock_platform
from forewarn.db.lti.sessions import delete_course_sessions
from forewarn.errors import ForewarnError
from forewarn.integrations.lti.claims import ContextClaim, LaunchClaims
from forewarn.services.lti.course_urls import add_missing_course_url, build_course_url
from forewarn.services.lti.new_course import build_course_from_launch


def derive_realm(platform: Platform, deployment: str) -> str:
    """Returns the scope in which user ids are unique: the site for Moodle and Canvas, otherwise the deployment."""
    return f"{platform.url} {deployment}" if platform.kind == "other" else platform.url


def has_lms_keys(course: StoredCourse, platform: Platform, deployment: str) -> bool:
    """Whether the roster's keys are this LMS's user ids. An imported course may use other keys."""
    homes = [home.rstrip("/") for home in course.settings.account_homes]
    return course.realm == derive_realm(platform, deployment) or (platform.sends_user_ids and platform.issuer in homes)


def find_or_create_course(
    connection: Connection, platform: StoredPlatform, launch: LaunchClaims, context: ContextClaim
) -> StoredCourse:
    """Also saves the link from `context` to the course, with the roster URL."""
    lock_platform(connection, platform.id)
    links = _find_context_links(connection, platform, launch.deployment_id, context.id)
    course = catalog.get_course_by_id(connection, links[0].course_id) if links else None
    now, members_url = datetime.now(UTC), launch.roster_service.context_memberships_url
    if not course or _is_finished(course.settings, now):
        course_url = build_course_url(platform.settings, context.id, members_url)
        candidate = build_course_from_launch(platform.settings, launch, context, course_url, now)
        realm = derive_realm(platform.settings, launch.deployment_id)
        course = find_or_create_offering(connection, course, candidate, realm, now)
    link = CourseLink(platform.id, launch.deployment_id, context.id, course.id, members_url)
    _replace_links(connection, links, link)
    return add_missing_course_url(connection, platform.settings, link)


def find_launch_course(
    connection: Connection, platform: StoredPlatform, launch: LaunchClaims, context: ContextClaim
) -> StoredCourse | None:
    """The unfinished course of `context`. Read-only, for a launch by somebody who may not create or link one."""
    now, links = datetime.now(UTC), _find_context_links(connection, platform, launch.deployment_id, context.id)
    if links and not _is_finished((course := catalog.get_course_by_id(connection, links[0].course_id)).settings, now):
        return course
    course_url = build_course_url(platform.settings, context.id, launch.roster_service.context_memberships_url)
    offerings = [course for course in catalog.list_courses(connection) if course_url in course.settings.activities]
    current = [course for course in offerings if not _is_finished(course.settings, now)]
    return min(current, key=lambda course: course.settings.start, default=None)


def link_course(database: Database, name: str, context: str, course_key: str, deployment: str | None = None) -> None:
    """Routes launches from `context` on the platform `name` to the course `course_key`."""
    with database.begin_write() as connection:
        platform, course = get_platform_by_name(connection, name), catalog.get_course_by_key(connection, course_key)
        deployments = list_deployments(connection, platform.id)
        if deployment is None and platform.settings.kind == "other" and len(deployments) != 1:
            raise ForewarnError(f"{name} has {len(deployments)} deployments: name one with --deployment.")
        if deployment is not None and deployment not in deployments:
            raise ForewarnError(f"{name} has no deployment {deployment!r}: `forewarn platform list` shows them.")
        deployment = deployment or next(iter(deployments), "")
        links = _find_context_links(connection, platform, deployment, context)
        for previous_course_id in {link.course_id for link in links} - {course.id}:
            delete_course_sessions(connection, previous_course_id)
        members_url = links[0].members_url if links else None
        _replace_links(connection, links, CourseLink(platform.id, deployment, context, course.id, members_url))


def _find_context_links(
    connection: Connection, platform: StoredPlatform, deployment: str, context: str
) -> list[CourseLink]:
    """`deployment` is ignored for Moodle and Canvas: Canvas creates one per install, all with the same courses."""
    links = find_links(connection, platform_id=platform.id, context=context)
    return [link for link in links if link.deployment == deployment or platform.settings.kind != "other"]


def _replace_links(connection: Connection, old_links: list[CourseLink], new_link: CourseLink) -> None:
    for link in old_links:
        delete_link(connection, link)
    save_link(connection, new_link)


def find_or_create_offering(
    connection: Connection, linked: StoredCourse | None, candidate: Course, realm: str, now: datetime
) -> StoredCourse:
    """An LMS course may be reset and taught again. Each offering is a separate course in Forewarn."""
    activities = set(candidate.activities)
    offerings = [course for course in catalog.list_courses(connection) if activities & {*course.settings.activities}]
    if current := [course for course in offerings if not _is_finished(course.settings, now)]:
        return min(current, key=lambda course: course.settings.start)
    previous = linked or max(offerings, key=lambda course: course.settings.end, default=None)
    if previous and ("start" in candidate.unconfirmed or candidate.start <= previous.settings.end):
        return previous
    key = _generate_unique_key(connection, candidate)
    series = previous.settings.series if previous else key
    return catalog.save_course(connection, msgspec.structs.replace(candidate, key=key, series=series), realm)


def _generate_unique_key(connection: Connection, course: Course) -> str:
    suffixed_keys = (f"{course.key}-{course.start:%Y%m%d}-{suffix}" for suffix in itertools.count(1))
    return next(key for key in itertools.chain([course.key], suffixed_keys) if not catalog.find_course(connection, key))


def _is_finished(course: Course, now: datetime) -> bool:
    return course.is_finished(course.to_local_date(now))
