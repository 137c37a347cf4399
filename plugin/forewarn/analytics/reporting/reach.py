"""How many listed students were contacted, and how soon."""

import numpy as np
import polars as pl

from forewarn.analytics.reporting.types import Reach

DELAY_RANGES = {"0 to 2": (0, 2), "3 to 7": (3, 7), "8 to 14": (8, 14), "15 or more": (15, np.inf)}
REACH_SCHEMA = pl.Schema(
    {"first_listed": pl.Int64, "delay": pl.Int64, "by_instructor": pl.Boolean, "by_advisor": pl.Boolean}
)


def build_reach_rows(learners: pl.Series, listings: pl.DataFrame, contacts: pl.DataFrame) -> pl.DataFrame:
    """A row of REACH_SCHEMA for each of `learners`. A contact counts from the day of the student's first listing.

    `listings` has learner and day. `contacts` has learner, time (in fractional days) and is_advisor.
    """
    first_days = listings.group_by("learner").agg(first_listed=pl.col("day").min())
    counted = contacts.join(first_days, "learner").filter(pl.col("time") >= pl.col("first_listed"))
    responses = counted.group_by("learner").agg(
        delay=(pl.col("time").floor() - pl.col("first_listed")).min(),
        by_instructor=(~pl.col("is_advisor")).any(),
        by_advisor=pl.col("is_advisor").any(),
    )
    rows = learners.to_frame("learner").join(first_days, "learner", "left").join(responses, "learner", "left")
    return rows.select(REACH_SCHEMA.names()).cast(REACH_SCHEMA)


def summarize_reach(rows: pl.DataFrame) -> Reach:
    delays = rows["delay"].drop_nulls()
    return Reach(
        scored_count=len(rows),
        listed_count=rows["first_listed"].count(),
        contacted_count=len(delays),
        by_instructor_count=int(rows["by_instructor"].sum()),
        by_advisor_count=int(rows["by_advisor"].sum()),
        median_delay_days=float(np.median(delays.to_numpy())) if len(delays) else None,
        delay_counts={label: int(delays.is_between(*bounds).sum()) for label, bounds in DELAY_RANGES.items()},
    )
