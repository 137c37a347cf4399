"""Converts the status matrices to the stored summaries."""

from collections import Counter
from dataclasses import dataclass
from itertools import batched
from typing import Any, cast

import numpy as np
import polars as pl

from forewarn.analytics.features.assessments import MIN_SCORE_COUNT
from forewarn.analytics.features.calendar import NumericArray
from forewarn.analytics.status.types import State, StatusMatrix
from forewarn.analytics.summaries.types import AssessmentResult, AssessmentSummary, SubmissionState
from forewarn.records import UTC_DATETIME

_STATE_NAMES = [cast("SubmissionState", state.name.lower()) for state in State]


@dataclass(frozen=True)
class CourseworkSummary:
    assessments: tuple[AssessmentSummary, ...]
    results: dict[str, tuple[AssessmentResult, ...]]
    averages: dict[str, float]


def summarize_coursework(learners: list[str], statuses: StatusMatrix) -> CourseworkSummary:
    """`learners` has the key of each row of `statuses`."""
    if statuses.assessments.is_empty():
        return CourseworkSummary((), {}, {})
    summaries = tuple(
        _summarize_assessment(row, statuses.states[:, column], statuses.percents[:, column])
        for column, row in enumerate(statuses.assessments.iter_rows(named=True))
    )
    results = batched(_build_results(statuses), len(summaries), strict=True)
    averages = zip(learners, statuses.compute_averages().tolist(), strict=True)
    known_averages = {learner: average for learner, average in averages if not np.isnan(average)}
    return CourseworkSummary(summaries, dict(zip(learners, results, strict=True)), known_averages)


def _build_results(statuses: StatusMatrix) -> list[AssessmentResult]:
    """In row-major order."""
    class_due, class_weights = (statuses.assessments[name].to_numpy() for name in ("due_time", "weight"))
    due, weights = statuses.due_time, statuses.average_weights
    matrices = {
        "state": statuses.states,
        "percent": statuses.percents.round(2),
        "submitted": statuses.submitted_time,
        "due": np.where(due == class_due, np.nan, due),
        "late": statuses.is_late,
        "weight": np.where(weights == class_weights, np.nan, weights),
        "is_undated": np.isnan(due) & ~np.isnan(class_due),
    }
    table = pl.DataFrame({name: matrix.ravel() for name, matrix in matrices.items()}, nan_to_null=True)
    table = table.with_columns(pl.col("submitted", "due").cast(pl.Int64).cast(UTC_DATETIME))
    return [AssessmentResult(_STATE_NAMES[state], *values) for state, *values in table.iter_rows()]


def _summarize_assessment(row: dict[str, Any], states: NumericArray, percents: NumericArray) -> AssessmentSummary:
    scores = percents[~np.isnan(percents)]
    has_enough_scores = len(scores) and len(scores) >= min(MIN_SCORE_COUNT, len(percents) / 3)
    return AssessmentSummary(
        title=row["title"],
        due=row["due"],
        states={_STATE_NAMES[state]: count for state, count in Counter(states.tolist()).items()},
        median=round(float(np.median(scores)), 2) if has_enough_scores else None,
        key=row["assessment"],
        weight=row["weight"],
        is_optional=row["optional"],
    )
