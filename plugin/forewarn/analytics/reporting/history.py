"""One course's lists, contacts, activity and outcomes as arrays, with a row per student."""

from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import polars as pl

from forewarn.analytics.features.calendar import START_INDEX, BoolArray, NumericArray
from forewarn.analytics.risk.snapshot import build_scoring_features
from forewarn.course import Course
from forewarn.records import Records

LEVEL_RANKS = {"medium": 1, "high": 2}
SECONDS_PER_DAY = 86_400


@dataclass(frozen=True, kw_only=True)
class ActivityHistory:
    """Student by day, from the course's start up to yesterday or the course's end."""

    first_action_times: NumericArray  # infinite on a day without an action
    is_observed: BoolArray  # False where the absence of an action does not show inactivity
    teaching_mask: BoolArray  # by day


@dataclass(frozen=True, kw_only=True)
class CourseHistory:
    """A time is a fractional number of local days since the course's start, and infinite if there is no such event."""

    person_ids: NumericArray
    contact_times: NumericArray  # of each student's first contact
    leave_times: NumericArray
    passed: NumericArray  # 1, 0, or NaN if the outcome is unknown
    run_days: NumericArray  # ascending
    levels: NumericArray  # student by run: a value of LEVEL_RANKS, or 0 if the student was not listed
    risks: NumericArray  # student by run by (performance, engagement), for the listed students
    activity: ActivityHistory


def build_course_time(column: str, course: Course) -> pl.Expr:
    local_time = pl.col(column).dt.convert_time_zone(course.timezone).dt.replace_time_zone(None)
    return (local_time - pl.lit(course.start).cast(pl.Datetime("us"))).dt.total_seconds() / SECONDS_PER_DAY


def build_course_history(
    course: Course, students: pl.DataFrame, run_days: list[int], listings: pl.DataFrame, activity: ActivityHistory
) -> CourseHistory:
    """`students` has learner, person_id, first_contact, left and failed, in the row order of `activity`.

    `listings` has the predictions at a level of LEVEL_RANKS, with `day` counted from the course's start.
    """
    listings = listings.join(students.select("learner").with_row_index("row"), "learner")
    cells = listings["row"].to_numpy(), np.searchsorted(run_days, listings["day"].to_numpy())
    levels = np.zeros((len(students), len(run_days)), dtype=np.int8)
    levels[cells] = listings["level"].replace_strict(LEVEL_RANKS, return_dtype=pl.Int8).to_numpy()
    risks = np.zeros((*levels.shape, 2))
    risks[cells] = listings.select("performance_risk", "engagement_risk").to_numpy()
    return CourseHistory(
        person_ids=students["person_id"].to_numpy(),
        contact_times=students["first_contact"].fill_null(np.inf).to_numpy(),
        leave_times=students.select(build_course_time("left", course).fill_null(np.inf)).to_series().to_numpy(),
        passed=(~students["failed"]).cast(pl.Float64).to_numpy(),
        run_days=np.array(run_days),
        levels=levels,
        risks=risks,
        activity=activity,
    )


def build_activity_history(
    records: Records, source_activity: pl.DataFrame, learners: pl.Series, today: date
) -> ActivityHistory:
    """Has a row for each of `learners`. Gaps are detected with everything that is known on `today`."""
    course = records.course
    end_day = min(today, course.end + timedelta(days=1))
    features, day_count = build_scoring_features(records, end_day, source_activity), (end_day - course.start).days
    joined_rows = features.list_joined_rows(START_INDEX + day_count)
    gaps = features.detect_gaps(joined_rows, START_INDEX + day_count)
    is_observed = gaps.valid_day_mask & ~gaps.build_student_day_mask(len(joined_rows)) & ~gaps.coverage.unknown_cells
    is_observed &= features.activity.has_events.any()  # submissions alone do not measure activity
    rows = learners.to_frame("learner").with_row_index("row")
    sources = features.learners[joined_rows].to_frame("learner").with_row_index("source").join(rows, "learner")
    observed = np.zeros((len(rows), day_count), dtype=bool)
    observed[sources["row"].to_numpy()] = is_observed[sources["source"].to_numpy(), START_INDEX:]
    submissions = records.scores.filter(pl.col("by_team").ne_missing(True)).select("learner", time="submitted")
    actions = pl.concat([records.events.select("learner", "time"), submissions]).join(rows, "learner")
    actions = actions.select("row", time=build_course_time("time", course))
    actions = actions.filter(pl.col("time").is_between(0, day_count, "left"))
    firsts = actions.group_by("row", day=pl.col("time").cast(pl.Int64)).agg(pl.col("time").min())
    times = np.full(observed.shape, np.inf)
    times[firsts["row"].to_numpy(), firsts["day"].to_numpy()] = firsts["time"].to_numpy()
    teaching_mask = features.calendar.build_teaching_mask(START_INDEX, day_count)
    return ActivityHistory(first_action_times=times, is_observed=observed, teaching_mask=teaching_mask)
