"""Compares process features (actions and times) with responses as LASSO predictors of the overall score."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LassoCV
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from forewarn.analytics.measures.grades import FloatArray
from forewarn.analytics.status.resolver import compute_roster_statuses
from forewarn.course import MAX_COURSE_DURATION
from forewarn.records import Records
from forewarn.studies import common
from forewarn.studies.attempts import Attempt
from forewarn.studies.common import INNER_FOLDS, MIN_STUDENTS, StudyResult
from forewarn.studies.sequences.grams import NGRAM_LENGTHS, iter_ngrams

MAX_FEATURES = 1000

FeatureRow = dict[str, float]


def compute_overall_scores(records: Records) -> dict[str, float]:
    """Returns final grades if most students have one, or else each student's weighted mean over graded work."""
    finals = records.outcomes.select("learner", "grade").drop_nulls()
    if 2 * len(finals) > len(records.roster):
        return dict(finals.iter_rows())
    learners, statuses = compute_roster_statuses(records, records.course.end + MAX_COURSE_DURATION)
    averages = zip(learners, statuses.compute_averages().tolist(), strict=True)
    return {learner: average for learner, average in averages if not np.isnan(average)}


def evaluate_lasso(attempts: Mapping[str, Sequence[Attempt]], overall: Mapping[str, float], seed: int) -> StudyResult:
    """Trains on 70% of the students and tests on the rest."""
    responses: dict[str, FeatureRow] = {}
    process: dict[str, FeatureRow] = {}
    for item, item_attempts in attempts.items():
        for attempt in item_attempts:
            responses.setdefault(attempt.learner, {})[f"{item} {'failed' if attempt.failed else 'solved'}"] = 1
            process.setdefault(attempt.learner, {}).update(_extract_process_features(item, attempt))
    learners = sorted(overall.keys() & responses.keys())
    scores = np.array([overall[learner] for learner in learners])
    if len(learners) < 2 * MIN_STUDENTS:
        return {"note": f"too few students ({len(learners)}, where {2 * MIN_STUDENTS} are needed)"}
    train, test = train_test_split(np.arange(len(learners)), test_size=0.3, random_state=seed)
    predictors = {
        "responses": [responses[learner] for learner in learners],
        "process": [process[learner] for learner in learners],
        "responses_and_process": [responses[learner] | process[learner] for learner in learners],
    }
    results = {name: _evaluate_feature_set(rows, scores, train, test) for name, rows in predictors.items()}
    return {"note": None, **results}


def _extract_process_features(item: str, attempt: Attempt) -> FeatureRow:
    ngrams = (ngram for length in NGRAM_LENGTHS for ngram in iter_ngrams(attempt.actions, length))
    counts = Counter(" ".join((item, "did", *ngram)) for ngram in ngrams)
    return {**counts, f"{item} actions": len(attempt.actions), f"{item} seconds": attempt.seconds}


def _evaluate_feature_set(
    rows: list[FeatureRow], scores: FloatArray, train: Sequence[int], test: Sequence[int]
) -> StudyResult:
    support = Counter(name for row in train for name in rows[row])
    vocabulary = {name: 1 for name, count in support.most_common(MAX_FEATURES) if count >= common.MIN_NGRAM_SUPPORT}
    predicted, nonzero_count = np.full(len(test), scores[train].mean()), 0
    if vocabulary and np.ptp(scores[train]):
        features = DictVectorizer(sparse=False, dtype=np.float32).fit([vocabulary]).transform(rows)
        scaled = StandardScaler().fit(features[train]).transform(features).astype(float)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = LassoCV(cv=INNER_FOLDS, eps=0.01, tol=1e-3).fit(scaled[train], scores[train])
        predicted, nonzero_count = model.predict(scaled[test]), int(np.count_nonzero(model.coef_))
    mse = np.mean((predicted - scores[test]) ** 2)
    return {"r": common.compute_correlation(predicted, scores[test]), "mse": mse, "features": nonzero_count}
