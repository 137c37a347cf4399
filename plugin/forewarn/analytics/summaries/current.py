"""Updates a run's summaries and reasons with the work and activity that have arrived since.

Facts only ever speak for a student. Work becomes missing in a run alone, because only a run checks for data gaps.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta

import msgspec
import polars as pl

from forewarn.analytics.status.resolver import compute_roster_statuses
from forewarn.analytics.summaries.assessments import summarize_coursework
from forewarn.analytics.summaries.types import AssessmentResult, AssessmentSummary, LearnerSummary
from forewarn.course import Course
from forewarn.records import Records

type ResultsByKey = Mapping[str, AssessmentResult]

_SETTLED_STATES = ("graded", "ungraded", "excused")


@dataclass(frozen=True)
class CourseworkFacts:
    results: Mapping[str, ResultsByKey]  # by learner and assessment key
    last_submitted: Mapping[str, datetime]


@dataclass(frozen=True)
class CourseFacts:
    """What is known now, by learner key, independent of any run."""

    last_active: Mapping[str, datetime] = field(default_factory=dict)
    coursework: CourseworkFacts | None = None  # None keeps the results that a summary has
    replaces_activity: bool = False  # if False, `last_active` only moves forward


def compute_coursework_facts(records: Records, today: date) -> CourseworkFacts:
    """`records` needs no events: they decide only whether absent work is missing."""
    tomorrow = today + timedelta(days=1)
    records = records.filter_as_of(tomorrow)
    learners, statuses = compute_roster_statuses(replace(records, roster=records.filter_enrolled(tomorrow)), tomorrow)
    coursework = summarize_coursework(learners, statuses)
    results = {
        learner: {
            assessment.key: _convert_to_fact(result, assessment.due)
            for assessment, result in zip(coursework.assessments, row, strict=True)
        }
        for learner, row in coursework.results.items()
    }
    own_rows = records.scores.filter(pl.col("by_team").ne_missing(True)).drop_nulls("submitted")
    return CourseworkFacts(results, dict(own_rows.group_by("learner").agg(pl.max("submitted")).iter_rows()))


def apply_facts(
    summary: LearnerSummary,
    facts: CourseFacts,
    learner: str,
    assessments: Sequence[AssessmentSummary],
    course: Course,
    run_day: date,
) -> LearnerSummary:
    """Replaces the facts that `summary` already has, so a voided submission restores the run's own values."""
    scored, day_start = summary.scored_values, course.get_day_start(run_day)
    work, last_submitted = summary.work, summary.last_submitted
    if facts.coursework:
        results = facts.coursework.results.get(learner, {})
        pairs = zip(assessments, scored.work, strict=True)
        work = tuple(_select_result(result, results.get(assessment.key), day_start) for assessment, result in pairs)
        last_submitted = facts.coursework.last_submitted.get(learner)
    times = (facts.last_active.get(learner), last_submitted, None if facts.replaces_activity else summary.last_active)
    last_active = max(filter(None, times), default=None)
    # Within an earlier day, sources disagree about the time of the last action, so only a later day is new.
    if not last_active or (
        scored.last_active and course.to_local_date(last_active) <= course.to_local_date(scored.last_active)
    ):
        last_active = scored.last_active
    is_range_outdated = any(old.state == "missing" != new.state for old, new in zip(scored.work, work, strict=True))
    return msgspec.structs.replace(
        summary,
        last_active=last_active,
        last_submitted=last_submitted if last_submitted and last_submitted >= day_start else None,
        work=work,
        grade_range=None if is_range_outdated else scored.grade_range,
        scored=None if (last_active, work) == (scored.last_active, scored.work) else scored,
    )


def extract_facts(summaries: Mapping[str, LearnerSummary], assessments: Sequence[AssessmentSummary]) -> CourseFacts:
    """The inverse of `apply_facts`, for the learners in `summaries`."""
    results = {
        learner: {
            assessment.key: new
            for assessment, old, new in zip(assessments, summary.scored_values.work, summary.work, strict=True)
            if old != new
        }
        for learner, summary in summaries.items()
    }
    last_active = {key: row.last_active for key, row in summaries.items() if row.last_active and row.has_new_activity}
    last_submitted = {key: row.last_submitted for key, row in summaries.items() if row.last_submitted}
    return CourseFacts(last_active, CourseworkFacts(results, last_submitted))


def _convert_to_fact(result: AssessmentResult, class_due: datetime | None) -> AssessmentResult:
    """Outstanding work tells only its due date. The class's may have moved too, so that date is explicit."""
    if result.state in (*_SETTLED_STATES, "not_assigned"):
        return result
    return AssessmentResult("open", due=result.get_due(class_due), weight=result.weight)


def _select_result(scored: AssessmentResult, fact: AssessmentResult | None, day_start: datetime) -> AssessmentResult:
    if fact is None or (fact.state, fact.percent, fact.submitted) == (scored.state, scored.percent, scored.submitted):
        return scored
    if fact.state in _SETTLED_STATES:
        is_bare_zero = fact.percent == 0 and not fact.submitted  # possibly automatic, and so no sign of work
        return scored if is_bare_zero and scored.state not in _SETTLED_STATES else fact
    is_waived = fact.state == "not_assigned" or bool(fact.due and fact.due >= day_start)
    return fact if is_waived and scored.state == "missing" else scored
