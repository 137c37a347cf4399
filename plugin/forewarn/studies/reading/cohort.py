"""The students who took a test: their labels, and their reading features as of each day."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from forewarn.analytics.measures import engagement, grades, reading
from forewarn.records import UTC_DATETIME, Records
from forewarn.studies.common import BoolArray, TooLittleDataError
from forewarn.studies.sittings import list_sittings, truncate_to_local_day
from forewarn.study_settings import ReadingTest

TARGETS = ("performance", "engagement")


@dataclass(frozen=True)
class ReadingCohort:
    records: Records
    test_day: date
    students: pl.DataFrame  # learner, percent and engagement_score
    labels: dict[str, BoolArray]  # by target; True is high
    events: pl.DataFrame  # until the end of the test day; `mark` is b before the learner began the test, else a
    ngrams: pl.DataFrame
    materials: tuple[str, ...]

    @property
    def learners(self) -> list[str]:
        return self.students["learner"].to_list()

    @property
    def pretest_ngrams(self) -> pl.DataFrame:
        return self.ngrams.filter(pl.col("gram").str.ends_with("b"))

    def get_cutoff_time(self, day: date) -> datetime:
        """Returns the start of `day`, or the end of the test day, which includes reading just before the test."""
        return self.records.course.get_day_start(day if day < self.test_day else self.test_day + timedelta(days=1))

    def iter_daily_features(self) -> Iterator[tuple[date, grades.FloatArray | None, grades.FloatArray | None]]:
        """Yields (day, cumulative 5-gram counts, cumulative engagement totals); a matrix is None if unchanged."""
        ngrams, events = self.pretest_ngrams.sort("time", maintain_order=True), self.events.filter(mark="b")
        vocabulary = ngrams["gram"].unique(maintain_order=True).to_list()
        rows, columns = _compute_cell_indices(ngrams, self.learners, vocabulary)
        counts = np.zeros((len(self.students), columns.max(initial=-1) + 1), np.float32)
        previous_ngram_end = previous_event_end = -1
        for day in pl.date_range(min(self.records.course.start, self.test_day), self.test_day, eager=True):
            cutoff = self.get_cutoff_time(day)
            ngram_end, event_end = (int((table["time"] < cutoff).sum()) for table in (ngrams, events))
            added = slice(max(previous_ngram_end, 0), ngram_end)
            np.add.at(counts, (rows[added], columns[added]), 1)
            width = columns[:ngram_end].max(initial=-1) + 1
            totals = self._compute_totals(events.head(event_end)) if event_end > previous_event_end else None
            yield day, counts[:, :width].copy() if ngram_end > previous_ngram_end else None, totals
            previous_ngram_end, previous_event_end = ngram_end, event_end

    def _compute_totals(self, events: pl.DataFrame) -> grades.FloatArray:
        records = self.records
        totals = engagement.compute_engagement_totals(self.learners, events, records.course.timezone, records.items)
        return np.array([column.to_numpy() for column in totals[:, 1:]], np.float32).reshape(-1, len(totals)).T


def build_reading_cohort(records: Records, test: ReadingTest) -> ReadingCohort:
    course = records.course
    students = _find_test_takers(records, test)
    if students.is_empty():
        raise TooLittleDataError(f"No student has a grade for {test.assessment!r} yet: run the study after the test.")
    test_day = course.to_local_date(students["sat"].sort()[(len(students) - 1) // 2])
    last_day = pl.col("finished").dt.convert_time_zone(course.timezone).dt.date().clip(test_day)
    event_day = pl.col("time").dt.convert_time_zone(course.timezone).dt.date()
    events = (
        reading.filter_reading_events(records.events, test.materials)
        .join(students.select("learner", "began", last_day=last_day), "learner", maintain_order="left")
        .filter(event_day <= pl.col("last_day"))
        .with_columns(mark=pl.when(pl.col("time") < pl.col("began")).then(pl.lit("b")).otherwise(pl.lit("a")))
    )
    ngrams = reading.extract_reading_ngrams(events)
    if ngrams.is_empty():
        raise TooLittleDataError(
            f"There is too little timed reading before {test.assessment!r}: import a reading system's log, "
            "and check the materials that the course names."
        )
    measures = engagement.compute_engagement(students["learner"], events, course.timezone, records.items)
    scores, has_passed = measures["engagement_score"], students["percent"].round(9) >= test.mark
    is_engaged = scores >= engagement.LOW_ENGAGEMENT_THRESHOLD
    labels = {"performance": has_passed.to_numpy(), "engagement": is_engaged.to_numpy()}
    students = students.select("learner", "percent", scores)
    return ReadingCohort(records, test_day, students, labels, events, ngrams, test.materials)


def count_ngrams(ngrams: pl.DataFrame, learners: Sequence[str], vocabulary: Sequence[str]) -> grades.FloatArray:
    counts = np.zeros((len(learners), len(vocabulary)), np.float32)
    np.add.at(counts, _compute_cell_indices(ngrams, learners, vocabulary), 1)
    return counts


def _compute_cell_indices(
    ngrams: pl.DataFrame, learners: Sequence[str], vocabulary: Sequence[str]
) -> tuple[np.ndarray, np.ndarray]:
    row = pl.col("learner").cast(pl.Enum(learners), strict=False)
    column = pl.col("gram").cast(pl.Enum(vocabulary), strict=False)
    indices = ngrams.select(row, column).drop_nulls().select(pl.all().to_physical().cast(pl.Int64))
    return indices["learner"].to_numpy(), indices["gram"].to_numpy()


def _find_test_takers(records: Records, test: ReadingTest) -> pl.DataFrame:
    """Adds `began`: the learner's start event, or else the test's `start`, their first view, or that day's midnight."""
    timezone, start = records.course.timezone, test.start
    if start:
        start = start.replace(tzinfo=start.tzinfo or ZoneInfo(timezone)).astimezone(UTC)
    opened = pl.lit(start, UTC_DATETIME)
    students = list_sittings(records, [test.assessment])
    students = students.with_columns(finished=pl.coalesce("finished", opened)).drop_nulls("finished")
    midnight = truncate_to_local_day(pl.min_horizontal("finished", "first_action_time"), timezone)
    # A test that runs past midnight began on the day on which most of the class sat it.
    midnight = pl.min_horizontal(midnight, midnight.sort().get((pl.len().clip(1) - 1) // 2, null_on_oob=True))
    began = pl.coalesce("started", pl.when(opened <= pl.col("finished")).then(opened), "viewed", midnight)
    return students.with_columns(began=began, sat=pl.coalesce("started", "finished")).sort("learner")
