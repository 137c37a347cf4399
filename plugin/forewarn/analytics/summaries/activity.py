"""Daily action counts per student."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl

from forewarn.analytics.summaries.types import split_into_weeks
from forewarn.course import Course
from forewarn.records import Records


@dataclass(frozen=True)
class ActivitySummary:
    daily_counts: dict[str, tuple[int, ...]]
    last_active: dict[str, datetime]
    active_share: tuple[float, ...]
    weekly_median: tuple[float, ...]


def summarize_activity(records: Records, day: date, *, count_days: bool = False) -> ActivitySummary:
    """`records` must be filtered as of `day`. A submission counts as an action. `count_days` caps a day at 1."""
    course = records.course
    day_count = max(0, (min(day, course.end + timedelta(days=1)) - course.start).days)
    # A regrade repeats its submission's row, and a team's submission may be another member's action.
    own_rows = records.scores.filter(pl.col("by_team").ne_missing(True)).unique(["learner", "assessment", "submitted"])
    submissions = own_rows.select("learner", time="submitted", count=pl.lit(1, pl.Int32)).drop_nulls()
    actions = pl.concat([records.events.select("learner", "time", "count"), submissions])
    roster = records.roster.with_row_index("row")
    first_days = roster.select(_build_day_index("joined", course).fill_null(0)).to_numpy()
    last_days = roster.select(_build_day_index("left", course).fill_null(day_count)).to_numpy()
    row = pl.col("learner").cast(pl.Enum(roster["learner"]), strict=False).to_physical().cast(pl.Int64)
    cells = actions.select("count", row=row, day=_build_day_index("time", course))
    cells = cells.filter(pl.col("row").is_not_null(), pl.col("day").is_between(0, day_count, closed="left"))
    counts = np.zeros((roster.height, day_count), dtype=np.int64)
    np.add.at(counts, (cells["row"].to_numpy(), cells["day"].to_numpy()), cells["count"].cast(pl.Int64).to_numpy())
    counts = counts.clip(max=1) if count_days else counts
    enrolled = (first_days <= np.arange(day_count)) & (np.arange(day_count) <= last_days)
    shares = ((counts > 0) & enrolled).sum(axis=0) / np.maximum(enrolled.sum(axis=0), 1)
    weeks = [counts[enrolled[:, week[-1]], week.start : week.stop].sum(axis=1) for week in split_into_weeks(day_count)]
    return ActivitySummary(
        daily_counts=dict(zip(roster["learner"], map(tuple, counts.tolist()), strict=True)),
        last_active=dict(actions.group_by("learner").agg(pl.col("time").max()).iter_rows()),
        active_share=tuple(shares.round(4).tolist()),
        weekly_median=tuple(float(np.median(week)) if week.size else 0.0 for week in weeks),
    )


def _build_day_index(time_column: str, course: Course) -> pl.Expr:
    return (pl.col(time_column).dt.convert_time_zone(course.timezone).dt.date() - course.start).dt.total_days()
