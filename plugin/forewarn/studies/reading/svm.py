"""Linear SVMs on z-scores, with features chosen by weight-guided ablation.

Ablation needs an SVM for each count of top-ranked features. They share their matrix, so they are solved together.
"""

from dataclasses import dataclass

import numpy as np

from forewarn.analytics.measures.grades import FloatArray
from forewarn.studies.common import INNER_FOLDS, BoolArray, IndexArray, split_stratified_folds

FEATURE_COUNTS = (*range(1, 11), *range(20, 101, 10), *range(200, 1001, 100))
TOLERANCE = 0.03  # maximum distance of the weights from the optimum, relative to their norm
MAX_ITERATIONS = 200


@dataclass(frozen=True)
class RankedSvm:
    """The SVM on all features that vary in the training rows. `columns` is sorted by descending absolute weight."""

    columns: IndexArray
    means: FloatArray
    stds: FloatArray
    weights: FloatArray  # the intercept comes first
    training_matrix: FloatArray  # the training rows as `scale_features` returns them

    def scale_features(self, features: FloatArray) -> FloatArray:
        return _add_intercept_column((features[:, self.columns] - self.means) / self.stds)


def rank_features(features: FloatArray, labels: BoolArray) -> RankedSvm:
    means = features.mean(axis=0)
    centred = features - means
    stds = np.sqrt(np.einsum("ij,ij->j", centred, centred) / len(features))
    varying = np.flatnonzero(stds > 1e-5 * np.abs(means))
    scaled = _add_intercept_column(centred.T[varying].T / stds[varying])
    weights = fit_svms(scaled, labels, np.array([len(varying)]))[0]
    order = np.argsort(-np.abs(weights[1:]), kind="stable")
    columns, indices = varying[order], np.r_[0, order + 1]
    training_matrix = scaled[:, indices[: FEATURE_COUNTS[-1] + 1]]
    return RankedSvm(columns, means[columns], stds[columns], weights[indices], training_matrix)


def compute_ablation_margins(model: RankedSvm, labels: BoolArray, test: FloatArray, counts: IndexArray) -> FloatArray:
    """Returns the margins of `test` (already scaled), with a row for each number of top features in `counts`."""
    counts, inverse = np.unique(np.minimum(counts, len(model.columns)), return_inverse=True)
    # Small SVMs need more iterations and large ones cost more per iteration, so they are solved in separate batches.
    batches = [batch for batch in np.split(counts, counts.searchsorted([101])) if len(batch)]
    margins = [fit_svms(model.training_matrix, labels, batch) @ test[:, : batch[-1] + 1].T for batch in batches]
    return np.concatenate(margins)[inverse]


def select_feature_count(features: FloatArray, labels: BoolArray, seed: int) -> int:
    """Returns the feature count with the best inner-fold AUC, ranking features per fold. Ties go to the smallest."""
    counts = np.array(FEATURE_COUNTS)
    auc_sums = np.zeros(len(counts))
    for train, test in split_stratified_folds(labels, INNER_FOLDS, seed):
        model = rank_features(features[train], labels[train])
        margins = compute_ablation_margins(model, labels[train], model.scale_features(features[test]), counts)
        auc_sums += _compute_aucs(labels[test], margins)
    return int(counts[auc_sums.argmax()])


def fit_svms(scaled: FloatArray, labels: BoolArray, counts: IndexArray) -> FloatArray:
    """For each k in `counts` (ascending), returns the weights of LinearSVC(C=1/k) on the intercept and k columns.

    Conjugate gradients on |w|^2 / 2 + C * sum(max(0, 1 - y w.x)^2), for all of them at once.
    """
    signed = scaled[:, : counts[-1] + 1] * np.where(labels, 1, -1).astype(np.float32)[:, None]
    cost = (2 / np.maximum(counts, 1)).astype(np.float32)
    masked_cost = (np.arange(signed.shape[1]) <= counts[:, None]) * cost[:, None]
    weights = np.zeros_like(masked_cost)
    slack = np.ones((len(counts), len(signed)), np.float32)
    descent = direction = masked_cost * signed.sum(axis=0)  # `descent` is the negative gradient
    squared_norm = np.vecdot(descent, descent)
    for _ in range(MAX_ITERATIONS):
        change = direction @ signed.T
        step = _compute_step_sizes(np.vecdot(descent, direction), np.vecdot(direction, direction), cost, slack, change)
        weights += step * direction
        slack -= step * change
        previous_descent, previous_norm = descent, squared_norm
        descent = (np.maximum(slack, 0) @ signed) * masked_cost - weights
        squared_norm = np.vecdot(descent, descent)
        # The loss is strongly convex, so the gradient's norm bounds the distance to the optimum.
        is_active = squared_norm > TOLERANCE**2 * np.vecdot(weights, weights) + 1e-9
        if not is_active.any():
            break
        # Polak-Ribiere. A converged SVM's gradient is mostly rounding error, which a nonzero `beta` would amplify.
        beta = is_active * np.maximum(squared_norm - np.vecdot(descent, previous_descent), 0) / (previous_norm + 1e-12)
        direction = descent + beta[:, None] * direction
    return weights


def _compute_step_sizes(
    slope: FloatArray, squared_norm: FloatArray, cost: FloatArray, slack: FloatArray, change: FloatArray
) -> FloatArray:
    """Returns the Newton step along each direction, reduced for the rows that it would move inside the margin."""
    squares = change * change
    in_margin = slack > 0
    trial_step = slope / (squared_norm + cost * np.vecdot(squares, in_margin) + 1e-30)
    in_margin |= slack > trial_step[:, None] * change
    step: FloatArray = slope / (squared_norm + cost * np.vecdot(squares, in_margin) + 1e-30)
    return step[:, None]


def _compute_aucs(labels: BoolArray, margins: FloatArray) -> FloatArray:
    signs = np.sign(margins[:, labels, None] - margins[:, None, ~labels])
    return np.asarray((signs.mean(axis=(1, 2)) + 1) / 2)


def _add_intercept_column(scaled: FloatArray) -> FloatArray:
    return np.concatenate([np.ones((len(scaled), 1), np.float32), scaled], axis=1, dtype=np.float32)
