"""Frequency and recency of each student's activity, relative to the class."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import median_high

import numpy as np
import polars as pl

from forewarn.analytics.features.calendar import DAYS_PER_WEEK, START_INDEX, BoolArray, Cohort, NumericArray
from forewarn.analytics.features.scaling import compute_centered_ranks, divide_or_default

RECENT_WINDOW_DAYS = 14
GAP_WINDOW_DAYS = 56
RARE_INACTIVITY_PROBABILITY = 0.01
MAX_INACTIVE_WEEKS = 4
MAX_SPARSE_DAYS_PER_WEEK = 2
EVENT_KIND_GROUPS = {"forum": ["forum"], "reading": ["reading", "video"], "practice": ["quiz", "homework", "task"]}


class ActivityFeatures:
    """A course's events as student-by-day matrices."""

    def __init__(self, events: pl.DataFrame, submissions: pl.DataFrame, shape: tuple[int, int]) -> None:
        cells = events["row"].to_numpy().astype(np.int64) * shape[1] + events["day_index"].to_numpy()
        count = pl.col("count")
        kind_counts = {name: count * pl.col("kind").is_in(kinds) for name, kinds in EVENT_KIND_GROUPS.items()}
        totals = {
            column.name: np.bincount(cells, column.to_numpy(), shape[0] * shape[1]).reshape(shape).clip(0)
            for column in events.select(clicks=count, **kind_counts)
        }
        self.has_events = np.zeros(shape, dtype=bool)
        self.has_events.flat[cells] = True
        self.active = self.has_events.copy()
        self.active[submissions["row"].to_numpy(), submissions["day_index"].to_numpy()] = True
        self._event_counts = totals["clicks"].astype(np.float32)
        self.first_active_index = np.where(self.active.any(axis=1), self.active.argmax(axis=1), shape[1])
        # The square root stops one busy day from outweighing a steady week. Rounding to integers keeps ties exact.
        self._scaled_counts = {name: np.round(8 * np.sqrt(total)).astype(np.float32) for name, total in totals.items()}

    def compute_features(self, cohort: Cohort, is_finished: BoolArray) -> dict[str, NumericArray]:
        """`is_finished` marks the students of whom no more activity is expected."""
        active = self.active[cohort.roster_indices, : cohort.today_index]
        days = np.arange(cohort.today_index)
        excluded = cohort.gap_mask & ~active
        if is_finished.any():
            excluded[is_finished] |= days > (active[is_finished] * days).max(axis=1, keepdims=True, initial=0)
        recent_days = np.flatnonzero(cohort.valid_day_mask)[-2 * RECENT_WINDOW_DAYS :]
        is_observed = ~excluded[:, recent_days].any(axis=1) & ~is_finished
        columns = _count_active_days(cohort, active, is_observed) | self._count_events(cohort, active, excluded)
        if cohort.is_self_paced:
            # Rates over each student's own days are comparable, so the class is one group and needs no loop.
            excluded |= days < cohort.start_indices[:, None]
            cohort = replace(cohort, start_indices=np.zeros_like(cohort.start_indices))
        columns |= self._compute_frequency_features(cohort, active, excluded)
        columns |= _compute_inactivity_features(cohort, active, excluded)
        if cohort.known_cells.any() and cohort.valid_day_mask.sum() < DAYS_PER_WEEK:
            columns |= _estimate_class_activity(columns["silent_days"])
        return columns

    def _count_events(self, cohort: Cohort, active: BoolArray, excluded: BoolArray) -> dict[str, NumericArray]:
        """Totals for reason messages. The class's total is zero for a student whose days differ from the class's.

        Where only active days are known, the class's total is of those instead of events.
        """
        counts = self._event_counts[cohort.roster_indices, : cohort.today_index]
        is_comparable = (cohort.start_indices == 0) & ~excluded.any(axis=1) & (not cohort.is_self_paced)
        class_totals = counts[:, : cohort.settled_index].sum(axis=1, dtype=np.int64)
        day_counts, has_counts = active[:, cohort.valid_day_mask].sum(axis=1), cohort.activity_detail != "active_days"
        return {
            "event_count": counts.sum(axis=1, dtype=np.int64),
            "class_events": is_comparable * has_counts * int(np.median(class_totals)),
            "active_day_count": day_counts,
            "class_active_days": is_comparable * (not has_counts) * int(np.median(day_counts)),
        }

    def _compute_frequency_features(
        self, cohort: Cohort, active: BoolArray, excluded: BoolArray
    ) -> dict[str, NumericArray]:
        cells = cohort.roster_indices, slice(cohort.today_index)
        counts = {name: matrix[cells] for name, matrix in self._scaled_counts.items()}
        fast_decay = cohort.compute_decay_weights(7)
        fast, slow = (_ClassScaler(cohort, decay, excluded) for decay in (fast_decay, cohort.compute_decay_weights(21)))
        is_settled = (np.arange(cohort.today_index) < cohort.settled_index) & ~cohort.unobserved_mask
        total = _ClassScaler(cohort, 1.0 * is_settled, excluded)
        discount = _compute_unobserved_decay(cohort, active)
        columns = {
            "regularity": fast.scale_totals(active * discount, as_rank=False),
            "long_regularity": slow.scale_totals(active * discount, as_rank=False),
            "total_rank": total.scale_totals(counts["clicks"]),
            "active_share": 2 * fast.center_totals(active * discount) / (fast_decay[START_INDEX:].sum() + 3),
            "clicks_rank": fast.scale_totals(counts["clicks"] * discount),
            **{f"{kind}_rank": fast.scale_totals(counts[kind] * discount) for kind in EVENT_KIND_GROUPS},
        }
        # Smoothed towards one active day in three, so that the first days of term have little influence.
        term_weights = fast_decay[START_INDEX:]
        daily_rates = divide_or_default(active.sum(axis=0), (~excluded).sum(axis=0))[START_INDEX:]
        class_rate = np.log((daily_rates @ term_weights + 0.35) / (term_weights.sum() + 1))
        return columns | {"class_rate": np.full(len(active), class_rate + 1 if daily_rates.any() else 0)}


