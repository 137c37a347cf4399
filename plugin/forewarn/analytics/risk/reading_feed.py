"""Detects missing reading events, which the course's other activity can hide from the general gap detectors."""

from datetime import date, timedelta
from itertools import pairwise

import polars as pl

from forewarn.analytics.features.table import CourseFeatures
from forewarn.course import Course

SILENT_READER_SHARE = 0.1  # of the reader count on a typical day with reading
MIN_STOPPED_DAYS = 2
MIN_LOST_SECTION_READERS = 4
MAX_LOST_DAY_SHARE = 0.25


def list_reading_days(course: Course, events: pl.DataFrame) -> list[date]:
    """The days on which more than a few students read, in ascending order."""
    counts = events.group_by(day=_build_local_date(course)).agg(readers=pl.col("learner").n_unique())
    readers = pl.col("readers")
    # Weighted by readers, so that many days with one reader cannot become the typical day.
    typical = (readers * readers).sum() / readers.sum()
    return counts.filter(readers > SILENT_READER_SHARE * typical)["day"].sort().to_list()


def has_reading_stopped(course: Course, reading_days: list[date], day: date, expected_days: list[date] | None) -> bool:
    """Whether the class's silence before `day` is unexplained.

    `expected_days` is an earlier offering's reading days, moved to this course's dates, or None if there is none.
    """
    *earlier_lengths, length = (
        sum(course.is_teaching_day(first + timedelta(offset)) for offset in range(1, (last - first).days))
        for first, last in pairwise([*reading_days, day])
    )
    if length < MIN_STOPPED_DAYS:
        return False
    is_longest = length > max(earlier_lengths, default=0)
    if expected_days is None:
        return is_longest
    lost_count = sum(reading_days[-1] < other < day and course.is_teaching_day(other) for other in expected_days)
    return lost_count >= (1 if is_longest else MIN_STOPPED_DAYS)


def find_unobserved_readers(features: CourseFeatures, events: pl.DataFrame, day: date) -> set[str]:
    """The learners whose reading `events` may be incomplete while the rest of the class's arrive."""
    cohort, report = features.build_cohort_and_gaps(day)
    learners = features.learners[cohort.roster_indices]
    events = events.select("learner", "time", day_index=features.calendar.build_day_index("time"))
    unobserved: set[str] = set()
    for gap in report.group_gaps:
        is_long = gap.end_index - gap.start_index > MAX_LOST_DAY_SHARE * cohort.teaching_mask.sum()
        if is_long or report.is_ongoing(gap):
            members = set(learners.filter(gap.student_mask))
            readers = events.filter(pl.col("day_index").is_between(gap.start_index, gap.end_index, "left"))["learner"]
            # A gap in another source, such as video, loses no reading.
            if len(members.intersection(readers.unique())) <= len(members) / 2:
                unobserved |= members
    return unobserved | _find_stopped_sections(features.records.filter_enrolled(day), events, cohort.today_index)


def _find_stopped_sections(roster: pl.DataFrame, events: pl.DataFrame, today_index: int) -> set[str]:
    """The members of each section whose silence is improbable at the rate at which the other students read."""
    last_days = events.group_by("learner").agg(last_index=pl.max("day_index"))
    rows = roster.join(last_days, "learner", "left").with_columns(pl.col("last_index").fill_null(-1))
    stopped: set[str] = set()
    for section in rows.drop_nulls("section").partition_by("section"):
        last_index = section.select(pl.max("last_index")).item()
        reader_share = (rows["last_index"] > last_index).sum() / max(len(rows) - len(section), 1)
        if today_index - last_index > MIN_STOPPED_DAYS and reader_share * len(section) >= MIN_LOST_SECTION_READERS:
            stopped.update(section["learner"])
    return stopped


def _build_local_date(course: Course) -> pl.Expr:
    return pl.col("time").dt.convert_time_zone(course.timezone).dt.date()
