"""Stored summaries. Panel views decode these instead of reading events."""

from datetime import date, datetime
from typing import Literal

import msgspec

from forewarn.analytics.types import ActivityDetail

# "open": not submitted and not overdue. "not_required": optional, or due within a week of a late joiner's start.
# "unrecorded": overdue and not submitted, but the data cannot tell that the student missed it.
SubmissionState = Literal[
    "graded", "ungraded", "excused", "missing", "open", "not_required", "unrecorded", "not_assigned"
]


class AssessmentResult(msgspec.Struct, frozen=True, array_like=True):
    """One student's result on one assessment. The fields after `due` are absent from summaries of release 0.1.0."""

    state: SubmissionState
    percent: float | None = None
    submitted: datetime | None = None
    due: datetime | None = None  # the learner's own due date, if it differs from the assessment's
    late: bool | None = None
    weight: float | None = None  # the learner's own weight, if it differs from the assessment's
    is_undated: bool = False  # the assessment's due date does not apply to this learner

    def get_due(self, class_due: datetime | None) -> datetime | None:
        return None if self.is_undated else self.due or class_due

    def is_late(self, class_due: datetime | None) -> bool:
        if self.late is not None:
            return self.late
        due = self.get_due(class_due)
        return bool(self.submitted and due and self.submitted > due and self.state != "excused")


class EngagementComponent(msgspec.Struct, frozen=True, array_like=True):
    """One of the totals that make up the engagement score."""

    name: str
    total: float
    rank: float


class GradeRange(msgspec.Struct, frozen=True, array_like=True):
    """A learner's likely final grade, in percent."""

    low: int
    high: int
    pass_mark: float
    needed_average: int  # on the remaining work, for `pass_mark`; can be outside 0..100
    missing_count: int  # assessments that count as zero here, and not in the average
    is_final_grade: bool = (
        True  # false if part of the grade may be unlisted, so that the range is of the listed work only
    )


class LearnerPreparation(msgspec.Struct, frozen=True, array_like=True):
    """One student's reading for the coming test."""

    measures: dict[str, int]  # by key of preparation.MEASURES
    page_counts: tuple[tuple[int, int], ...]  # (opened, jumped past), in the order of ClassPreparation.materials
    low_probabilities: dict[str, float]  # by target of the reading forecast


class ClassPreparation(msgspec.Struct, frozen=True):
    title: str  # of the coming test
    mark: float
    medians: dict[str, int]
    materials: tuple[tuple[str, int], ...]  # (title, page count)
    past_aucs: dict[str, float]  # by target; empty without an earlier offering


class ScoredValues(msgspec.Struct, frozen=True):
    """The fields of a LearnerSummary that facts after the run can replace, as the run gave them."""

    last_active: datetime | None
    work: tuple[AssessmentResult, ...]
    grade_range: GradeRange | None


class LearnerSummary(msgspec.Struct, frozen=True):
    """`last_active`, `last_submitted` and `work` are kept current between runs."""

    daily: tuple[int, ...] = ()  # action count per day from ClassSummary.first_day; 0 or 1 for "active_days"
    last_active: datetime | None = None
    work: tuple[AssessmentResult, ...] = ()  # in the order of ClassSummary.assessments
    parts: tuple[EngagementComponent, ...] = ()
    unopened: tuple[int, ...] = ()  # indices into ClassSummary.core_items
    grade_range: GradeRange | None = None
    preparation: LearnerPreparation | None = None
    unknown_days: tuple[int, ...] = ()  # indices into `daily` of the days on which a zero does not mean inactivity
    last_submitted: datetime | None = None  # only if it is on or after the run's day
    scored: ScoredValues | None = None  # only if facts have replaced any

    @property
    def scored_values(self) -> ScoredValues:
        return self.scored or ScoredValues(self.last_active, self.work, self.grade_range)

    @property
    def has_new_activity(self) -> bool:
        return self.last_active != self.scored_values.last_active

    @property
    def has_new_work(self) -> bool:
        return self.work != self.scored_values.work


class AssessmentSummary(msgspec.Struct, frozen=True):
    title: str
    due: datetime | None
    states: dict[SubmissionState, int]  # student count per state
    median: float | None
    key: str = ""
    weight: float | None = None
    is_optional: bool = False

    @property
    def is_begun(self) -> bool:
        return not self.states.keys() <= {"open", "not_required", "not_assigned"}

    @property
    def assigned_count(self) -> int:
        return sum(self.states.values()) - self.states.get("not_assigned", 0)


class PageSummary(msgspec.Struct, frozen=True, array_like=True):
    number: int
    reached: int  # count of readers whose furthest page is this one or later
    stopped: int  # count of readers whose furthest page is this one; 0 for the last page
    seconds: float | None  # median dwell time
    difficult: int  # count of readers who added a "difficult" marker


class MaterialSummary(msgspec.Struct, frozen=True):
    title: str
    readers: int
    pages: tuple[PageSummary, ...]


class ClassSummary(msgspec.Struct, frozen=True):
    first_day: date
    students: int = 0
    active_share: tuple[float, ...] = ()  # active share of the enrolled students, per day from first_day
    weekly_median: tuple[float, ...] = ()  # median action count for each of split_into_weeks(len(active_share))
    assessments: tuple[AssessmentSummary, ...] = ()
    averages: dict[str, float] = {}  # by learner: the weighted mean percentage on graded work
    part_medians: dict[str, float] = {}
    materials: tuple[MaterialSummary, ...] = ()
    core_items: tuple[str, ...] = ()  # titles of the items that most of the class has opened
    preparation: ClassPreparation | None = None
    activity_detail: ActivityDetail = "events"
    unobserved_days: tuple[int, ...] = ()  # indices into `active_share` of the days on which it is only a lower bound

    @property
    def has_engagement_scores(self) -> bool:
        """False until a week has been observed: a first poll gives nearly every student the same one active day."""
        return not self.unobserved_days or len(self.active_share) - len(self.unobserved_days) >= 7


def split_into_weeks(day_count: int) -> list[range]:
    """Ranges of day indices, aligned to the last day so that only the first week can be partial."""
    return [range(max(0, end - 7), end) for end in range(day_count, 0, -7)][::-1]
