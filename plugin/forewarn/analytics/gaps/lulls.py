"""Distinguishes a lull, the expected inactivity between the assignments of a deadline-driven class, from an outage."""

import numpy as np

from forewarn.analytics.features.calendar import DAYS_PER_WEEK, BoolArray, NumericArray
from forewarn.analytics.gaps.types import ClassActivity

MAX_LULL_DAYS = 21
MAX_DAYS_AFTER_DUE = 4  # late submissions delay the start of a lull
DEADLINE_WINDOW_DAYS = 3  # ends with the due day
MIN_DEADLINE_RATIO = 3  # of the active-student counts inside and outside deadline windows
MIN_RECURRING_LULLS = 2
MIN_RECURRING_LULL_SHARE = 0.2  # of the earlier days; an unreliable feed is down for fewer


def is_in_lull(activity: ClassActivity, outage_mask: BoolArray, due_indices: NumericArray) -> bool:
    """Whether the class's own pattern explains the run of `outage_mask` that reaches the as-of date.

    `due_indices` has the sorted day indices of the required work's due dates, including future ones.
    """
    runs, today = activity.list_runs(outage_mask), activity.today_index
    if not runs or runs[-1][1] < today:
        return False
    start = runs[-1][0]
    *earlier_lengths, length = (len(activity.get_days_between(*run)) for run in runs)
    past_due = due_indices[due_indices < today]
    if length > MAX_LULL_DAYS or (len(past_due) and not 0 < start - past_due[-1] <= MAX_DAYS_AFTER_DUE):
        return False
    has_precedent = length <= max(earlier_lengths, default=0)
    if not len(past_due):
        earlier_share = sum(earlier_lengths) / max(len(activity.get_days_between(0, start)), 1)
        is_recurring = len(earlier_lengths) >= MIN_RECURRING_LULLS and earlier_share >= MIN_RECURRING_LULL_SHARE
        return has_precedent and is_recurring
    if len(past_due) > 1 and not earlier_lengths:
        return False  # the class stayed active after every earlier due date
    # After the last due date, a longer lull than any before may be the end of teaching.
    return (has_precedent or len(past_due) < len(due_indices)) and _is_deadline_driven(activity, past_due)


def _is_deadline_driven(activity: ClassActivity, past_due: NumericArray) -> bool:
    """Compares like weekdays where possible, so that a weekly meeting on the due day does not count as a peak."""
    counts, days = activity.has_events.sum(axis=0), activity.get_days_between(0, int(past_due[-1]) + 1)
    is_near_due = past_due[np.searchsorted(past_due, days)] - days < DEADLINE_WINDOW_DAYS
    near_days, other_days = days[is_near_due], days[~is_near_due]
    if not counts[other_days].size:
        return False
    baseline = 0.0
    for day in near_days:
        same_weekdays = other_days[(other_days - day) % DAYS_PER_WEEK == 0]
        baseline += counts[same_weekdays if len(same_weekdays) else other_days].mean()
    return bool(counts[near_days].sum() > MIN_DEADLINE_RATIO * baseline)
