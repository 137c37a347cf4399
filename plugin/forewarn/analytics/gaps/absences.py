"""Detects an undeclared break or the end of teaching: much of a steady class stops at once."""

from collections.abc import Iterator

import numpy as np

from forewarn.analytics.features.calendar import DAYS_PER_WEEK, NumericArray
from forewarn.analytics.gaps.types import BASELINE_WEEKS, ClassActivity, Gap

MIN_BASELINE_DAYS = 2 * DAYS_PER_WEEK
MAX_WEEKLY_RATIO = 1.6  # busiest to least busy baseline week; above it, activity follows due dates and drops are normal

PAUSE_START_RATIO, PAUSE_END_RATIO = 0.55, 0.75  # of the expected active-student count
PAUSE_END_WINDOW_DAYS = 3
FULL_ACTIVITY_RATIO = 0.9  # one such day ends a pause
MIN_PAUSE_DAYS = 4  # longer than a long weekend
MIN_PAUSE_STUDENT_DAYS = 15
MAX_PAUSE_DAYS = 28  # if work is still due, lower activity then becomes the baseline

MASS_ABSENCE_DAYS = 5
MIN_ABSENT_SHARE = 1 / 3  # above the usual share; a smaller group may be a wave of real dropouts
MIN_ABSENT_STUDENTS = 8
MIN_LOST_DAYS = 1.5  # active days per student; a group may skip one meeting
MIN_REGULAR_ACTIVE_DAYS = 4  # of the last MIN_BASELINE_DAYS
MAX_ABSENCE_DAYS = 21  # a group that stays away longer while teaching continues has dropped out


def detect_pauses(activity: ClassActivity, last_due_index: int) -> Iterator[Gap]:
    """Yields the periods in which the whole class was about half as active as usual, or less."""
    days = np.flatnonzero(activity.day_mask)
    counts = activity.has_events.sum(axis=0)
    bounds, history = [*days.tolist(), activity.today_index], list[int]()
    position = 0
    while position < len(days):
        limit = MAX_PAUSE_DAYS if bounds[position] <= last_due_index else len(days)
        length = _measure_pause(counts, history, days[position : position + limit])
        if length:
            yield Gap(
                "class_away", bounds[position], bounds[position + length], np.ones(len(activity.has_events), bool)
            )
        if length in (0, limit):
            history += bounds[position : position + max(length, 1)]
        position += max(length, 1)


def _measure_pause(counts: NumericArray, history: list[int], days: NumericArray) -> int:
    """The number of leading `days` that form a pause, or 0. `history` holds the earlier days outside pauses."""
    if len(history) < MIN_BASELINE_DAYS:
        return 0
    baseline = np.array(history[-BASELINE_WEEKS * DAYS_PER_WEEK :])
    if counts[days[0]] > PAUSE_START_RATIO * counts[baseline].max() or not _is_steady(counts[baseline]):
        return 0
    by_weekday = np.full(DAYS_PER_WEEK, counts[baseline].max())
    np.minimum.at(by_weekday, baseline % DAYS_PER_WEEK, counts[baseline])
    actual, expected = counts[days], by_weekday[days % DAYS_PER_WEEK]
    if actual[0] >= PAUSE_START_RATIO * expected[0]:
        return 0
    excess = actual - PAUSE_END_RATIO * expected
    has_recovered = np.convolve(excess, np.ones(PAUSE_END_WINDOW_DAYS))[: len(days)] > 0
    has_recovered |= actual >= FULL_ACTIVITY_RATIO * np.maximum(expected, counts[baseline].mean())
    length = int(has_recovered.argmax()) if has_recovered.any() else len(days)
    while length < len(days) and excess[length - 1] > 0:
        length -= 1
    actual_total, expected_total = actual[:length].sum(), expected[:length].sum()
    is_significant = expected_total - actual_total >= MIN_PAUSE_STUDENT_DAYS and length >= MIN_PAUSE_DAYS
    return length if is_significant and actual_total <= PAUSE_START_RATIO * expected_total else 0


