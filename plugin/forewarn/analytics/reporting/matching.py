"""Risk-set matching: each first contact is compared with classmates who were in the same state at that moment.

| Bias | Remedy |
|---|---|
| Regression to the mean | Controls have the same level, similar risks and an equally long inactivity |
| Staff choose the top of the list | A caliper on both risks; a student with no control inside it is omitted |
| Immortal time | The clock of both arms starts at the contact, and both must be enrolled then |
| Controls who are contacted later | They stay: omitting them would keep only those who recovered |
| Activity between the run and the contact | Matched exactly, up to the time of the contact |
| Incomplete follow-up, and data gaps | The activity outcome is unknown unless its whole window was observed |
"""

from collections.abc import Iterator

import numpy as np
import polars as pl

from forewarn.analytics.features.calendar import NumericArray
from forewarn.analytics.reporting.history import CourseHistory

FOLLOW_UP_DAYS = 7  # teaching days, from the day after the contact
MAX_RUN_AGE_DAYS = 7
MAX_CONTROL_COUNT = 4
CALIPER_LOG_ODDS = 0.75
INACTIVITY_STRATA = (1, 3, 7, 14)  # lower bounds, in observed days since the last action
LOOKBACK_DAYS = (3, 7, 14, 28)
RISK_LIMIT = 0.002  # bounds the log-odds

_RISK_COVARIATES = ("performance", "engagement", "need")
COVARIATES = (*_RISK_COVARIATES, "inactivity", *(f"active_{days}" for days in LOOKBACK_DAYS), "active_ever")
MATCH_SCHEMA = pl.Schema(
    {
        **dict.fromkeys(("match", "person_id", "is_contacted", "stratum"), pl.Int64()),
        **dict.fromkeys(("active", "passed", "contacted_in_window", "contacted_in_course", *COVARIATES), pl.Float64()),
    }
)


def match_contacts(history: CourseHistory) -> pl.DataFrame:
    """A row of MATCH_SCHEMA for each matched contact and each of its controls. An unknown outcome is null."""
    days = np.unique(np.floor(history.contact_times))
    days = days[(days >= 0) & (days < len(history.activity.teaching_mask))].astype(int)
    blocks = [np.empty((0, len(MATCH_SCHEMA))), *(block for day in days for block in _match_day(history, day))]
    columns = dict(zip(MATCH_SCHEMA, np.concatenate(blocks).T, strict=True))
    return pl.DataFrame(columns, nan_to_null=True).cast(MATCH_SCHEMA)


def _match_day(history: CourseHistory, day: int) -> Iterator[NumericArray]:
    run_index = int(np.searchsorted(history.run_days, day, "right")) - 1
    if run_index < 0 or day - (run_day := history.run_days[run_index]) >= MAX_RUN_AGE_DAYS:
        return
    rows = np.flatnonzero((history.levels[:, run_index] > 0) & (history.contact_times >= day))
    action_times, contact_times = history.activity.first_action_times[rows], history.contact_times[rows]
    inactive_days, covariates = _compute_covariates(history, rows, day, run_index)
    was_active, window_end = _compute_follow_up(history, rows, day)
    values = np.column_stack(
        [was_active, history.passed[rows], contact_times < window_end, np.isfinite(contact_times), covariates]
    )
    # Students whose recent data is missing are compared only with each other.
    unobserved_counts = (~history.activity.is_observed[rows, max(day - FOLLOW_UP_DAYS, 0) : day]).sum(axis=1)
    has_acted_since_run = np.isfinite(action_times[:, run_day:day]).any(axis=1)
    exact_values = np.column_stack([history.levels[rows, run_index], has_acted_since_run, unobserved_counts])
    inactivity_strata = np.digitize(inactive_days, INACTIVITY_STRATA) + 1
    for index in np.flatnonzero(contact_times < day + 1):
        time = contact_times[index]
        strata = np.where(action_times[:, day] < time, 0, inactivity_strata)
        is_enrolled, offsets = history.leave_times[rows] > time, covariates - covariates[index]
        is_eligible = is_enrolled & (contact_times >= day + 1) & (strata == strata[index])
        is_eligible &= (exact_values == exact_values[index]).all(axis=1)
        is_eligible &= (np.abs(offsets[:, : len(_RISK_COVARIATES)]) <= CALIPER_LOG_ODDS).all(axis=1)
        if is_enrolled[index] and len(candidates := np.flatnonzero(is_eligible)):
            distances = np.square(offsets[candidates]).sum(axis=1)
            # Ties are all kept, since breaking them by row would reuse the same few students.
            controls = candidates[distances <= np.sort(distances)[:MAX_CONTROL_COUNT][-1]]
            members = np.append(index, controls)
            keys = np.full(len(members), rows[index]), history.person_ids[rows[members]], members == index
            yield np.column_stack([*keys, strata[members], values[members]])


def _compute_covariates(
    history: CourseHistory, rows: NumericArray, day: int, run_index: int
) -> tuple[NumericArray, NumericArray]:
    """Returns the days of inactivity before `day`, and COVARIATES on scales that make their distances comparable."""
    risks = history.risks[rows, run_index]
    risks = np.column_stack([risks, 1 - (1 - risks).prod(axis=1)]).clip(RISK_LIMIT, 1 - RISK_LIMIT)
    is_active = np.isfinite(history.activity.first_action_times[rows, :day])[:, ::-1]
    inactive_days = ((is_active.cumsum(axis=1) == 0) & history.activity.is_observed[rows, :day][:, ::-1]).sum(axis=1)
    active_counts = [np.sqrt(is_active[:, :days].sum(axis=1)) / 2 for days in (*LOOKBACK_DAYS, day)]
    return inactive_days, np.column_stack([np.log(risks / (1 - risks)), np.log1p(inactive_days), *active_counts])


def _compute_follow_up(history: CourseHistory, rows: NumericArray, day: int) -> tuple[NumericArray, float]:
    """Returns whether each student acted in the window after `day`, or NaN if unknown, and the window's end."""
    activity = history.activity
    window = day + 1 + np.flatnonzero(activity.teaching_mask[day + 1 :])[:FOLLOW_UP_DAYS]
    if len(window) < FOLLOW_UP_DAYS:
        return np.full(len(rows), np.nan), np.inf
    was_active = np.isfinite(activity.first_action_times[rows, day + 1 : window[-1] + 1]).any(axis=1)
    return np.where(activity.is_observed[np.ix_(rows, window)].all(axis=1), was_active, np.nan), int(window[-1]) + 1
