"""Canvas's endpoints for accounts, terms and their courses."""

from flask import abort, request
from flask.typing import ResponseReturnValue

from forewarn.demo.lms.canvas.courses import serialize_course
from forewarn.demo.lms.canvas.server import build_page, format_time, rest_api
from forewarn.demo.lms.state import Department, LmsCourse, Term, get_current_lms


@rest_api.get("/users/<user_id>")
def show_user(user_id: str) -> ResponseReturnValue:
    """Supports `self`, and `lti_1_3_id:` followed by an LTI user id."""
    lms = get_current_lms()
    if user_id == "self":
        return {"id": 0, "name": "Forewarn"}
    people = (person for course in lms.courses for person in course.people)
    person = next((row for row in people if f"lti_1_3_id:{lms.get_user_id(row.id)}" == user_id), None) or abort(404)
    return {"id": int(person.id), "name": person.name}


@rest_api.get("/accounts")
def list_accounts() -> ResponseReturnValue:
    return build_page([row for row in get_current_lms().departments if not row.parent_id], _serialize_account)


@rest_api.get("/accounts/<int:account_id>/sub_accounts")
def list_sub_accounts(account_id: int) -> ResponseReturnValue:
    lms = get_current_lms()
    rows = [row for row in lms.departments if account_id in lms.list_department_path(row.id)[:-1]]
    return build_page(rows, _serialize_account)


@rest_api.get("/accounts/<int:account_id>/permissions")
def show_permissions(account_id: int) -> ResponseReturnValue:
    return {name: name not in get_current_lms().denied_rights for name in request.args.getlist("permissions[]")}


@rest_api.get("/accounts/<int:account_id>/terms")
def list_terms(account_id: int) -> ResponseReturnValue:
    return {"enrollment_terms": list(map(_serialize_term, get_current_lms().terms))}


@rest_api.get("/accounts/<int:account_id>/courses")
def list_account_courses(account_id: int) -> ResponseReturnValue:
    lms, term_id = get_current_lms(), request.args.get("enrollment_term_id", type=int)
    rows = [
        course
        for course in lms.courses
        if account_id in lms.list_department_path(course.department_id) and term_id in (None, course.term_id)
    ]
    return build_page(rows, _serialize_listed_course)


def _serialize_account(department: Department) -> dict[str, object]:
    root_id = get_current_lms().list_department_path(department.id)[0] if department.parent_id else None
    parents = {"parent_account_id": department.parent_id or None, "root_account_id": root_id}
    return {"id": department.id, "name": department.name} | parents


def _serialize_term(term: Term) -> dict[str, object]:
    return {"id": term.id, "name": term.name, "start_at": format_time(term.start), "end_at": format_time(term.end)}


def _serialize_listed_course(course: LmsCourse) -> dict[str, object]:
    lms = get_current_lms()
    return serialize_course(course) | {
        "course_code": course.code,
        "account_id": course.department_id,
        "workflow_state": "available" if course.is_visible else "unpublished",
        "time_zone": lms.timezone,
        "total_students": sum(person.is_enrolled for person in course.list_students()),
        "term": next(_serialize_term(term) for term in lms.terms if term.id == course.term_id),
    }
