"""Decides in which gaps submissions were lost as well as events."""

import numpy as np
import polars as pl

from forewarn.analytics.features.calendar import BoolArray, CourseCalendar
from forewarn.analytics.gaps.coverage import UNOBSERVED_CODE
from forewarn.analytics.gaps.detector import GapReport
from forewarn.analytics.gaps.feed_delay import MIN_EXPECTED_STUDENTS
from forewarn.analytics.gaps.types import ClassActivity, Gap
from forewarn.records import GAP_SCHEMA

MAX_SCORED_SHARE = 0.1  # if more of a gap's students have a score row in it, scores arrive by another route


def build_submission_gaps(
    calendar: CourseCalendar, report: GapReport, has_events: BoolArray, learners: pl.Series, scores: pl.DataFrame
) -> pl.DataFrame:
    """The value of `Records.gaps`. `learners` has the key of each row of `has_events`."""
    activity = ClassActivity(has_events, calendar.teaching_mask[: has_events.shape[1]])
    counts, everyone = has_events.sum(axis=0), np.ones(len(learners), dtype=bool)
    # A gradebook pull reads the submissions of unobserved days too, once the LMS can be read again.
    is_lost = ~report.valid_day_mask & ~report.coverage.unobserved_mask
    is_lost[len(is_lost) - report.coverage.lapse_days :] = True
    gaps = [gap for gap in report.group_gaps if gap.code != UNOBSERVED_CODE] + [
        Gap("feed_stopped", start, end, everyone)
        for start, end in activity.list_runs(is_lost)
        if activity.compute_expected_total(counts, start, end) >= MIN_EXPECTED_STUDENTS
    ]
    scores = scores.select("learner", day_index=calendar.build_day_index(pl.coalesce("submitted", "graded")))
    tables = [GAP_SCHEMA.to_frame()]
    for gap in gaps:
        members = learners.filter(gap.student_mask).to_frame("learner")
        # The first day of a gap may have arrived in part.
        in_gap = scores.filter(pl.col("day_index").is_between(gap.start_index, gap.end_index, closed="none"))
        if len(members.join(in_gap, "learner", "semi")) <= MAX_SCORED_SHARE * len(members):
            start, end = (calendar.course.get_day_start(calendar.get_date(i)) for i in (gap.start_index, gap.end_index))
            tables.append(members.with_columns(start=start, end=end))
    return pl.concat(tables)
