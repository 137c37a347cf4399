"""Forecasts for a running course, from linear SVMs that are trained on an earlier offering."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from forewarn.analytics.measures.grades import FloatArray
from forewarn.analytics.measures.preparation import MEASURES, compute_preparation
from forewarn.analytics.measures.reading import extract_reading_ngrams
from forewarn.analytics.risk.reading_signals import NgramCounts, ReadingForecast
from forewarn.studies.common import (
    OUTER_FOLDS,
    BoolArray,
    compute_auc,
    compute_critical_auc,
    compute_useful_auc,
    find_sample_size_error,
    split_stratified_folds,
)
from forewarn.studies.reading.cohort import ReadingCohort, count_ngrams
from forewarn.studies.reading.svm import rank_features
from forewarn.studies.reading.validation import summarize_folds

TRIAL_COUNT = 5
# The test is repeated every night for two targets, and a cross-validated AUC varies more than that of random scores.
SIGNIFICANCE_Z = 3.5
MAX_VOLUME_RATIO = 3  # between the two classes; beyond it, they are not comparable
CHANCE_VOLUME_RATIO = 1.25  # within it, scaling would only add noise
MAX_QUOTED_NGRAMS = 10
MIN_ABSENT_NGRAM_AUC = 0.8  # most students lack most 5-grams, so an absence is quoted only if it is decisive
MIN_NGRAM_USER_SHARE = 0.05
MIN_MEASURE_EFFECT, MIN_FEATURE_EFFECT, MAX_FEATURES = 0.5, 0.8, 30


@dataclass(frozen=True)
class _Features:
    measures: pl.DataFrame
    ngram_counts: FloatArray

    @property
    def volume(self) -> float:
        """The upper quartile of the action count, which the share of students who read little does not move."""
        return float(np.quantile(self.measures["action_count"].to_numpy(), 0.75))

    def build_matrix(self, names: list[str], count_scale: float = 1) -> FloatArray:
        columns = [pl.col(name) * count_scale if MEASURES[name].is_count else pl.col(name) for name in names]
        measures = self.measures.select(columns).cast(pl.Float32)
        measures = measures.with_columns(pl.all().fill_null(pl.all().median()))
        # The square root keeps a few heavy users of a pattern from hiding those who show it once.
        return np.sqrt(np.hstack([measures.to_numpy(), self.ngram_counts * count_scale], dtype=np.float32))


def build_reading_forecasts(
    earlier: ReadingCohort, past_day: date, events: pl.DataFrame, measures: pl.DataFrame, seed: int = 0
) -> dict[str, ReadingForecast]:
    """Returns a forecast per target with enough past students, training on what was known on `past_day`.

    `events` and `measures` are the running course's reading events and `Preparation.measures`.
    """
    course, learners = earlier.records.course, measures["learner"].to_list()
    # No later than the start of the earlier test day: current students have not done their last-minute reading yet.
    is_known = pl.col("time") < course.get_day_start(min(past_day, earlier.test_day))
    past_ngrams, past_events = earlier.pretest_ngrams.filter(is_known), earlier.events.filter(is_known, mark="b")
    user_counts = past_ngrams.group_by("gram").agg(pl.col("learner").n_unique())
    is_common = pl.col("learner") >= MIN_NGRAM_USER_SHARE * len(earlier.learners)
    vocabulary = user_counts.filter(is_common)["gram"].sort().to_list()
    past = _Features(
        compute_preparation(
            earlier.learners, past_events, earlier.records.items, earlier.materials, course.timezone
        ).measures,
        count_ngrams(past_ngrams, earlier.learners, vocabulary),
    )
    ngrams = extract_reading_ngrams(events.with_columns(mark=pl.lit("b")))
    current = _Features(measures, count_ngrams(ngrams, learners, vocabulary))
    names = [name for name in MEASURES if measures[name].count() and past.measures[name].count()]
    # Counts are scaled to the earlier class's volume, so that lost events do not count against the whole class.
    count_scale = max(past.volume, 1) / max(current.volume, 1)
    is_comparable = 1 / MAX_VOLUME_RATIO <= count_scale <= MAX_VOLUME_RATIO
    if 1 / CHANCE_VOLUME_RATIO <= count_scale <= CHANCE_VOLUME_RATIO:
        count_scale = 1
    past_matrix, matrix = past.build_matrix(names), current.build_matrix(names, count_scale)

    forecasts = {}
    for target, labels in earlier.labels.items():
        if find_sample_size_error(labels, "high", "low"):
            continue
        folds = [
            (test, _predict_margins(past_matrix[train], labels[train], past_matrix[test], len(names)))
            for trial in range(seed, seed + TRIAL_COUNT)
            for train, test in split_stratified_folds(labels, OUTER_FOLDS, trial)
        ]
        past_auc, base_rate = summarize_folds(labels, folds)["auc"], float(1 - labels.mean())
        if not is_comparable or past_auc <= compute_critical_auc(labels, SIGNIFICANCE_Z):
            forecasts[target] = ReadingForecast(past_auc, base_rate)
            continue
        rows, past_margins = (np.concatenate(arrays) for arrays in zip(*folds, strict=True))
        calibrator = LogisticRegression().fit(past_margins[:, None], ~labels[rows])
        log_odds = calibrator.decision_function(_predict_margins(past_matrix, labels, matrix, len(names))[:, None])
        # If over three quarters of the class are above the base rate, the course or its data has changed.
        log_odds -= max(np.quantile(log_odds, 0.25) - logit(base_rate), 0)
        # If most students pass, the base rate alone would give a non-reader a reassuring forecast.
        has_forecast = current.ngram_counts.any(axis=1) | (log_odds >= 0)
        by_learner = {learners[index]: float(expit(log_odds[index])) for index in np.flatnonzero(has_forecast)}
        forecasts[target] = ReadingForecast(
            past_auc,
            base_rate,
            by_learner,
            _rank_measures(names, past_matrix, labels),
            _select_ngrams(vocabulary, past.ngram_counts, labels, current.ngram_counts),
        )
    return forecasts


def _predict_margins(training: FloatArray, labels: BoolArray, test: FloatArray, measure_count: int) -> FloatArray:
    """Trains on the features whose effect size is near the largest. The first `measure_count` are the measures.

    The study's ablation ranks features by the weights of an SVM on all of them, which are noisy in a small class.
    """
    differences = np.abs(training[labels].mean(axis=0) - training[~labels].mean(axis=0))
    effects = differences / np.where(np.ptp(training, axis=0) > 0, training.std(axis=0), np.inf)
    strongest = np.argsort(-effects, kind="stable")[:MAX_FEATURES]
    column_sets = [strongest[effects[strongest] >= MIN_FEATURE_EFFECT * effects.max()]]
    # Where a measure is among them, an SVM on the measures alone averages out the noise of the related 5-grams.
    if column_sets[0].min() < measure_count:
        column_sets.append(np.flatnonzero(effects[:measure_count] >= MIN_MEASURE_EFFECT * effects.max()))
    margins = []
    for columns in column_sets:
        model = rank_features(training[:, columns], labels)
        # Summed row by row, not by a matrix product, so that identical rows get identical margins.
        margins.append((model.scale_features(test[:, columns]) * model.weights).sum(axis=1))
    return np.asarray(np.mean(margins, axis=0))


def _rank_measures(names: list[str], matrix: FloatArray, labels: BoolArray) -> tuple[str, ...]:
    """The measures that separated the earlier class in their adverse direction. Similar AUCs keep MEASURES' order."""
    aucs = {
        name: compute_auc(~labels if MEASURES[name].is_high_adverse else labels, matrix[:, index])
        for index, name in enumerate(names)
    }
    significant, best_auc = [name for name in names if aucs[name] > compute_critical_auc(labels)], max(aucs.values())
    return tuple(sorted(significant, key=lambda name: (best_auc - aucs[name]) // 0.05))


def _select_ngrams(
    vocabulary: list[str], past_counts: FloatArray, labels: BoolArray, counts: FloatArray
) -> tuple[NgramCounts, ...]:
    """The 5-grams that best separated the earlier class, in either direction, with their current `counts`."""
    margins = np.array([compute_auc(~labels, column) - 0.5 for column in past_counts.T])
    return tuple(
        NgramCounts(
            " ".join(action.removesuffix("b") for action in vocabulary[index].split(" ")),
            is_high_adverse=bool(margins[index] > 0),
            counts=pl.Series(counts[:, index]).cast(pl.Int64),
        )
        for index in np.argsort(-np.abs(margins), kind="stable")[:MAX_QUOTED_NGRAMS]
        if 0.5 + abs(margins[index]) > max(compute_useful_auc(labels), MIN_ABSENT_NGRAM_AUC * (margins[index] < 0))
    )
