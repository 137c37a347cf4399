"""Logistic regression with weights interpolated between no evidence and full evidence."""

from collections.abc import Sequence
from typing import Literal

import msgspec
import numpy as np
import polars as pl
lazy from scipy.optimize import lsq_linear  # the nightly workers import this module, but fit nothing

from forewarn.analytics.features.calendar import NumericArray
from forewarn.analytics.features.names import MEASURE_FEATURES, WEIGHT_BOUNDS

INTERCEPT = "base"
TIE_PENALTY = 0.03  # per row
CHUNK_ROW_COUNT = 4_096  # bounds the temporary arrays of a fit, which then stay in the CPU cache


class LogisticModel(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    usual_rate: float  # the base rate: the share of positive training labels
    weights: dict[str, tuple[float, float]]  # log-odds weights where `axis` is 0 and where it is 1
    axis: Literal["evidence", "progress"] = "progress"  # the priors and models of release 0.1.0 have no such field

    @property
    def feature_names(self) -> list[str]:
        return [name for name in self.weights if name != INTERCEPT]

    def compute_contributions(self, table: pl.DataFrame) -> NumericArray:
        """A student-by-weight matrix of each feature's contribution to the log-odds."""
        position = build_feature_matrix(table, [self.axis])
        position = np.sqrt(position) if self.axis == "progress" else position
        first, last = np.array(list(self.weights.values())).reshape(-1, 2).T
        return np.asarray(build_feature_matrix(table, list(self.weights)) * (first * (1 - position) + last * position))

    def predict_log_odds(self, table: pl.DataFrame) -> NumericArray:
        return np.asarray(self.compute_contributions(table).sum(axis=1))


def build_feature_matrix(table: pl.DataFrame, names: Sequence[str]) -> NumericArray:
    """A feature that `table` lacks, as after an upgrade, is zero. The INTERCEPT column is one."""
    present, row_count = set(table.columns), len(table)
    columns = [table[name].to_numpy() if name in present else np.full(row_count, name == INTERCEPT) for name in names]
    return np.column_stack(columns).astype(np.float64, copy=False)


def fit_logistic_model(
    rows: pl.DataFrame,
    label: str,
    names: Sequence[str],
    prior: LogisticModel | None,
    alpha: float,
    tied_names: Sequence[str] = (),
) -> LogisticModel:
    """Newton's method within WEIGHT_BOUNDS, with a ridge penalty of strength `alpha` towards the weights of `prior`.

    The features `tied_names` get nearly equal magnitudes at zero evidence.
    """
    names = [INTERCEPT, *names]
    design, labels = _build_design_matrix(rows, names), rows[label].to_numpy()
    chunks = [slice(start, start + CHUNK_ROW_COUNT) for start in range(0, len(rows), CHUNK_ROW_COUNT)]
    center = np.array([prior.weights.get(name, (0, 0)) if prior else (0, 0) for name in names], dtype=float).T.ravel()
    lower, upper = np.array([WEIGHT_BOUNDS.get(name, (-np.inf, np.inf)) for name in names] * 2).T
    # The off-diagonal terms also shrink a weight's two values towards each other, as they seldom differ much.
    penalty_scales = [_get_penalty_scale(name, prior) for name in names]
    penalty = alpha * np.kron([[1, -0.5], [-0.5, 1]], np.diag(penalty_scales))
    if tied_names:
        signs = np.append(np.isin(names, tied_names), np.zeros(len(names))) * np.where(upper > 0, 1, -1)
        penalty += TIE_PENALTY * len(rows) * (np.diag(signs**2) - np.outer(signs, signs) / len(tied_names))

    def compute_loss(weights: NumericArray) -> float:
        deviation = weights - center
        return float(compute_log_losses(labels, design @ weights).sum() + deviation @ penalty @ deviation / 2)

    weights = center.clip(lower, upper)
    for _ in range(25):
        probabilities = to_probability(design @ weights)
        gradient = design.T @ (probabilities - labels) + penalty @ (weights - center)
        scales = np.sqrt(probabilities * (1 - probabilities))[:, None]
        scaled_chunks = (design[chunk] * scales[chunk] for chunk in chunks)
        cholesky = np.linalg.cholesky(sum(scaled.T @ scaled for scaled in scaled_chunks) + penalty)
        bounds = weights - upper, weights - lower
        step = lsq_linear(cholesky.T, np.linalg.solve(cholesky, gradient), bounds, method="bvls").x
        previous_loss = compute_loss(weights)
        while compute_loss(weights - step) > previous_loss:
            step /= 2
        weights = weights - step
        if np.abs(step).max() < 0.01:
            break
    pairs = map(tuple, (weights.reshape(2, -1).T.round(3) + 0.0).tolist())  # adding 0.0 turns -0.0 into 0.0
    return LogisticModel(round(float(labels.mean()), 3), dict(zip(names, pairs, strict=True)), "evidence")


def to_probability(log_odds: NumericArray) -> NumericArray:
    return np.asarray(np.exp(-np.logaddexp(0, -log_odds)))


def to_log_odds(probability: float) -> float:
    bounded = min(max(probability, 0.001), 0.999)  # a series in which nobody failed has a rate of 0
    return float(np.log(bounded / (1 - bounded)))


def compute_log_losses(labels: NumericArray, log_odds: NumericArray) -> NumericArray:
    return np.asarray(np.logaddexp(0, log_odds) - labels * log_odds)


def _build_design_matrix(rows: pl.DataFrame, names: Sequence[str]) -> NumericArray:
    """The features times (1 - evidence), followed by the features times the evidence."""
    design = np.empty((len(rows), 2 * len(names)))
    for start in range(0, len(rows), CHUNK_ROW_COUNT):
        chunk = rows.slice(start, CHUNK_ROW_COUNT)
        features, evidence = build_feature_matrix(chunk, names), build_feature_matrix(chunk, ["evidence"])
        design[start : start + len(chunk)] = np.hstack([features * (1 - evidence), features * evidence])
    return design


def _get_penalty_scale(name: str, prior: LogisticModel | None) -> float:
    """Less for a measure that `prior` has no estimate for, and for the intercept, which differs between courses."""
    return 0.1 if name == INTERCEPT or (prior and name in MEASURE_FEATURES and name not in prior.weights) else 1