class _ClassScaler:
    """Compares weighted totals within the class. `excluded` days are imputed at the student's rate on the others."""

    def __init__(self, cohort: Cohort, weights: NumericArray, excluded: BoolArray) -> None:
        self._cohort, self._weights = cohort, weights
        self._groups = []
        rows = np.flatnonzero(excluded.any(axis=1))
        for start, group in cohort.group_by_start_index():
            coverage = np.ones(len(excluded))
            coverage[rows] -= divide_or_default(excluded[rows, start:] @ weights[start:], weights[start:].sum())
            self._groups.append((start, group, coverage))

    def scale_totals(self, matrix: NumericArray, *, as_rank: bool = True) -> NumericArray:
        """Centered ranks or, without `as_rank`, log ratios to the class mean. Zero for a student with no days."""
        result = np.zeros(len(matrix))
        for group, totals, peers in self._iter_totals(matrix):
            if as_rank:
                result[group] = compute_centered_ranks(totals, peers)
            else:
                result[group] = np.log((totals + 0.25) / (peers.mean() + 0.25))
        return result

    def center_totals(self, matrix: NumericArray) -> NumericArray:
        """Differences from the class mean. Zero for a student with no days."""
        result = np.zeros(len(matrix))
        for group, totals, peers in self._iter_totals(matrix):
            result[group] = totals - peers.mean()
        return result

    def _iter_totals(self, matrix: NumericArray) -> Iterator[tuple[BoolArray, NumericArray, NumericArray]]:
        """Yields each start day's student mask, those students' totals, and their peers' totals over the same days."""
        for start, members, coverage in self._groups:
            if (group := members & (coverage > 0)).any():
                totals = divide_or_default(matrix[:, start:] @ self._weights[start:], coverage)
                yield group, totals[group], totals[(self._cohort.start_indices <= start) & (coverage > 0)]


def _compute_unobserved_decay(cohort: Cohort, active: BoolArray) -> NumericArray:
    """Student by day. Unobserved days have no weight, but those of known inactivity age the student's earlier days."""
    if not cohort.known_cells.any():
        return np.ones(1, dtype=bool)
    later_counts = np.cumsum((cohort.known_cells & ~active)[:, ::-1], axis=1)[:, ::-1]
    return np.asarray(np.round(64 * 0.5 ** (later_counts / DAYS_PER_WEEK)) / 64)


