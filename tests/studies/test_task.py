import math

import pytest

from forewarn.studies import TooLittleDataError, study_task
from forewarn.studies.attempts import Attempt, extract_attempts, require_scored_attempts
from forewarn.studies.task.features import (
    ObservationWindow,
    apply_column_weights,
    build_sparse_matrix,
    compute_tf_idf,
    extract_features,
    fit_column_weights,
)
from forewarn.studies.task.study import compute_earliness, evaluate_window
from forewarn.study_settings import TaskSettings
from tests.support.studies import build_event_row, build_records, build_score_row, get_course_time, simulate_task_course

ATTEMPT = Attempt("ann", get_course_time(), ["A", "B", "A", "C"], [5, 8, 20, 30], 40, ended=True, score=0)


def build_task_events(learner, **seconds):
    return [build_event_row(learner, time, action.rstrip("2"), "lab", "task") for action, time in seconds.items()]


def test_tf_idf_and_earliness_match_the_published_examples():
    assert (compute_tf_idf(3, 300, 500), compute_tf_idf(3, 100, 500)) == pytest.approx((1.07, 3.38), abs=0.005)
    long_attempt = Attempt("bob", get_course_time(), ["A"] * 30, [1] * 30, 10, ended=True, score=1)
    assert [compute_earliness(attempt, ObservationWindow("actions", 3))[0] for attempt in (ATTEMPT, long_attempt)] == [
        0.25,
        0.9,
    ]


def test_idf_is_learned_from_the_training_rows():
    columns = [("tfidf", "A")]
    matrix = build_sparse_matrix(
        [{columns[0]: 1 + math.log(3)}] * 100 + [{}] * 400 + [{columns[0]: 1 + math.log(3)}] * 99, columns
    )
    assert apply_column_weights(matrix[500:], fit_column_weights(matrix[:500], columns))[0, 0] == pytest.approx(
        3.38, abs=0.005
    )


def test_features_match_a_manual_calculation():
    assert extract_features(ATTEMPT, ObservationWindow("actions", 3), extra_features=False) == {
        ("first",): 5,
        ("seconds",): 20,
        ("tfidf", "A"): 1 + math.log(2),
        ("tfidf", "B"): 1,
        ("time", "A"): 5,
        ("time", "B"): 8,
        ("gram", "A", "B"): 1,
        ("gram", "B", "A"): 1,
        ("gram", "A", "B", "A"): 1,
    }
    assert extract_features(ATTEMPT, ObservationWindow("seconds", 4), extra_features=True) == {("actions",): 0}
    assert compute_earliness(ATTEMPT, ObservationWindow("seconds", 10)) == (0.5, 0.75)


def test_a_window_keeps_only_longer_attempts_and_ignores_later_actions():
    assert [
        ObservationWindow(*arguments).is_exceeded_by(ATTEMPT)
        for arguments in [("actions", 3), ("actions", 4), ("seconds", 40)]
    ] == [1, 0, 0]
    truncated = Attempt("ann", get_course_time(), ["A", "B"], [5, 8], 8, ended=False, score=None)
    for window in (ObservationWindow("actions", 2), ObservationWindow("seconds", 15)):
        assert extract_features(truncated, window, extra_features=True) == extract_features(
            ATTEMPT, window, extra_features=True
        )


def test_actions_are_merged_and_removed_and_each_start_begins_an_attempt():
    records = build_records(
        events=build_task_events(
            "ann", VIEW=0, START=10, MENU_SORT=12, HAND_IN=15, END=20, REVIEW=30, START2=100, SORT=101
        )
        + build_task_events("bob", START=0, END=5),
        scores=[
            build_score_row("ann", "lab", 0, 21),
            build_score_row("ann", "lab", 1, 200),
            build_score_row("bob", "lab", 0, 5),
        ],
    )
    attempts = extract_attempts(
        records.events, records.scores, TaskSettings("lab", merge=(("sort", "menu_sort"),), remove=("hand_in",))
    )
    assert [
        (attempt.actions, attempt.times, attempt.seconds, attempt.ended, attempt.score) for attempt in attempts
    ] == [
        (["SORT"], [2], 10, True, 0),
        (["SORT"], [1], 1, False, 1),
        ([], [], 5, True, 0),
    ]
    assert [(attempt.learner, attempt.failed) for attempt in require_scored_attempts(records, "lab")] == [("ann", True)]


def test_the_planted_action_is_found_only_once_the_window_reaches_it(small_grid):
    attempts = require_scored_attempts(simulate_task_course(), "lab")
    first, second = (
        evaluate_window(attempts, ObservationWindow("actions", size), extra_features=False, seed=0) for size in (1, 2)
    )
    assert first["auc"] < 0.65
    assert second["auc"] > 0.85
    assert {"PLAN", "GUESS"} & set(second["gains"][0]["feature"])
    assert (second["utility"], second["share_correct"]) == (1, 0.5)


def test_shuffled_labels_score_near_chance_with_tuning_included():
    attempts = require_scored_attempts(simulate_task_course(150, shuffled=True), "lab")
    assert evaluate_window(attempts, ObservationWindow("actions", 3), extra_features=True, seed=0)[
        "auc"
    ] == pytest.approx(0.5, abs=0.1)


def test_too_few_students_give_no_metric():
    with pytest.raises(TooLittleDataError, match="too few students"):
        study_task(simulate_task_course(10), "lab")
    late_window_result = evaluate_window(
        require_scored_attempts(simulate_task_course(30), "lab"),
        ObservationWindow("actions", 7),
        extra_features=False,
        seed=0,
    )
    assert late_window_result["auc"] is None
    assert "too few students" in late_window_result["note"]
