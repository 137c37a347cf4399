"""Derives the role and the permitted sections from a verified launch."""

import re
from datetime import UTC, datetime

from forewarn.common.staff import LmsUser, Viewer
from forewarn.db.courses.catalog import StoredCourse, add_staff_key, load_staff_keys, mark_course_changed
from forewarn.db.courses.lineages import load_lineage, update_lineage
from forewarn.db.database import Connection, Database
from forewarn.db.lti.platforms import Platform, StoredPlatform, add_deployment, list_deployments, pin_institution
from forewarn.db.lti.roster_syncs import find_sync, is_on_roster, save_sync
from forewarn.integrations.lti import claims
from forewarn.integrations.lti.claims import LaunchClaims
from forewarn.integrations.lti.oidc import LaunchRejectedError
from forewarn.integrations.lti.urls import list_platform_origins
from forewarn.services.lti.course_urls import build_course_url
from forewarn.services.lti.courses import derive_realm, find_or_create_course, has_lms_keys
from forewarn.services.lti.roles import confirm_moodle_role
from forewarn.services.lti.user_ids import link_canvas_user
from forewarn.settings import Settings

MAX_COPY_SOURCES = 100


def authorize_launch(
    settings: Settings, database: Database, platform: StoredPlatform, launch: LaunchClaims
) -> Viewer | LmsUser | None:
    """Returns a Viewer only for a staff launch from a course, and only such a launch creates or links a course.

    Returns None for a test user.
    """
    user = LmsUser(
        platform_id=platform.id,
        realm=derive_realm(platform.settings, launch.deployment_id),
        key=launch.user_id,
        name=launch.full_name,
        email=claims.sanitize_claim(launch.email),
        locale=launch.locale,
        frame_ancestors=list_platform_origins(platform.settings),
    )
    members_url = launch.roster_service.context_memberships_url
    database.run_write(_check_deployment, platform, launch)
    if claims.TEST_USER_ROLE in launch.roles:
        return None
    if platform.settings.kind == "canvas":
        link_canvas_user(settings, database, platform.settings, launch.user_id)
    if not (context := launch.course_context) or not _is_staff(platform.settings, launch.roles):
        return user
    sections = _get_allowed_sections(platform.settings, launch)
    with database.begin_write() as connection:
        course = find_or_create_course(connection, platform, launch, context)
        _record_copy_sources(connection, platform.settings, course, launch)
        is_listed_as_learner = False
        if has_lms_keys(course, platform.settings, launch.deployment_id):
            is_listed_as_learner = _record_staff_launch(connection, course, launch.user_id)
            if members_url and (not (sync := find_sync(connection, course.id)) or sync.error):
                save_sync(connection, course.id, datetime.now(UTC))  # requests a roster sync
    course_url = build_course_url(platform.settings, context.id, members_url)
    is_moodle, is_administrator = platform.settings.kind == "moodle", claims.ADMINISTRATOR_ROLE in launch.roles
    viewer = Viewer.from_user(
        user,
        course_id=course.id,
        role="assistant" if claims.ASSISTANT_ROLE in launch.roles else "instructor",
        sections=sections,
        course_url=course_url or platform.settings.url,
        # Moodle launches its administrators as instructors of every course.
        is_lms_administrator=is_administrator and (is_moodle or platform.settings.admits_administrators),
        requires_membership=True,
    )
    if is_moodle and viewer.role == "instructor" and not viewer.is_lms_administrator:
        return confirm_moodle_role(settings, database, platform.settings, launch, viewer, is_listed_as_learner)
    return viewer


def _check_deployment(connection: Connection, platform: StoredPlatform, launch: LaunchClaims) -> None:
    name, guid = platform.settings.name, launch.tool_platform.guid
    if launch.deployment_id not in list_deployments(connection, platform.id):
        if not platform.settings.learns_deployments:
            cause = f"{name} has no deployment {launch.deployment_id!r}"
            detail = f"{cause}: add it with `forewarn platform set --deployment`."
            raise LaunchRejectedError("unknown_deployment", detail)
        add_deployment(connection, platform.id, launch.deployment_id)
    # All institutions in Canvas's cloud share the signing keys, and their course ids collide.
    if platform.settings.kind == "canvas" and not (guid and pin_institution(connection, platform.id, guid)):
        detail = f"{name} belongs to another Canvas account: register each account by itself."
        raise LaunchRejectedError("unknown_deployment", detail)


def _is_staff(platform: Platform, roles: set[str]) -> bool:
    """Compares full role URIs: Canvas adds institution/person#Instructor for a student who teaches elsewhere."""
    is_administrator = claims.ADMINISTRATOR_ROLE in roles and claims.LEARNER_ROLE not in roles
    return claims.INSTRUCTOR_ROLE in roles or (platform.admits_administrators and is_administrator)


def _get_allowed_sections(platform: Platform, launch: LaunchClaims) -> tuple[str, ...] | None:
    restricted = launch.get_variable("section_restricted").lower()
    if platform.kind == "canvas" and claims.INSTRUCTOR_ROLE in launch.roles and restricted not in ("true", "false"):
        raise LaunchRejectedError(
            "sections_unknown",
            "The developer key lacks the custom field section_restricted=$Canvas.course.sectionRestricted: "
            "give it all the fields that `forewarn platform canvas-json` prints.",
        )
    return launch.list_sections() if restricted == "true" else None


def _record_staff_launch(connection: Connection, course: StoredCourse, user_id: str) -> bool:
    """Records `user_id` as staff, and returns whether the roster lists that user as a learner."""
    is_listed_as_learner = is_on_roster(connection, course.id, course.realm, user_id)
    if is_listed_as_learner and user_id not in load_staff_keys(connection, course.id):
        mark_course_changed(connection, course.id)
    add_staff_key(connection, course.id, user_id)
    return is_listed_as_learner


def _record_copy_sources(
    connection: Connection, platform: Platform, course: StoredCourse, launch: LaunchClaims
) -> None:
    """Both LMSs send the ids of the source courses, separated by commas."""
    course_ids = re.findall(r"\d{1,20}", launch.get_variable("copied_from"))[:MAX_COPY_SOURCES]
    urls = tuple(f"{platform.course_url_prefix}{course_id}" for course_id in course_ids)
    if urls and platform.course_url_prefix and urls != load_lineage(connection, course.id).copied_from:
        update_lineage(connection, course.id, copied_from=urls, checked_at=None)