def _compute_inactivity_features(cohort: Cohort, active: BoolArray, excluded: BoolArray) -> dict[str, NumericArray]:
    days_since = cohort.valid_days_since
    counted_days_since = days_since + np.append(np.cumsum(cohort.known_cells.any(axis=0)[::-1])[::-1], 0)
    is_own_day = ~excluded & (np.arange(cohort.today_index) >= cohort.start_indices[:, None])
    is_counted = (cohort.valid_day_mask | cohort.known_cells) & is_own_day
    elapsed = np.pad(is_counted, ((0, 0), (1, 0))).cumsum(axis=1, dtype=np.int16)
    padded_active = np.pad(active, ((0, 0), (1, 0)))
    gap_lengths = elapsed - np.maximum.accumulate(padded_active * elapsed, axis=1)
    max_gaps = gap_lengths[:, days_since <= GAP_WINDOW_DAYS].max(axis=1).astype(np.int64)
    current_gaps, has_days = gap_lengths[:, -1].astype(np.int64), is_counted.any(axis=1)
    gap_rank = np.zeros(len(active))
    for start, members in cohort.group_by_start_index():
        group, peers = members & has_days, (cohort.start_indices <= start) & has_days
        peer_gaps = np.minimum(max_gaps[peers], counted_days_since[start])
        gap_rank[group] = compute_centered_ranks(max_gaps[group], peer_gaps)
    ever_active = active.any(axis=1)
    inactive_dates = np.where(ever_active, padded_active[:, ::-1].argmax(axis=1), cohort.today_index)
    return {
        "silence": np.log1p(current_gaps) / 3,
        "gap_rank": gap_rank,
        "silent_days": current_gaps,
        "silent_dates": np.minimum(inactive_dates, cohort.today_index - np.maximum(cohort.start_indices, START_INDEX)),
        "ever_active": ever_active,
        "own_days": (cohort.valid_day_mask & is_own_day).sum(axis=1),
    }


def _count_active_days(cohort: Cohort, active: BoolArray, is_observed: BoolArray) -> dict[str, NumericArray]:
    """Unscaled statistics for reason messages. They are complete only for the students in `is_observed`."""
    in_term = active[:, cohort.valid_day_mask]
    recent = in_term[:, -RECENT_WINDOW_DAYS:].sum(axis=1)
    lately_active_count = in_term[is_observed, -DAYS_PER_WEEK:].any(axis=1).sum()
    return {
        "is_observed": is_observed,
        "recent_days": recent,
        "earlier_days": in_term[:, -2 * RECENT_WINDOW_DAYS : -RECENT_WINDOW_DAYS].sum(axis=1),
        "class_recent_days": np.full(len(active), int(np.median(recent))),
        "window": np.full(len(active), min(in_term.shape[1], RECENT_WINDOW_DAYS)),
        "class_lately": np.full(len(active), lately_active_count / max(int(is_observed.sum()), 1)),
        "rare_inactive_weeks": np.full(len(active), _compute_rare_inactive_weeks(in_term[is_observed])),
        "class_this_week": np.full(len(active), active[:, -DAYS_PER_WEEK:].any(axis=1).mean()),
    }


def _estimate_class_activity(inactive_days: NumericArray) -> dict[str, NumericArray]:
    """Until a week has been polled, the times since each student's last access describe the class."""
    week_counts = np.bincount(inactive_days // DAYS_PER_WEEK, minlength=2)
    rare_weeks = _count_weeks_until_rare(week_counts[1] / (week_counts[:2].sum() + 1))
    return {
        "class_lately": np.full(len(inactive_days), week_counts[0] / len(inactive_days)),
        "rare_inactive_weeks": np.full(len(inactive_days), rare_weeks),
    }


def _compute_rare_inactive_weeks(active: BoolArray) -> float:
    """The number of consecutive inactive weeks that is rare in this class, from the rate of one inactive week."""
    week_count = min(max(active.shape[1] // DAYS_PER_WEEK, 1), MAX_INACTIVE_WEEKS + 1)
    recent = np.pad(active, ((0, 0), (DAYS_PER_WEEK, 0)))[:, -week_count * DAYS_PER_WEEK :]
    day_counts = recent.reshape(len(active), week_count, DAYS_PER_WEEK).sum(axis=2)
    is_active = day_counts > 0
    if not is_active.any() or np.median(day_counts[is_active]) > MAX_SPARSE_DAYS_PER_WEEK:
        return 1  # where students are active on most days, many inactive weeks mean many dropouts
    if week_count == 1:
        rate = float((~is_active).mean())
    else:
        # Among the students who were active in the week before, so that earlier dropouts do not raise the rate.
        rates = (is_active[:, :-1] & ~is_active[:, 1:]).sum(axis=0) / (is_active[:, :-1].sum(axis=0) + 1)
        rate = median_high(rates.tolist())  # a week with a due date is not typical
    return _count_weeks_until_rare(rate)


def _count_weeks_until_rare(rate: float) -> float:
    """`rate` is the probability of one inactive week."""
    weeks_until_rare = np.log(RARE_INACTIVITY_PROBABILITY) / np.log(max(rate, RARE_INACTIVITY_PROBABILITY))
    return float(min(weeks_until_rare, MAX_INACTIVE_WEEKS))
