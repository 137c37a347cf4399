#!/usr/bin/env python3
"""Time `study reading` against the paper's method in plain scikit-learn, on the same folds.

    OMP_NUM_THREADS=1 python -m bench.reading_speed [TRIALS]

The class is simulated at the paper's size: 164 students, about 16,000 events, 42 days, with reading on every day.
The baseline fits only the daily SVMs; Forewarn runs the whole study. Both are linear in TRIALS.
"""

import sys
import time

import numpy as np
import polars as pl
from sklearn import config_context
from sklearn.feature_extraction import DictVectorizer
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from forewarn.analytics.measures.engagement import compute_engagement_totals
from forewarn.studies.common import split_stratified_folds
from forewarn.studies.reading import study_reading
from forewarn.studies.reading.cohort import build_reading_cohort
from forewarn.studies.reading.svm import FEATURE_COUNTS
from forewarn.study_settings import ReadingTest
from tests.support.studies import simulate_reading_course


def fit_svm(rows, labels):
    return LinearSVC(C=1 / rows.shape[1]).fit(rows, labels)


def compute_ablation_aucs(features, labels, train, test, counts):
    nonconstant = features[:, features[train].std(axis=0) > 0]
    if not nonconstant.shape[1]:
        return [0.5] * len(counts)
    scaled = StandardScaler().fit(nonconstant[train]).transform(nonconstant)
    order = np.argsort(-np.abs(fit_svm(scaled[train], labels[train]).coef_[0]), kind="stable")
    aucs = {}
    for count in {min(count, len(order)) for count in counts}:
        top = scaled[:, order[:count]]
        aucs[count] = roc_auc_score(labels[test], fit_svm(top[train], labels[train]).decision_function(top[test]))
    return [aucs[min(count, len(order))] for count in counts]


def compute_baseline_auc(features, labels, trials):
    aucs = []
    for trial in range(trials):
        for train, test in split_stratified_folds(labels, 5, trial):
            inner = [
                compute_ablation_aucs(features, labels, train[inner_train], train[inner_test], FEATURE_COUNTS)
                for inner_train, inner_test in split_stratified_folds(labels[train], 3, trial)
            ]
            aucs += compute_ablation_aucs(
                features, labels, train, test, [FEATURE_COUNTS[np.mean(inner, axis=0).argmax()]]
            )
    return np.mean(aucs)


def compute_daily_aucs(records, trials):
    cohort = build_reading_cohort(records, ReadingTest("test"))
    for day in pl.date_range(records.course.start, cohort.test_day, eager=True):
        is_known = pl.col("time") < cohort.get_cutoff_time(day)
        counts = {learner: {"": 0} for learner in cohort.learners}
        for learner, gram in cohort.pretest_ngrams.filter(is_known).select("learner", "gram").iter_rows():
            counts[learner][gram] = counts[learner].get(gram, 0) + 1
        grams = DictVectorizer(sparse=False, sort=False).fit_transform(counts.values())
        totals = compute_engagement_totals(cohort.learners, cohort.events.filter(is_known, mark="b"))
        totals = totals.with_columns(learner=0).to_numpy().astype(float)
        yield [
            compute_baseline_auc(features, cohort.labels[target], trials)
            for features, target in ((grams, "performance"), (grams, "engagement"), (totals, "performance"))
        ]


def main(trials):
    records = simulate_reading_course(164, 42, 102, pattern_start_day=10)
    start = time.process_time()
    days = study_reading(records, "test", trials=trials)["days"]
    split_time = time.process_time()
    with config_context(assume_finite=True):
        baseline_aucs = np.array(list(compute_daily_aucs(records, trials)))
    forewarn_seconds, baseline_seconds = split_time - start, time.process_time() - split_time
    forewarn_aucs = np.array(
        [[day["performance_auc"], day["engagement_auc"], day["performance_totals"]["auc"]] for day in days]
    )
    print(
        f"{len(records.events)} events: baseline {baseline_seconds:.1f} s, Forewarn {forewarn_seconds:.1f} s", end=", "
    )
    print(f"{baseline_seconds / forewarn_seconds:.1f} times faster")
    for name, expected, actual in zip(
        ("performance", "engagement", "totals"), baseline_aucs.T, forewarn_aucs.T, strict=True
    ):
        errors = np.abs(expected - actual)
        print(f"{name}: AUC {expected.mean():.4f} baseline, {actual.mean():.4f} Forewarn", end="; ")
        print(f"absolute difference: mean {errors.mean():.4f}, max {errors.max():.4f}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 30)
