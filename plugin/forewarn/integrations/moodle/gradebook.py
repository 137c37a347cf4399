"""A course's gradebook from Moodle's web service, as each student sees it."""

import html
import time
from collections import defaultdict
from statistics import median

from forewarn.errors import ForewarnError
from forewarn.integrations.course_urls import LmsCourse
from forewarn.integrations.gradebook_totals import add_total_adjustments
from forewarn.integrations.gradebook_types import Gradebook, GradebookAssessment, GradebookEntry
from forewarn.integrations.lms_types import Member
from forewarn.integrations.moodle import responses as api
from forewarn.integrations.moodle.access import CourseAccess, build_contents_call, build_state_call
from forewarn.integrations.moodle.assignments import (
    build_assignments_call,
    fetch_assignment_work,
    fetch_assignments,
    fetch_participants,
    list_assignment_calls,
)
from forewarn.integrations.moodle.availability import ConditionEvaluator
from forewarn.integrations.moodle.client import Call, MoodleClient
from forewarn.integrations.moodle.enrolments import (
    Enrolments,
    fetch_enrolments,
    list_account_calls,
    list_participant_calls,
)
from forewarn.integrations.moodle.quizzes import (
    build_quiz_overrides_call,
    build_quizzes_call,
    fetch_quiz_work,
    fetch_quizzes,
)
from forewarn.integrations.moodle.responses import GradeItem, parse_unix_time
from forewarn.integrations.moodle.weights import compute_total, compute_weights
from forewarn.integrations.moodle.work import Activity, Work, run_lookups, select_lookups

# In these, a student without a grade has made no attempt. In others, such as a forum, staff may not have graded yet.
_AUTOMATICALLY_GRADED_MODULES = ("h5pactivity", "lesson", "scorm")

type _GradesByUser = dict[int, dict[int, GradeItem]]  # then by grade item id
type _Audiences = dict[int, dict[int, bool | None]]  # whether a course module is assigned, by its id and by user id


def fetch_gradebook(
    client: MoodleClient, course: LmsCourse, overdue_only: bool = False
) -> tuple[Gradebook, list[Member]]:
    """With `overdue_only`, the calls about one student are made only for work that appears missing or late."""
    reports = _fetch_reports_and_prefetch(client, course.id)
    items = {item.id: item for report in reports for item in report.gradeitems if _is_assessment(item)}
    enrolments = fetch_enrolments(client, course.id, reports)
    gradebook, student_ids = Gradebook(enrolments.users), set(enrolments.list_student_ids())
    grades = {row.userid: {item.id: item for item in row.gradeitems} for row in reports if row.userid in student_ids}
    activities, audiences = _fetch_activities(
        client, course, enrolments, items, grades, gradebook.warnings, overdue_only
    )
    weights = {user_id: compute_weights(list(rows.values())) for user_id, rows in grades.items()}
    class_weights = _compute_class_weights(items, list(weights.values()))
    for item in items.values():
        key, activity = _build_assessment_key(course, item), activities.get(item.cmid or 0)
        title, due = item.itemname and html.unescape(item.itemname), parse_unix_time(activity.due if activity else 0)
        gradebook.assessments.append(GradebookAssessment(key, title, item.score_range, due, class_weights.get(item.id)))
        for entry in _build_entries(key, item, grades, activity, audiences):
            gradebook.entries.append(entry._replace(learner_weight=weights[int(entry.user)].get(item.id)))
    add_total_adjustments(gradebook, {str(key): compute_total(list(rows.values())) for key, rows in grades.items()})
    gradebook.warnings += client.list_warnings()
    scored = [item for rows in grades.values() for item in rows.values() if item.graderaw is not None]
    if scored and all(item.weightraw is None for item in scored):
        gradebook.warnings.append("For weights and excluded grades, turn on Show weightings in Moodle's user report.")
    return gradebook, enrolments.members


def _fetch_reports_and_prefetch(client: MoodleClient, course_id: str) -> list[api.UserGrades]:
    """Prefetches the calls about the course, and then those about each of its activities."""
    grades_call = Call("gradereport_user_get_grade_items", api.GradesResponse, {"courseid": course_id})
    builders = (build_assignments_call, build_quizzes_call, build_contents_call, build_state_call)
    client.prefetch([grades_call, *list_participant_calls(course_id), *(build(course_id) for build in builders)])
    reports = client.fetch(grades_call).usergrades
    assignment_calls = [call for row in fetch_assignments(client, course_id) for call in list_assignment_calls(row)]
    quiz_calls = map(build_quiz_overrides_call, fetch_quizzes(client, course_id))
    client.prefetch([*list_account_calls(reports), *assignment_calls, *quiz_calls])
    return reports


