"""Runs every gap detector on one course."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from forewarn.analytics.features.calendar import (
    DAYS_PER_WEEK,
    START_INDEX,
    BoolArray,
    CourseCalendar,
    NumericArray,
    detect_outages,
)
from forewarn.analytics.gaps import absences, sources
from forewarn.analytics.gaps.coverage import CoverageReport, PollCoverage
from forewarn.analytics.gaps.lulls import is_in_lull
from forewarn.analytics.gaps.missing_work import MissingWork
from forewarn.analytics.gaps.sections import detect_section_gaps
from forewarn.analytics.gaps.types import ClassActivity, Gap
from forewarn.analytics.types import Reason
from forewarn.common.staff import split_sections

MAX_SOURCES = 8  # those with the most student-days; each costs a student-by-day matrix


@dataclass(frozen=True)
class GapReport:
    outage_mask: BoolArray  # the days on which the feed was down or almost nobody was active
    coverage: CoverageReport
    valid_day_mask: BoolArray  # the observed teaching days outside outages and `pauses`
    pauses: list[Gap]  # of the whole class
    group_gaps: list[Gap]  # of some students
    is_lull: bool = False  # the ongoing run of `outage_mask` is expected, so the data is up to date

    def is_ongoing(self, gap: Gap) -> bool:
        return not self.valid_day_mask[gap.end_index :].any()

    def build_student_day_mask(self, student_count: int) -> BoolArray:
        mask = np.zeros((student_count, len(self.valid_day_mask)), dtype=bool)
        for gap in self.group_gaps:
            mask[gap.student_mask, gap.start_index : gap.end_index] = True
        return mask

    def build_known_cells(self) -> BoolArray:
        """Student by day: the unobserved days on which the student's own activity or inactivity is established."""
        is_counted = self.coverage.unobserved_mask.copy()
        for pause in self.pauses:
            is_counted[pause.start_index : pause.end_index] = False
        return ~self.coverage.unknown_cells & is_counted


