"""The four methods that predict a band, and their nested cross-validation."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.model_selection import GroupKFold, LeaveOneGroupOut

from forewarn.analytics.measures.grades import FloatArray, assign_bands, compute_halfspace_counts
from forewarn.studies.common import OUTER_FOLDS, IndexArray
from forewarn.studies.grade_bands.dataset import BandDataset, EarlyGrades

# Ties go to the earlier method, which is simpler to explain.
METHODS = ("mean_so_far", "raw_grades", "band_depths", "one_depth")
BANDWIDTHS = np.geomspace(1, 0.01, 11)  # relative to the features' total standard deviation
MAX_HELD_OUT_ROWS = 1000
PREDICTION_BATCH_SIZE = 500


@dataclass(frozen=True)
class BandPrediction:
    bands: dict[str, IndexArray]  # by method
    best_method: str  # by accuracy on the training rows, with each row's team held out


def predict_bands(past: BandDataset, new: EarlyGrades, bands: Sequence[float], seed: int = 0) -> BandPrediction:
    predicted = {"mean_so_far": assign_bands(new.means, bands)}
    accuracy = {"mean_so_far": float(np.mean(assign_bands(past.means, bands) == past.labels))}
    feature_sets = {
        "raw_grades": (past.grades, past.grades, new.grades),
        "band_depths": _compute_depth_features(past, past.labels, new.grades, seed),
        "one_depth": _compute_depth_features(past, np.zeros_like(past.labels), new.grades, seed),
    }
    for method, (training, held_out, points) in feature_sets.items():
        bandwidth, accuracy[method] = _select_bandwidth(training, held_out, past, seed)
        batches = np.split(points, range(PREDICTION_BATCH_SIZE, len(points), PREDICTION_BATCH_SIZE))
        distances = (cdist(batch, training, "sqeuclidean") for batch in batches)
        votes = [compute_kernel_probabilities(squared, past.labels, bandwidth) for squared in distances]
        predicted[method] = np.concatenate(votes).argmax(axis=1)
    return BandPrediction(predicted, max(METHODS, key=accuracy.__getitem__))


def cross_validate_methods(past: BandDataset, best_method: str, bands: Sequence[float], seed: int) -> dict[str, float]:
    """Returns each method's accuracy on rows that took no part in choosing the bandwidth.

    The figure for `best_method` is that of the method which each fold chose, so that it includes the cost of choosing.
    """
    hits: defaultdict[str, list[bool]] = defaultdict(list)
    for train, test in _split_folds(past, seed):
        held_out = past.select_rows(test)
        prediction = predict_bands(past.select_rows(train), held_out, bands, seed)
        for method in METHODS:
            predicted = prediction.bands[prediction.best_method if method == best_method else method]
            hits[method].extend(predicted == held_out.labels)
        if len(hits[best_method]) >= MAX_HELD_OUT_ROWS:
            break
    return {method: float(np.mean(hits[method])) for method in METHODS}


def compute_kernel_probabilities(squared_distances: FloatArray, labels: IndexArray, bandwidth: float) -> FloatArray:
    """Nadaraya-Watson with a Gaussian kernel: returns each band's share of the weight at each point."""
    # Subtracting the minimum distance keeps an outlier's weights from all underflowing to zero.
    excess = (squared_distances - squared_distances.min(axis=1, keepdims=True)).astype(np.float32)
    weights = np.exp(np.maximum(excess * np.float32(-0.5 / bandwidth**2), -60))
    votes = weights @ np.eye(labels.max() + 1, dtype=np.float32)[labels]
    return np.asarray(votes / votes.sum(axis=1, keepdims=True))


def _split_folds(past: BandDataset, seed: int) -> list[tuple[IndexArray, IndexArray]]:
    """Holds out whole offerings, which differ more than students do, or else whole teams."""
    if np.ptp(past.offerings):
        folds = list(LeaveOneGroupOut().split(past.labels, groups=past.offerings))
        if not any(past.select_rows(train).find_sample_error() for train, _ in folds):
            return folds
    return list(GroupKFold(OUTER_FOLDS, shuffle=True, random_state=seed).split(past.labels, groups=past.teams))


def _compute_depth_features(
    past: BandDataset, groups: IndexArray, grades: FloatArray, seed: int
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Returns the Tukey depths in each group of `past`: of `past`, of `past` without its own team, and of `grades`."""
    is_member, points = groups[:, None] == np.unique(groups), np.concatenate([past.grades, grades])
    counts = np.column_stack([compute_halfspace_counts(points, past.grades[mask], seed) for mask in is_member.T])
    sizes, (past_counts, new_counts) = is_member.sum(axis=0), np.split(counts, [len(groups)])
    team_counts = np.zeros((past.teams.max() + 1, len(sizes)), int)
    np.add.at(team_counts, past.teams, is_member)
    own = team_counts[past.teams]  # team-mates have the same grades, so they are in every half-space counted
    return past_counts / sizes, (past_counts - own) / np.maximum(sizes - own, 1), new_counts / sizes


def _select_bandwidth(training: FloatArray, held_out: FloatArray, past: BandDataset, seed: int) -> tuple[float, float]:
    """Returns the bandwidth with the best leave-one-team-out accuracy, and that accuracy. Ties go to the widest."""
    labels = past.labels
    sample = np.random.default_rng(seed).permutation(len(labels))[:MAX_HELD_OUT_ROWS]
    distances = cdist(held_out[sample], training, "sqeuclidean")
    distances[past.teams[sample, None] == past.teams] = np.inf
    widths = BANDWIDTHS * (np.sqrt(training.var(axis=0).sum()) or 1)
    predictions = (compute_kernel_probabilities(distances, labels, width).argmax(axis=1) for width in widths)
    accuracies = [np.mean(predicted == labels[sample]) for predicted in predictions]
    return float(widths[np.argmax(accuracies)]), float(max(accuracies))
