"""Models that predict failure while an attempt is in progress."""

from collections.abc import Sequence

import msgspec
import numpy as np
import xgboost
from sklearn.metrics import roc_auc_score

from forewarn.studies.attempts import Attempt, get_failure_labels
from forewarn.studies.common import OUTER_FOLDS, compute_useful_auc, find_sample_size_error, split_stratified_folds
from forewarn.studies.task import boosting, features

WINDOWS = (
    *(features.ObservationWindow("actions", size) for size in (1, 2, 3, 5, 7, 10)),
    *(features.ObservationWindow("seconds", size) for size in (30, 60, 120, 300)),
)
# The most frequent result of `tune_hyperparameters` on real data. Tuning every night would take 20 times as long.
LIVE_HYPERPARAMETERS = boosting.Hyperparameters(depth=3, learning_rate=0.1, tree_count=50, extra_features=True)


class WindowModel(msgspec.Struct, frozen=True):
    actions: int
    auc: float
    failed_share: float
    columns: list[features.FeatureKey]
    weights: list[float]
    trees: str  # the booster, serialized as JSON
    seconds: int = 0  # exactly one of `actions` and `seconds` is nonzero
    covers_idle: bool = False  # whether enough training attempts had no action in the window to judge such attempts

    @property
    def window(self) -> features.ObservationWindow:
        return features.ObservationWindow("seconds" if self.seconds else "actions", self.seconds or self.actions)


def train_window_models(attempts: Sequence[Attempt], seed: int = 0) -> list[WindowModel]:
    """Returns a model for each window whose cross-validated AUC is useful."""
    models = []
    for window in WINDOWS:
        eligible = [attempt for attempt in attempts if window.is_exceeded_by(attempt)]
        failed = get_failure_labels(eligible)
        if find_sample_size_error(failed, "failed", "succeeded"):
            continue
        matrix, columns = features.vectorize_attempts(eligible, window, extra_features=True)
        aucs = []
        for train, test in split_stratified_folds(failed, OUTER_FOLDS, seed):
            model = boosting.fit_classifier(matrix[train], failed[train], columns, LIVE_HYPERPARAMETERS)
            aucs.append(roc_auc_score(failed[test], model.predict(matrix[test])))
        if np.mean(aucs) >= compute_useful_auc(failed):
            model = boosting.fit_classifier(matrix, failed, columns, LIVE_HYPERPARAMETERS)
            retained = np.flatnonzero(~np.isnan(model.weights))
            keys, weights = [columns[column] for column in retained], model.weights[retained].tolist()
            trees = model.booster.save_raw("json").decode()
            actions, seconds = (window.size, 0) if window.unit == "actions" else (0, window.size)
            auc = float(np.mean(aucs))
            covers_idle = sum(not window.get_extent(attempt)[0] for attempt in eligible) >= OUTER_FOLDS
            models.append(WindowModel(actions, auc, float(failed.mean()), keys, weights, trees, seconds, covers_idle))
    return models


def predict_failure_probabilities(
    models: Sequence[WindowModel], attempts: Sequence[Attempt]
) -> dict[str, tuple[float, float]]:
    """Returns (probability, model AUC) by learner, from the filled window that reaches furthest into the attempt.

    An attempt's `seconds` must run until now, so that a learner who stalls fills the time windows.
    """
    predictions: dict[str, tuple[float, float]] = {}
    extents: dict[str, tuple[int, float]] = {}
    for model in models:
        window = model.window
        filled = [a for a in attempts if len(a.actions) >= model.actions and a.seconds >= model.seconds]
        filled = [attempt for attempt in filled if model.covers_idle or window.get_extent(attempt)[0]]
        if eligible := [a for a in filled if window.get_extent(a) > extents.get(a.learner, (0, 0))]:
            extents |= {attempt.learner: window.get_extent(attempt) for attempt in eligible}
            rows = [features.extract_features(attempt, window, extra_features=True) for attempt in eligible]
            booster = xgboost.Booster({"nthread": 1}, model_file=bytearray(model.trees.encode()))
            classifier = boosting.TaskClassifier(booster, np.array(model.weights))
            balanced = classifier.predict(features.build_sparse_matrix(rows, model.columns))
            # Training used balanced class weights, so correct for the actual failure rate.
            failing, passing = balanced * model.failed_share, (1 - balanced) * (1 - model.failed_share)
            probabilities = (failing / (failing + passing)).tolist()
            for attempt, probability in zip(eligible, probabilities, strict=True):
                predictions[attempt.learner] = probability, model.auc
    return predictions
