"""Repeated cross-validation of the SVMs. Feature ranking and selection use only the training fold."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import stats

from forewarn.analytics.measures.grades import FloatArray
from forewarn.studies import common
from forewarn.studies.common import OUTER_FOLDS, BoolArray, IndexArray, StudyResult
from forewarn.studies.reading.svm import FEATURE_COUNTS, compute_ablation_margins, rank_features, select_feature_count

# The paper's metrics take "high" as the positive class, but a warning is judged by how it does on "low".
_PAPER_METRIC_NAMES = {"auc": "auc", "ppv": "precision", "sensitivity": "recall", "f1": "f1", "accuracy": "accuracy"}
_LOW_CLASS_METRIC_NAMES = {"npv": "low_precision", "specificity": "low_recall"}


@dataclass(frozen=True)
class Margins:
    feature_count: int
    selected: FloatArray
    full: FloatArray
    ablation_curve: FloatArray  # a row for each of FEATURE_COUNTS; empty unless `include_curve` is set


FoldMargins = list[tuple[IndexArray, Margins]]


def predict_margins(
    training: FloatArray, labels: BoolArray, test: FloatArray, seed: int, *, include_curve: bool = False
) -> Margins:
    model, count = rank_features(training, labels), select_feature_count(training, labels, seed)
    scaled = model.scale_features(test)
    counts = np.array([count, *FEATURE_COUNTS] if include_curve else [count])
    margins = compute_ablation_margins(model, labels, scaled, counts)
    # Summed row by row, not by a matrix product, so that identical rows get identical margins.
    return Margins(min(count, len(model.columns)), margins[0], (scaled * model.weights).sum(axis=1), margins[1:])


def run_cross_validation(
    features: FloatArray, labels: BoolArray, trials: int, seed: int, *, include_curve: bool = False
) -> FoldMargins:
    return [
        (test, predict_margins(features[train], labels[train], features[test], trial, include_curve=include_curve))
        for trial in range(seed, seed + trials)
        for train, test in common.split_stratified_folds(labels, OUTER_FOLDS, trial)
    ]


def summarize_folds(labels: BoolArray, margins: Iterable[tuple[IndexArray, FloatArray]]) -> dict[str, float]:
    """Returns the paper's five metrics and the low class's precision and recall, averaged over the folds."""
    fold_metrics = [common.compute_metrics(labels[rows], scores, threshold=0) for rows, scores in margins]
    means = common.average_metrics(fold_metrics)
    return {name: means[key] for key, name in (_PAPER_METRIC_NAMES | _LOW_CLASS_METRIC_NAMES).items()}


def compare_feature_sets(labels: BoolArray, folds: FoldMargins) -> StudyResult:
    """Compares the SVM on the selected features with the SVM on all features."""
    selected, full = [(rows, fold.selected) for rows, fold in folds], [(rows, fold.full) for rows, fold in folds]
    result, aucs = {}, {}
    for name, margins in (("selected", selected), ("all_features", full)):
        aucs[name] = np.array([common.compute_auc(labels[rows], scores) for rows, scores in margins])
        result[name] = summarize_folds(labels, margins) | _summarize_trials(aucs[name])
    return result | run_corrected_t_test(aucs["selected"] - aucs["all_features"])


def run_corrected_t_test(differences: FloatArray) -> dict[str, float]:
    """Applies Nadeau and Bengio's variance correction, because folds share most of their training rows."""
    standard_error = math.sqrt(differences.var(ddof=1) * (1 / len(differences) + 1 / (OUTER_FOLDS - 1)))
    t = differences.mean() / standard_error if standard_error else math.nan
    return {"t": t, "p": 2 * stats.t.sf(abs(t), len(differences) - 1)}


def _summarize_trials(fold_aucs: FloatArray) -> StudyResult:
    aucs = fold_aucs.reshape(-1, OUTER_FOLDS).mean(axis=1)
    w, p = stats.shapiro(aucs) if len(aucs) >= 3 and np.ptp(aucs) > 1e-9 else (math.nan, math.nan)
    return {"trial_aucs": aucs, "shapiro_w": w, "shapiro_p": p}
