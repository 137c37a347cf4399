"""Decides whose page a launch opens, and checks the student's enrolment again on every request."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import NamedTuple

from forewarn.common.staff import Viewer
from forewarn.common.tokens import generate_token, hash_token
from forewarn.db.courses.catalog import StoredCourse
from forewarn.db.courses.learners import find_learner_ids
from forewarn.db.database import Connection, Database
from forewarn.db.lti.platforms import StoredPlatform
from forewarn.db.outreach import student_page
from forewarn.db.outreach.class_list import Student, StudentFilter
from forewarn.db.outreach.staff_members import StoredStaffMember
from forewarn.db.outreach.student_page import StudentSession
from forewarn.db.privacy.audit import AuditActor
from forewarn.integrations.lti.claims import LEARNER_ROLE, TEST_USER_ROLE, LaunchClaims
from forewarn.integrations.lti.urls import list_platform_origins
from forewarn.services.lti.courses import find_launch_course, has_lms_keys
from forewarn.services.lti.user_ids import fetch_canvas_user_id
from forewarn.services.outreach.snapshot import PanelSnapshot
from forewarn.services.outreach.staff_context import StaffMember, load_staff_context
from forewarn.settings import Settings

# Not the student's user id, which would outlive an erasure. The entry's learner id says who it was.
STUDENT_ACTOR = AuditActor("panel", "(student)")


class StudentAccess(NamedTuple):
    panel: PanelSnapshot  # has the whole class, so it must not reach a template
    student: Student


def authorize_student_launch(
    settings: Settings, database: Database, platform: StoredPlatform, launch: LaunchClaims, expires_at: datetime
) -> StudentSession | None:
    """Returns None unless the user is a student on the roster of a course that has not ended.

    Only the LMS's user id is matched, because a user can edit their name and email address.
    """
    is_impersonated = TEST_USER_ROLE in launch.roles or bool(launch.get_variable("masquerading_user"))
    if LEARNER_ROLE not in launch.roles or is_impersonated or not launch.course_context:
        return None
    with database.begin_read() as connection:
        if not student_page.is_student_page_enabled(connection):
            return None
        if not (course := find_launch_course(connection, platform, launch, launch.course_context)):
            return None
        access = _load_access(database, connection, course.id, _find_own_ids(connection, platform, launch, course))
    # Discovery keys a Canvas roster by Canvas's own user ids, which a launch does not prove.
    if not access and platform.settings.kind == "canvas":
        user_id = fetch_canvas_user_id(settings, database, platform.settings, launch.user_id)
        with database.begin_read() as connection:
            if user_id and (id_ := student_page.find_linked_learner_id(connection, platform.settings.url, user_id)):
                access = _load_access(database, connection, course.id, [id_])
    return access and StudentSession(
        platform_id=platform.id,
        course_id=course.id,
        learner_id=access.student.id,
        locale=launch.locale,
        frame_ancestors=list_platform_origins(platform.settings),
        expires_at=expires_at,
    )


def create_student_session(database: Database, session: StudentSession, cookie: str) -> str:
    token = generate_token()
    database.run_write(student_page.add_student_session, session, hash_token(token), hash_token(cookie))
    return token


def find_student_session(database: Database, token: str, cookie: str) -> StudentSession | None:
    return database.run_read(student_page.find_student_session, hash_token(token), hash_token(cookie))


@contextmanager
def open_student_access(database: Database, session: StudentSession) -> Iterator[StudentAccess | None]:
    """Yields None if the student has since left or been excluded, or if the course has ended."""
    with database.begin_read() as connection:
        is_enabled = student_page.is_student_page_enabled(connection)
        yield _load_access(database, connection, session.course_id, [session.learner_id]) if is_enabled else None


def _find_own_ids(
    connection: Connection, platform: StoredPlatform, launch: LaunchClaims, course: StoredCourse
) -> set[int]:
    learner_ids = set[int | None]()
    if has_lms_keys(course, platform.settings, launch.deployment_id):
        learner_ids |= set(find_learner_ids(connection, course.realm, [launch.user_id]).values())
    if platform.settings.sends_user_ids:
        learner_ids.add(student_page.find_linked_learner_id(connection, platform.settings.url, launch.user_id))
    return set(filter(None, learner_ids))


def _load_access(
    database: Database, connection: Connection, course_id: int, learner_ids: Collection[int]
) -> StudentAccess | None:
    """Applies the panel's own scope, so that a student has a page exactly if staff would see their request."""
    member = StaffMember(Viewer(course_id=course_id, key=""), StoredStaffMember(course_id, ""))
    context = load_staff_context(connection, member)
    panel = PanelSnapshot(database, connection, context, {})
    students = panel.find_students(StudentFilter(ids=learner_ids), Student)
    if len(students) != 1 or context.course.is_finished(context.today):
        return None
    return StudentAccess(panel, students[0])
