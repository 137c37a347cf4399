"""The spreadsheet baseline of a track record: a student's activity rank plus their points rank."""

from dataclasses import replace
from datetime import date

import polars as pl

from forewarn.records import Records


class RankSumBaseline:
    """Aggregates a course's events once, for any number of as-of dates."""

    def __init__(self, records: Records) -> None:
        local_date = pl.col("time").dt.convert_time_zone(records.course.timezone).dt.date()
        self._daily_counts = records.events.group_by("learner", day=local_date).agg(
            pl.col("count").cast(pl.Int64).sum()
        )
        self._records = replace(records, events=records.events.clear())

    def compute_risks(self, learners: pl.Series, day: date) -> pl.Series:
        """Minus the sum of the points rank and the mean of the active-day and event-count ranks, among `learners`.

        Points are the sum over assessments of the learner's best score before `day`, as a share of the class's best.
        """
        activity = self._daily_counts.filter(pl.col("day") < day).group_by("learner").agg(pl.len(), pl.sum("count"))
        scores = self._records.filter_as_of(day).scores.group_by("assessment", "learner").agg(pl.max("score"))
        shares = scores.select("learner", points=(pl.col("score") / pl.max("score").over("assessment")).fill_nan(0))
        points = shares.group_by("learner").agg(pl.sum("points").round(9))  # summation order must not break ties
        table = learners.to_frame("learner")
        for totals in (activity, points):
            table = table.join(totals, "learner", "left", maintain_order="left")
        ranks = table.select(pl.col("len", "count", "points").fill_null(0).rank())
        return -(ranks["len"] + ranks["count"]) / 2 - ranks["points"]