class GapDetector:
    def __init__(
        self,
        calendar: CourseCalendar,
        roster: pl.DataFrame,
        events: pl.DataFrame,
        source_activity: pl.DataFrame,
        due_indices: NumericArray,
        coverage: PollCoverage,
        missing_work: MissingWork,
    ) -> None:
        """`roster` and `events` have `row`, the roster index. `events` and `source_activity` have `day_index`."""
        due_indices = np.unique(due_indices)
        self._calendar, self._due_indices = calendar, due_indices[due_indices >= START_INDEX]
        self._coverage, self._missing_work = coverage, missing_work
        self._shape = len(roster), calendar.day_count
        self._section_rows = defaultdict[str, list[int]](list)
        for row, section in roster.select("row", "section").drop_nulls().iter_rows():
            for name in split_sections(section):
                self._section_rows[name].append(row)
        self._named_sources = self._build_source_matrices(source_activity.join(roster, "learner"))
        self._inferred_sources = self._build_source_matrices(events.with_columns(source=sources.infer_source(events)))
        unmatched = source_activity.filter(pl.col("learner").is_null())
        unmatched = unmatched.select(pl.col("account").rank("dense"), "day_index").cast(pl.Int64).unique()
        self._unmatched_accounts, self._unmatched_days = (column.to_numpy() for column in unmatched)

    def detect_gaps(
        self, has_events: BoolArray, rows: NumericArray, *, is_self_paced: bool, incomplete_index: int | None = None
    ) -> GapReport:
        """`has_events` has the students at roster indices `rows`, and the days before the as-of date.

        The days from `incomplete_index` on have not fully arrived.
        """
        today = has_events.shape[1]
        coverage = self._coverage.build_report(has_events, rows)
        in_term = ClassActivity(has_events, self._calendar.teaching_mask[:today])
        teaching_mask = in_term.day_mask & ~coverage.unobserved_mask
        outage_mask = detect_outages(has_events.sum(axis=0), teaching_mask)
        complete_mask = teaching_mask & (np.arange(today) < (today if incomplete_index is None else incomplete_index))
        activity = ClassActivity(has_events, complete_mask & ~outage_mask)
        if not len(rows):
            return GapReport(outage_mask, coverage, activity.day_mask, [], [])
        gaps = self._drop_dismissed(self._detect_feed_gaps(activity, rows, is_self_paced=is_self_paced))
        # The polls observe the students of a source that has stopped.
        gaps = [
            gap
            for gap in gaps
            if gap.code != "source_stopped" or coverage.polled_mask[gap.start_index : gap.end_index].mean() <= 0.5
        ]
        pauses: list[Gap] = []
        valid_day_mask = activity.day_mask.copy()
        if not is_self_paced:  # its students finish on their own days
            # Students whose inactivity is already explained must not make the class look absent.
            explained_mask = GapReport(outage_mask, coverage, valid_day_mask, [], gaps).build_student_day_mask(
                len(rows)
            )
            unexplained = has_events & ~explained_mask.any(axis=1, keepdims=True)
            pauses, mass_absences = self._detect_absences(unexplained, rows, complete_mask, activity.day_mask)
            pauses += self._drop_dismissed(coverage.detect_pauses(in_term))
            for pause in pauses:
                valid_day_mask[pause.start_index : pause.end_index] = False
            gaps += mass_absences
        gaps += coverage.list_student_gaps()
        is_lull = is_in_lull(ClassActivity(has_events, teaching_mask), outage_mask, self._due_indices)
        return GapReport(outage_mask, coverage, valid_day_mask, pauses, gaps, is_lull)

    def _detect_absences(
        self, has_events: BoolArray, rows: NumericArray, complete_mask: BoolArray, day_mask: BoolArray
    ) -> tuple[list[Gap], list[Gap]]:
        """The pauses of the whole class and the absences of groups, except those that proved to be a mass dropout."""
        last_due_index = int(self._due_indices.max(initial=-1))
        pauses = self._drop_dismissed(absences.detect_pauses(ClassActivity(has_events, complete_mask), last_due_index))
        activity, mass_absences = ClassActivity(has_events, day_mask), []
        for gap in self._drop_dismissed(absences.detect_mass_absences(activity)):
            if absences.is_mass_dropout(activity, gap, self._due_indices) or self._is_confirmed_absence(
                gap, rows, activity
            ):
                pauses = [pause for pause in pauses if abs(pause.start_index - gap.start_index) > DAYS_PER_WEEK]
            else:
                mass_absences.append(gap)
        return pauses, mass_absences

    def _detect_feed_gaps(self, activity: ClassActivity, rows: NumericArray, *, is_self_paced: bool) -> Iterable[Gap]:
        """The gaps that have a cause in the data's route, most specific cause first."""
        today = activity.today_index
        in_term = ClassActivity(activity.has_events, self._calendar.teaching_mask[:today])
        yield from sources.detect_unmatched_accounts(in_term, self._unmatched_accounts, self._unmatched_days)
        named = {name: matrix[rows, :today] for name, matrix in self._named_sources.items()}
        yield from sources.detect_source_gaps(activity, named, is_inferred=False)
        if not is_self_paced:
            sections = {name: np.isin(rows, members) for name, members in sorted(self._section_rows.items())}
            for gap in detect_section_gaps(activity, sections):
                # A section that never started may not take part in this course's work at all.
                if not gap.start_index or not self._is_confirmed_absence(gap, rows, activity):
                    yield gap
        inferred = {name: matrix[rows, :today] for name, matrix in self._inferred_sources.items()}
        yield from sources.detect_source_gaps(activity, inferred, is_inferred=True)

    def _is_confirmed_absence(self, gap: Gap, rows: NumericArray, activity: ClassActivity) -> bool:
        return self._missing_work.confirms_absence(gap, rows, activity.today_index)

    def _drop_dismissed(self, gaps: Iterable[Gap]) -> list[Gap]:
        course, get_date = self._calendar.course, self._calendar.get_date
        return [
            gap
            for gap in gaps
            if not course.is_gap_dismissed(
                Reason(gap.code, gap.values).gap_key, get_date(max(gap.start_index, START_INDEX))
            )
        ]

    def _build_source_matrices(self, rows: pl.DataFrame) -> dict[str, BoolArray]:
        rows, size = rows["source", "row", "day_index"].drop_nulls(), self._shape[0] * self._shape[1]
        if rows.is_empty():
            return {}
        names = rows["source"].unique().sort()
        # One integer key per source, student and day is deduplicated far faster than three columns.
        index = pl.col("source").cast(pl.Enum(names)).to_physical().cast(pl.Int64)
        keys = rows.select(index * size + pl.col("row").cast(pl.Int64) * self._shape[1] + pl.col("day_index"))
        source_indices, cells = np.divmod(keys.to_series().unique().to_numpy(), size)
        matrices = {}
        for source_index in np.argsort(-np.bincount(source_indices), kind="stable")[:MAX_SOURCES].tolist():
            matrix = matrices[names[source_index]] = np.zeros(self._shape, dtype=bool)
            matrix.flat[cells[source_indices == source_index]] = True
        return matrices
