"""Finds where a late feed's complete days end."""

from datetime import date, datetime, timedelta
from statistics import median_low

import polars as pl

from forewarn.analytics.gaps.types import BASELINE_WEEKS
from forewarn.course import Course

MIN_EXPECTED_STUDENTS = 4  # a period in which fewer are usually active may be empty by chance


def find_first_incomplete_day(course: Course, events: pl.DataFrame, day: date) -> date | None:
    """None if the feed is up to date. `events` must be sorted by time, and end before `day`."""
    if events.is_empty():
        return None
    last_time: datetime = events["time"][-1]
    last_day = course.to_local_date(last_time)
    next_day = last_day + timedelta(days=1)
    for first_day, end_day in ((last_day, next_day), (next_day, day)):
        if _count_usual_students(course, events, last_time, course.get_day_start(end_day)) >= MIN_EXPECTED_STUDENTS:
            return first_day
    return None


def _count_usual_students(course: Course, events: pl.DataFrame, start: datetime, end: datetime) -> int:
    """The median number of students who were active between `start` and `end` in the earlier weeks of the term."""
    counts = []
    for week_count in range(1, BASELINE_WEEKS + 1):
        shift = timedelta(weeks=week_count)
        shifted_day = course.to_local_date(end - shift) - timedelta(days=1)
        if shifted_day >= course.start and course.is_teaching_day(shifted_day):
            first, last = (
                events["time"].search_sorted(start - shift, "right"),
                events["time"].search_sorted(end - shift),
            )
            counts.append(events["learner"][first:last].n_unique())
    return median_low(counts or [0])
