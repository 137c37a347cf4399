from dataclasses import replace

import msgspec
import polars as pl
import pytest

from forewarn.studies import TooLittleDataError, study_persistence
from forewarn.studies.alignment import align_problems_to_quizzes
from forewarn.studies.persistence import (
    FEATURE_DESCRIPTIONS,
    build_struggle_dataset,
    standardize_features,
)
from forewarn.study_settings import Alignment, StudySettings
from tests.support.studies import (
    COURSE,
    build_event_row,
    build_records,
    build_score_row,
    get_course_time,
    simulate_homework_course,
)


def test_the_planted_feature_ranks_first_by_every_importance_measure():
    result = study_persistence(simulate_homework_course(100))
    assert result["r2"] > 0.5
    for measure in ("mean_abs_shap", "gini", "permutation"):
        assert max(result["features"], key=lambda feature: feature[measure])["feature"] == "solved"
    assert result["features"][0]["shap_correlation"] > 0.8


def test_shuffled_scores_cannot_be_predicted():
    assert study_persistence(simulate_homework_course(100, shuffled=True))["r2"] < 0.05


def test_homework_is_aligned_to_the_next_quiz_unless_configured():
    studies = StudySettings(homework=(Alignment("problem0", ("quiz2", "quiz3")),))
    records = replace(simulate_homework_course(3), course=msgspec.structs.replace(COURSE, studies=studies))
    pairs = [(0, 2), (0, 3), (1, 1), (2, 2), (3, 3)]
    assert sorted(align_problems_to_quizzes(records).rows()) == [(f"problem{a}", f"quiz{b}") for a, b in pairs]


def test_only_attempted_questions_and_attempts_before_the_quiz_count():
    attempts = [("ann", 30 * n) for n in range(11)] + [("ann", 99_999)] + [(f"s{n}", 0) for n in range(9)]
    records = build_records(
        events=[build_event_row(learner, seconds, "SUBMIT", "loops", "homework") for learner, seconds in attempts],
        assessments=[{"assessment": "loops", "due": get_course_time(1000)}]
        + [
            {"assessment": key, "max": max_points, "due": get_course_time(9000)}
            for key, max_points in {"q1": 1, "q2": 3, "q3": 6}.items()
        ],
        scores=[build_score_row("ann", "q1", 1, 8000), build_score_row("ann", "q2", 0, 8000)],
    )
    assert build_struggle_dataset(records).select("submissions", "percent").rows() == [(11, 25)]


def test_features_are_standardised_within_the_problem_by_the_training_rows():
    rows = pl.DataFrame({"problem": list("aaabbc")} | dict.fromkeys(FEATURE_DESCRIPTIONS, (1, 2, 3, 7, 7, 9)))
    assert standardize_features(rows, rows.head(5))[:, 0].tolist() == [-1, 0, 1, 0, 0, 0]


@pytest.mark.parametrize("records", [simulate_homework_course(8), build_records()])
def test_too_few_students_raise_an_error(records):
    with pytest.raises(TooLittleDataError, match="too few students"):
        study_persistence(records)
