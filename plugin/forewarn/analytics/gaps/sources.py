"""Detects one source that stops among several, and activity under accounts that match nobody on the roster."""

from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

from forewarn.analytics.features.calendar import (
    DAYS_PER_WEEK,
    MIN_OUTAGE_STUDENT_DAYS,
    START_INDEX,
    BoolArray,
    NumericArray,
    detect_outages,
)
from forewarn.analytics.gaps.types import BASELINE_WEEKS, ClassActivity, Gap
from forewarn.records import UTC_DATETIME, Records

# A row for each source, account and day with activity, or more. `learner` is null for an unmatched account.
SOURCE_ACTIVITY_SCHEMA = pl.Schema(
    {"source": pl.String(), "account": pl.String(), "learner": pl.String(), "time": UTC_DATETIME}
)

MIN_SOURCE_ACTIVE_SHARE = 0.6  # of the baseline days; a tool that is used only for some assignments has no gaps
MIN_SOURCE_USERS = 4
MIN_OTHER_ACTIVE_DAYS = 6  # of the baseline days, for a student to be observable without the source
MIN_DEPENDENT_SHARE = 0.25  # of the class, for a source that is inferred from the events

MIN_UNMATCHED_ACCOUNTS = 3
MIN_UNMATCHED_GAP_DAYS = 3
MAX_STUDENTS_PER_ACCOUNT, MAX_ACCOUNTS_PER_STUDENT = 3, 2


def find_unmatched_activity(records: Records) -> pl.DataFrame:
    """The imported events of keys that are not on the roster, in SOURCE_ACTIVITY_SCHEMA."""
    events = records.events["learner", "time"].filter(~pl.col("learner").is_in(records.roster["learner"].implode()))
    no_value = pl.lit(None, pl.String)
    return events.select(source=no_value, account="learner", learner=no_value, time="time")


def infer_source(events: pl.DataFrame) -> pl.Expr:
    """Imported events do not name their source: uses the host of `item` if there are several, or else `kind`."""
    items = events["item"].drop_nulls().unique()
    hosts = items.str.extract(r"^https?://([^/]+)")
    if hosts.drop_nulls().n_unique() > 1:
        return pl.coalesce(pl.col("item").replace_strict(items, hosts, default=None), "kind")
    return pl.col("kind")


def detect_source_gaps(
    activity: ClassActivity, sources: Mapping[str, BoolArray], *, is_inferred: bool
) -> Iterator[Gap]:
    """`sources` maps each name to its student-by-day matrix. A gap covers the students who depend on the source."""
    if len(sources) < 2:
        return
    source_counts = sum(sources.values(), np.zeros(activity.has_events.shape, dtype=np.int16))
    for name, has_events in sources.items():
        counts = has_events.sum(axis=0)
        for start, end in activity.list_runs(detect_outages(counts, activity.day_mask)):
            days = activity.get_days_before(start, BASELINE_WEEKS * DAYS_PER_WEEK)
            if (
                len(days) < DAYS_PER_WEEK
                or (counts[days] > 0).mean() < MIN_SOURCE_ACTIVE_SHARE
                or has_events[:, days].any(axis=1).sum() < MIN_SOURCE_USERS
                or activity.compute_expected_total(counts, start, end) < MIN_OUTAGE_STUDENT_DAYS
                or (is_inferred and counts[start + 1 : end].any())
            ):
                continue
            active_days = activity.has_events[:, days].sum(axis=1)
            other_days = active_days - (has_events[:, days] & (source_counts[:, days] == 1)).sum(axis=1)
            is_dependent = (other_days < active_days) & (other_days < MIN_OTHER_ACTIVE_DAYS)
            is_dependent &= other_days * 3 <= active_days * 2
            if not is_inferred or is_dependent.mean() >= MIN_DEPENDENT_SHARE:
                yield Gap("source_stopped", start, end, is_dependent, {"source": name})


def detect_unmatched_accounts(activity: ClassActivity, accounts: NumericArray, days: NumericArray) -> Iterator[Gap]:
    """Yields a gap if about as many students have been inactive since a block of unmatched accounts appeared.

    `accounts` and `days` are parallel arrays of account indices and the day indices of their activity.
    """
    today = activity.today_index
    is_in_term = (days >= START_INDEX) & (days < today)
    accounts, days = accounts[is_in_term], days[is_in_term]
    recent_start = activity.get_days_before(today, 2 * DAYS_PER_WEEK).min(initial=today)
    first_days = np.full(accounts.max(initial=-1) + 1, today)
    np.minimum.at(first_days, accounts, days)
    first_days = np.sort(first_days[np.unique(accounts[days >= recent_start])])
    class_size, account_count = len(activity.has_events), len(first_days)
    if not _is_block(account_count, class_size):
        return
    # The median ignores staff accounts, which are unmatched from the first day.
    median_day = first_days[account_count // 2]
    start = int(first_days[first_days > median_day - DAYS_PER_WEEK][0])
    is_absent = ~activity.has_events[:, median_day + 1 :].any(axis=1)
    student_count = int(is_absent.sum())
    if (
        today - median_day >= MIN_UNMATCHED_GAP_DAYS
        and _is_block(student_count, class_size)
        and account_count / MAX_ACCOUNTS_PER_STUDENT <= student_count <= account_count * MAX_STUDENTS_PER_ACCOUNT
    ):
        start = 0 if start < START_INDEX + DAYS_PER_WEEK else start
        yield Gap("unmatched_accounts", start, today, is_absent, {"accounts": account_count})


def _is_block(count: int, class_size: int) -> bool:
    """More than the staff, visitors or no-shows that any class has."""
    return count >= max(5, 0.05 * class_size) or count >= max(MIN_UNMATCHED_ACCOUNTS, 0.2 * class_size)
