"""Task grades in due-date order, grade bands, and the Tukey depth of each student's grades."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forewarn.analytics.status.resolver import compute_roster_statuses
from forewarn.analytics.status.types import StatusMatrix
from forewarn.course import Course
from forewarn.records import Records

FloatArray = NDArray[np.floating]

PROJECTION_COUNT = 50
MIN_TASKS = 3
GRADE_COLUMNS = ("band_so_far", "signed_depth")


@dataclass(frozen=True)
class TaskGrades:
    """A learner-by-task matrix of percentages. Missing work is 0; other work without a grade is NaN."""

    learners: list[str]
    tasks: pl.DataFrame  # assessment, title and due of the closed tasks
    grades: FloatArray


def compute_grade_measures(course: Course, day: date, learners: Sequence[str], statuses: StatusMatrix) -> pl.DataFrame:
    """One row per graded learner: the band of their mean grade, and signed outlyingness from -0.5 to 0.5.

    `statuses` is as of `day`, with a row for each of `learners`.
    """
    grades, has_grade = impute_row_means(_build_grades(statuses, course, day)[:, _find_closed(statuses, course, day)])
    columns: dict[str, FloatArray] = {name: np.zeros(0) for name in GRADE_COLUMNS}
    if len(grades):
        means = grades.mean(axis=1)
        outlyingness = (0.5 - compute_tukey_depth(grades, grades)).clip(0) * np.sign(means - np.median(means))
        columns = {"band_so_far": assign_bands(means, course.studies.bands) * 1.0, "signed_depth": outlyingness}
    return pl.DataFrame({"learner": pl.Series(learners, dtype=pl.String).filter(has_grade), **columns})


def compute_task_grades(records: Records, day: date) -> TaskGrades:
    """Each roster learner's current grade on each task that was closed and graded at the start of `day`."""
    course, learners = records.course, records.roster["learner"].to_list()
    sorted_learners, statuses = compute_roster_statuses(records, day)
    scores = records.scores.drop_nulls("score").group_by("assessment")
    median_times = scores.agg(median_time=pl.coalesce("submitted", "graded").median())
    tasks = statuses.assessments.filter(_find_closed(statuses, course, day))
    tasks = tasks.join(median_times, "assessment", "left", maintain_order="left")
    tasks = tasks.with_columns(pl.coalesce("due", "median_time")).sort("due", nulls_last=True, maintain_order=True)
    rows = {learner: index for index, learner in enumerate(sorted_learners)}
    grades = _build_grades(statuses, course, day)[[rows[key] for key in learners]][:, tasks["column"].to_numpy()]
    return TaskGrades(learners, tasks.select("assessment", "title", "due"), grades)


def impute_row_means(grades: FloatArray) -> tuple[FloatArray, NDArray[np.bool_]]:
    """Returns the rows that are not all NaN, with each NaN replaced by its row's mean, and the mask of those rows."""
    has_grade = np.asarray(~np.isnan(grades).all(axis=1))
    rows = grades[has_grade]
    means = np.nansum(rows, axis=1, keepdims=True) / (~np.isnan(rows)).sum(axis=1, keepdims=True)
    return np.where(np.isnan(rows), means, rows), has_grade


def assign_bands(percentages: FloatArray, bands: Sequence[float]) -> NDArray[np.intp]:
    """Bin indices: 0 below `bands[0]`, 1 from there to `bands[1]`, and so on."""
    return np.searchsorted(bands, percentages.round(9), side="right")


def compute_tukey_depth(points: FloatArray, sample: FloatArray, seed: int = 0) -> FloatArray:
    """The minimum share of `sample` in a closed half-space through each point, over random projections."""
    return compute_halfspace_counts(points, sample, seed) / len(sample)


def compute_halfspace_counts(points: FloatArray, sample: FloatArray, seed: int = 0) -> NDArray[np.intp]:
    directions = np.random.default_rng(seed).normal(size=(PROJECTION_COUNT, sample.shape[1]))
    min_counts = np.full(len(points), len(sample))
    tolerance = 1e-7  # equal grades must tie despite rounding error in the projections
    for projected_sample, projected in zip(np.sort(directions @ sample.T), directions @ points.T, strict=True):
        below = projected_sample.searchsorted(projected + tolerance)
        above = len(sample) - projected_sample.searchsorted(projected - tolerance)
        min_counts = np.minimum(min_counts, np.minimum(below, above))
    return min_counts


def _build_grades(statuses: StatusMatrix, course: Course, day: date) -> FloatArray:
    """Work without a record may be waiting for its grade, so it is zero only once `course` is finished."""
    is_zero = statuses.is_missing
    if course.is_finished(day):
        is_zero = is_zero | (~statuses.is_completed & ~statuses.is_exempt)
    return np.asarray(np.where(np.isnan(statuses.percents) & is_zero, 0, statuses.percents).clip(0, 100))


def _find_closed(statuses: StatusMatrix, course: Course, day: date) -> NDArray[np.bool_]:
    """Masks the tasks that count: past any due date, with a result for half of the students who are not exempt."""
    tasks = statuses.assessments
    is_task = (tasks["max"] > 0).to_numpy()
    if band_tasks := course.studies.band_tasks:
        is_task = is_task & tasks["assessment"].is_in(band_tasks).to_numpy()
    else:
        is_task = is_task & ~tasks["optional"].to_numpy()
        is_weighted = is_task & (tasks["weight"] > 0).to_numpy()
        is_task = is_weighted if is_weighted.sum() >= MIN_TASKS else is_task
    is_required, has_score = ~statuses.is_exempt, ~np.isnan(statuses.percents)
    has_results = 2 * ((has_score | statuses.is_missing) & is_required).sum(axis=0) >= is_required.sum(axis=0)
    is_past_due = (tasks["due"] < course.get_day_start(day)).fill_null(True).to_numpy()
    return np.asarray(is_task & has_score.any(axis=0) & ((is_past_due & has_results) | course.is_finished(day)))
