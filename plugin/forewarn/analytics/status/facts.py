"""Looks up what the `scores` dataset said about each student and assessment before a given day."""

from typing import NamedTuple

import numpy as np
import polars as pl

from forewarn.analytics.features.calendar import CourseCalendar, NumericArray
from forewarn.analytics.status.scores import SCORE_TIME, VERDICT_TIME, add_superseded_time
from forewarn.analytics.status.types import NEVER_INDEX
from forewarn.records import LMS_STATUSES, STANDING_LMS_STATUSES, WEIGHTING_TIME

NO_VERDICT = -1
VERDICT_CODES = {status: code for code, status in enumerate(LMS_STATUSES)}
# The facts that most courses lack, each with the column that is then null. Skipping them saves their fixed cost.
_SOURCE_COLUMNS = {
    "is_team_work": "by_team",
    "due_time": "due",
    "due_day": "due",
    "is_assigned": "is_assigned",
    "weight": "learner_weight",
    "total_adjustment": "total_adjustment",
    "verdict": "lms_status",
}


class _FactRows(NamedTuple):
    """A value applies after its `first_day` and through its `last_day`. A cell's last applicable row wins."""

    cells: NumericArray
    values: NumericArray
    first_days: NumericArray
    last_days: NumericArray


def to_microseconds(time: str | pl.Expr) -> pl.Expr:
    return (pl.col(time) if isinstance(time, str) else time).dt.epoch("us").cast(pl.Float64)


class ScoreFacts:
    """Sorts the rows once, so that a lookup for any day is one array assignment."""

    def __init__(self, scores: pl.DataFrame, calendar: CourseCalendar, shape: tuple[int, int]) -> None:
        """`scores` also has the columns `row`, `column` and `max`."""
        self._shape, self._facts, to_index = shape, dict[str, _FactRows](), calendar.build_day_index
        known_time, status = pl.coalesce("submitted", "graded"), pl.col("lms_status")
        rows = add_superseded_time(scores).with_columns(
            cell=pl.col("row").cast(pl.Int64) * shape[1] + pl.col("column"),
            known_day=to_index(known_time).fill_null(-NEVER_INDEX),
            known_time=to_microseconds(known_time).fill_null(-np.inf),
            weighting_day=to_index(WEIGHTING_TIME).fill_null(-NEVER_INDEX),
            submitted_time=to_microseconds("submitted"),
            due_time=to_microseconds("due"),
        )

        def add_fact(
            name: str, value: pl.Expr, order: pl.Expr, first_day: pl.Expr, last_day: pl.Expr | None = None
        ) -> None:
            if (source := _SOURCE_COLUMNS.get(name)) and not rows[source].count():
                return
            last_day = pl.lit(NEVER_INDEX) if last_day is None else last_day.fill_null(NEVER_INDEX)
            table = rows.select("cell", value=value, first=first_day, last=last_day, order=order).drop_nulls("value")
            table = table.sort("order", maintain_order=True)["cell", "value", "first", "last"]
            self._facts[name] = _FactRows(*(column.to_numpy() for column in table))

        day, time, submitted, due = map(pl.col, ("known_day", "known_time", "submitted_time", "due_time"))
        # The LMS's terms (assignment and due date) do not date from the submission that shares their row.
        terms_day = pl.when(pl.col("is_assigned").is_null()).then(day).otherwise(-NEVER_INDEX)
        is_standing = status.is_in(STANDING_LMS_STATUSES) & pl.col("is_assigned").is_not_null()
        verdict_day = pl.when(is_standing).then(-NEVER_INDEX).otherwise(to_index(VERDICT_TIME))
        percent = pl.when(pl.col("max") > 0).then(100 * pl.col("score") / pl.col("max")).round(6)
        score_day, is_submitted = to_index(SCORE_TIME), submitted.is_not_null()
        add_fact("percent", percent, percent, score_day, to_index("superseded"))
        add_fact("scored_day", pl.when(is_submitted | pl.col("score").is_not_null()).then(day), -day, day)
        add_fact("submitted_day", pl.when(is_submitted).then(day), -day, day)
        add_fact("submitted_time", submitted, -time, day)
        add_fact("is_excused", pl.when("excused").then(True), day, day)
        add_fact("is_team_work", pl.when("by_team", ~is_submitted).then(True), day, day)
        add_fact("due_time", due, due, terms_day)
        add_fact("due_day", to_index("due"), due, terms_day)
        add_fact("is_assigned", pl.col("is_assigned").cast(pl.Int8), terms_day, terms_day)
        add_fact("has_row", pl.lit(True), terms_day, terms_day)
        add_fact("weight", pl.col("learner_weight"), terms_day, pl.col("weighting_day"))
        add_fact("total_adjustment", pl.col("total_adjustment"), terms_day, pl.col("weighting_day"))
        verdict = status.replace_strict(VERDICT_CODES, default=None, return_dtype=pl.Int8)
        add_fact("verdict", verdict, verdict_day, verdict_day)
        # Work is no longer missing once it is submitted after the verdict.
        is_missing = status == "missing"
        is_later = submitted > pl.when(is_missing).then(time).min().over("cell")
        if rows.select(is_missing.any()).item():
            add_fact("is_submitted_after_missing", pl.when(is_later).then(True), day, day)

    def get_matrix(self, name: str, default: float, roster_indices: NumericArray, today: int) -> NumericArray:
        """The fact `name` as of the day index `today`. The result has the type of `default`."""
        if not (fact := self._facts.get(name)) or not len(fact.cells):
            return np.full((len(roster_indices), self._shape[1]), default)
        matrix = np.full(self._shape, default)
        applies = (fact.first_days < today) & (fact.last_days >= today)
        matrix.reshape(-1)[fact.cells[applies]] = fact.values[applies]
        return matrix.take(roster_indices, axis=0)
