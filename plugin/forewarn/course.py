"""A course's settings, with the schema of course.toml, and its calendar."""

from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec

from forewarn.study_settings import StudySettings

NonEmptyText = Annotated[str, msgspec.Meta(min_length=1, max_length=500)]
Percent = Annotated[float, msgspec.Meta(ge=0, le=100)]
MIN_FAILURE_RATE, MAX_FAILURE_RATE = 1, 99  # percent: the log-odds must be finite, and 0.15 is a mistake for 15
FailureRate = Annotated[float, msgspec.Meta(ge=MIN_FAILURE_RATE, le=MAX_FAILURE_RATE)]

EVENT_KINDS = ("reading", "video", "quiz", "homework", "forum", "task", "navigation", "other")
MAX_COURSE_DURATION = timedelta(days=3 * 366)
GAP_START_TOLERANCE = timedelta(days=7)  # the estimate of a gap's first day can change as data arrives


class Target(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Redefines performance risk as a score below `mark` percent on one assessment."""

    assessment: NonEmptyText
    mark: Percent = 50


class Adjustment(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Staff overrides for one assessment. They take precedence over files, gradebooks and statements."""

    assessment: NonEmptyText
    counted: bool = True  # False excludes the assessment and its scores
    title: str | None = None
    due: Annotated[datetime, msgspec.Meta(tz=True)] | None = None
    weight: Annotated[float, msgspec.Meta(ge=0, le=1e9)] | None = None
    max: Annotated[float, msgspec.Meta(gt=0, le=1e9)] | None = None
    optional: bool | None = None


class Course(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    key: NonEmptyText
    title: str = ""
    series: str = ""
    start: date
    end: date
    timezone: str = "UTC"
    pass_mark: Percent = 40
    expected_failure_rate: FailureRate | None = None  # scoring replaces None with the site default, if there is one
    breaks: tuple[tuple[date, date], ...] = ()
    activities: tuple[NonEmptyText, ...] = ()
    account_homes: tuple[NonEmptyText, ...] = ()
    target: Target | None = None
    adjustments: tuple[Adjustment, ...] = ()
    studies: StudySettings = StudySettings()
    unconfirmed: tuple[str, ...] = ()  # names of the settings that were inferred at the first LTI launch
    dismissed_gaps: tuple[tuple[str, date], ...] = ()  # the warning code and first day of gaps that staff rejected

    def __post_init__(self) -> None:
        if self.end < self.start:
            raise ValueError("`end` is before `start`")
        if self.end - self.start > MAX_COURSE_DURATION:
            raise ValueError("`end` is more than three years after `start`")
        if any(last < first for first, last in self.breaks):
            raise ValueError("one of the `breaks` ends before it begins")
        try:
            ZoneInfo(self.timezone)
        except ZoneInfoNotFoundError, ValueError, OSError:
            raise ValueError(f"`timezone` {self.timezone!r} is not a zone name such as Europe/Dublin") from None

    @property
    def name(self) -> str:
        return self.title or self.key

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    def get_day_start(self, day: date) -> datetime:
        """Midnight at the start of `day` in the course's time zone, converted to UTC."""
        return datetime.combine(day, time(), self.zone).astimezone(UTC)

    def to_local_date(self, timestamp: datetime) -> date:
        return timestamp.astimezone(self.zone).date()

    def compute_next_daily_time(self, lead: timedelta, now: datetime) -> datetime:
        """The first time after `now` that is `lead` before a midnight in the course's time zone."""
        return self.get_day_start(self.to_local_date(now + lead) + timedelta(days=1)) - lead

    def is_running(self, day: date) -> bool:
        return self.start <= day <= self.end

    def is_finished(self, day: date) -> bool:
        return self.end < day

    def is_publishable_run(self, day: date, began_at: datetime) -> bool:
        """False for a run that is dated before `start`, or that was computed before its own `day` began."""
        return self.start <= day <= self.to_local_date(began_at)

    def is_gap_dismissed(self, code: str, first_day: date) -> bool:
        return any(other == code and abs(day - first_day) <= GAP_START_TOLERANCE for other, day in self.dismissed_gaps)

    def is_teaching_day(self, day: date) -> bool:
        """Break ranges are inclusive. Weekends are teaching days."""
        return not any(first <= day <= last for first, last in self.breaks)
