"""A Canvas course's students and staff, and their sections."""

from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from forewarn.integrations.canvas.api_types import Enrollment, User
from forewarn.integrations.canvas.client import CanvasClient, CanvasError
from forewarn.integrations.lms_types import Member, MemberRole

_USER_QUERY = {
    "enrollment_type[]": ("student", "teacher", "ta"),  # excludes the Test Student, whose type is student_view
    "enrollment_state[]": ("active", "invited", "inactive", "completed"),
    "include[]": ("email", "enrollments"),
}
_STAFF_ROLES: dict[str, MemberRole] = {"TeacherEnrollment": "instructor", "TaEnrollment": "assistant"}  # by precedence


class _Section(Struct):
    id: int
    name: str


def fetch_users(client: CanvasClient, course_id: str) -> list[User]:
    rows = client.fetch_rows(f"courses/{course_id}/users", list[User], f"the users of course {course_id}", _USER_QUERY)
    return list({user.id: user for user in rows}.values())


def fetch_section_names(client: CanvasClient, course_id: str, users: list[User]) -> dict[int, str]:
    """Empty if the token may not read them."""
    if not any(row.course_section_id for user in users for row in user.enrollments):
        return {}
    rows = client.fetch_rows(f"courses/{course_id}/sections", list[_Section], f"the sections of course {course_id}")
    try:
        return {section.id: section.name for section in rows}
    except CanvasError:
        return {}


def list_students(users: list[User]) -> list[User]:
    """Each with only their student enrolments."""
    students = [replace(user, enrollments=_list_student_enrollments(user)) for user in users]
    return [
        student for student, user in zip(students, users, strict=True) if student.enrollments or not user.enrollments
    ]


def build_member(user: User, section_names: Mapping[int, str]) -> Member:
    active = [row for row in user.enrollments if row.enrollment_state == "active"]
    role = next((role for name, role in _STAFF_ROLES.items() if any(row.type == name for row in active)), None)
    role = role or ("student" if list_students([user]) else "other")
    section_ids = {row.course_section_id or 0 for row in active}
    return Member(
        user_id=str(user.id),
        role=role,
        is_active=bool(active),
        name=user.name,
        email=user.email,
        number=user.sis_user_id,
        login=user.login_id,
        sections=tuple(section_names[key] for key in section_ids) if section_ids <= section_names.keys() else None,
        is_section_limited=bool(active) and all(row.limit_privileges_to_course_section for row in active),
        last_access=max(filter(None, (row.last_activity_at for row in user.enrollments)), default=None),
    )


def _list_student_enrollments(user: User) -> list[Enrollment]:
    return [row for row in user.enrollments if row.type not in _STAFF_ROLES]
