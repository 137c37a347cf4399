"""Infers from the class what was expected of a student, where the LMS does not say."""

import numpy as np

from forewarn.analytics.features.calendar import DAYS_PER_WEEK, START_INDEX, BoolArray, NumericArray
from forewarn.analytics.status.types import NEVER_INDEX

MAJORITY_THRESHOLD = 0.5
UNDATED_GRACE_DAYS = 3  # an assessment without a due date is due this long after the majority submitted
MIN_SECTION_SHARE = 0.25  # work that a smaller share of a section completed may not have been assigned to it
PACE_TOLERANCE = 1.5  # a self-paced student may take this multiple of the majority's time, plus STALL_DAYS
STALL_DAYS = DAYS_PER_WEEK
MIN_PACE_SAMPLE_SIZE = 5


def compute_majority_days(days: NumericArray, is_exempt: BoolArray) -> NumericArray:
    """For each column, the first day index that more than half of the non-exempt `days` do not exceed."""
    if not len(days):
        return np.full(days.shape[1], NEVER_INDEX)
    ordered = np.sort(np.where(is_exempt, NEVER_INDEX, days), axis=0)
    return np.take_along_axis(ordered, (~is_exempt).sum(axis=0, keepdims=True) // 2, axis=0).ravel()


def infer_cohort_days(majority_days: NumericArray, start_indices: NumericArray) -> NumericArray:
    """The day on which undated work is expected in a fixed cohort. A later start postpones it equally."""
    starts = start_indices.clip(START_INDEX)
    delays = (starts - int(np.median(starts))).clip(0) if len(starts) else starts
    return np.asarray((majority_days + UNDATED_GRACE_DAYS + delays[:, None]).clip(max=NEVER_INDEX))


def infer_self_paced_days(
    recorded_day: NumericArray, is_exempt: BoolArray, start_indices: NumericArray, teaching_mask: BoolArray, today: int
) -> NumericArray:
    """The day on which each student is expected to have completed each assessment, counted from their own start.

    Nothing is expected within STALL_DAYS of a student's latest work, so that a slow but steady student misses nothing.
    """
    elapsed = np.append(0, np.cumsum(teaching_mask))  # teaching days before each day index

    def count_teaching_days(day_indices: NumericArray | int) -> NumericArray:
        return np.asarray(elapsed[np.clip(day_indices, 0, len(teaching_mask))])

    starts, is_recorded = count_teaching_days(start_indices)[:, None], recorded_day < NEVER_INDEX
    lags = np.where(is_recorded, (count_teaching_days(recorded_day) - starts).clip(0), NEVER_INDEX)
    majority_lags = _compute_majority_lags(lags, (count_teaching_days(today) - starts).clip(0), is_exempt)
    latest_lags = (lags * is_recorded).max(axis=1, keepdims=True, initial=0)
    deadlines = starts + np.maximum((PACE_TOLERANCE * majority_lags).astype(int), latest_lags) + STALL_DAYS
    day_indices = np.append(np.flatnonzero(teaching_mask), NEVER_INDEX)
    return np.asarray(day_indices[deadlines.clip(max=len(day_indices) - 1)])


def find_unassigned_sections(is_completed: BoolArray, is_required: BoolArray, sections: NumericArray) -> BoolArray:
    """Masks the cells of each section of two or more students in which almost nobody completed the assessment."""
    column_count = is_completed.shape[1]
    groups = sections[:, None] * column_count + np.arange(column_count)
    size = (sections.max(initial=0) + 1) * column_count
    required = np.bincount(groups[is_required], minlength=size)
    completed = np.bincount(groups[is_required & is_completed], minlength=size)
    return np.asarray(((required > 1) & (completed < MIN_SECTION_SHARE * required))[groups])


def _compute_majority_lags(lags: NumericArray, tenures: NumericArray, is_exempt: BoolArray) -> NumericArray:
    """For each column, the least lag by which most of the students enrolled for that long had completed it."""
    lag_count, column_count = int(tenures.max(initial=0)) + 2, lags.shape[1]

    def count_cumulatively(values: NumericArray, mask: BoolArray) -> NumericArray:
        cells = (values * column_count + np.arange(column_count))[mask]
        counts = np.bincount(cells, minlength=lag_count * column_count)
        return np.asarray(counts.reshape(lag_count, column_count).cumsum(axis=0))

    is_completed = ~is_exempt & (lags <= tenures)
    observed = (~is_exempt).sum(axis=0) - count_cumulatively(tenures + 1, ~is_exempt)
    completed = count_cumulatively(lags, is_completed) - count_cumulatively(tenures + 1, is_completed)
    has_majority = (completed > MAJORITY_THRESHOLD * observed) & (observed >= MIN_PACE_SAMPLE_SIZE)
    return np.asarray(np.where(has_majority.any(axis=0), has_majority.argmax(axis=0), NEVER_INDEX))