def _is_steady(counts: NumericArray) -> bool:
    """Whether the last whole weeks of the daily `counts` have similar totals."""
    week_count = min(len(counts) // DAYS_PER_WEEK, BASELINE_WEEKS)
    weekly_totals = counts[-week_count * DAYS_PER_WEEK :].reshape(week_count, DAYS_PER_WEEK).sum(axis=1)
    return bool(weekly_totals.max() <= MAX_WEEKLY_RATIO * weekly_totals.min())


def is_mass_dropout(activity: ClassActivity, absence: Gap, due_indices: NumericArray) -> bool:
    """Whether an ongoing `absence` has outlasted a holiday while teaching continued.

    The evidence is work that fell due after its first week or, without due dates, the other students' usual activity.
    """
    today = activity.today_index
    days = activity.get_days_between(absence.start_index, today)
    if absence.end_index < today or len(days) <= MAX_ABSENCE_DAYS:
        return False
    if len(due_indices):
        return bool(((due_indices >= days[DAYS_PER_WEEK]) & (due_indices < today)).any())
    counts = activity.has_events[~absence.student_mask].sum(axis=0)
    expected_total = activity.compute_expected_total(counts, absence.start_index, today)
    return bool(counts[days].sum() > PAUSE_END_RATIO * expected_total)


def detect_mass_absences(activity: ClassActivity) -> Iterator[Gap]:
    """Yields the groups of regular students who stopped on the same day. A gap ends when half of its group is back."""
    days = np.flatnonzero(activity.day_mask)
    starts = np.arange(MIN_BASELINE_DAYS, len(days) - MASS_ABSENCE_DAYS + 1)
    totals = np.pad(activity.has_events[:, days], ((0, 0), (1, 0))).cumsum(axis=1, dtype=np.int16)
    is_regular = totals[:, starts] - totals[:, starts - MIN_BASELINE_DAYS] >= MIN_REGULAR_ACTIVE_DAYS
    is_regular &= totals[:, starts] > totals[:, starts - DAYS_PER_WEEK]
    is_absent = totals[:, starts + MASS_ABSENCE_DAYS] == totals[:, starts]
    absent_counts, regular_counts = (is_regular & is_absent).sum(axis=0), is_regular.sum(axis=0)
    # The same students and weekdays a week earlier: a class that meets twice a week is often absent for days.
    was_absent = totals[:, starts - DAYS_PER_WEEK + MASS_ABSENCE_DAYS] == totals[:, starts - DAYS_PER_WEEK]
    excess = absent_counts - (is_regular & was_absent).sum(axis=0)
    is_onset = (excess >= MIN_ABSENT_STUDENTS) & (excess >= MIN_ABSENT_SHARE * regular_counts)
    is_onset &= regular_counts * 2 > len(totals)
    next_start = 0
    for first in np.flatnonzero(is_onset).tolist():
        if starts[first] < next_start:
            continue
        index = first + int(excess[first : first + MASS_ABSENCE_DAYS].argmax())
        start, group = int(starts[index]), is_regular[:, index] & is_absent[:, index]
        week_ago = start - DAYS_PER_WEEK
        usual_days = (totals[group, week_ago + MASS_ABSENCE_DAYS] - totals[group, week_ago]).mean()
        if usual_days < MIN_LOST_DAYS or not _is_steady(activity.has_events[:, days[:start]].sum(axis=0)):
            continue
        has_ended = (totals[group, start + 1 :] > totals[group, start, None]).mean(axis=0) > 0.5
        end = start + int(has_ended.argmax()) if has_ended.any() else len(days)
        next_start = end if has_ended.any() else start + DAYS_PER_WEEK
        end_index = int(np.append(days, activity.today_index)[end])
        yield Gap("class_away", int(days[start]), end_index, is_absent[:, index])
