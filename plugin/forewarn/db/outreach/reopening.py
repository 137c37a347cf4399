"""Records a student's evidence when staff act on their case, and reopens a closed case when there is new evidence."""

from collections.abc import Iterator, Mapping
from datetime import date, datetime
from typing import Any

import msgspec
import sqlalchemy as sa

from forewarn.analytics.summaries.types import AssessmentResult, AssessmentSummary, ClassSummary, LearnerSummary
from forewarn.course import Course
from forewarn.db.courses.catalog import StoredCourse
from forewarn.db.outreach.cases import upsert_case
from forewarn.db.outreach.statuses import CLOSED_STATES, FLAGGED_LEVELS, LEVEL_RANKS
from forewarn.db.scoring import run_history
from forewarn.db.tables.outreach import cases
from forewarn.db.tables.runs import predictions, runs

type _Coursework = list[tuple[AssessmentSummary, AssessmentResult]]
type _WorkBaseline = Mapping[str, float | None]  # assessment key -> percentage, or None if the work was missing


def build_baseline(connection: sa.Connection, course_id: int, learner_id: int, today: date) -> dict[str, Any]:
    """Returns the `cases` columns that mark the evidence of the latest run as seen."""
    run = run_history.find_latest_run(connection, course_id)
    query = sa.select(*predictions.c["level", "reasons"]).filter_by(learner_id=learner_id)
    level, reasons = (run and connection.execute(query.filter_by(run_id=run.id)).first()) or ("unknown", [])
    work = [_build_work_baseline(rows) for _, _, rows in _iter_coursework(connection, course_id, [learner_id])]
    return {
        "baseline_day": run.day if run else today,
        "baseline_level": level,
        "baseline_reasons": reasons,
        "baseline_work": work[0] if work else None,
        "reopened_on": None,
    }


def reopen_cases(connection: sa.Connection, course: StoredCourse, run_id: int, day: date) -> None:
    """Sets `reopened_on`, which only staff actions clear. The summaries of run `run_id` must already be saved."""
    is_closed = sa.and_(cases.c.course_id == course.id, cases.c.state.in_(CLOSED_STATES), cases.c.reopened_on.is_(None))

    # A correlated subquery: PostgreSQL plans a join badly if the run is newer than the table statistics.
    def select_prediction(column: str, run: int | sa.ColumnElement[int]) -> sa.ScalarSelect[Any]:
        subquery = sa.select(predictions.c[column]).filter_by(run_id=run, learner_id=cases.c.learner_id)
        return subquery.correlate_except(predictions).scalar_subquery()

    level, reasons = select_prediction("level", run_id), select_prediction("reasons", run_id)
    since_baseline = sa.and_(runs.c.course_id == course.id, runs.c.day > cases.c.baseline_day, runs.c.day <= day)
    was_low = sa.exists().where(since_baseline, select_prediction("level", runs.c.id) == "low")
    query = sa.select(cases, level.label("level"), reasons.label("reasons"), was_low.label("was_low"))
    query = query.where(is_closed, level.in_(FLAGGED_LEVELS)).order_by(cases.c.learner_id).with_for_update(of=cases)
    cases_by_id = {case.learner_id: case for case in connection.execute(query)}
    for learner_id, summary, coursework in _iter_coursework(connection, course.id, list(cases_by_id)):
        case = cases_by_id[learner_id]
        since = course.settings.get_day_start(case.baseline_day)
        if (baseline := case.baseline_work) is None:  # closed under release 0.1.0, or before the student's first run
            earlier_work = [row for row in coursework if (row[1].submitted or _get_due(*row) or since) <= since]
            baseline = _build_work_baseline(earlier_work) or {}
            upsert_case(connection, course.id, learner_id, baseline_work=baseline)
        has_risen = case.was_low or LEVEL_RANKS[case.level] > LEVEL_RANKS.get(case.baseline_level, 0)
        # A result that has changed since the run is for the next day's run to judge.
        scored_work = [
            row for row, scored in zip(coursework, summary.scored_values.work, strict=True) if row[1] == scored
        ]
        has_new_work = any(_is_new_evidence(course.settings, *row, baseline, since) for row in scored_work)
        if has_risen or has_new_work or _has_new_inactivity(case, summary, since):
            upsert_case(connection, course.id, learner_id, reopened_on=day)


def _iter_coursework(
    connection: sa.Connection, course_id: int, learner_ids: list[int]
) -> Iterator[tuple[int, LearnerSummary, _Coursework]]:
    if learner_ids and (class_body := run_history.load_class_evidence(connection, course_id)):
        assessments = msgspec.msgpack.decode(class_body, type=ClassSummary).assessments
        for learner_id, body in run_history.load_learner_evidence(connection, course_id, learner_ids).items():
            summary = msgspec.msgpack.decode(body, type=LearnerSummary)
            yield learner_id, summary, list(zip(assessments, summary.work, strict=True))


def _build_work_baseline(coursework: _Coursework) -> _WorkBaseline | None:
    """Returns None for a summary stored by release 0.1.0, which has no assessment keys."""
    if not all(assessment.key for assessment, _ in coursework):
        return None
    return {
        assessment.key: None if result.state == "missing" else result.percent
        for assessment, result in coursework
        if result.state == "missing" or result.percent is not None
    }


def _is_new_evidence(
    course: Course, assessment: AssessmentSummary, result: AssessmentResult, baseline: _WorkBaseline, since: datetime
) -> bool:
    """True for newly missing work, a missed extension, and a low score that is new or has been lowered."""
    if result.state == "missing":
        due = _get_due(assessment, result)
        return assessment.key not in baseline or bool(due and due >= since)
    if result.percent is None or result.percent >= _compute_low_score_threshold(course, assessment):
        return False
    if assessment.is_optional:
        return False
    if assessment.key not in baseline:
        return True
    if (baseline_percent := baseline[assessment.key]) is None:
        return result.percent > 0 or result.submitted is not None  # a zero for work known to be missing is not new
    return result.percent < baseline_percent


def _compute_low_score_threshold(course: Course, assessment: AssessmentSummary) -> float:
    """The threshold of the `low_last_score` reason, in percent, with the class median in place of its mean."""
    target_mark = course.target.mark if course.target and course.target.assessment == assessment.key else 0
    return max(course.pass_mark + 10, target_mark, min((assessment.median or 0) - 15, 60))


def _has_new_inactivity(case: sa.Row[*tuple[Any, ...]], summary: LearnerSummary, since: datetime) -> bool:
    """A student who has been active since the run is not silent, whatever its reasons say."""
    was_silent, is_silent = (
        any(reason["code"] == "silent" for reason in reasons) for reasons in (case.baseline_reasons, case.reasons)
    )
    is_silent &= not summary.has_new_activity
    return is_silent and (not was_silent or bool(summary.last_active and summary.last_active >= since))


def _get_due(assessment: AssessmentSummary, result: AssessmentResult) -> datetime | None:
    return result.get_due(assessment.due)
