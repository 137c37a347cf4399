"""The figures of a site report. They are aggregates, and are stored as JSON."""

from datetime import date, datetime

import msgspec


class Estimate(msgspec.Struct, frozen=True):
    """A proportion or a difference of proportions, with its confidence interval."""

    value: float
    low: float
    high: float


class UnopenedCourse(msgspec.Struct, frozen=True):
    key: str
    title: str
    listed_count: int
    last_opened: date | None  # None if nobody has opened the list since its first student was listed


class Reach(msgspec.Struct, frozen=True, kw_only=True):
    """Counts of enrolments."""

    scored_count: int
    listed_count: int
    contacted_count: int
    by_instructor_count: int
    by_advisor_count: int
    median_delay_days: float | None
    delay_counts: dict[str, int]  # by label of reach.DELAY_RANGES


class Comparison(msgspec.Struct, frozen=True, kw_only=True):
    contacted_count: int
    control_count: int  # distinct persons
    contacted_rate: float
    control_rate: float  # adjusted to the covariates of the contacted students
    difference: Estimate
    later_contact_share: float  # of the controls, before the outcome was measured


class ContactOutcomes(msgspec.Struct, frozen=True, kw_only=True):
    """A comparison is None if it has too few students."""

    matched_count: int
    activity: Comparison | None
    passing: Comparison | None


class GroupFigures(msgspec.Struct, frozen=True, kw_only=True):
    """A figure is None if it is suppressed, or needs outcomes that are not known."""

    name: str
    enrolment_count: int  # rounded
    listed: Estimate | None = None
    recall: Estimate | None = None
    false_alarm_rate: Estimate | None = None
    mean_risk: float | None = None
    failure_rate: Estimate | None = None
    calibration_error: Estimate | None = None  # mean risk minus failure rate


class Fairness(msgspec.Struct, frozen=True, kw_only=True):
    has_outcomes: bool
    course_count: int
    median_day: int  # of the runs used, counted from each course's start
    overall: GroupFigures
    attributes: dict[str, list[GroupFigures]]  # a list is empty if fewer than two groups are large enough


class SiteReport(msgspec.Struct, frozen=True, kw_only=True):
    scope: str
    created_at: datetime
    course_count: int
    notes: list[str]
    reach: Reach
    unopened_courses: list[UnopenedCourse]
    contact_outcomes: ContactOutcomes
    has_groups: bool
    fairness: Fairness | None
