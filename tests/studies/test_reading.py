from dataclasses import replace
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.svm import LinearSVC

from forewarn.analytics.measures.preparation import compute_preparation
from forewarn.analytics.measures.reading import filter_reading_events
from forewarn.studies import TooLittleDataError, study_reading
from forewarn.studies.reading.cohort import build_reading_cohort
from forewarn.studies.reading.forecast import build_reading_forecasts
from forewarn.studies.reading.svm import FEATURE_COUNTS, TOLERANCE, compute_ablation_margins, fit_svms, rank_features
from forewarn.studies.reading.validation import run_corrected_t_test
from forewarn.studies.words import format_reading_ngram
from forewarn.study_settings import ReadingTest
from tests.support.studies import (
    REVIEW_ACTIONS,
    SEARCH_ACTIONS,
    build_event_row,
    build_offering,
    build_records,
    build_score_row,
    simulate_reading_course,
)

READING_TEST = ReadingTest("test")


@pytest.fixture(scope="module")
def planted_result():
    return study_reading(simulate_reading_course(days=4, pattern_start_day=2), "test", trials=1)


def test_the_planted_pattern_is_detected_from_the_day_after_it_appears(planted_result):
    aucs = [day["performance_auc"] for day in planted_result["days"]]
    assert aucs[0] == 0.5
    assert max(aucs[:3]) < 0.68
    assert min(aucs[3:]) > 0.8
    assert planted_result["performance"]["trusted_from_day"] == 3
    assert planted_result["days"][-1]["engagement_auc"] > 0.7


def test_patterns_are_separated_by_group_and_period(planted_result):
    patterns = planted_result["performance"]["patterns"]
    assert patterns["high"]["before"][0]["gram"] == "b ".join(REVIEW_ACTIONS) + "b"
    assert patterns["low"]["during"][0]["gram"] == "a ".join(SEARCH_ACTIONS) + "a"


def test_shuffled_labels_score_near_chance_with_selection_included():
    results = [
        study_reading(simulate_reading_course(days=2, pattern_start_day=1, shuffled=True, seed=seed), "test", trials=1)
        for seed in range(3)
    ]
    assert np.mean([result["days"][-1]["performance_auc"] for result in results]) == pytest.approx(0.5, abs=0.1)
    assert np.mean([result["performance"]["selected"]["auc"] for result in results]) == pytest.approx(0.5, abs=0.1)
    assert [result["performance"]["trusted_from_day"] for result in results] == [None] * 3


def test_reading_during_the_test_never_reaches_the_daily_models():
    *_, (_, counts, totals) = build_reading_cohort(
        simulate_reading_course(days=1, pattern_start_day=0), READING_TEST
    ).iter_daily_features()
    records = simulate_reading_course(days=1, pattern_start_day=0)
    before = records.events.filter(pl.col("time") <= records.events.filter(action="START")["time"].max())
    *_, (_, counts_without_test, totals_without_test) = build_reading_cohort(
        replace(records, events=before), READING_TEST
    ).iter_daily_features()
    assert counts.shape[1] > 100
    assert (counts == counts_without_test).all()
    assert (totals == totals_without_test).all()


def test_counts_accumulate_and_days_without_events_are_skipped():
    reading_events = [
        build_event_row("ann", day * 86_400 + 10 * step, "NEXT" if step else "OPEN")
        for day in (0, 2)
        for step in range(5)
    ]
    cohort = build_reading_cohort(
        build_records(events=reading_events, scores=[build_score_row("ann", "test", 50, 4 * 86_400)]), READING_TEST
    )
    counts = [None if counts is None else counts[0].tolist() for _, counts, _ in cohort.iter_daily_features()]
    assert counts == [[], [1], None, [2, 1, 1, 1, 1], None]


