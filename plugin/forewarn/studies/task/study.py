"""The task study: how well each observation window predicts failure."""

from collections.abc import Callable, Sequence
from itertools import count

import numpy as np

from forewarn.analytics.measures.grades import FloatArray
from forewarn.records import Records
from forewarn.studies import common
from forewarn.studies.attempts import Attempt, get_failure_labels, get_task_title, require_scored_attempts
from forewarn.studies.common import OUTER_FOLDS, BoolArray, ProgressCallback, StudyResult, TooLittleDataError
from forewarn.studies.task.boosting import fit_classifier, tune_hyperparameters
from forewarn.studies.task.features import FeatureKey, ObservationWindow, vectorize_attempts
from forewarn.studies.words import describe_feature

DEFAULT_WINDOW_ACTIONS, DEFAULT_WINDOW_SECONDS = (1, 3, 5, 7), (30, 60)
TOP_FEATURE_COUNT = 10


def study_task(
    records: Records,
    item: str,
    *,
    actions: Sequence[int] = (),
    seconds: Sequence[int] = (),
    seed: int = 0,
    progress: ProgressCallback = common.skip_progress,
) -> StudyResult:
    """Predicts a score of zero from an attempt's first actions or seconds.

    Uses the roster, the item's events, and the scores of the assessment with the same key.
    """
    attempts = require_scored_attempts(records, item)
    if reason := common.find_sample_size_error(get_failure_labels(attempts), "failed", "succeeded"):
        raise TooLittleDataError(f"No figure can be given from {reason}: wait for more graded attempts at {item!r}.")
    if not actions and not seconds:
        actions, seconds = DEFAULT_WINDOW_ACTIONS, DEFAULT_WINDOW_SECONDS
    windows = [ObservationWindow("actions", size) for size in sorted(set(actions))]
    windows += [ObservationWindow("seconds", size) for size in sorted(set(seconds))]
    step_offsets, total = count(0, OUTER_FOLDS), OUTER_FOLDS * (2 * len(windows) + 1)

    def run_window(window: ObservationWindow, extra_features: bool = False) -> StudyResult:
        steps = count(next(step_offsets) + 1)
        return evaluate_window(
            attempts, window, extra_features=extra_features, seed=seed, after_fold=lambda: progress(next(steps), total)
        )

    result = {
        "item": item,
        "title": get_task_title(records, item),
        "attempts": len(attempts),
        "share_correct": 1 - get_failure_labels(attempts).mean(),
        "windows": [run_window(window) for window in windows],
        "windows_with_added_features": [run_window(window, extra_features=True) for window in windows],
        "whole": run_window(ObservationWindow("whole")),
    }
    return common.normalize_result(result)


def evaluate_window(
    attempts: Sequence[Attempt],
    window: ObservationWindow,
    *,
    extra_features: bool,
    seed: int,
    after_fold: Callable[[], None] = lambda: None,
) -> StudyResult:
    """Runs nested cross-validation on the attempts that continue beyond `window`."""
    eligible = [attempt for attempt in attempts if window.is_exceeded_by(attempt)]
    failed = get_failure_labels(eligible)
    result: StudyResult = {} if window.unit == "whole" else {window.unit: window.size}
    note = common.find_sample_size_error(failed, "failed", "succeeded")
    result |= {"attempts": len(eligible), "auc": None, "note": note}
    if note:
        return result
    matrix, columns = vectorize_attempts(eligible, window, extra_features=extra_features)
    fold_metrics, gains, choices, probabilities = [], [], [], np.empty(len(eligible))
    for train, test in common.split_stratified_folds(failed, OUTER_FOLDS, seed):
        tuned = tune_hyperparameters(matrix[train], failed[train], columns, seed, extra_features=extra_features)
        choices.append({"depth": tuned.depth, "rate": tuned.learning_rate, "trees": tuned.tree_count})
        model = fit_classifier(matrix[train], failed[train], columns, tuned)
        probabilities[test] = model.predict(matrix[test])
        fold_metrics.append(common.compute_metrics(failed[test], probabilities[test], threshold=0.5))
        gains.append(model.compute_gain_importances(columns))
        after_fold()
    result |= common.average_metrics(fold_metrics)
    return result | {
        "fold_aucs": [fold["auc"] for fold in fold_metrics],
        "is_useful": result["auc"] >= common.compute_useful_auc(failed),
        "utility": failed.sum() / get_failure_labels(attempts).sum(),
        "share_correct": 1 - failed.mean(),
        "choices": choices,
        "gains": _rank_features_by_gain(gains),
        **({} if window.unit == "whole" else _summarize_earliness(eligible, window, failed, probabilities)),
    }


def compute_earliness(attempt: Attempt, window: ObservationWindow) -> tuple[float, float]:
    """Returns the fractions of the attempt's actions and of its duration that come after `window`."""
    actions, seconds = window.get_extent(attempt)
    return 1 - actions / len(attempt.actions), 1 - seconds / attempt.seconds if attempt.seconds else 0


def _summarize_earliness(
    attempts: Sequence[Attempt], window: ObservationWindow, failed: BoolArray, probabilities: FloatArray
) -> StudyResult:
    fractions = np.array([compute_earliness(attempt, window) for attempt in attempts])
    earliness = {"actions": fractions[:, 0], "seconds": fractions[:, 1]}
    result: StudyResult = {
        f"earliness_{unit}": dict(zip(("q1", "median", "q3"), np.quantile(values, [0.25, 0.5, 0.75]), strict=True))
        for unit, values in earliness.items()
    }
    tertiles, summaries = np.quantile(earliness[window.unit], [1 / 3, 2 / 3]).searchsorted(earliness[window.unit]), []
    for index, name in enumerate(("lower", "middle", "upper")):
        rows = tertiles == index
        summaries.append({"tertile": name, "attempts": rows.sum(), "auc": None})
        if not common.find_sample_size_error(failed[rows], "", ""):
            summaries[-1] |= common.compute_metrics(failed[rows], probabilities[rows], threshold=0.5)
    return result | {"tertiles": summaries}


def _rank_features_by_gain(fold_gains: list[dict[FeatureKey, float]]) -> list[StudyResult]:
    gains = {feature: [fold.get(feature, 0.0) for fold in fold_gains] for feature in sorted(set().union(*fold_gains))}
    return [
        {"feature": feature, "words": describe_feature(feature), "gain": np.mean(folds), "folds": folds}
        for feature, folds in sorted(gains.items(), key=lambda entry: -sum(entry[1]))[:TOP_FEATURE_COUNT]
    ]
