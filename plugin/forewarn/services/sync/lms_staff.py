"""Applies an LMS's member list to a discovered course's staff, and to the access that they already have."""

from collections.abc import Sequence

from forewarn.common.staff import Viewer
from forewarn.db.courses import catalog, lms_people
from forewarn.db.courses.catalog import StoredCourse
from forewarn.db.courses.lms_people import LmsStaffMember
from forewarn.db.database import Connection, Database
from forewarn.db.lti.roster_syncs import remove_staff_key
from forewarn.db.outreach import staff_members
from forewarn.integrations.course_urls import LmsCourse
from forewarn.integrations.lms_types import Member
from forewarn.integrations.lti.claims import sanitize_claim
from forewarn.services.lti.roles import update_viewers
from forewarn.services.sync.lms_roster import is_roster_synced, list_section_names


def apply_staff(
    database: Database,
    course: StoredCourse,
    lms_course: LmsCourse,
    members: Sequence[Member],
    has_separate_groups: bool,
) -> None:
    is_moodle = lms_course.kind == "moodle"
    with database.begin_write() as connection:
        previous = {row.user_id: row for row in lms_people.list_lms_staff(connection, course_id=course.id)}
        staff = {}
        # A person in several of the course's LMS courses has their highest role.
        for member in sorted(members, key=lambda member: member.role == "instructor"):
            if member.is_active and (member.role == "instructor" or member.role == "assistant"):
                is_limited = member.is_section_limited or (has_separate_groups and member.role == "assistant")
                known = previous.get(member.user_id)
                staff[member.user_id] = LmsStaffMember(
                    course_id=course.id,
                    site=lms_course.site,
                    user_id=member.user_id,
                    lti_user_id=member.user_id if is_moodle else known.lti_user_id if known else None,
                    role=member.role,
                    name=sanitize_claim(member.name) or None,
                    email=sanitize_claim(member.email) or None,
                    sections=list_section_names(member) if is_limited else None,
                )
        lms_people.replace_lms_staff(connection, course.id, staff.values())
        _revoke_lost_access(connection, course.id, [(row, staff.get(key)) for key, row in previous.items()], is_moodle)
        if is_moodle:
            _update_default_limits(connection, course.id, previous, staff)
        if is_moodle and is_roster_synced(course, lms_course):  # so that their statements do not count as unmatched
            for key in staff.keys() - previous.keys():
                catalog.add_staff_key(connection, course.id, key)
            for key in {
                member.user_id for member in members if member.role == "student"
            } & previous.keys() - staff.keys():
                remove_staff_key(connection, course.id, key)


def revoke_student_access(database: Database, course_id: int, site: str, members: Sequence[Member]) -> None:
    """Revokes the access of assistants who are now students. Moodle's NRPS lists both as Learner, so it cannot."""
    # `sections` is None if Moodle withheld the member's profile, which has their roles.
    student_ids = {
        row.user_id for row in members if row.role == "student" and row.is_active and row.sections is not None
    }
    student_ids -= {row.user_id for row in members if row.role != "student" and row.is_active}

    def update_viewer(viewer: Viewer) -> Viewer | None:
        is_assistant = viewer.role == "assistant" and not viewer.is_lms_administrator
        return None if is_assistant and viewer.realm == site and viewer.key in student_ids else viewer

    database.run_write(update_viewers, course_id, update_viewer)


def _revoke_lost_access(
    connection: Connection, course_id: int, changes: list[tuple[LmsStaffMember, LmsStaffMember | None]], is_moodle: bool
) -> None:
    """`changes` pairs each previous row with the current one."""
    rows_by_key = {old.lti_user_id: new for old, new in changes if old.lti_user_id and old != new}

    def update_viewer(viewer: Viewer) -> Viewer | None:
        if viewer.key not in rows_by_key or viewer.is_lms_administrator:
            return viewer
        if not (row := rows_by_key[viewer.key]) or (viewer.role == "instructor" and row.role != "instructor"):
            return None
        if is_moodle or row.sections is None:
            return viewer
        return viewer if viewer.sections is not None and set(viewer.sections) <= set(row.sections) else None

    if rows_by_key:
        update_viewers(connection, course_id, update_viewer)


def _update_default_limits(
    connection: Connection, course_id: int, previous: dict[str, LmsStaffMember], staff: dict[str, LmsStaffMember]
) -> None:
    """An assistant's limit follows their groups until an instructor sets another."""
    for stored in staff_members.list_staff_members(connection, course_id):
        old_limit = previous[stored.key].sections if stored.key in previous else None
        if stored.key in staff and stored.limited_to == old_limit != staff[stored.key].sections:
            staff_members.update_staff_member(connection, course_id, stored.key, limited_to=staff[stored.key].sections)