def test_the_test_start_time_is_per_learner():
    reading_events = [
        build_event_row(learner, 10 * step, "NEXT" if step else "OPEN")
        for learner in ("ann", "bob")
        for step in range(5)
    ]
    records = build_records(
        events=[
            *reading_events,
            build_event_row("ann", 15, "START", "test", "quiz"),
            build_event_row("ann", 1, "VIEW", "test", "quiz"),
        ],
        scores=[
            build_score_row("ann", "test", 50, 99),
            build_score_row("bob", "test", 49.9, 35),
            build_score_row("cat", "test", None),
        ],
    )
    cohort = build_reading_cohort(records, READING_TEST)
    # Bob has no start event, so all of that day counts as during the test.
    assert cohort.ngrams["gram"].to_list() == ["OPENb NEXTb NEXTa NEXTa NEXTa", "OPENa NEXTa NEXTa NEXTa NEXTa"]
    assert cohort.labels["performance"].tolist() == [True, False]
    assert format_reading_ngram(cohort.ngrams["gram"][0]) == "open → next page → (test begins) → next page (3 times)"


@settings(max_examples=20)
@given(st.integers(0, 999), st.integers(10, 60), st.floats(0.1, 0.9))
def test_the_batched_solver_finds_scikit_learns_weights(seed, row_count, positive_rate):
    rng = np.random.default_rng(seed)
    labels = np.r_[True, False, rng.random(row_count) < positive_rate]
    scaled = np.c_[np.ones(len(labels)), rng.normal(size=(len(labels), 80)) + labels[:, None]].astype(np.float32)
    counts = np.array([1, 7, 80])
    for count, weights in zip(counts, fit_svms(scaled, labels, counts), strict=True):
        model = LinearSVC(C=1 / count, tol=1e-8, dual=False).fit(scaled[:, 1 : count + 1], labels)
        expected_weights = np.r_[model.intercept_, model.coef_[0], np.zeros(80 - count)]
        assert np.linalg.norm(weights - expected_weights) <= 1.1 * TOLERANCE * np.linalg.norm(expected_weights)


@pytest.mark.filterwarnings("error")
@given(st.integers(0, 9999))
def test_the_solver_stays_finite_on_sparse_and_repeated_features(seed):
    rng = np.random.default_rng(seed)
    counts = (rng.random((40, 30)) < rng.uniform(0.01, 0.2)).repeat(4, axis=1).astype(np.float32)
    labels = np.r_[True, False, rng.random(38) < 0.5]
    model = rank_features(counts, labels)
    assert (
        np.abs(compute_ablation_margins(model, labels, model.scale_features(counts), np.array(FEATURE_COUNTS))).max()
        < 20
    )


def test_corrected_t_test_matches_a_manual_calculation():
    assert run_corrected_t_test(np.array([1.0, 2, 3, 4, 5]))["t"] == pytest.approx(3 / (2.5 * (1 / 5 + 1 / 4)) ** 0.5)


def test_too_few_students_raise_an_error():
    with pytest.raises(TooLittleDataError, match="too few students"):
        study_reading(simulate_reading_course(12), "test")


def test_a_single_class_gives_no_metric_for_that_target():
    records = simulate_reading_course(30, days=1, pattern_start_day=0)
    result = study_reading(replace(records, scores=records.scores.with_columns(score=17.0)), "test", trials=1)
    assert "only one class" in result["performance"]["note"]
    assert {day["performance_auc"] for day in result["days"]} == {None}


def test_forecasts_start_once_the_earlier_offering_is_predictive():
    earlier = build_reading_cohort(simulate_reading_course(course=build_offering(1)), READING_TEST)
    running = simulate_reading_course(seed=1)

    def predict_low_scores(day_count, inactive_learner=""):
        events = filter_reading_events(running.filter_as_of(running.course.start + timedelta(day_count)).events)
        events = events.filter(pl.col("learner") != inactive_learner)
        measures = compute_preparation(running.roster["learner"], events, running.items, (), "UTC").measures
        past_day = earlier.records.course.start + timedelta(day_count)
        return build_reading_forecasts(earlier, past_day, events, measures)["performance"].low_probabilities

    assert not predict_low_scores(2)
    assert predict_low_scores(5, inactive_learner="s0001").get("s0001", 1) >= 0.5
    probabilities = predict_low_scores(5)
    failing, passing = (
        [probability for learner, probability in probabilities.items() if int(learner[1:]) % 2 == parity]
        for parity in (0, 1)
    )
    assert np.mean(failing) > 0.7 > 0.35 > np.mean(passing)
