"""Moodle's user report, as a teacher's token gets it: hidden grades are listed, and count in the totals."""

from forewarn.demo.lms.coursework import Assessment, Category
from forewarn.demo.lms.moodle.courses import MODULE_BY_KIND
from forewarn.demo.lms.moodle.server import Arguments, get_course, register_function, to_unix_time
from forewarn.demo.lms.state import Lms, LmsCourse
from forewarn.demo.lms.totals import Aggregate, compute_course_total

_TOTAL_ID_OFFSET = 10**9  # keeps the grade item ids of totals apart from the assessments' ids
_COURSE_CATEGORY_ID = 0


@register_function("gradereport_user_get_grade_items")
def list_grade_items(lms: Lms, arguments: Arguments) -> object:
    course = get_course(lms, arguments["courseid"])
    reports = [
        {
            "userid": int(person.id),
            "userfullname": person.name,
            "useridnumber": person.number,
            "gradeitems": _serialize_report(course, person.id),
        }
        for person in course.list_students()
        if person.is_enrolled
    ]
    return {"usergrades": reports}


def _serialize_report(course: LmsCourse, person_id: str) -> list[dict[str, object]]:
    """In tree order, with each total after its children."""
    total = compute_course_total(
        course, person_id, include_unreleased=True, count_empty_as_zero=course.counts_empty_as_zero
    )
    rows = []
    categories: list[Category | None] = [*course.categories] or [None]
    for category in categories:
        aggregate = total.aggregates[category.id if category else None]
        rows += [_serialize_grade(row, person_id, aggregate) for row in course.assessments if row.category == category]
        if category:
            row = _serialize_total("category", category.id, aggregate.percent, aggregate.possible_points or 100)
            rows.append(row | {"weightraw": round(total.shares.get(category.id, 0), 5)})
    row = _serialize_total("course", _COURSE_CATEGORY_ID, course.total_overrides.get(person_id, total.percent), 100)
    return [*rows, row | {"gradeisoverridden": person_id in course.total_overrides}]


def _serialize_total(item_type: str, category_id: int, percent: float | None, points: float) -> dict[str, object]:
    return {
        "id": _TOTAL_ID_OFFSET + category_id,
        "itemtype": item_type,
        "iteminstance": category_id,
        "graderaw": None if percent is None else round(min(percent, 100) * points / 100, 5),
        "grademin": 0,
        "grademax": points,
    }


def _serialize_grade(assessment: Assessment, person_id: str, aggregate: Aggregate) -> dict[str, object]:
    """An empty grade is "novalue" even if it is excluded, unless empty grades count as zero."""
    submission, is_counted = assessment.get_submission(person_id), assessment in aggregate.scores
    module, is_graded = MODULE_BY_KIND.get(assessment.kind), submission.score is not None
    has_attempt_time = is_graded and assessment.kind in ("quiz", "interactive")
    row: dict[str, object] = {
        "id": assessment.id,
        "itemname": assessment.title,
        "itemtype": "mod" if module else "manual",
        "itemmodule": module,
        "cmid": assessment.id if module else None,
        "categoryid": assessment.category.id if assessment.category else _COURSE_CATEGORY_ID,
        "graderaw": submission.score,
        "grademin": 0,
        "grademax": assessment.points,
        "weightraw": round(assessment.points / aggregate.possible_points, 5)
        if is_counted and aggregate.possible_points
        else 0,
        "gradeishidden": not submission.is_released or (assessment.is_hidden and not module),
        "gradeisoverridden": False,
        "gradedatesubmitted": (to_unix_time(submission.submitted_at) or None) if has_attempt_time else None,
        "gradedategraded": (to_unix_time(submission.graded_at) or None) if is_graded else None,
    }
    if not is_counted:
        return row | {"status": "dropped" if assessment in aggregate.dropped else "novalue"}
    return row | {"status": "extra", "weightraw": 0} if assessment.is_extra_credit else row
