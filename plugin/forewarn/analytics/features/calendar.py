"""Maps a course's dates to day indices, and masks breaks and outages."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from statistics import median_low
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forewarn.analytics.types import ActivityDetail
from forewarn.course import Course

BoolArray = NDArray[np.bool_]
NumericArray = NDArray[Any]

# The day index of `course.start`. Activity before index 0 belongs to another term.
START_INDEX = 28

DAYS_PER_WEEK = 7
OUTAGE_ACTIVITY_THRESHOLD = 0.1  # fraction of the usual active-student count for that weekday
MIN_OUTAGE_STUDENT_DAYS = 10  # a low-activity run that loses fewer student-days may be noise


class CourseCalendar:
    def __init__(self, course: Course) -> None:
        self.course = course
        self.first_date = course.start - timedelta(days=START_INDEX)
        self.day_count = (course.end - self.first_date).days + 1
        self.teaching_mask = self.build_teaching_mask(0, self.day_count)

    def build_teaching_mask(self, start_index: int, day_count: int) -> BoolArray:
        """Masks the teaching days among `day_count` days from `start_index`, whether or not `course.end` is earlier."""
        dates = map(self.get_date, range(start_index, start_index + day_count))
        return np.array([day >= self.course.start and self.course.is_teaching_day(day) for day in dates], dtype=bool)

    def get_date(self, day_index: int) -> date:
        return self.first_date + timedelta(days=day_index)

    def get_day_index(self, day: date) -> int:
        return (day - self.first_date).days

    def build_day_index(self, time: str | pl.Expr) -> pl.Expr:
        timestamp = pl.col(time) if isinstance(time, str) else time
        local_day = timestamp.dt.convert_time_zone(self.course.timezone).dt.date()
        return local_day.cast(pl.Int64) - (self.first_date - date(1970, 1, 1)).days


@dataclass(frozen=True)
class Cohort:
    """The students enrolled on an as-of date, and masks over the days before it."""

    roster_indices: NumericArray
    start_indices: NumericArray  # each student's first observed day index: 0, or a late joiner's first day
    teaching_mask: BoolArray
    valid_day_mask: BoolArray  # teaching days that are not in an outage or a pause of the whole class
    gap_mask: BoolArray  # student by day: in a gap of the student's section, source or account
    is_self_paced: bool
    unobserved_mask: BoolArray  # the days on which neither a feed nor a poll observed the class
    known_cells: BoolArray  # student by day: unobserved teaching days that the student's last access accounts for
    activity_detail: ActivityDetail

    @property
    def today_index(self) -> int:
        return len(self.valid_day_mask)

    @property
    def is_in_outage(self) -> bool:
        return bool(self.teaching_mask.any() and not self.valid_day_mask[self.teaching_mask][-1])

    @property
    def settled_index(self) -> int:
        """The day index after the last valid day. It is constant during a break or an outage."""
        return int(np.flatnonzero(self.valid_day_mask).max(initial=min(self.today_index, START_INDEX) - 1)) + 1

    @property
    def valid_days_since(self) -> NumericArray:
        """For each day index up to `today_index`, the number of valid days from that index on."""
        return np.append(np.cumsum(self.valid_day_mask[::-1])[::-1], 0)

    def compute_decay_weights(self, half_life: float) -> NumericArray:
        """Exponential decay weights for the earlier days, with `half_life` in days. Breaks and outages get zero.

        Weights are multiples of 1/4096, so that sums are exact in any order and equal students tie.
        """
        is_weighted = self.valid_day_mask | ((np.arange(self.today_index) < START_INDEX) & ~self.unobserved_mask)
        age = np.cumsum(is_weighted[::-1])[::-1] - 1
        weights: NumericArray = is_weighted * np.round(4096 * 0.5 ** (age / half_life)) / 4096
        return weights

    def group_by_start_index(self) -> Iterator[tuple[int, BoolArray]]:
        """Yields each start index with its student mask, to compare late joiners with the class over the same days."""
        return ((start, self.start_indices == start) for start in np.unique(self.start_indices).tolist())


def detect_outages(active_counts: NumericArray, teaching_mask: BoolArray) -> BoolArray:
    """Masks the teaching days on which the feed was down or the whole class was inactive.

    The baseline is per weekday, so inactive weekends and once-a-week classes are not outages.
    """
    is_outage = np.zeros(len(teaching_mask), dtype=bool)
    history: list[deque[int]] = [deque(maxlen=3) for _ in range(DAYS_PER_WEEK)]
    counts, low_days, lost_days = active_counts.tolist(), list[int](), 0
    for day in np.flatnonzero(teaching_mask).tolist():
        expected = median_low(history[day % DAYS_PER_WEEK] or [0])
        if counts[day] <= OUTAGE_ACTIVITY_THRESHOLD * expected:
            low_days.append(day)
            lost_days += expected
            if len(low_days) >= DAYS_PER_WEEK or (len(low_days) > 1 and lost_days >= MIN_OUTAGE_STUDENT_DAYS):
                is_outage[low_days] = True
            continue
        # A run shorter than a week may be a new weekly pattern, so it enters the baseline.
        for index in [*low_days, day] if len(low_days) < DAYS_PER_WEEK else [day]:
            history[index % DAYS_PER_WEEK].append(counts[index])
        low_days, lost_days = [], 0
    return is_outage
