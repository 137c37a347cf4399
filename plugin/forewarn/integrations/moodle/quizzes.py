"""Each student's attempts and due date on Moodle's quizzes."""

from collections.abc import Mapping

from forewarn.integrations.moodle import responses as api
from forewarn.integrations.moodle.client import Call, MoodleClient
from forewarn.integrations.moodle.enrolments import Enrolments
from forewarn.integrations.moodle.work import Activity, Lookup, Work

_ATTEMPTS_FUNCTION = "mod_quiz_get_user_quiz_attempts"
_LEGACY_ATTEMPTS_FUNCTION = "mod_quiz_get_user_attempts"  # before Moodle 5.0


def build_quizzes_call(course_id: str) -> Call[api.QuizzesResponse]:
    return Call("mod_quiz_get_quizzes_by_courses", api.QuizzesResponse, {"courseids[0]": course_id})


def build_quiz_overrides_call(quiz: api.Quiz) -> Call[api.OverridesResponse]:
    return Call("mod_quiz_get_overrides", api.OverridesResponse, {"quizid": quiz.id})


def fetch_quizzes(client: MoodleClient, course_id: str) -> list[api.Quiz]:
    response = client.fetch_if_allowed(build_quizzes_call(course_id))
    return response.quizzes if response else []


def fetch_quiz_work(
    client: MoodleClient,
    quizzes: list[api.Quiz],
    grades: Mapping[int, Mapping[int, api.GradeItem]],
    assignees: Mapping[int, list[int]],
    enrolments: Enrolments,
) -> tuple[dict[int, Activity], list[Lookup]]:
    """`grades` (then by user id), `assignees` and the activities are keyed by course module id."""
    activities, lookups = {}, []
    for quiz in quizzes:
        activity = activities[quiz.coursemodule] = Activity(quiz.duedate or quiz.timeclose)
        overrides = client.fetch_if_allowed(build_quiz_overrides_call(quiz))
        for user_id in enrolments.list_student_ids():
            work = activity.work_by_user[user_id] = _build_work(quiz, overrides, user_id, enrolments)
            grade = grades[quiz.coursemodule].get(user_id)
            # The grade has the time of the last attempt, and has no time while a question awaits manual grading.
            work.submitted = (grade and grade.gradedatesubmitted) or 0
            may_be_late = work.can_be_late and work.submitted > work.due
            work.is_submission_known = bool(work.submitted) and not may_be_late
            if not work.is_submission_known and user_id in assignees[quiz.coursemodule]:
                lookups.append(_build_attempts_lookup(client, quiz.id, user_id, work))
    return activities, lookups


def _build_work(quiz: api.Quiz, response: api.OverridesResponse | None, user_id: int, enrolments: Enrolments) -> Work:
    overrides, group_ids = response.overrides if response else [], enrolments.get_group_ids(user_id)
    user_overrides = [row for row in overrides if row.userid == user_id]
    group_overrides = [row for row in overrides if row.groupid in (group_ids or ())]

    def resolve_date(name: str) -> int:
        """The user's override, else the most lenient of the groups', else the quiz's own date."""
        for rows in (user_overrides, group_overrides):
            if dates := [date for row in rows if (date := getattr(row, name)) is not None]:
                return int(all(dates) and max(dates))
        return int(getattr(quiz, name))

    due_date = resolve_date("duedate")
    is_known = response is not None and (group_ids is not None or not any(row.groupid for row in overrides))
    # An attempt that Moodle submits when the quiz closes can finish a few seconds after `timeclose`.
    return Work(due_date or resolve_date("timeclose"), is_due_known=is_known, can_be_late=bool(due_date))


def _build_attempts_lookup(client: MoodleClient, quiz_id: int, user_id: int, work: Work) -> Lookup:
    def build_call() -> Call[api.AttemptsResponse]:
        function = _LEGACY_ATTEMPTS_FUNCTION if _ATTEMPTS_FUNCTION in client.unknown_functions else _ATTEMPTS_FUNCTION
        return Call(function, api.AttemptsResponse, {"quizid": quiz_id, "userid": user_id, "status": "all"})

    def apply_response(response: api.AttemptsResponse) -> None:
        finish_times = [row.timefinish for row in response.attempts if row.state in ("finished", "submitted")]
        work.submitted, work.is_submission_known = min(finish_times, default=0), True

    return Lookup(work, build_call, apply_response)
