"""The reading study: from which day the SVMs are reliable, and which n-grams they weight most."""

import numpy as np

from forewarn.analytics.measures.grades import FloatArray
from forewarn.errors import ForewarnError
from forewarn.records import Records
from forewarn.studies import common
from forewarn.studies.common import BoolArray, ProgressCallback, StudyResult, TooLittleDataError
from forewarn.studies.reading.cohort import TARGETS, ReadingCohort, build_reading_cohort, count_ngrams
from forewarn.studies.reading.descriptives import describe_reading
from forewarn.studies.reading.svm import FEATURE_COUNTS, rank_features
from forewarn.studies.reading.validation import compare_feature_sets, run_cross_validation, summarize_folds
from forewarn.studies.words import format_reading_ngram

DEFAULT_TRIAL_COUNT = 30
MAX_PATTERNS = 10


def study_reading(
    records: Records,
    assessment: str,
    *,
    trials: int = DEFAULT_TRIAL_COUNT,
    seed: int = 0,
    progress: ProgressCallback = common.skip_progress,
) -> StudyResult:
    """Predicts a low score on the assessment, and low engagement, from each day's reading so far.

    Uses the roster, the reading events, and the scores and events of the assessment.
    """
    titles = records.assessments.filter(assessment=assessment)["title"]
    if titles.is_empty():
        raise ForewarnError(f"The course has no assessment {assessment!r}: give a key from its assessments.csv.")
    test = records.course.studies.get_reading_test(assessment)
    cohort = build_reading_cohort(records, test)
    errors = {target: common.find_sample_size_error(cohort.labels[target], "high", "low") for target in TARGETS}
    targets = [target for target in TARGETS if not errors[target]]
    if not targets:
        raise TooLittleDataError(f"No figure can be given from {errors['performance']}: study a larger class.")
    days = _evaluate_days(cohort, targets, trials, seed, progress)
    result: StudyResult = {
        "assessment": assessment,
        "title": titles[0] or assessment,
        "test_date": cohort.test_day.isoformat(),
        "mark": test.mark,
        "students": len(cohort.students),
        "events": len(cohort.events),
        "trials": trials,
        "days": days,
        **describe_reading(cohort),
    }
    for target, labels in cohort.labels.items():
        result[target] = {"high": labels.sum(), "low": (~labels).sum(), "note": errors[target]}
        if target in targets:
            result[target] |= _find_first_reliable_day(days, target, labels)
            result[target] |= _evaluate_full_period(cohort, labels, trials, seed)
    progress(len(days) + 1, len(days) + 1)
    return common.normalize_result(result)


def _evaluate_days(
    cohort: ReadingCohort, targets: list[str], trials: int, seed: int, progress: ProgressCallback
) -> list[StudyResult]:
    start = cohort.records.course.start
    days: list[StudyResult] = []
    latest: StudyResult = {f"{target}_auc": None for target in TARGETS}
    for day, counts, totals in cohort.iter_daily_features():
        progress(len(days), max((cohort.test_day - start).days, 0) + 2)
        if counts is not None:
            for target in targets:
                metrics = _compute_daily_metrics(counts, cohort.labels[target], trials, seed)
                latest |= {f"{target}_{name}": value for name, value in metrics.items()}
        if totals is not None and "performance" in targets:
            metrics = _compute_daily_metrics(totals, cohort.labels["performance"], trials, seed)
            latest["performance_totals"] = {name: metrics[name] for name in metrics if name != "all_features"}
        days.append({"day": (day - start).days, "date": day.isoformat(), **latest})
    return days


def _compute_daily_metrics(features: FloatArray, labels: BoolArray, trials: int, seed: int) -> StudyResult:
    folds = run_cross_validation(features, labels, trials, seed)
    return {
        **summarize_folds(labels, ((rows, fold.selected) for rows, fold in folds)),
        "features": int(np.median([fold.feature_count for _, fold in folds])),
        "all_features": summarize_folds(labels, ((rows, fold.full) for rows, fold in folds)),
    }


def _find_first_reliable_day(days: list[StudyResult], target: str, labels: BoolArray) -> StudyResult:
    """Finds the first day from which the AUC stays both useful and significant for this sample size."""
    threshold = common.compute_useful_auc(labels)
    below = [index for index, day in enumerate(days) if day[f"{target}_auc"] < threshold]
    reliable = days[below[-1] + 1 if below else 0 :]
    return {"needed_auc": threshold, "trusted_from_day": reliable[0]["day"] if reliable else None}


def _evaluate_full_period(cohort: ReadingCohort, labels: BoolArray, trials: int, seed: int) -> StudyResult:
    vocabulary = cohort.ngrams["gram"].unique().sort().to_list()
    counts = count_ngrams(cohort.ngrams, cohort.learners, vocabulary)
    folds = run_cross_validation(counts, labels, trials, seed, include_curve=True)
    curve = [
        {"features": count, **summarize_folds(labels, ((rows, fold.ablation_curve[index]) for rows, fold in folds))}
        for index, count in enumerate(FEATURE_COUNTS)
        if count <= len(vocabulary)
    ]
    comparison = compare_feature_sets(labels, folds)
    best_auc = max(comparison["selected"]["auc"], comparison["all_features"]["auc"])
    is_significant = best_auc > common.compute_critical_auc(labels)
    patterns = _find_top_patterns(counts, labels, vocabulary)
    return {"ablation": curve, **comparison, "beats_chance": is_significant, "patterns": patterns}


def _find_top_patterns(counts: FloatArray, labels: BoolArray, vocabulary: list[str]) -> StudyResult:
    """Returns the n-grams with the largest weights of each sign, before and during the test, given enough support."""
    model, is_supported = rank_features(counts, labels), (counts > 0).sum(axis=0) >= common.MIN_NGRAM_SUPPORT
    patterns: StudyResult = {group: {"before": [], "during": []} for group in ("high", "low")}
    for column, weight in zip(model.columns, model.weights[1:], strict=True):
        ngram, used = vocabulary[column], counts[:, column] > 0
        top = patterns["high" if weight > 0 else "low"]["before" if ngram.endswith("b") else "during"]
        if len(top) < MAX_PATTERNS and is_supported[column]:
            in_group = labels if weight > 0 else ~labels
            user_counts = int(used[in_group].sum()), int(used[~in_group].sum())
            group_sizes = int(in_group.sum()), int((~in_group).sum())
            significant = common.is_significantly_higher(*user_counts, *group_sizes, int(is_supported.sum()))
            row = {"gram": ngram, "words": format_reading_ngram(ngram), "weight": weight, "beats_chance": significant}
            top.append(row | {"share_of_high": used[labels].mean(), "share_of_low": used[~labels].mean()})
    return patterns
