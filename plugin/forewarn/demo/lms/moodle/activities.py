"""Moodle's functions for assignments and quizzes."""

from forewarn.demo.lms.coursework import Assessment, Override
from forewarn.demo.lms.moodle.server import (
    Arguments,
    get_assessment,
    get_course,
    parse_list,
    register_function,
    to_unix_time,
)
from forewarn.demo.lms.state import Lms

_QUIZ_DUE_DATE_VERSION = (5, 3)


@register_function("mod_assign_get_assignments")
def list_assignments(lms: Lms, arguments: Arguments) -> object:
    courses = [get_course(lms, course_id) for course_id in parse_list(arguments, "courseids")]
    if lms.denied_rights.intersection(parse_list(arguments, "capabilities")):
        courses = []
    return {
        "courses": [
            {
                "id": int(course.id),
                "assignments": [
                    _serialize_assignment(row) for row in course.assessments if row.kind in ("assignment", "offline")
                ],
            }
            for course in courses
        ]
    }


@register_function("mod_assign_list_participants")
def list_participants(lms: Lms, arguments: Arguments) -> object:
    course, assessment = get_assessment(lms, arguments["assignid"])
    return [
        {"id": int(person.id), "groupid": team.id if (team := assessment.find_team(person.id)) else 0}
        for person in course.list_students()
        if person.is_enrolled and assessment.is_in_audience(person.id)
    ]


@register_function("mod_assign_get_participant")
def get_participant(lms: Lms, arguments: Arguments) -> object:
    course, assessment = get_assessment(lms, arguments["assignid"])
    due = assessment.find_overridden_due(arguments["userid"], course.groups)
    return {"id": int(arguments["userid"]), "duedate": to_unix_time(due)}


@register_function("mod_assign_get_submissions")
def list_submissions(lms: Lms, arguments: Arguments) -> object:
    """A team's row has `userid` 0."""

    def serialize_submissions(assessment: Assessment) -> list[dict[str, object]]:
        return [
            {"userid": 0 if team else int(key), "groupid": team.id if team else 0}
            | {"timemodified": to_unix_time(row.submitted_at), "status": "submitted", "attemptnumber": 0}
            for key, row in assessment.submissions.items()
            if row.submitted_at
            for team in [assessment.find_team(key)]
        ]

    rows = {row.id: serialize_submissions(row) for row in _list_assessments(lms, arguments)}
    return _build_details("submissions", rows)


@register_function("mod_assign_get_user_flags")
def list_user_flags(lms: Lms, arguments: Arguments) -> object:
    rows = {
        row.id: [{"userid": int(key), "extensionduedate": to_unix_time(due)} for key, due in row.extensions.items()]
        for row in _list_assessments(lms, arguments)
    }
    return _build_details("userflags", rows)


@register_function("mod_assign_get_overrides", min_version=(5, 3))
def list_assignment_overrides(lms: Lms, arguments: Arguments) -> object:
    """Moodle applies the first group override, so the most lenient is first."""
    _, assessment = get_assessment(lms, arguments["assignid"])
    overrides = sorted(assessment.overrides, key=lambda row: (bool(row.due), -to_unix_time(row.due)))
    rows = [_serialize_override(row, "duedate") | {"sortorder": index} for index, row in enumerate(overrides, 1)]
    return {"overrides": rows}


@register_function("mod_quiz_get_quizzes_by_courses")
def list_quizzes(lms: Lms, arguments: Arguments) -> object:
    quizzes = [
        {"id": row.id, "coursemodule": row.id, _get_quiz_date_name(lms): to_unix_time(row.due)}
        for course_id in parse_list(arguments, "courseids")
        for row in get_course(lms, course_id).assessments
        if row.kind == "quiz"
    ]
    return {"quizzes": quizzes}


@register_function("mod_quiz_get_overrides")
def list_quiz_overrides(lms: Lms, arguments: Arguments) -> object:
    """A quiz has no extensions, so each is a user override."""
    _, quiz = get_assessment(lms, arguments["quizid"])
    overrides = [row for row in quiz.overrides if row.person_id not in quiz.extensions]
    overrides += [Override(due, person_id) for person_id, due in quiz.extensions.items()]
    return {"overrides": [_serialize_override(row, _get_quiz_date_name(lms)) for row in overrides]}


@register_function("mod_quiz_get_user_attempts")
@register_function("mod_quiz_get_user_quiz_attempts", min_version=(5, 0))
def list_attempts(lms: Lms, arguments: Arguments) -> object:
    submitted_at = get_assessment(lms, arguments["quizid"])[1].find_submission_time(arguments["userid"])
    return {"attempts": [{"state": "finished", "timefinish": to_unix_time(submitted_at)}] if submitted_at else []}


def _get_quiz_date_name(lms: Lms) -> str:
    return "duedate" if lms.moodle_version >= _QUIZ_DUE_DATE_VERSION else "timeclose"


def _list_assessments(lms: Lms, arguments: Arguments) -> list[Assessment]:
    return [get_assessment(lms, key)[1] for key in parse_list(arguments, "assignmentids")]


def _build_details[T](name: str, rows_by_id: dict[int, list[T]]) -> object:
    """An assignment without rows is reported as warning 3."""
    return {
        "assignments": [{"assignmentid": key, name: rows} for key, rows in rows_by_id.items() if rows],
        "warnings": [{"itemid": key, "warningcode": "3"} for key, rows in rows_by_id.items() if not rows],
    }


def _serialize_assignment(assessment: Assessment) -> dict[str, object]:
    return {
        "id": assessment.id,
        "cmid": assessment.id,
        "duedate": to_unix_time(assessment.due),
        "nosubmissions": int(assessment.kind == "offline"),
        "teamsubmission": int(bool(assessment.teams)),
    }


def _serialize_override(override: Override, date_name: str) -> dict[str, object]:
    user_id = int(override.person_id) if override.person_id else None
    return {"userid": user_id, "groupid": override.group_id, date_name: to_unix_time(override.due)}
