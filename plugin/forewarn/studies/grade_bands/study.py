"""Evaluates the band methods on finished offerings, and forecasts the bands of a running one."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from itertools import pairwise

import numpy as np

from forewarn.analytics.measures.grades import MIN_TASKS
from forewarn.records import Records
from forewarn.studies import common
from forewarn.studies.common import MIN_STUDENTS, ProgressCallback, StudyResult, TooLittleDataError
from forewarn.studies.grade_bands.classifier import METHODS, cross_validate_methods, predict_bands
from forewarn.studies.grade_bands.dataset import (
    OfferingGrades,
    build_band_dataset,
    build_past_offerings,
)
from forewarn.study_settings import StudySettings

MIN_KNOWN_TASKS = 2


@dataclass(frozen=True)
class BandForecast:
    task_count: int
    method: str
    past_accuracy: float
    bands: dict[str, tuple[float, float, float]]  # by learner: (widened lower bound, lower bound, upper bound)


def study_grade_bands(
    records: Records,
    earlier: Sequence[Records],
    *,
    today: date = date.max,
    seed: int = 0,
    progress: ProgressCallback = common.skip_progress,
) -> StudyResult:
    """Trains on the `earlier`, finished offerings, and tests on `records` if that course has ended by `today`.

    Uses the rosters, the assessments and the scores.
    """
    settings, ended = records.course.studies, records.course.is_finished(today)
    current = OfferingGrades.from_records(records, None if ended else today)
    past = build_past_offerings(earlier, records, current)
    task_count = max(offering.task_count for offering in past)
    known_counts = range(MIN_KNOWN_TASKS, min(task_count, current.task_count) if ended else task_count)
    rows = []
    for index, known_count in enumerate(known_counts):
        progress(index, len(known_counts))
        rows.append(_evaluate_methods(past, current if ended else None, known_count, settings, seed))
    if all(row["note"] for row in rows):
        reason = rows[0]["note"] if rows else f"fewer than {MIN_TASKS} graded tasks"
        raise TooLittleDataError(f"No figure can be given from {reason}: import more scores.")
    progress(len(known_counts), len(known_counts))
    ranges = [{"exact": exact, "widened": widened} for exact, widened in compute_band_ranges(settings.bands)]
    result = {"trained_on": [offering.course.key for offering in earlier], "tested_on_this_course": ended}
    return common.normalize_result(result | {"row_unit": settings.band_rows, "bands": ranges, "tasks": rows})


def build_band_forecast(records: Records, earlier: Sequence[Records], day: date, seed: int = 0) -> BandForecast:
    """Predicts each student's band in a running course, with the method that was most accurate on `earlier`."""
    current, bands = OfferingGrades.from_records(records, day), records.course.studies.bands
    if current.task_count < MIN_KNOWN_TASKS:
        raise TooLittleDataError(f"Fewer than {MIN_KNOWN_TASKS} tasks have been graded: wait for the next.")
    past = build_past_offerings(earlier, records, current)
    training = build_band_dataset(past, current.task_count, records.course.studies)
    if reason := training.find_sample_error():
        raise TooLittleDataError(f"No figure can be given from {reason}: import more scores.")
    grades, rows = current.get_early_grades(current.task_count)
    prediction = predict_bands(training, grades, bands, seed)
    method, learners = prediction.best_method, current.task_grades.learners
    edges = [(widened[0], *exact) for exact, widened in compute_band_ranges(bands)]
    by_learner = {learners[row]: edges[band] for row, band in zip(rows, prediction.bands[method], strict=True)}
    past_accuracy = cross_validate_methods(training, method, bands, seed)[method]
    return BandForecast(current.task_count, method, past_accuracy, by_learner)


def compute_band_ranges(bands: Sequence[float]) -> list[tuple[tuple[float, float], tuple[float, float]]]:
    """Returns each band's exact range and its display range, which starts ten points lower, as in the paper."""
    return [((low, high), (max(low - 10, 0), high)) for low, high in pairwise([0, *bands, 100])]


def _evaluate_methods(
    past: Sequence[OfferingGrades], current: OfferingGrades | None, known_count: int, settings: StudySettings, seed: int
) -> StudyResult:
    training = build_band_dataset(past, known_count, settings)
    test = build_band_dataset([current] if current else [], known_count, settings)
    labels, actual, bands, note = training.labels, test.labels, settings.bands, training.find_sample_error()
    row: StudyResult = {"known": known_count, "past_students": len(labels), "students": len(actual), "note": note}
    if current and not row["note"] and len(actual) < MIN_STUDENTS // 2:
        row["note"] = f"too few students to test on ({len(actual)}, where {MIN_STUDENTS // 2} are needed)"
    if row["note"]:
        return row
    prediction = predict_bands(training, test, bands, seed)
    past_accuracy = cross_validate_methods(training, prediction.best_method, bands, seed)
    majority_accuracy = np.mean((actual if current else labels) == np.bincount(labels).argmax())
    row |= {"best_on_past": prediction.best_method, "commonest_band_success": majority_accuracy}
    for method in METHODS:
        row[method] = {"past_success": past_accuracy[method], "success": None}
        if current:
            confusion = np.zeros((len(bands) + 1, len(bands) + 1), int)
            np.add.at(confusion, (actual, prediction.bands[method]), 1)
            row[method] |= {"success": confusion.trace() / len(actual), "confusion": confusion}
    return row
