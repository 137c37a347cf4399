"""Students' early grades, their final bands, and the teams that share grades."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from datetime import date, timedelta

import numpy as np
import polars as pl

from forewarn.analytics.measures import grades as grade_measures
from forewarn.analytics.measures.grades import MIN_TASKS, FloatArray, assign_bands
from forewarn.records import Records
from forewarn.studies.common import MIN_STUDENTS, OUTER_FOLDS, IndexArray, TooLittleDataError
from forewarn.study_settings import StudySettings

MAX_TEAM_SIZE = 10  # more students than this with the same grades have a common result, not a shared one


@dataclass(frozen=True)
class EarlyGrades:
    grades: FloatArray  # a column for each known task
    means: FloatArray  # weighted


@dataclass(frozen=True)
class BandDataset(EarlyGrades):
    labels: IndexArray
    teams: IndexArray  # rows with the same value must be held out together
    offerings: IndexArray

    def select_rows(self, rows: IndexArray) -> BandDataset:
        return BandDataset(*(getattr(self, field.name)[rows] for field in fields(self)))

    def find_sample_error(self) -> str | None:
        if (row_count := len(self.labels)) < MIN_STUDENTS:
            return f"too few students in the earlier offerings ({row_count}, where {MIN_STUDENTS} are needed)"
        if (team_count := len(np.unique(self.teams))) < OUTER_FOLDS:
            return f"too few teams in the earlier offerings ({team_count}, where {OUTER_FOLDS} are needed)"
        return "only one class (every earlier student ended in the same band)" if not np.ptp(self.labels) else None


@dataclass(frozen=True)
class OfferingGrades:
    task_grades: grade_measures.TaskGrades  # `tasks` also has `weight`
    leave_times: pl.Series

    @classmethod
    def from_records(cls, records: Records, day: date | None = None) -> OfferingGrades:
        """Without `day`, as of the end of the course."""
        grades = grade_measures.compute_task_grades(records, day or records.course.end + timedelta(days=1))
        tasks = grades.tasks.join(
            records.assessments.select("assessment", "weight"), "assessment", maintain_order="left"
        )
        return cls(replace(grades, tasks=tasks), records.roster["left"])

    def align_tasks(self, closed: pl.DataFrame, listed: pl.DataFrame) -> OfferingGrades:
        """Reorders the tasks to match a later offering's `closed` tasks, if most of those match by key or title.

        A task that the later offering has dropped from `listed` is removed, and one that it has added has no grades.
        """
        tasks = self.task_grades.tasks
        matched = _match_tasks(closed, tasks)
        found = [column for column in matched if column is not None]
        if 2 * len(set(found)) <= len(closed):
            return self
        still_listed = _match_tasks(listed, tasks)
        later = [c for c in range(len(tasks)) if c not in found and (c in still_listed or c > max(found))]
        columns = pl.Series([*matched, *later], dtype=pl.Int64)
        aligned = tasks.select(pl.all().gather(columns))
        aligned = aligned.with_columns(pl.col("due").forward_fill().backward_fill(), pl.col("weight").fill_null(0))
        grades = np.where(columns.is_null().to_numpy(), np.nan, self.task_grades.grades[:, columns.fill_null(0)])
        return replace(self, task_grades=replace(self.task_grades, tasks=aligned, grades=grades))

    @property
    def task_count(self) -> int:
        return len(self.task_grades.tasks)

    def get_early_grades(self, known_count: int) -> tuple[EarlyGrades, IndexArray]:
        """Returns the first `known_count` grades, and row indices, of students enrolled when the last was due."""
        due, leave_times = self.task_grades.tasks["due"][known_count - 1], self.leave_times
        enrolled = np.flatnonzero((leave_times > due).fill_null(True) if due else leave_times.is_null())
        grades, has_grade = grade_measures.impute_row_means(self.task_grades.grades[enrolled, :known_count])
        rows = enrolled[has_grade]
        return EarlyGrades(grades, self.compute_weighted_means(rows, known_count)), rows

    def compute_weighted_means(self, rows: IndexArray, task_count: int) -> FloatArray:
        """The mean over the first `task_count` tasks. It is unweighted for a row whose graded tasks all weigh zero."""
        grades = self.task_grades.grades[rows, :task_count]
        weights = self.task_grades.tasks["weight"].head(task_count).to_numpy() * ~np.isnan(grades)
        weights = np.where(weights.any(axis=1, keepdims=True), weights, ~np.isnan(grades))
        return np.asarray(np.average(np.nan_to_num(grades), axis=1, weights=weights) if len(rows) else rows * 1.0)


def build_past_offerings(earlier: Sequence[Records], records: Records, current: OfferingGrades) -> list[OfferingGrades]:
    """A repeating student counts only in their latest offering, so that training and test sets are disjoint."""
    past, later_learners = [], records.roster.select("learner")
    for offering in sorted(earlier, key=lambda offering: offering.course.start, reverse=True):
        roster = offering.roster.join(later_learners, "learner", "anti", maintain_order="left")
        grades = OfferingGrades.from_records(replace(offering, roster=roster))
        past.append(grades.align_tasks(current.task_grades.tasks, records.assessments))
        later_learners = pl.concat([later_learners, roster.select("learner")])
    if usable := [offering for offering in past if offering.task_count >= MIN_TASKS]:
        return usable
    raise TooLittleDataError(
        f"No earlier offering has {MIN_TASKS} graded tasks to learn from: import one with the same `series`."
    )


def build_band_dataset(offerings: Sequence[OfferingGrades], known_count: int, settings: StudySettings) -> BandDataset:
    """With `band_rows = "teams"`, a team has one row."""
    parts: list[tuple[np.ndarray, ...]]
    parts = [(np.zeros((0, known_count)), np.zeros(0), *[np.zeros(0, np.intp)] * 3)]
    first_team = 0
    for index, offering in enumerate(offerings):
        if offering.task_count > known_count:
            early, rows = offering.get_early_grades(known_count)
            labels = assign_bands(offering.compute_weighted_means(rows, offering.task_count), settings.bands)
            all_grades = offering.task_grades.grades[rows]
            teams = _find_teams(all_grades, np.arange(len(rows)))
            kept = np.unique(teams) if settings.band_rows == "teams" else np.arange(len(rows))
            # Teams may share only their first tasks, and equal features are what lets a team-mate's band leak.
            teams = _find_teams(early.grades[kept], teams[kept])
            parts.append(
                (early.grades[kept], early.means[kept], labels[kept], first_team + teams, np.full(len(kept), index))
            )
            first_team += len(rows)
    return BandDataset(*map(np.concatenate, zip(*parts, strict=True)))


def _match_tasks(tasks: pl.DataFrame, candidates: pl.DataFrame) -> list[int | None]:
    """Returns, for each row of `tasks`, the index of the candidate with its key, or else with its unique title."""
    indexed = candidates.with_row_index()
    by_key = dict(indexed.select("assessment", "index").iter_rows())
    by_title = dict(indexed.unique("title", keep="none").select("title", "index").iter_rows())
    return [by_key.get(key, by_title.get(title)) for key, title in tasks.select("assessment", "title").iter_rows()]


def _find_teams(grades: FloatArray, default_teams: IndexArray) -> IndexArray:
    """Gives each team-sized set of equal rows the default team of its first row."""
    comparable = np.nan_to_num(grades, nan=-1).round(6)
    _, first_rows, groups, sizes = np.unique(
        comparable, axis=0, return_index=True, return_inverse=True, return_counts=True
    )
    return np.where(sizes[groups] <= MAX_TEAM_SIZE, default_teams[first_rows][groups], default_teams)
