#!/usr/bin/env python3
"""Time `study task` against the paper's method in plain scikit-learn and XGBoost, on the same folds.

OMP_NUM_THREADS=1 bench/task_speed.py COURSE_FOLDER ITEM ACTIONS...
"""

import math
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.feature_extraction import DictVectorizer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.utils import resample
from xgboost import XGBClassifier

from forewarn.files.folder import read_records
from forewarn.studies.attempts import require_scored_attempts
from forewarn.studies.common import split_stratified_folds
from forewarn.studies.task.features import ObservationWindow
from forewarn.studies.task.study import evaluate_window

PARAM_GRID = {"n_estimators": [50, 100, 150], "max_depth": [3, 6, 9], "learning_rate": [0.01, 0.1]}


class UpsampledClassifier(ClassifierMixin, BaseEstimator):
    def __init__(self, n_estimators=100, max_depth=6, learning_rate=0.1):
        self.n_estimators, self.max_depth, self.learning_rate = n_estimators, max_depth, learning_rate

    def fit(self, rows, labels):
        minority, majority = sorted((np.flatnonzero(labels), np.flatnonzero(~labels)), key=len)
        indices = np.r_[
            majority, minority, resample(minority, n_samples=len(majority) - len(minority) or 1, random_state=0)
        ]
        self.classes_ = np.array([False, True])
        self.model_ = XGBClassifier(**self.get_params(), n_jobs=1).fit(rows[indices], labels[indices])
        return self

    def predict_proba(self, rows):
        return self.model_.predict_proba(rows)


def extract_features(attempt, size, idf):
    actions, times = attempt.actions[:size], attempt.times[:size]
    row = {"first": times[0], "activity": times[-1]}
    for action, tf in Counter(actions).items():
        row[f"tfidf {action}"] = (1 + math.log(tf)) * idf.get(action, 0)
        row[f"time {action}"] = times[actions.index(action)]
    return row | {" ".join(actions[start : start + n]): 1 for n in (2, 3) for start in range(size - n + 1)}


def compute_baseline_auc(attempts, size):
    eligible = [attempt for attempt in attempts if len(attempt.actions) > size]
    failed, aucs = np.array([attempt.failed for attempt in eligible]), []
    for train, test in split_stratified_folds(failed, 5, 0):
        df = Counter(action for row in train for action in set(eligible[row].actions[:size]))
        idf = {action: math.log(len(train) / count) for action, count in df.items()}
        vectorizer = DictVectorizer()
        training = vectorizer.fit_transform([extract_features(eligible[row], size, idf) for row in train])
        search = GridSearchCV(
            UpsampledClassifier(), PARAM_GRID, scoring="roc_auc", cv=list(split_stratified_folds(failed[train], 3, 0))
        )
        search.fit(training, failed[train])
        probabilities = search.predict_proba(
            vectorizer.transform([extract_features(eligible[row], size, idf) for row in test])
        )
        aucs.append(roc_auc_score(failed[test], probabilities[:, 1]))
    return np.mean(aucs)


def main(folder, item, *sizes):
    attempts = require_scored_attempts(read_records(Path(folder)), item)
    print("actions   base AUC  seconds  Forewarn AUC  seconds  times faster")
    for size in map(int, sizes):
        start = time.process_time()
        forewarn_auc = evaluate_window(attempts, ObservationWindow("actions", size), extra_features=False, seed=0)[
            "auc"
        ]
        split_time = time.process_time()
        baseline_auc = compute_baseline_auc(attempts, size)
        forewarn_seconds, baseline_seconds = split_time - start, time.process_time() - split_time
        print(
            f"{size:7}  {baseline_auc:9.4f}  {baseline_seconds:7.1f}  {forewarn_auc:12.4f}  {forewarn_seconds:7.1f}"
            f"  {baseline_seconds / forewarn_seconds:12.1f}",
            flush=True,
        )


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
