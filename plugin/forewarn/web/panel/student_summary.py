"""Display values derived from one student's stored summary."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta

from forewarn.analytics.summaries.types import (
    AssessmentResult,
    AssessmentSummary,
    ClassSummary,
    LearnerSummary,
    split_into_weeks,
)
from forewarn.course import Course
from forewarn.db.outreach.class_list import Student
from forewarn.services.outreach.staff_context import StaffContext


@dataclass(frozen=True)
class ActivityWeek:
    first_day: date
    last_day: date
    action_count: int  # of active days, if ClassSummary.activity_detail is "active_days"
    median: float
    is_count_partial: bool  # a lower bound, because some days of the week are unknown
    is_median_partial: bool


@dataclass(frozen=True)
class ActivitySinceContact:
    day_count: int  # days with data
    active_day_count: int


def summarize_weekly_activity(class_summary: ClassSummary, summary: LearnerSummary | None) -> list[ActivityWeek]:
    if not summary:
        return []
    weeks = []
    for offsets, median in zip(split_into_weeks(len(summary.daily)), class_summary.weekly_median, strict=True):
        first_day, last_day = (class_summary.first_day + timedelta(offset) for offset in (offsets[0], offsets[-1]))
        count = sum(summary.daily[offsets.start : offsets.stop])
        is_partial = (
            not set(days).isdisjoint(offsets) for days in (summary.unknown_days, class_summary.unobserved_days)
        )
        weeks.append(ActivityWeek(first_day, last_day, count, median, *is_partial))
    return weeks


def has_unknown_days_since(course: Course, summary: LearnerSummary, time: datetime | None) -> bool:
    """Whether the student may have been active, unobserved, after the day of `time`."""
    offset = (course.to_local_date(time) - course.start).days if time else -1
    return any(day > offset for day in summary.unknown_days)


def list_coursework(
    class_summary: ClassSummary, summary: LearnerSummary | None
) -> list[tuple[AssessmentSummary, AssessmentResult]]:
    return list(zip(class_summary.assessments, summary.work, strict=True)) if summary else []


def summarize_since_contact(
    context: StaffContext, student: Student, summary: LearnerSummary | None
) -> ActivitySinceContact | None:
    """Returns None if it is too early to tell, or if unreliable data could explain the lack of activity."""
    if not (student.contacted_at and summary and context.run):
        return None
    day_count = (context.run.day - context.course.to_local_date(student.contacted_at)).days
    if not summary.last_active or summary.last_active < student.contacted_at:
        is_unknown = day_count <= 0 or has_unknown_days_since(context.course, summary, student.contacted_at)
        return None if context.has_unreliable_data or is_unknown else ActivitySinceContact(day_count, 0)
    later_counts = summary.daily[max(0, len(summary.daily) - day_count + 1) :]
    active_day_count = sum(map(bool, later_counts)) + summary.has_new_activity
    return ActivitySinceContact(max(1, day_count), max(1, active_day_count))
