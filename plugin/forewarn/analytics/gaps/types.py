"""The input and the result of the gap detectors."""

from dataclasses import dataclass, field
from statistics import median_low

import numpy as np

from forewarn.analytics.features.calendar import DAYS_PER_WEEK, BoolArray, NumericArray

BASELINE_WEEKS = 3


@dataclass(frozen=True)
class Gap:
    """The days from `start_index` up to `end_index`, exclusive, say nothing about the students in `student_mask`."""

    code: str  # key of reason_registry.REASON_TYPES
    start_index: int
    end_index: int
    student_mask: BoolArray
    values: dict[str, int | float | str] = field(default_factory=dict)


@dataclass(frozen=True)
class ClassActivity:
    """`has_events` is a student-by-day matrix. `day_mask` selects the days on which activity is expected."""

    has_events: BoolArray
    day_mask: BoolArray

    @property
    def today_index(self) -> int:
        return len(self.day_mask)

    def list_runs(self, mask: BoolArray) -> list[tuple[int, int]]:
        """The (start, end) day indices of each run of True in `mask`. Days outside `day_mask` do not split a run."""
        days = np.flatnonzero(self.day_mask)
        edges = np.flatnonzero(np.diff(mask[days], prepend=False, append=False))
        bounds = np.append(days, self.today_index)[edges].tolist()
        return list(zip(bounds[::2], bounds[1::2], strict=True))

    def get_days_between(self, start_index: int, end_index: int) -> NumericArray:
        return start_index + np.flatnonzero(self.day_mask[start_index:end_index])

    def get_days_before(self, end_index: int, day_count: int) -> NumericArray:
        return np.flatnonzero(self.day_mask[:end_index])[-day_count:]

    def compute_expected_total(self, counts: NumericArray, start_index: int, end_index: int) -> int:
        """The sum of daily `counts` that the same weekdays of the weeks before `start_index` predict."""
        history = self.get_days_before(start_index, BASELINE_WEEKS * DAYS_PER_WEEK)
        by_weekday = [counts[history[history % DAYS_PER_WEEK == weekday]].tolist() for weekday in range(DAYS_PER_WEEK)]
        medians = np.array([median_low(values or [0]) for values in by_weekday])
        return int(medians[self.get_days_between(start_index, end_index) % DAYS_PER_WEEK].sum())