def _fetch_activities(
    client: MoodleClient,
    course: LmsCourse,
    enrolments: Enrolments,
    items: dict[int, GradeItem],
    grades: _GradesByUser,
    warnings: list[str],
    overdue_only: bool,
) -> tuple[dict[int, Activity], _Audiences]:
    module_grades = {
        item.cmid: {user_id: rows[item.id] for user_id, rows in grades.items() if item.id in rows}
        for item in items.values()
        if item.cmid
    }
    graded_users = {
        module_id: {user_id for user_id, grade in rows.items() if grade.graderaw}  # staff may enter 0 for anyone
        for module_id, rows in module_grades.items()
    }
    assignments = fetch_assignments(client, course.id)
    participants = fetch_participants(client, assignments)
    evaluator = ConditionEvaluator(client, course.id, enrolments, grades)
    access = CourseAccess(client, course.id, evaluator, participants, graded_users)
    audiences = {cmid: {user_id: access.is_assigned(cmid, user_id) for user_id in grades} for cmid in module_grades}
    assignees = {cmid: [key for key, value in rows.items() if value is not False] for cmid, rows in audiences.items()}
    assignments = [assignment for assignment in assignments if assignment.cmid in module_grades]
    quizzes = [quiz for quiz in fetch_quizzes(client, course.id) if quiz.coursemodule in module_grades]
    results = (
        fetch_assignment_work(client, assignments, participants, assignees, enrolments),
        fetch_quiz_work(client, quizzes, module_grades, assignees, enrolments),
    )
    run_lookups(
        client, [row for _, lookups in results for row in select_lookups(client, lookups, warnings, overdue_only)]
    )
    return {cmid: activity for activities, _ in results for cmid, activity in activities.items()}, audiences


def _is_assessment(item: GradeItem) -> bool:
    """Excludes category and course totals, and Moodle outcomes."""
    if item.itemtype not in ("mod", "manual") or item.outcomeid:
        return False
    if item.grademax is None:
        raise ForewarnError("Moodle returned no maximum grade: turn on Show range in its user report.")
    return item.score_range > 0


def _build_assessment_key(course: LmsCourse, item: GradeItem) -> str:
    """The key of an activity's first grade item is the activity's URL, as in statements."""
    if item.cmid and not item.itemnumber:
        return f"{course.site}/mod/{item.itemmodule}/view.php?id={item.cmid}"
    return f"{course.site}/course/view.php?id={course.id}#grade-item-{item.id}"


def _compute_class_weights(items: dict[int, GradeItem], learner_weights: list[dict[int, float]]) -> dict[int, float]:
    """Moodle gives no weight to an item that nobody has a grade for, so that weight is estimated from its points."""
    samples = defaultdict(list)
    for weights in learner_weights:
        for item_id in weights.keys() & items.keys():
            samples[item_id].append(weights[item_id])
    medians = {item_id: median(values) for item_id, values in samples.items()}
    if not medians:
        return {}
    weight_per_point = sum(medians.values()) / sum(items[item_id].score_range for item_id in medians)
    return {item.id: round(medians.get(item.id, item.score_range * weight_per_point), 2) for item in items.values()}


def _build_entries(
    key: str, item: GradeItem, grades: _GradesByUser, activity: Activity | None, audiences: _Audiences
) -> list[GradebookEntry]:
    # A token that may not see hidden grades gets no row for them.
    withheld = GradeItem(item.id, item.itemtype, gradeishidden=True)
    user_grades = {user_id: rows.get(item.id, withheld) for user_id, rows in grades.items()}
    is_item_hidden = all(grade.gradeishidden for grade in user_grades.values())
    is_extra_credit = any(grade.status == "extra" for grade in user_grades.values())
    entries = []
    for user_id, grade in user_grades.items():
        work = activity.work_by_user[user_id] if activity else _build_default_work(item)
        # Only an activity has submissions, but Moodle also sets `gradedatesubmitted` on grades that staff import.
        if item.cmid and not (activity and work.is_submission_known):
            work.submitted = work.submitted or grade.gradedatesubmitted or 0
        # The report omits the exclusion of an empty grade, but shows whether staff have overridden that grade.
        may_be_excluded = grade.graderaw is None and grade.gradeisoverridden
        if (is_extra_credit or may_be_excluded or grade is withheld) and not work.submitted:
            work.is_submission_known = False
        # Work that was done stays the student's, and in the total, if the activity is hidden afterwards.
        is_done = bool(work.submitted or grade.graderaw)
        is_assigned = (is_done or audiences[item.cmid][user_id]) if item.cmid else not is_item_hidden
        class_due, score = activity.due if activity else 0, grade.released_score
        entry = GradebookEntry(
            str(user_id),
            key,
            submitted=parse_unix_time(work.submitted),
            score=score,
            graded=None if score is None else parse_unix_time(grade.gradedategraded),
            excused=grade.status in ("dropped", "excluded") and not grade.gradeishidden,
            due=None if work.due == class_due else parse_unix_time(work.due),
            is_assigned=is_assigned,
            lms_status=_get_lms_status(grade, work, is_assigned, class_due),
            by_team=(work.by_team and bool(work.submitted)) or None,
        )
        entries.append(entry)
    return entries


def _build_default_work(item: GradeItem) -> Work:
    """For an item with only a grade to go by, which includes an assignment or a quiz that the token may not read."""
    is_known = item.itemmodule in _AUTOMATICALLY_GRADED_MODULES
    return Work(is_due_known=is_known, is_submission_known=is_known)


def _get_lms_status(grade: GradeItem, work: Work, is_assigned: bool | None, class_due: int) -> str | None:
    if is_assigned is False:
        return None
    score, is_verified = grade.released_score, work.is_due_known and work.is_submission_known
    is_after_due = 0 < work.due < work.submitted
    if score is None:
        is_unreleased = work.is_unreleased or grade.graderaw is not None
        if is_unreleased or (work.submitted and (is_verified or not is_after_due)):
            return "pending"
    if is_assigned is None or not is_verified:
        return "unverified"
    if not work.due:
        return "undated" if class_due else None
    if work.submitted:
        return "late" if is_after_due and work.can_be_late else "on_time"
    # Moodle also calls work overdue that staff have graded without a submission, such as work that came by email.
    return "missing" if work.due < time.time() and not score else None
