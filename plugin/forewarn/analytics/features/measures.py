"""The published measures as features: centered ranks within the class."""

from dataclasses import replace
from datetime import date
from functools import cached_property

import polars as pl

from forewarn.analytics.features.names import MEASURE_FEATURES
from forewarn.analytics.measures.engagement import compute_engagement, compute_percentile_rank
from forewarn.analytics.measures.grades import compute_grade_measures
from forewarn.analytics.measures.persistence import (
    compute_homework_efforts,
    compute_persistence_measures,
    list_homework_problems,
)
from forewarn.analytics.measures.reading import compute_reading_measures, filter_reading_events
from forewarn.analytics.status.types import StatusMatrix
from forewarn.records import Records


class DayMeasures:
    """What the features, the reasons and the summaries of one day have in common, computed at most once."""

    def __init__(self, records: Records, day: date) -> None:
        self.day, self.records = day, records.filter_as_of(day)

    @cached_property
    def efforts(self) -> pl.DataFrame | None:
        return compute_homework_efforts(self.records)

    @cached_property
    def engagement(self) -> pl.DataFrame:
        """A row for each enrolled learner, sorted by key."""
        records, learners = self.records, self.records.filter_enrolled(self.day)["learner"].sort()
        return compute_engagement(learners, records.events, records.course.timezone, records.items)


class MeasureFeatures:
    """Skips the measures for which a course has no data, because filtering its records for each day is slow."""

    def __init__(self, records: Records) -> None:
        self._records = records
        self._has_reading = not filter_reading_events(records.events).is_empty()
        # Other kinds of event can only rule a problem out, and they may be later than the as-of date.
        homework_events = records.events.filter(kind="homework")
        self._has_homework = bool(list_homework_problems(replace(records, events=homework_events)))
        self._latest: DayMeasures | None = None

    def get_day_measures(self, day: date) -> DayMeasures:
        if not self._latest or self._latest.day != day:
            self._latest = DayMeasures(self._records, day)
        return self._latest

    def add_features(self, table: pl.DataFrame, day: date, statuses: StatusMatrix) -> pl.DataFrame:
        """`statuses` must be as of `day`. A student without a measure gets 0, the median rank."""
        tables = [compute_grade_measures(self._records.course, day, table["learner"].to_list(), statuses)]
        if self._has_reading or self._has_homework:
            shared = self.get_day_measures(day)
            reading = compute_reading_measures(shared.records)
            tables += [reading, compute_persistence_measures(shared.records, shared.efforts)]
            if len(reading):  # without timed reading, the engagement score is redundant with the other features
                table = table.with_columns(engagement_score_rank=shared.engagement["engagement_score"])
        for measures in filter(len, tables):
            table = table.join(measures, "learner", "left", maintain_order="left")
        present = [name for name in MEASURE_FEATURES if name in table]
        rank = compute_percentile_rank(pl.col(present).cast(pl.Float64).round(6)) - 0.5
        absent = {name: 0.0 for name in MEASURE_FEATURES if name not in present}
        return table.with_columns(rank.fill_nan(0).fill_null(0), **absent)
