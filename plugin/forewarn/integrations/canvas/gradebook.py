"""A course's gradebook from Canvas's REST API."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime

from forewarn.errors import ForewarnError
from forewarn.integrations.canvas.api_types import Assignment, AssignmentGroup, CourseSettings, Submission, User
from forewarn.integrations.canvas.client import CanvasClient
from forewarn.integrations.canvas.submissions import build_entry
from forewarn.integrations.canvas.weights import GradingScheme
from forewarn.integrations.course_urls import LmsCourse
from forewarn.integrations.gradebook_totals import add_total_adjustments
from forewarn.integrations.gradebook_types import (
    EnrolmentStatus,
    Gradebook,
    GradebookAssessment,
    GradebookEntry,
    GradebookUser,
)

_ASSIGNMENT_QUERY = {"override_assignment_dates": "false", "include[]": "checkpoints"}
_SUBMISSION_QUERY = {
    "student_ids[]": "all",
    "include[]": "sub_assignment_submissions",
    "exclude_response_fields[]": ("body", "attachments", "discussion_entries", "preview_url", "url"),  # student content
}


def fetch_assignments(client: CanvasClient, course_id: str) -> list[Assignment]:
    return list(_fetch_rows(client, course_id, "assignments", _ASSIGNMENT_QUERY, list[Assignment]))


def fetch_gradebook(client: CanvasClient, course: LmsCourse, users: list[User], rows: list[Assignment]) -> Gradebook:
    """`users` are the course's students, and `rows` are all its assignments."""
    by_id = {row.id: row for row in rows if row.published and row.grading_type != "not_graded" and row.max_score > 0}
    assignments = {course.build_assignment_key(row.id): row for row in by_id.values()}
    submissions_by_user: dict[int, dict[int, Submission]] = {}
    for row in _fetch_rows(client, course.id, "students/submissions", _SUBMISSION_QUERY, list[Submission]):
        submissions_by_user.setdefault(row.user_id, {})[row.assignment_id] = row
    gradebook, scheme = Gradebook(), None
    try:
        scheme = _fetch_grading_scheme(client, course.id)
    except ForewarnError as error:
        gradebook.warnings.append(f"Weights and drop rules were not read. {error}")
    weights = scheme.compute_weights(assignments.values()) if scheme else {}
    for key, assignment in assignments.items():
        weight = 0.0 if assignment.omit_from_final_grade else weights.get(assignment.id)
        gradebook.assessments.append(
            GradebookAssessment(key, assignment.name, assignment.max_score, assignment.due, weight)
        )
    # When the term ends, every enrolment is "completed". That is not a withdrawal.
    is_concluded = not any("active" in _get_enrollment_states(user) for user in users)
    for user in users:
        status, submissions = _get_enrolment_status(user, is_concluded), submissions_by_user.get(user.id, {})
        if not status and not submissions and "completed" in _get_enrollment_states(user):
            continue  # Canvas no longer lists the user's submissions, so the stored scores must be retained
        joined = min((row.created_at for row in user.enrollments if row.created_at), default=None)
        identifiers = (str(user.id), user.name, user.sis_user_id, user.login_id, user.email)
        gradebook.users.append(GradebookUser(*identifiers, enrolment_status=status, joined=joined))
        if status != "inactive":
            gradebook.entries += _build_user_entries(user, assignments, submissions, scheme)
    add_total_adjustments(gradebook, {str(user.id): _find_total(user) for user in users})
    return gradebook


def _find_total(user: User) -> float | None:
    grades = [enrollment.grades for enrollment in user.enrollments if enrollment.grades]
    totals = [row.override_score for row in grades] + [row.current_score for row in grades]
    return next((total for total in totals if total is not None), None)


def _get_enrollment_states(user: User) -> set[str | None]:
    return {enrollment.enrollment_state for enrollment in user.enrollments}


def _get_enrolment_status(user: User, is_concluded: bool) -> EnrolmentStatus | None:
    states = _get_enrollment_states(user)
    if "active" in states:
        return "active"
    return "inactive" if states and states <= ({"inactive"} if is_concluded else {"inactive", "completed"}) else None


def _build_user_entries(
    user: User, assignments: dict[str, Assignment], submissions: dict[int, Submission], scheme: GradingScheme | None
) -> list[GradebookEntry]:
    """Canvas has a submission for each student who is assigned the work, directly or through its module."""
    now = datetime.now(UTC)
    entries = [
        build_entry(key, submissions[assignment.id], assignment, now)
        if assignment.id in submissions
        else GradebookEntry(str(user.id), key, is_assigned=False)
        for key, assignment in assignments.items()
    ]
    scores = [(assignments[entry.assessment], entry.score) for entry in entries if entry.score is not None]
    weights = scheme.compute_learner_weights(scores) if scheme else {}
    return [entry._replace(learner_weight=weights.get(assignments[entry.assessment].id)) for entry in entries]


def _fetch_grading_scheme(client: CanvasClient, course_id: str) -> GradingScheme:
    settings = client.fetch(f"courses/{course_id}", CourseSettings, "the course's settings")
    groups = _fetch_rows(client, course_id, "assignment_groups", {}, list[AssignmentGroup])
    return GradingScheme({group.id: group for group in groups}, bool(settings.apply_assignment_group_weights))


def _fetch_rows[T](
    client: CanvasClient, course_id: str, path: str, query: Mapping[str, object], page_type: type[list[T]]
) -> Iterator[T]:
    return client.fetch_rows(f"courses/{course_id}/{path}", page_type, f"the {path} of course {course_id}", query)
