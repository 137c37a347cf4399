"""What the polls of an LMS's last access times establish about each student and day."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from forewarn.analytics.features.calendar import DAYS_PER_WEEK, BoolArray, CourseCalendar, NumericArray
from forewarn.analytics.gaps.types import ClassActivity, Gap
from forewarn.analytics.status.types import NEVER_INDEX
from forewarn.analytics.types import ActivityDetail
from forewarn.pulled_events import MAX_COARSE_SHARE, PAGE_VIEWS_ACTION, PULLED_ACTIONS
from forewarn.records import Records

UNOBSERVED_CODE = "unobserved"

# A day's unknown students are its more active ones, so above this share the others do not represent the class.
MAX_UNKNOWN_SHARE = 0.1
MIN_SOURCE_STUDENT_SHARE = 0.5  # a source with fewer of the active students does not replace the polls
MIN_COARSE_DAYS = 3  # student-days in one week


@dataclass(frozen=True)
class CoverageReport:
    unknown_cells: BoolArray  # student by day: neither activity nor inactivity is established
    unobserved_mask: BoolArray  # the days that were not polled, or that have too many `unknown_cells`
    polled_mask: BoolArray  # the days that the polls cover without any other source
    lapse_days: int  # the number of days since the last poll that no other source covers
    detail: ActivityDetail

    def list_student_gaps(self) -> Iterator[Gap]:
        """Yields the runs of `unknown_cells` on the days that are observed for the class."""
        cells = self.unknown_cells & ~self.unobserved_mask
        rows, edges = np.nonzero(np.diff(cells, axis=1, prepend=False, append=False))
        runs = edges.reshape(-1, 2)
        for run in np.unique(runs, axis=0):
            members = np.isin(np.arange(len(cells)), rows[::2][(runs == run).all(axis=1)])
            yield Gap(UNOBSERVED_CODE, int(run[0]), int(run[1]), members)

    def detect_pauses(self, activity: ClassActivity) -> Iterator[Gap]:
        """Yields a gap where the poll after unobserved days found most of the class inactive for a week or longer.

        Those days have no baseline, so the detectors of `absences` cannot find such a pause.
        """
        is_uncertain = activity.has_events | self.unknown_cells
        participants = is_uncertain[is_uncertain.any(axis=1)]
        for first, last in activity.list_runs(self.unobserved_mask) if len(participants) else ():
            is_seen_later = np.logical_or.accumulate(participants[:, first:last][:, ::-1], axis=1)
            start = last - int((is_seen_later.mean(axis=0) < 0.5).sum())
            if len(activity.get_days_between(start, last)) >= DAYS_PER_WEEK:
                is_back = np.logical_or.accumulate(participants[:, start:], axis=1).mean(axis=0) >= 0.5
                yield Gap("class_away", start, start + int((~is_back).sum()), np.ones(len(is_uncertain), dtype=bool))


class PollCoverage:
    def __init__(self, calendar: CourseCalendar, records: Records, roster: pl.DataFrame) -> None:
        """`roster` has `row`, the roster index. `records.events` must be within the calendar."""
        to_index, self._shape = calendar.build_day_index, (len(roster), calendar.day_count)
        self._has_polls = bool(len(records.unobserved))
        self._is_pulled = self._has_polls or records.events["action"].is_in(PULLED_ACTIONS).any()
        if not self._is_pulled:
            return
        # A student whom no poll has listed is unobserved throughout.
        intervals = roster.select("learner", "row").join(records.unobserved, "learner", "left")
        self._intervals = intervals.select(
            "row",
            polled=to_index("polled").fill_null(0),
            start=to_index("start").fill_null(0).clip(0),
            end=to_index("end").fill_null(NEVER_INDEX),
            is_empty=(pl.col("end") <= pl.col("start")).fill_null(False),
        )
        days = np.arange(calendar.day_count)
        self._is_enrolled = (roster.select(to_index("joined").fill_null(0)).to_numpy() <= days) & (
            days <= roster.select(to_index("left").fill_null(NEVER_INDEX)).to_numpy()
        )
        events = records.events.select("learner", "action", day=to_index("time")).unique()
        events = events.join(roster.select("learner", "row"), "learner")
        self._has_details = self._build_event_matrix(events.filter(~pl.col("action").is_in(PULLED_ACTIONS)))
        self._has_counts = self._has_details | self._build_event_matrix(events.filter(action=PAGE_VIEWS_ACTION))

    def build_report(self, has_events: BoolArray, rows: NumericArray) -> CoverageReport:
        """`has_events` has the students at roster indices `rows`, and the days before the as-of date."""
        today = has_events.shape[1]
        no_days = np.zeros(today, dtype=bool)
        if not self._is_pulled or not len(rows):
            return CoverageReport(np.zeros_like(has_events), no_days, no_days, 0, "events")
        if not self._has_polls:
            detail = self._get_detail(has_events, rows, no_days)
            return CoverageReport(np.zeros_like(has_events), no_days, no_days, 0, detail)
        is_enrolled = self._is_enrolled[rows, :today]

        def mask_intervals(intervals: pl.DataFrame, last: pl.Expr) -> BoolArray:
            return np.asarray(self._build_interval_matrix(intervals.with_columns(end=last))[rows, :today] & is_enrolled)

        def exceeds_share(cells: BoolArray, share: float) -> BoolArray:
            return np.asarray(cells.sum(axis=0) > share * is_enrolled.sum(axis=0))

        # What a poll after the as-of date established was not known on that date.
        is_open = (pl.col("polled") > today) | (pl.col("end") == NEVER_INDEX)
        open_cells = mask_intervals(self._intervals.filter(is_open), pl.lit(NEVER_INDEX))
        closed = self._intervals.filter(~is_open)
        overwritten_cells = mask_intervals(closed.filter(~pl.col("is_empty")), pl.col("end")) & ~has_events
        lapse_mask = exceeds_share(open_cells, 0.5)
        unobserved_mask = lapse_mask | exceeds_share(mask_intervals(closed, pl.col("polled") - 2), 0.5)
        unobserved_mask |= exceeds_share(overwritten_cells, MAX_UNKNOWN_SHARE) & (overwritten_cells.sum(axis=0) > 1)
        polled_mask, is_uncovered = ~unobserved_mask, ~self._mask_source_days(has_events, rows)
        unobserved_mask &= is_uncovered
        lapse_days = int(np.logical_and.accumulate((lapse_mask & is_uncovered)[::-1]).sum())
        detail = self._get_detail(has_events, rows, unobserved_mask)
        unknown_cells = (open_cells | overwritten_cells) & ~has_events & is_uncovered
        return CoverageReport(unknown_cells, unobserved_mask, polled_mask, lapse_days, detail)

    def _mask_source_days(self, has_events: BoolArray, rows: NumericArray) -> BoolArray:
        """Masks the periods in which statements or a log had events at most a week apart, for most of the class."""
        has_details = self._has_details[rows, : has_events.shape[1]]
        mask, days = np.zeros(has_events.shape[1], dtype=bool), np.flatnonzero(has_details.any(axis=0))
        for period in np.split(days, np.flatnonzero(np.diff(days) > DAYS_PER_WEEK) + 1) if len(days) else ():
            student_count = has_details[:, period].any(axis=1).sum()
            mask[period[0] : period[-1] + 1] = student_count >= MIN_SOURCE_STUDENT_SHARE * has_events.any(axis=1).sum()
        return mask

    def _get_detail(self, has_events: BoolArray, rows: NumericArray, unobserved_mask: BoolArray) -> ActivityDetail:
        """The least detailed kind of record that has a considerable share of some week's activity."""
        observed = has_events & ~unobserved_mask
        active = observed if observed.any() else has_events
        weeks = np.arange(has_events.shape[1]) // DAYS_PER_WEEK
        totals = np.bincount(weeks, active.sum(axis=0))

        def is_often_absent(matrix: BoolArray) -> bool:
            counts = np.bincount(weeks, (active & ~matrix[rows, : len(weeks)]).sum(axis=0))
            return bool(((counts > MAX_COARSE_SHARE * totals) & (counts >= min(MIN_COARSE_DAYS, totals.max()))).any())

        if not active.any() or is_often_absent(self._has_counts):
            return "active_days"
        return "page_views" if is_often_absent(self._has_details) else "events"

    def _build_event_matrix(self, events: pl.DataFrame) -> BoolArray:
        matrix = np.zeros(self._shape, dtype=bool)
        matrix[events["row"].to_numpy(), events["day"].to_numpy()] = True
        return matrix

    def _build_interval_matrix(self, intervals: pl.DataFrame) -> BoolArray:
        """Marks the days from each `start` to its `end`, inclusive."""
        matrix = np.zeros(self._shape, dtype=bool)
        for row, start, end in intervals.filter(pl.col("end") >= pl.col("start"))["row", "start", "end"].iter_rows():
            matrix[row, start : end + 1] = True
        return matrix
