"""Forecasts each student's final grade from the weighted points earned and those still available.

`bench/grade_forecast.py` fits the margins of the range and measures its coverage.
"""

from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import polars as pl

from forewarn.analytics.features.calendar import NumericArray
from forewarn.analytics.features.scaling import divide_or_default
from forewarn.analytics.status.types import State, StatusMatrix
from forewarn.course import Course

# Percentage points per unit of `GradeForecast.spread`, below and above the student's running grade.
LOWER_MARGIN, UPPER_MARGIN = 48.0, 8.0
RANGE_COVERAGE = 0.79  # the mean over four institutions, each with margins fitted on the others
SD_PER_SPREAD = 45 / 2.56  # percentage points. It scales a model input, so a change requires a new prior
MIN_SD = 2.0  # percentage points; keeps the shortfall finite when no work remains
FINAL_PERIOD = timedelta(days=14)  # a complete schedule has weighted work due in this period before the end, or later
# Weights with a sum in one of these ranges are taken for fractions or percentages of a total that has unlisted parts.
PARTIAL_WEIGHT_SUMS = ((0.0, 0.99), (20.0, 99.0))


@dataclass(frozen=True)
class GradeForecast:
    """One value per student. Grades are in percent, and NaN for a student with no weighted result yet."""

    expected: NumericArray  # the weighted mean of the results so far, with unscored missing work as zero
    remaining: NumericArray  # the share of the weight that has no result yet, from 0 to 1
    spread: NumericArray  # the relative uncertainty of the average on the remaining work
    scored_mean: NumericArray  # `expected` without the unscored missing work; 0 if nothing has a score

    @property
    def earned(self) -> NumericArray:
        """The final grade if all remaining work scored zero."""
        return np.asarray(self.expected * (1 - self.remaining))

    def compute_range(
        self, lower_margin: float = LOWER_MARGIN, upper_margin: float = UPPER_MARGIN
    ) -> tuple[NumericArray, NumericArray]:
        """The lowest and highest likely final grades, rounded outwards to whole numbers. Contains `expected`."""
        low = np.maximum(self.expected - lower_margin * self.spread, np.minimum(self.expected, 0))
        high = np.minimum(self.expected + upper_margin * self.spread, np.maximum(self.expected, 100))
        high = np.maximum(high, self.scored_mean)  # a student who missed work may resume at their usual level
        low, high = ((self.earned + self.remaining * average).round(6) for average in (low, high))
        return np.floor(low), np.ceil(high)

    def compute_needed_average(self, pass_mark: float) -> NumericArray:
        """The average on the remaining work that gives `pass_mark`. It can be outside 0..100; NaN if none remains."""
        return divide_or_default(pass_mark - self.earned, self.remaining, np.nan)

    def compute_shortfall(self, pass_mark: float) -> NumericArray:
        """`pass_mark` less `expected`, in standard deviations of the final grade. 0 for a student with no result."""
        sd = self.remaining * self.spread * SD_PER_SPREAD
        return np.asarray(np.nan_to_num((pass_mark - self.expected) / np.maximum(sd, MIN_SD)))


def compute_grade_forecast(statuses: StatusMatrix) -> GradeForecast:
    """`statuses` must have the columns of future assessments too. Ungraded and unrecorded work counts as remaining."""
    has_score = ~np.isnan(statuses.percents)
    has_result = has_score | statuses.is_missing
    is_remaining = ~has_result & np.isin(statuses.states, (State.UNGRADED, State.OPEN, State.UNRECORDED))
    # A learner's own weights describe the total so far, not the final one. Only a dropped score's zero carries over.
    weights = statuses.assessments["weight"].to_numpy() * (statuses.average_weights > 0)
    result_weights, remaining_weights = weights * has_result, weights * is_remaining
    result_total, remaining_total = result_weights.sum(axis=1), remaining_weights.sum(axis=1)
    points = (np.where(has_score, statuses.percents, 0) * result_weights).sum(axis=1)
    return GradeForecast(
        expected=divide_or_default(points, result_total, np.nan),
        remaining=divide_or_default(remaining_total, result_total + remaining_total, 0),
        spread=np.sqrt(_compute_mean_variance(result_weights) + _compute_mean_variance(remaining_weights)),
        scored_mean=divide_or_default(points, (weights * has_score).sum(axis=1), 0),
    )


def has_complete_assessments(statuses: StatusMatrix, course: Course) -> bool:
    """False if the assessments have no weights, or if part of the final grade appears to be unlisted."""
    is_weighted = (statuses.assessments["weight"] > 0) & ~statuses.assessments["optional"]
    assessments = statuses.assessments.with_columns(has_scores=pl.Series((~np.isnan(statuses.percents)).any(axis=0)))
    assessments = assessments.filter(is_weighted)
    weights = assessments["weight"]
    if (weights == 1).all():  # the default weight
        return False
    is_points, weight_sum = (weights == assessments["max"]).all(), round(float(weights.sum()), 6)
    if not is_points and any(low <= weight_sum < high for low, high in PARTIAL_WEIGHT_SUMS):
        return False
    is_final = pl.col("due") >= course.get_day_start(course.end - FINAL_PERIOD)
    return bool(assessments.select(is_final.fill_null(~pl.col("has_scores")).any()).item())


def _compute_mean_variance(weights: NumericArray) -> NumericArray:
    """The variance of each row's weighted mean of independent values with unit variance."""
    return divide_or_default((weights**2).sum(axis=1), weights.sum(axis=1) ** 2, 0)
