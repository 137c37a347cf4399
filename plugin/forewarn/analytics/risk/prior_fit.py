"""Fits a prior on finished courses."""

from collections.abc import Iterable
from datetime import timedelta
from functools import partial

import msgspec
import polars as pl

from forewarn.analytics.features.names import PORTABLE_FEATURES, PRIOR_FEATURES_BY_TARGET, PredictionTarget
from forewarn.analytics.features.table import CourseFeatures
from forewarn.analytics.risk import model
from forewarn.analytics.risk.labels import build_labelled_rows
from forewarn.analytics.risk.logistic import LogisticModel, fit_logistic_model
from forewarn.analytics.risk.prior import Prior, load_prior
from forewarn.course import Target
from forewarn.errors import ForewarnError
from forewarn.records import Records

RIDGE_PENALTY = 30
PERFORMANCE_RIDGE_PENALTY = 0.0005  # per row: more students of one institution say no more about another
OUTCOME_SAMPLE_DAYS, TARGET_SAMPLE_DAYS = 34, 9  # enough days to separate due-date effects from noise
SYNTHETIC_TARGET_SCORES = (40, 55, 70)


def fit_prior(courses: Iterable[Records], credit: str) -> Prior:
    outcome_tables, target_tables = [], []
    for records in courses:
        features = CourseFeatures(records)
        outcome_tables.append(_build_rows(features, None, OUTCOME_SAMPLE_DAYS))
        for target in _build_synthetic_targets(records):
            target_tables.append(_build_rows(features, target, TARGET_SAMPLE_DAYS).filter(question="target"))
    rows = pl.concat(outcome_tables)
    for label, filename in (("performance", "outcomes.csv"), ("engagement", "events.csv")):
        if not model.has_enough_students(rows.drop_nulls(label), label):
            total, per_label = model.MIN_TRAINING_STUDENTS, model.MIN_STUDENTS_PER_LABEL
            raise ForewarnError(
                f"Fitting {label} risk takes {total} students, with {per_label} at risk and {per_label} not, "
                f"and these courses have fewer: add finished courses that have {filename}."
            )
    formulas: dict[PredictionTarget, LogisticModel]
    formulas = {name: _fit_target_model(rows, name) for name in PRIOR_FEATURES_BY_TARGET if name != "target"}
    target_rows = pl.concat([rows.clear(), *target_tables]).drop_nulls("performance")
    if model.has_enough_students(target_rows, "performance"):
        formulas["target"] = _fit_target_model(target_rows, "target")
    else:  # courses without scores have no target labels
        formulas["target"] = load_prior(None).formulas["target"]
    course_keys = tuple(rows["course"].unique().sort())
    return Prior(credit=credit, courses=course_keys, students=model.count_students(rows), formulas=formulas)


def _build_rows(features: CourseFeatures, target: Target | None, day_count: int) -> pl.DataFrame:
    features.course = msgspec.structs.replace(features.course, target=target)
    compute_features = partial(features.compute_features, include_measures=False)
    return build_labelled_rows(features, features.course.end + timedelta(days=1), compute_features, day_count)


def _fit_target_model(rows: pl.DataFrame, target: PredictionTarget) -> LogisticModel:
    label = "engagement" if target == "engagement" else "performance"
    rows = rows.drop_nulls(label).sort("course", "day", "learner", maintain_order=True)
    names = PRIOR_FEATURES_BY_TARGET[target]
    if target == "engagement":
        return fit_logistic_model(rows, label, names, None, RIDGE_PENALTY)
    alpha = max(RIDGE_PENALTY, PERFORMANCE_RIDGE_PENALTY * len(rows))
    return fit_logistic_model(rows, label, names, None, alpha, PORTABLE_FEATURES)


def _build_synthetic_targets(records: Records) -> list[Target]:
    """Targets on a few majority-completed assessments, evenly spaced over the term, with varying thresholds."""
    stats = records.scores.group_by("assessment").agg(pl.median("submitted"), students=pl.col("learner").n_unique())
    keys = stats.filter(pl.col("students") > len(records.roster) / 2).sort("submitted", "assessment")["assessment"]
    scores = SYNTHETIC_TARGET_SCORES
    keys = keys.gather_every(max(len(keys) // len(scores), 1))
    # The roster size offsets the rotation, so that the threshold is not correlated with course progress.
    return [Target(key, scores[index % len(scores)]) for index, key in enumerate(keys, len(records.roster))]
