"""Moodle's functions for a course's people and contents. An assessment's id is also its module's and grade item's."""

import json

from forewarn.demo.lms.coursework import Assessment
from forewarn.demo.lms.moodle.server import (
    Arguments,
    get_course,
    parse_list,
    parse_options,
    register_function,
    to_unix_time,
)
from forewarn.demo.lms.state import Lms

SECTION_ID = 1
MODULE_BY_KIND = {
    "assignment": "assign",
    "offline": "assign",
    "quiz": "quiz",
    "discussion": "forum",
    "interactive": "h5pactivity",
}
_ROLE_NAMES = {"instructor": "editingteacher", "assistant": "teacher", "student": "student", "observer": "observer"}


@register_function("core_enrol_get_enrolled_users")
def list_enrolled_users(lms: Lms, arguments: Arguments) -> object:
    course, is_active_only = get_course(lms, arguments["courseid"]), parse_options(arguments).get("onlyactive") == "1"
    return [
        {
            "id": int(person.id),
            "fullname": person.name,
            "username": person.username,
            "email": person.email,
            "idnumber": person.number,
            "roles": [{"shortname": _ROLE_NAMES[person.role]}],
            "groups": [{"id": row.id, "name": row.name} for row in course.groups if person.id in row.member_ids],
        }
        | ({} if lms.hides_last_access else {"lastcourseaccess": to_unix_time(course.find_last_access(person.id))})
        for person in course.people
        if person.role in _ROLE_NAMES and (person.is_enrolled or not is_active_only)
    ]


@register_function("core_user_get_users_by_field")
def list_users_by_id(lms: Lms, arguments: Arguments) -> object:
    people = filter(None, map(lms.find_person, parse_list(arguments, "values")))
    return [{"id": int(person.id), "suspended": person.status == "suspended"} for person in people]


@register_function("core_course_get_contents")
def list_sections(lms: Lms, arguments: Arguments) -> object:
    assessments = get_course(lms, arguments["courseid"]).assessments
    return [{"id": SECTION_ID, "modules": [_serialize_module(row) for row in assessments if row.kind != "manual"]}]


@register_function("core_courseformat_get_state")
def get_course_state(lms: Lms, arguments: Arguments) -> object:
    get_course(lms, arguments["courseid"])
    return json.dumps({"section": [{"id": str(SECTION_ID), "hasrestrictions": False}]})


def _serialize_module(assessment: Assessment) -> dict[str, object]:
    audience = assessment.audience
    return {
        "id": assessment.id,
        "instance": assessment.id,
        "name": assessment.title,
        "modname": MODULE_BY_KIND[assessment.kind],
        "visible": int(not assessment.is_hidden),
        "availability": audience and json.dumps({"op": "&", "c": [{"type": "group", "id": audience.id}]}),
    }
