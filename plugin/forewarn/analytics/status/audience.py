"""Finds work that may have been assigned to a group. Statements and logs omit an activity's access restrictions."""

from functools import cached_property

import numpy as np
import polars as pl

from forewarn.analytics.features.calendar import DAYS_PER_WEEK, BoolArray, CourseCalendar, NumericArray
from forewarn.analytics.status.types import NEVER_INDEX
from forewarn.records import Records

MIN_EXCLUDED_COUNT = 2  # one active student who never opened an activity is no evidence of a group
ACTIVITY_WINDOW_DAYS = DAYS_PER_WEEK  # before the day on which the work was expected


class AudienceEvidence:
    """Opening an activity proves access to it. The events are indexed only if a status depends on them."""

    def __init__(
        self, records: Records, calendar: CourseCalendar, roster: pl.DataFrame, assessments: pl.DataFrame
    ) -> None:
        """`roster` has `learner` and `row`, and `assessments` has `column`."""
        self._records, self._calendar, self._roster, self._assessments = records, calendar, roster, assessments
        # An activity's key is an IRI. Its due date comes from a file that lists the class's work, or else from staff.
        adjusted_keys = [row.assessment for row in records.course.adjustments if row.due]
        key = pl.col("assessment")
        is_discovered = key.str.contains("://", literal=True) & (pl.col("due").is_null() | key.is_in(adjusted_keys))
        self._is_discovered = assessments.select(is_discovered).to_series().to_numpy()

    def find_unconfirmed(
        self, is_presumed: BoolArray, expected_day: NumericArray, roster_indices: NumericArray, today: int
    ) -> BoolArray:
        """Masks the `is_presumed` cells that were never opened, if several active students never opened that work."""
        is_unopened = is_presumed & self._is_discovered
        if not is_unopened.any():
            return np.asarray(is_unopened)
        is_unopened &= self._first_open_days[roster_indices] >= today
        rows, days = self._active_days
        last_active_days = np.full(len(self._roster), -NEVER_INDEX)
        np.maximum.at(last_active_days, rows[days < today], days[days < today])
        is_active = last_active_days[roster_indices, None] >= expected_day - ACTIVITY_WINDOW_DAYS
        return np.asarray(is_unopened & ((is_unopened & is_active).sum(axis=0) >= MIN_EXCLUDED_COUNT))

    @cached_property
    def _first_open_days(self) -> NumericArray:
        columns = self._assessments.select("column", item="assessment")
        opens = self._records.events.select("learner", "item", "time").join(columns, "item")
        opens = opens.group_by("learner", "column").agg(pl.min("time")).join(self._roster, "learner")
        days = np.full((len(self._roster), len(columns)), NEVER_INDEX)
        cells = opens["row"].to_numpy(), opens["column"].to_numpy()
        days[cells] = opens.select(self._calendar.build_day_index("time")).to_series().to_numpy()
        return days

    @cached_property
    def _active_days(self) -> tuple[NumericArray, NumericArray]:
        """The roster index and the day index of each day on which a learner has an event or a submission."""
        submissions = self._records.scores.select("learner", time="submitted").drop_nulls()
        times = pl.concat([self._records.events.select("learner", "time"), submissions])
        days = times.select("learner", day=self._calendar.build_day_index("time")).unique()
        days = days.join(self._roster, "learner")
        return days["row"].to_numpy(), days["day"].to_numpy()
