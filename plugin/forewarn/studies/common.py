"""Types, cross-validation folds, metrics and sample size checks shared by the studies."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedKFold

from forewarn.analytics.measures.grades import FloatArray
from forewarn.analytics.status.scores import select_current_scores
from forewarn.errors import ForewarnError

BoolArray = NDArray[np.bool_]
IndexArray = NDArray[np.intp]
StudyResult = dict[str, Any]  # JSON-serializable
ProgressCallback = Callable[[int, int], None]  # (completed steps, total steps)

OUTER_FOLDS, INNER_FOLDS = 5, 3
MIN_STUDENTS = 20
MIN_STUDENTS_PER_LABEL = OUTER_FOLDS
MIN_NGRAM_SUPPORT = 3  # students who must have used an n-gram for it to be reported
MIN_USEFUL_AUC = 0.7


class TooLittleDataError(ForewarnError):
    pass


def skip_progress(done: int, total: int) -> None:
    """The default `ProgressCallback`: a no-op."""


def find_sample_size_error(labels: BoolArray, positive: str, negative: str) -> str | None:
    """Returns why `labels` is too small a sample, or None. `positive` and `negative` describe the two classes."""
    positives = int(labels.sum())
    if len(labels) < MIN_STUDENTS:
        return f"too few students ({len(labels)}, where {MIN_STUDENTS} are needed)"
    if positives in (0, len(labels)):
        return f"only one class (all {len(labels)} students {positive if positives else negative})"
    if min(positives, len(labels) - positives) < MIN_STUDENTS_PER_LABEL:
        counts = f"{positives} {positive} and {len(labels) - positives} {negative}"
        return f"too few students in one class ({counts}, where {MIN_STUDENTS_PER_LABEL} of each are needed)"
    return None


def split_stratified_folds(labels: BoolArray, fold_count: int, seed: int) -> Iterator[tuple[IndexArray, IndexArray]]:
    """Yields the (train, test) row indices of each fold."""
    yield from StratifiedKFold(fold_count, shuffle=True, random_state=seed).split(labels, labels)


def compute_auc(labels: BoolArray, scores: FloatArray) -> float:
    """`roc_auc_score` for hot loops: no input validation, and equal AUCs compare equal. NaN if there is one class."""
    negatives, positives = np.sort(scores[~labels]), scores[labels]
    twice_u = negatives.searchsorted(positives, "left").sum() + negatives.searchsorted(positives, "right").sum()
    return _divide_or_nan(int(twice_u), 2 * len(positives) * len(negatives))  # Mann-Whitney U over the pair count


def compute_critical_auc(labels: BoolArray, z_score: float = 2.33) -> float:
    """Returns the AUC of random scores at `z_score`. They exceed the default with probability 0.01."""
    positives = int(labels.sum())
    return 0.5 + z_score * math.sqrt((len(labels) + 1) / (12 * positives * (len(labels) - positives)))


def compute_useful_auc(labels: BoolArray) -> float:
    """Returns the least AUC that is both useful and significant."""
    return max(MIN_USEFUL_AUC, compute_critical_auc(labels))


def compute_metrics(labels: BoolArray, scores: FloatArray, threshold: float) -> dict[str, float]:
    """A score above `threshold` predicts the positive class. An undefined metric is NaN."""
    predicted = scores > threshold
    tp, fp, fn, tn = (int(np.sum((predicted == a) & (labels == b))) for a, b in ((1, 1), (1, 0), (0, 1), (0, 0)))
    return {
        "auc": compute_auc(labels, scores),
        "sensitivity": _divide_or_nan(tp, tp + fn),
        "specificity": _divide_or_nan(tn, tn + fp),
        "ppv": _divide_or_nan(tp, tp + fp),
        "npv": _divide_or_nan(tn, tn + fn),
        "phi": _divide_or_nan(tp * tn - fp * fn, math.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))),
        "f1": _divide_or_nan(2 * tp, 2 * tp + fp + fn),
        "accuracy": _divide_or_nan(tp + tn, len(labels)),
    }


def average_metrics(rows: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Returns each metric's mean over `rows`, ignoring NaN."""
    defined = {name: [row[name] for row in rows if not math.isnan(row[name])] for name in rows[0]}
    return {name: _divide_or_nan(sum(values), len(values)) for name, values in defined.items()}


def compute_correlation(x: FloatArray, y: FloatArray) -> float:
    """Returns Pearson's r, or NaN if either input is constant."""
    if len(x) < 2 or not np.ptp(x) or not np.ptp(y):
        return math.nan
    return float(np.corrcoef(x, y)[0, 1])


def compute_chi_square(a: float, b: float, a_total: float, b_total: float) -> float:
    """Returns the statistic of the 2x2 table that compares the proportions `a / a_total` and `b / b_total`."""
    c, d = a_total - a, b_total - b
    margins = (a + b) * (c + d) * a_total * b_total
    return (a_total + b_total) * (a * d - b * c) ** 2 / margins if margins else 0.0


def is_significantly_higher(a: int, b: int, a_total: int, b_total: int, test_count: int) -> bool:
    """Whether `a / a_total` exceeds `b / b_total` at p < 0.05, Bonferroni-corrected for `test_count` tests."""
    p_value = math.erfc(math.sqrt(compute_chi_square(a, b, a_total, b_total) / 2))
    return a * b_total > b * a_total and p_value < 0.05 / test_count


def compute_score_percentages(scores: pl.DataFrame, assessments: pl.DataFrame) -> pl.DataFrame:
    """Returns learner, assessment, score (current), max, percent and submitted (the first) of unexcused work."""
    best = select_current_scores(scores).filter(~pl.col("excused")).drop("excused")
    maximums = assessments.select("assessment", "max").filter(pl.col("max") > 0)
    graded = best.drop_nulls("score").join(maximums, "assessment")
    return graded.with_columns(percent=100 * pl.col("score") / pl.col("max")).sort("learner", "assessment")


def normalize_result(result: StudyResult) -> StudyResult:
    """Converts `result` to JSON types: floats get six significant digits, and NaN and infinity become None."""
    return {key: _to_json_value(value) for key, value in result.items()}


def _to_json_value(value: Any) -> Any:
    if isinstance(value, dict):
        return normalize_result(value)
    if isinstance(value, list | tuple | np.ndarray):
        return [_to_json_value(element) for element in value]
    if isinstance(value, float | np.floating):
        return float(f"{value:.6g}") if math.isfinite(value) else None
    return value.item() if isinstance(value, np.generic) else value


def _divide_or_nan(numerator: float, denominator: float) -> float:
    return float(numerator / denominator) if denominator else math.nan
