"""XGBoost with the paper's hyperparameter grid, tuned by inner cross-validation."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import xgboost

from forewarn.analytics.measures.grades import FloatArray
from forewarn.studies.common import INNER_FOLDS, BoolArray, compute_auc, split_stratified_folds
from forewarn.studies.task.features import FeatureKey, SparseMatrix, apply_column_weights, fit_column_weights

TREE_COUNTS, TREE_DEPTHS, LEARNING_RATES = (50, 100, 150), (3, 6, 9), (0.01, 0.1)
MAX_BINS = 32


@dataclass(frozen=True)
class Hyperparameters:
    depth: int
    learning_rate: float
    tree_count: int
    extra_features: bool  # whether the matrix includes the features that the paper does not have


@dataclass(frozen=True)
class TaskClassifier:
    booster: xgboost.Booster
    weights: np.ndarray

    def predict(self, matrix: SparseMatrix) -> FloatArray:
        probabilities: FloatArray = self.booster.inplace_predict(apply_column_weights(matrix, self.weights))
        return probabilities

    def compute_gain_importances(self, columns: Sequence[FeatureKey]) -> dict[FeatureKey, float]:
        """Returns each feature's share of the total gain."""
        retained = np.flatnonzero(~np.isnan(self.weights)).tolist()
        scores = self.booster.get_score(importance_type="total_gain")
        gains = {columns[retained[int(name[1:])]]: float(np.sum(gain)) for name, gain in scores.items()}
        total = sum(gains.values())
        return {feature: gain / total for feature, gain in gains.items()}


def fit_classifier(
    matrix: SparseMatrix, failed: BoolArray, columns: Sequence[FeatureKey], parameters: Hyperparameters
) -> TaskClassifier:
    weights = fit_column_weights(matrix, columns)
    training = _build_balanced_dmatrix(apply_column_weights(matrix, weights), failed)
    return TaskClassifier(_train_booster(training, parameters), weights)


def tune_hyperparameters(
    matrix: SparseMatrix, failed: BoolArray, columns: Sequence[FeatureKey], seed: int, *, extra_features: bool
) -> Hyperparameters:
    """A smaller ensemble is a prefix of the largest, so one fit evaluates all of `TREE_COUNTS`."""
    auc_sums = {
        Hyperparameters(depth, rate, trees, extra_features): 0.0
        for depth, rate, trees in product(TREE_DEPTHS, LEARNING_RATES, TREE_COUNTS)
    }
    for train, test in split_stratified_folds(failed, INNER_FOLDS, seed):
        weights = fit_column_weights(matrix[train], columns)
        training = _build_balanced_dmatrix(apply_column_weights(matrix[train], weights), failed[train])
        held_out = xgboost.DMatrix(apply_column_weights(matrix[test], weights), nthread=1)
        for depth, rate in product(TREE_DEPTHS, LEARNING_RATES):
            booster = _train_booster(training, Hyperparameters(depth, rate, max(TREE_COUNTS), extra_features))
            for trees in TREE_COUNTS:
                scores = booster.predict(held_out, iteration_range=(0, trees))
                auc_sums[Hyperparameters(depth, rate, trees, extra_features)] += compute_auc(failed[test], scores)
    return max(auc_sums, key=auc_sums.__getitem__)


def _build_balanced_dmatrix(matrix: SparseMatrix, failed: BoolArray) -> xgboost.DMatrix:
    """Class weights have the effect of upsampling the minority class, without the extra rows."""
    sizes = np.bincount(failed)
    weight = (sizes.max() / sizes)[failed.astype(int)]
    return xgboost.QuantileDMatrix(matrix, failed, weight=weight, max_bin=MAX_BINS, nthread=1)


def _train_booster(training: xgboost.DMatrix, parameters: Hyperparameters) -> xgboost.Booster:
    fixed = {"objective": "binary:logistic", "base_score": 0.5, "max_bin": MAX_BINS, "nthread": 1}
    if parameters.extra_features:
        # The extra features are highly correlated, so subsample columns per split and require larger leaves.
        fixed |= {"colsample_bynode": 0.3, "min_child_weight": max(1, training.num_row() / 300)}
    tuned = {"max_depth": parameters.depth, "eta": parameters.learning_rate}
    return xgboost.train(fixed | tuned, training, parameters.tree_count)
