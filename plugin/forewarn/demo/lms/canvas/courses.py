"""Canvas's endpoints for a course and its people."""

from zlib import crc32

from flask import request
from flask.typing import ResponseReturnValue

from forewarn.demo.lms.canvas.server import build_page, format_time, get_course, is_included, rest_api
from forewarn.demo.lms.state import LmsCourse, Person, get_current_lms
from forewarn.demo.lms.totals import compute_course_total

_ENROLLMENT_TYPES = {
    "instructor": "teacher",
    "assistant": "ta",
    "student": "student",
    "test student": "student_view",
    "observer": "observer",
}
# Suspending an account does not change its enrolments.
_ENROLLMENT_STATES = {"active": "active", "suspended": "active", "inactive": "inactive", "concluded": "completed"}


@rest_api.get("/courses/<course_id>")
def show_course(course_id: str) -> ResponseReturnValue:
    return serialize_course(get_course(course_id))


@rest_api.get("/courses/<course_id>/users")
def list_users(course_id: str) -> ResponseReturnValue:
    course = get_course(course_id)
    types = request.args.getlist("enrollment_type[]") or ["teacher", "ta", "student", "observer"]
    states = request.args.getlist("enrollment_state[]") or ["active", "invited"]
    people = [
        person
        for person in course.people
        if _ENROLLMENT_TYPES.get(person.role) in types and _ENROLLMENT_STATES[person.status] in states
    ]
    return build_page(people, lambda person: _serialize_user(course, person))


@rest_api.get("/courses/<course_id>/sections")
def list_sections(course_id: str) -> ResponseReturnValue:
    course = get_course(course_id)
    names = sorted({name for person in course.people for name in person.sections or [course.title]})
    return build_page(names, lambda name: {"id": _derive_section_id(name), "name": name})


@rest_api.get("/courses/<course_id>/content_migrations")
def list_content_migrations(course_id: str) -> ResponseReturnValue:
    source_ids = [int(source_id)] if (source_id := get_course(course_id).source_id) else []
    return build_page(source_ids, lambda key: {"workflow_state": "completed", "settings": {"source_course_id": key}})


def serialize_course(course: LmsCourse) -> dict[str, object]:
    return {
        "id": int(course.id),
        "name": course.title,
        "start_at": format_time(course.start),
        "end_at": format_time(course.end),
        "apply_assignment_group_weights": bool(course.categories),
    }


def _serialize_user(course: LmsCourse, person: Person) -> dict[str, object]:
    login = person.username or None
    row: dict[str, object] = {
        "id": int(person.id),
        "name": person.name,
        "login_id": login,
        "sis_user_id": person.number or login,
    }
    if is_included("email"):
        row["email"] = person.email or None
    if is_included("enrollments"):
        enrollment = _serialize_enrollment(course, person)
        sections = person.sections or [course.title]  # the default section has the course's name
        row["enrollments"] = [enrollment | {"course_section_id": _derive_section_id(name)} for name in sections]
    return row


def _derive_section_id(name: str) -> int:
    return crc32(name.encode()) + 1


def _serialize_enrollment(course: LmsCourse, person: Person) -> dict[str, object]:
    row: dict[str, object] = {
        "type": _ENROLLMENT_TYPES[person.role].title().replace("_", "") + "Enrollment",
        "enrollment_state": _ENROLLMENT_STATES[person.status],
        "created_at": format_time(person.enrolled_at),
        "limit_privileges_to_course_section": person.role != "student" and bool(person.sections),
    }
    if not get_current_lms().hides_last_access:
        row["last_activity_at"] = format_time(course.find_last_access(person.id))
    if person.role != "student":
        return row
    percent = compute_course_total(course, person.id, include_unreleased=False).percent
    final = compute_course_total(course, person.id, include_unreleased=True, count_empty_as_zero=True).percent
    override = {"override_score": course.total_overrides[person.id]} if person.id in course.total_overrides else {}
    scores = {"current_score": percent and round(percent, 2), "unposted_final_score": final and round(final, 2)}
    return row | {"grades": scores | override}
