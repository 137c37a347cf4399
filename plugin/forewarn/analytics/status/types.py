"""The status matrices, and the weighted average."""

from dataclasses import dataclass, fields, replace
from enum import IntEnum
from typing import Any

import numpy as np
import polars as pl

from forewarn.analytics.features.calendar import BoolArray, NumericArray
from forewarn.analytics.features.scaling import divide_or_default

NEVER_INDEX = 10**6  # sentinel day index for an event that has not occurred


class State(IntEnum):
    """In order of precedence. The lower-case names are the values of `SubmissionState`."""

    EXCUSED = 0
    MISSING = 1
    GRADED = 2
    UNGRADED = 3
    NOT_ASSIGNED = 4
    NOT_REQUIRED = 5
    OPEN = 6
    UNRECORDED = 7


@dataclass(frozen=True)
class StatusMatrix:
    """Student-by-assessment matrices as of one day. A `_day` is a day index; a `_time` is Unix microseconds, or NaN."""

    assessments: pl.DataFrame  # one row per column. `is_known` is false if it has no due date and no score row yet
    is_self_paced: bool
    states: NumericArray
    percents: NumericArray  # the current released score, or NaN. Missing work has one if the LMS gave it one
    average_weights: NumericArray  # the learner's own weights; zero for optional work
    total_adjustments: NumericArray  # one per learner: percentage points from the weighted mean to the LMS's total
    submitted_time: NumericArray  # of the first submission
    submitted_day: NumericArray
    scored_day: NumericArray  # the submission day, or else the grading day
    recorded_day: NumericArray  # when it starts to count towards the majority; a week later for a score alone
    due_time: NumericArray  # the learner's effective due date
    due_day: NumericArray
    expected_day: NumericArray  # `due_day` or, for undated work, the day inferred from the class
    is_completed: BoolArray
    is_late: BoolArray
    is_unconfirmed: BoolArray  # "unrecorded" only because the work may have been assigned to a group
    is_exempt: BoolArray  # not comparable with the class: excused, not assigned, extended, not yet expected, or no data

    @property
    def keys(self) -> list[str]:
        return self.assessments["assessment"].to_list()

    @property
    def is_graded(self) -> BoolArray:
        return np.asarray(self.states == State.GRADED)

    @property
    def is_missing(self) -> BoolArray:
        return np.asarray(self.states == State.MISSING)

    @property
    def is_outstanding(self) -> BoolArray:
        """Required of the learner and not completed, whether or not it is due yet."""
        return self.is_missing | (self.states >= State.OPEN)

    @property
    def scores(self) -> NumericArray:
        """The score of graded work from 0 to 1, or NaN."""
        return np.where(self.is_graded, (self.percents / 100).clip(0, 1), np.nan)

    def select_columns(self, mask: BoolArray) -> StatusMatrix:
        if mask.all():
            return self
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        matrices: dict[str, Any] = {
            name: value[:, mask] for name, value in values.items() if isinstance(value, np.ndarray) and value.ndim == 2
        }
        return replace(self, assessments=self.assessments.filter(mask), **matrices)

    def compute_means(self, percents: NumericArray | None = None) -> NumericArray:
        """Each learner's weighted mean percentage on scored, non-optional work, or NaN if there is none.

        `percents` replaces the learners' own scores.
        """
        is_counted = ~np.isnan(self.percents) & ~self.assessments["optional"].to_numpy()
        values = np.where(is_counted, self.percents if percents is None else percents, np.nan)
        return compute_weighted_means(values, self.average_weights).round(9).round(2)

    def compute_averages(self, class_percents: NumericArray | None = None) -> NumericArray:
        """The means, adjusted to the LMS's totals. With `class_percents`, the class's average on each learner's work.

        A total may count future work as zero, so compare only `compute_means` with the pass mark.
        """
        means, adjustments = self.compute_means(class_percents), self.total_adjustments
        if class_percents is not None and (has_mean := ~np.isnan(means)).any():
            adjustments = adjustments[has_mean].mean(keepdims=True)
        return np.asarray(np.where(adjustments == 0, means, (means + adjustments).clip(0).round(2)))


def compute_weighted_means(percents: NumericArray, weights: NumericArray) -> NumericArray:
    """The mean of each row without its NaN cells. It is unweighted if all of the other cells have zero weight."""
    is_counted = ~np.isnan(percents)
    weights = is_counted * weights
    weights = np.where(weights.any(axis=1, keepdims=True), weights, is_counted)
    return divide_or_default((np.nan_to_num(percents) * weights).sum(axis=1), weights.sum(axis=1), np.nan)
