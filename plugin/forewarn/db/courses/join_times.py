"""Fills in when each learner joined, from Moodle's enrolment events. Its roster services do not report that."""

import polars as pl

from forewarn.common.moodle_events import ENROLMENT_ACTION
from forewarn.course import Course
from forewarn.pulled_events import UNOBSERVED_ACTION


def split_enrolment_events(events: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Returns the learners' own events, and the learner and time of each enrolment that a log import stored."""
    is_enrolment = pl.col("action") == ENROLMENT_ACTION
    enrolments = events.filter(is_enrolment).select("learner", "time")
    return events.filter(~is_enrolment) if enrolments.height else events, enrolments


def fill_join_times(
    course: Course, roster: pl.DataFrame, enrolments: pl.DataFrame, events: pl.DataFrame
) -> pl.DataFrame:
    """Sets each null `joined` to the learner's first enrolment, if that is after the course's start.

    An enrolment that follows the learner's first event is ignored: it is a second enrolment method, or a re-enrolment.
    """
    first = enrolments.group_by("learner").agg(enrolled=pl.col("time").min())
    first = first.filter(pl.col("enrolled") > course.get_day_start(course.start))
    if first.is_empty():
        return roster
    events = events.filter(pl.col("action") != UNOBSERVED_ACTION)
    first_events = events.join(first, "learner", "semi").group_by("learner").agg(pl.col("time").min())
    # Older logs truncate times to the minute.
    is_active_earlier = (pl.col("time") < pl.col("enrolled").dt.truncate("1m")).fill_null(False)
    first = first.join(first_events, "learner", "left").filter(~is_active_earlier).drop("time")
    rows = roster.join(first, "learner", "left", maintain_order="left")
    return rows.with_columns(joined=pl.coalesce("joined", "enrolled")).drop("enrolled")
