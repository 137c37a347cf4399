"""Features of how closely each student follows the materials that the class opens."""

from typing import NamedTuple

import numpy as np
import polars as pl

from forewarn.analytics.features.calendar import START_INDEX, BoolArray, Cohort, NumericArray
from forewarn.analytics.features.scaling import compute_centered_ranks, divide_or_default

MAX_ITEMS = 400  # the items with the most openers; the rest add little signal at a high cost
LATE_VIEW_DAYS = 3  # teaching days after the class's median; someone who studies at weekends is not late
STUDY_PATTERN_RIDGE_PENALTY = 300


class CoreItems(NamedTuple):
    """The items that most of the class has opened, in the order in which it opened them."""

    keys: pl.Series
    is_expected: BoolArray  # student by item; false if the class opened the item before the student started
    is_opened: BoolArray


class MaterialFeatures:
    """The distinct (day, item, student) triples of a course's events, sorted by day."""

    def __init__(self, events: pl.DataFrame, roster_size: int) -> None:
        items = pl.Enum(events["item"].drop_nulls().unique().sort())
        self._item_keys = items.categories
        pair = pl.col("item").cast(items).to_physical().cast(pl.Int64) * roster_size + pl.col("row")
        # One integer key per triple sorts far faster than three columns.
        pair_count = max(len(items.categories) * roster_size, 1)
        keys = events.select(pl.col("day_index") * pair_count + pair).to_series()
        keys = keys.drop_nulls().sort().unique(maintain_order=True)
        self._roster_size, self._day_indices = roster_size, (keys // pair_count).to_numpy()
        self._is_first_view = (keys % pair_count).is_first_distinct().to_numpy()
        self._item_indices, self._roster_indices = np.divmod(keys.to_numpy() % pair_count, max(roster_size, 1))

    def compute_features(self, cohort: Cohort, points_rank: NumericArray) -> dict[str, NumericArray]:
        items, first_day, views = self._build_view_matrices(cohort)
        size, is_open = len(cohort.roster_indices), first_day >= 0
        openers = is_open.sum(axis=0)
        mean_day = divide_or_default((first_day * is_open).sum(axis=0), openers)
        # Items opened during a break or an outage get zero weight.
        recency = (cohort.compute_decay_weights(7)[first_day] * is_open).sum(axis=0) if cohort.today_index else openers
        delay = (first_day - mean_day.round(1)).clip(-START_INDEX, START_INDEX) * is_open
        order = rank_first_views(first_day, cohort.today_index)
        item_weights = np.round(4096 * 0.5 ** (cohort.valid_days_since[mean_day.round().astype(int)] / 7))
        names = ("current_rank", "delay_rank", "revisit_rank", "early_rank")
        columns: dict[str, NumericArray] = {name: np.zeros(size) for name in names}
        for start, group in cohort.group_by_start_index():
            in_window, peers = mean_day >= start, cohort.start_indices <= start
            measures = {
                "current_rank": is_open @ (recency * in_window),
                "delay_rank": delay @ (openers * in_window) / (is_open @ (openers * in_window) + size),
                "early_rank": -order @ (item_weights * in_window),
                "revisit_rank": views @ in_window / (is_open @ (1.0 * in_window) + 3),
            }
            for name, values in measures.items():
                columns[name][group] = compute_centered_ranks(values[group].round(6), values[peers].round(6))
        core = self._select_core_items(cohort, items, first_day)
        columns["core_items"] = core.is_expected.sum(axis=1)
        columns["core_opened"] = (core.is_expected & core.is_opened).sum(axis=1)
        view_day = np.where(is_open, first_day, cohort.settled_index)
        valid_days_since = cohort.valid_days_since
        median_day = np.ceil(np.median(view_day, axis=0)).astype(int)
        is_late = valid_days_since[median_day] - valid_days_since[view_day] >= LATE_VIEW_DAYS
        columns["core_late"] = (is_late & (openers > size / 2) & (mean_day >= cohort.start_indices[:, None])).sum(
            axis=1
        )
        on_time = cohort.start_indices == 0
        return columns | {"study_pattern": _compute_study_pattern(views, points_rank, on_time)}

    def find_core_items(self, cohort: Cohort) -> CoreItems:
        """The items behind the features `core_items` and `core_opened`."""
        items, first_day, _ = self._build_view_matrices(cohort)
        return self._select_core_items(cohort, items, first_day)

    def _select_core_items(self, cohort: Cohort, items: NumericArray, first_day: NumericArray) -> CoreItems:
        is_open = first_day >= 0
        mean_day = divide_or_default((first_day * is_open).sum(axis=0), is_open.sum(axis=0))
        columns = np.flatnonzero(is_open.sum(axis=0) > len(is_open) / 2)
        columns = columns[np.argsort(mean_day[columns], kind="stable")]
        # `first_day` omits the views during a current break or outage, but those items have been opened.
        item_columns = np.full(len(self._item_keys), len(columns))
        item_columns[items[columns]] = np.arange(len(columns))
        views = np.flatnonzero(self._is_first_view[: np.searchsorted(self._day_indices, cohort.today_index)])
        is_opened = np.zeros((self._roster_size, len(columns) + 1), dtype=bool)
        is_opened[self._roster_indices[views], item_columns[self._item_indices[views]]] = True
        is_expected = mean_day[columns] >= cohort.start_indices[:, None]
        return CoreItems(self._item_keys[items[columns]], is_expected, is_opened[cohort.roster_indices, :-1])

    def _build_view_matrices(self, cohort: Cohort) -> tuple[NumericArray, NumericArray, NumericArray]:
        """Item indices, and student-by-item matrices: the first view's day index (or -1), and log1p of the days viewed.

        Views after the last valid day are ignored, so the matrices are constant during a break or an outage.
        """
        size = len(cohort.roster_indices)
        cohort_indices = np.full(self._roster_size, -1)
        cohort_indices[cohort.roster_indices] = np.arange(size)
        rows = cohort_indices[self._roster_indices[: np.searchsorted(self._day_indices, cohort.settled_index)]]
        selected = np.flatnonzero(rows >= 0)
        openers = np.bincount(self._item_indices[selected[self._is_first_view[selected]]])
        items = np.argsort(-openers, kind="stable")[: min(MAX_ITEMS, np.count_nonzero(openers))]
        item_columns = np.full(len(openers), -1)
        item_columns[items] = np.arange(len(items))
        selected = selected[item_columns[self._item_indices[selected]] >= 0]
        cells = rows[selected] * len(items) + item_columns[self._item_indices[selected]]
        is_first = self._is_first_view[selected]
        first_day = np.full(size * len(items), -1)
        first_day[cells[is_first]] = self._day_indices[selected[is_first]]
        views = np.log1p(np.bincount(cells, minlength=len(first_day)))
        return items, first_day.reshape(size, len(items)), views.reshape(size, len(items))


def rank_first_views(first_day: NumericArray, today_index: int) -> NumericArray:
    """For each student and item, the classmates who opened it earlier less those who opened it later or never."""
    student_count, item_count = first_day.shape
    cells = np.where(first_day >= 0, first_day, today_index) + np.arange(item_count) * (today_index + 1)
    counts = np.bincount(cells.ravel(), minlength=item_count * (today_index + 1)).reshape(item_count, today_index + 1)
    return np.asarray((2.0 * counts.cumsum(axis=1) - counts - student_count).ravel()[cells])


def _compute_study_pattern(views: NumericArray, points_rank: NumericArray, on_time: BoolArray) -> NumericArray:
    """Leave-one-out ridge regression of `points_rank` on `views`, among the `on_time` students. Zero for the rest."""
    pattern = np.zeros(len(views))
    if on_time.sum() > 1 and points_rank.any():
        design = views[on_time] - views[on_time].mean(axis=0)
        points = points_rank[on_time] - points_rank[on_time].mean()
        solved = design @ np.linalg.inv(design.T @ design + STUDY_PATTERN_RIDGE_PENALTY * np.eye(design.shape[1]))
        leverage = (solved * design).sum(axis=1)
        pattern[on_time] = 3 * (solved @ (points @ design) - leverage * points) / (1 - leverage)
    return pattern
