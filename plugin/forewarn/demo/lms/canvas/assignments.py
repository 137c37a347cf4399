"""Canvas's endpoints for assignments, their groups and their submissions."""

from datetime import UTC, datetime, timedelta
from zlib import crc32

from flask.typing import ResponseReturnValue

from forewarn.demo.lms.canvas.server import build_page, format_time, get_course, is_included, rest_api
from forewarn.demo.lms.coursework import Assessment, Category
from forewarn.demo.lms.state import LmsCourse

_DEFAULT_CATEGORY = Category(1, weight=0)
_SUBMISSION_TYPES = {
    "assignment": "online_upload",
    "quiz": "online_quiz",
    "offline": "on_paper",
    "manual": "none",
    "discussion": "discussion_topic",
    "interactive": "external_tool",
}


@rest_api.get("/courses/<course_id>/assignment_groups")
def list_assignment_groups(course_id: str) -> ResponseReturnValue:
    return build_page(
        get_course(course_id).categories or [_DEFAULT_CATEGORY],
        lambda row: {"id": row.id, "group_weight": row.weight, "rules": {"drop_lowest": row.drop_lowest}},
    )


@rest_api.get("/courses/<course_id>/assignments")
def list_assignments(course_id: str) -> ResponseReturnValue:
    return build_page(get_course(course_id).assessments, _serialize_assignment)


@rest_api.get("/courses/<course_id>/students/submissions")
def list_submissions(course_id: str) -> ResponseReturnValue:
    """A student has a row only for published work that is assigned to them."""
    course = get_course(course_id)
    cells = [
        (assessment, person.id)
        for person in course.people
        if person.role in ("student", "test student")
        for assessment in course.assessments
        if not assessment.is_hidden and assessment.is_in_audience(person.id)
    ]
    return build_page(cells, lambda cell: _serialize_submission(course, *cell))


def _serialize_assignment(assessment: Assessment) -> dict[str, object]:
    """An audience is served as a module's, which leaves `only_visible_to_overrides` false."""
    row: dict[str, object] = {
        "id": assessment.id,
        "name": assessment.title,
        "points_possible": 0 if assessment.is_extra_credit else assessment.points,
        "due_at": format_time(assessment.due),
        "published": not assessment.is_hidden,
        "grading_type": "points",
        "assignment_group_id": (assessment.category or _DEFAULT_CATEGORY).id,
        "group_category_id": assessment.id if assessment.teams else None,
        "submission_types": [_SUBMISSION_TYPES[assessment.kind]],
        "omit_from_final_grade": False,
        "only_visible_to_overrides": False,
        "visible_to_everyone": not assessment.audience,
        "updated_at": format_time(_derive_update_time(assessment)),
        "needs_grading_count": sum(
            bool(row.submitted_at) and row.score is None for row in assessment.submissions.values()
        ),
    }
    return row | {"checkpoints": []} if is_included("checkpoints") else row


def _derive_update_time(assessment: Assessment) -> datetime:
    """The state has no edit times, so this is a time that changes with the overrides, as Canvas's does."""
    checksum = crc32(repr((assessment.overrides, assessment.extensions, assessment.audience)).encode())
    return datetime(2020, 1, 1, tzinfo=UTC) + timedelta(seconds=checksum % 10**8)


def _serialize_submission(course: LmsCourse, assessment: Assessment, person_id: str) -> dict[str, object]:
    submission, submitted_at = assessment.get_submission(person_id), assessment.find_submission_time(person_id)
    due = assessment.extensions.get(person_id) or assessment.find_overridden_due(person_id, course.groups)
    is_graded = submission.score is not None
    is_past_due = due is not None and due < (submitted_at or datetime.now(UTC)) and not submission.is_excused
    expects_submission = assessment.kind in ("assignment", "quiz", "discussion")
    submitted_state = "pending_review" if assessment.kind == "quiz" else "submitted"
    graded_at = format_time(submission.graded_at) if is_graded else None
    row: dict[str, object] = {
        "user_id": int(person_id),
        "assignment_id": assessment.id,
        "score": None if submission.is_excused else submission.score,
        "excused": submission.is_excused,
        "submitted_at": format_time(submitted_at),
        "graded_at": graded_at,
        "posted_at": graded_at if submission.is_released else None,
        "cached_due_date": format_time(due),
        "workflow_state": "graded" if is_graded else submitted_state if submitted_at else "unsubmitted",
        "late_policy_status": None,
        "missing": is_past_due and expects_submission and not submitted_at and not is_graded,
        "late": is_past_due and bool(submitted_at),
    }
    return row | {"sub_assignment_submissions": []} if is_included("sub_assignment_submissions") else row
