"""Observation windows over the start of an attempt, and the features extracted from them."""

import math
import re
import statistics
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from scipy import sparse

from forewarn.studies.attempts import Attempt

FeatureKey = tuple[str, ...]  # (kind, *arguments)
FeatureValues = dict[FeatureKey, float]
SparseMatrix = Any  # a scipy.sparse.csr_matrix, whose absent cells XGBoost reads as missing

# A feature that occurs in fewer training attempts is dropped as too rare to split on.
MIN_DOCUMENT_COUNT, MIN_DOCUMENT_FREQUENCY = 3, 0.003
MAX_INDEXED_STEPS = 7


@dataclass(frozen=True)
class ObservationWindow:
    unit: Literal["actions", "seconds", "whole"]
    size: int = 0

    def is_exceeded_by(self, attempt: Attempt) -> bool:
        """Whether `attempt` continues beyond the window, so that there is still time to intervene."""
        return (attempt.seconds if self.unit == "seconds" else len(attempt.actions)) > self.size

    def get_extent(self, attempt: Attempt) -> tuple[int, float]:
        """Returns the action count and the seconds inside the window."""
        if self.unit == "actions":
            return self.size, attempt.times[self.size - 1]
        if self.unit == "seconds":
            return bisect_right(attempt.times, self.size), self.size
        return len(attempt.actions), attempt.seconds


def compute_tf_idf(tf: float, df: float, n: float) -> float:
    return (1 + math.log(tf)) * math.log(n / df)


def extract_features(attempt: Attempt, window: ObservationWindow, *, extra_features: bool) -> FeatureValues:
    """Returns the paper's features, plus ours if `extra_features`. `fit_column_weights` learns the idf factors."""
    count, seconds = window.get_extent(attempt)
    actions, times = attempt.actions[:count], attempt.times[:count]
    values: FeatureValues = {("first",): times[0]} if times else {}
    if window.unit != "seconds":
        values["seconds",] = seconds
    if window.unit != "actions":
        values["actions",] = count
    values |= {("tfidf", action): 1 + math.log(tf) for action, tf in Counter(actions).items()}
    values |= {("time", action): time for action, time in zip(reversed(actions), reversed(times), strict=True)}
    values |= {("gram", *actions[start : start + n]): 1 for n in (2, 3) for start in range(count - n + 1)}
    if extra_features and actions:
        values |= _extract_timing_features(actions, times, seconds) | _extract_token_features(actions)
    return values


def vectorize_attempts(
    attempts: Sequence[Attempt], window: ObservationWindow, *, extra_features: bool
) -> tuple[SparseMatrix, list[FeatureKey]]:
    """Returns a column for every feature of any attempt. `fit_column_weights` drops the rare ones per fold."""
    rows = [extract_features(attempt, window, extra_features=extra_features) for attempt in attempts]
    columns = sorted({feature for row in rows for feature in row})
    return build_sparse_matrix(rows, columns), columns


def build_sparse_matrix(rows: Sequence[FeatureValues], columns: Sequence[FeatureKey]) -> SparseMatrix:
    index_of = {feature: column for column, feature in enumerate(columns)}
    cells = [[(index_of[feature], value) for feature, value in row.items() if feature in index_of] for row in rows]
    indices, values = np.array([cell for row in cells for cell in row], float).reshape(-1, 2).T
    indptr = np.cumsum([0, *map(len, cells)])
    matrix = sparse.csr_matrix((values, indices.astype(int), indptr), (len(rows), len(columns)), dtype=np.float32)
    return matrix.sorted_indices()


def fit_column_weights(training: SparseMatrix, columns: Sequence[FeatureKey]) -> np.ndarray:
    """Returns a weight per column: the idf for a tf-idf feature, NaN for a rare feature, and otherwise 1."""
    frequencies, total = training.getnnz(axis=0), training.shape[0]
    weights = np.where(frequencies >= max(MIN_DOCUMENT_COUNT, MIN_DOCUMENT_FREQUENCY * total), 1.0, np.nan)
    for column in np.flatnonzero(weights == 1).tolist():
        # An action in every attempt has an idf of zero, which would erase its term frequency.
        if columns[column][0] == "tfidf" and frequencies[column] < total:
            weights[column] = compute_tf_idf(1, frequencies[column], total)
    return np.asarray(weights)


def apply_column_weights(matrix: SparseMatrix, weights: np.ndarray) -> SparseMatrix:
    retained = np.flatnonzero(~np.isnan(weights))
    matrix = matrix[:, retained]
    matrix.data = matrix.data * weights[retained][matrix.indices]
    return matrix


def _extract_timing_features(actions: list[str], times: list[float], seconds: float) -> FeatureValues:
    gaps = [later - earlier for earlier, later in pairwise(times)]
    values: FeatureValues = {("idle",): seconds - times[-1]}
    if gaps:
        values |= {("gap", str(step)): gap for step, gap in enumerate(gaps[:MAX_INDEXED_STEPS], 1)}
        values |= {("shortest",): min(gaps), ("longest",): max(gaps), ("usual",): statistics.median(gaps)}
        values["working",] = times[-1] - times[0]
    token_counts = [len(_tokenize_action(action)) for action in actions[1:]]
    for kind, is_compound in (("before_simple", False), ("before_compound", True)):
        if preceding := [gap for gap, count in zip(gaps, token_counts, strict=True) if (count > 1) == is_compound]:
            values[kind,] = sum(preceding) / len(preceding)
    return values


def _extract_token_features(actions: list[str]) -> FeatureValues:
    """Splits action names such as 2_0_0 or SORT_NAME_UP into tokens, which mean the same in every name."""
    values: FeatureValues = {("distinct",): len(set(actions)), ("repeats",): sum(a == b for a, b in pairwise(actions))}
    compound = [tokens for tokens in map(_tokenize_action, actions) if len(tokens) > 1]
    values |= Counter(("part", token) for tokens in compound for token in tokens)
    values |= Counter(("parts", token, str(n)) for tokens in compound for token, n in Counter(tokens).items())
    values |= Counter(("place", token, str(index)) for tokens in compound for index, token in enumerate(tokens, 1))
    values |= Counter(("changed", str(sum(map(str.__ne__, a, b, strict=False)))) for a, b in pairwise(compound))
    values |= Counter(("latest", token) for tokens in compound[-1:] for token in tokens)
    masks = {mask for tokens in compound for mask in _compute_token_masks(tokens)}
    values |= Counter(("places", token) for token, _ in masks)
    for step, tokens in enumerate(compound[:MAX_INDEXED_STEPS], 1):
        values |= {("step", token, str(step)): n for token, n in Counter(tokens).items()}
    return values


@lru_cache(maxsize=4096)
def _compute_token_masks(tokens: tuple[str, ...]) -> set[tuple[str, tuple[bool, ...]]]:
    """Returns each token with a mask of the positions at which it occurs."""
    return {(token, tuple(other == token for other in tokens)) for token in tokens}


@lru_cache(maxsize=4096)
def _tokenize_action(action: str) -> tuple[str, ...]:
    return tuple(re.split(r"[_:/. ]+", action))
