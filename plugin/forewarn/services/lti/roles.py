"""Confirms a staff member's role with the LMS's member list: at a Moodle launch, and at every roster sync."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence

import msgspec
from msgspec.structs import replace

from forewarn.common import http
from forewarn.common.staff import Viewer
from forewarn.db.courses.catalog import get_course_by_key
from forewarn.db.courses.lms_people import list_lms_staff
from forewarn.db.database import Connection, Database
from forewarn.db.lti import sessions
from forewarn.db.lti.platforms import Platform
from forewarn.db.outreach import staff_members
from forewarn.errors import ForewarnError
from forewarn.integrations.lti import claims
from forewarn.integrations.lti.nrps import Member, RosterClient
from forewarn.integrations.lti.urls import list_platform_origins
from forewarn.settings import Settings

log = logging.getLogger(__name__)


def confirm_moodle_role(
    settings: Settings,
    database: Database,
    platform: Platform,
    launch: claims.LaunchClaims,
    viewer: Viewer,
    is_on_roster: bool,
) -> Viewer:
    """Moodle launches a non-editing teacher as an Instructor, and only its member list calls them a Learner."""
    members_url, requires_membership = launch.roster_service.context_memberships_url, True
    if members_url and launch.context:
        try:
            client = RosterClient(settings, platform, http.INTERACTIVE_TIMEOUT_SECONDS)
            with client.session:
                instructors = client.fetch_members(members_url, launch.context.id, role="Instructor")
                if any(member.user_id == viewer.key and _is_teaching(member) for member in instructors):
                    return viewer
                # The unfiltered list is slow in a large course, so it is fetched only if the roster does not decide.
                if is_on_roster or any(
                    member.user_id == viewer.key for member in client.fetch_members(members_url, launch.context.id)
                ):
                    return replace(viewer, role="assistant")
            requires_membership = False  # a manager, for example, opens courses without being enrolled
        except ForewarnError as error:
            log.warning("A role in course %d could not be confirmed. %s", viewer.course_id, error)
    with database.begin_read() as connection:
        if members := list_lms_staff(connection, course_id=viewer.course_id, site=viewer.realm, user_id=viewer.key):
            return replace(viewer, role=members[0].role)
    viewer = replace(viewer, requires_membership=requires_membership)
    stored = database.run_read(staff_members.find_staff_member, viewer.course_id, viewer.key)
    if stored and stored.is_confirmed_instructor:
        return viewer
    return replace(viewer, role="assistant", is_role_confirmed=False)


def set_confirmed_instructor(database: Database, course_key: str, user_id: str, is_confirmed: bool) -> None:
    """Decides the role of `user_id` wherever Moodle does not report it. Applies to open sessions too."""

    def update_viewer(viewer: Viewer) -> Viewer | None:
        if viewer.key != user_id:
            return viewer
        if is_confirmed:
            return viewer if viewer.is_role_confirmed else replace(viewer, role="instructor", is_role_confirmed=True)
        return None

    with database.begin_write() as connection:
        course_id = get_course_by_key(connection, course_key).id
        if not staff_members.find_staff_member(connection, course_id, user_id):
            raise ForewarnError(
                f"Nobody with the LMS user id {user_id!r} has opened {course_key}: ask them to open it first."
            )
        staff_members.update_staff_member(connection, course_id, user_id, is_confirmed_instructor=is_confirmed)
        update_viewers(connection, course_id, update_viewer)


def apply_member_roles(connection: Connection, course_id: int, platform: Platform, members: Sequence[Member]) -> None:
    """Revokes the access of staff from `platform` who have more rights than `members` grants."""
    entries_by_key = defaultdict(list)  # a user has one entry for each LMS course that is linked to the course
    for member in members:
        entries_by_key[member.user_id].append(member)
    # NRPS lets a platform omit staff. Moodle and Canvas list them.
    lists_staff = platform.kind != "other" or any(member.is_staff for member in members)
    origins = set(list_platform_origins(platform))

    def update_viewer(viewer: Viewer) -> Viewer | None:
        if viewer.is_lms_administrator or origins.isdisjoint(viewer.frame_ancestors):
            return viewer
        if not (entries := entries_by_key.get(viewer.key)):
            return None if viewer.requires_membership and lists_staff else viewer
        return _reconcile_viewer(viewer, platform, [member for member in entries if member.is_active])

    update_viewers(connection, course_id, update_viewer)


def _reconcile_viewer(viewer: Viewer, platform: Platform, entries: Sequence[Member]) -> Viewer | None:
    """Returns None unless the active member `entries` grant all that `viewer` has."""
    teaching_entries = list(filter(_is_teaching, entries))
    is_instructor = any(claims.ASSISTANT_ROLE not in claims.expand_roles(entry.roles) for entry in teaching_entries)
    if not (entries if platform.kind == "moodle" else teaching_entries):
        return None
    if not viewer.is_role_confirmed:
        role = "instructor" if is_instructor else "assistant"
        return replace(viewer, role=role, is_role_confirmed=True, requires_membership=True)
    sections = {section for entry in entries for section in entry.variables.list_sections()}
    has_lost_section = bool(sections) and not sections.issuperset(viewer.sections or ())
    is_restricted = all(entry.variables.get_variable("section_restricted").lower() == "true" for entry in entries)
    has_lost_section |= is_restricted and viewer.sections is None
    return None if has_lost_section or (viewer.role == "instructor" and not is_instructor) else viewer


def _is_teaching(member: Member) -> bool:
    return member.is_active and claims.INSTRUCTOR_ROLE in claims.expand_roles(member.roles)


def update_viewers(connection: Connection, course_id: int, update: Callable[[Viewer], Viewer | None]) -> None:
    """Where `update` returns None, ends the sessions and leaves the staff member no section until their next launch.

    That stops their digest and releases their cases, but keeps their preferences and their name on notes.
    """
    for session in sessions.list_course_sessions(connection, course_id):
        viewer = msgspec.convert(session.viewer, Viewer)
        if not (updated := update(viewer)):
            sessions.delete_session(connection, session.token_hash)
        elif updated != viewer:
            sessions.update_session_viewer(connection, session.token_hash, msgspec.to_builtins(updated))
    for stored in staff_members.list_staff_members(connection, course_id):
        viewer = msgspec.convert(stored.viewer, Viewer)
        if (updated := update(viewer) or replace(viewer, role="assistant", sections=())) != viewer:
            staff_members.save_viewer(connection, updated)
