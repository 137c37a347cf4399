import math
from dataclasses import replace
from datetime import date

import msgspec
import numpy as np
import polars as pl
import pytest

from forewarn.studies import TooLittleDataError, study_grade_bands
from forewarn.studies.grade_bands import build_band_forecast
from forewarn.studies.grade_bands.classifier import METHODS, compute_kernel_probabilities, cross_validate_methods
from forewarn.studies.grade_bands.dataset import BandDataset
from forewarn.studies.grade_bands.study import compute_band_ranges
from forewarn.study_settings import DEFAULT_GRADE_BANDS, StudySettings
from tests.support.studies import (
    build_offering,
    build_records,
    build_score_row,
    get_course_time,
    simulate_graded_course,
)


def run_band_study(students=80, today=date.max, **options):
    current_records, past_records = (
        simulate_graded_course(build_offering(years), students, seed=years, **options) for years in (0, 1)
    )
    return study_grade_bands(current_records, [past_records], today=today)


def test_nadaraya_watson_matches_a_manual_calculation():
    weights = [math.exp(-0.5 * (distance / 2) ** 2) for distance in (1, 2, 3)]
    probabilities = compute_kernel_probabilities(np.array([[1.0, 4, 9]]), np.array([0, 1, 1]), 2)
    assert probabilities[0] == pytest.approx([weights[0] / sum(weights), 1 - weights[0] / sum(weights)])


def test_bands_are_widened_as_in_the_paper():
    widened = [(0, 40), (30, 50), (40, 60), (50, 70), (60, 80), (70, 90), (80, 100), (90, 100)]
    assert [widened_range for _, widened_range in compute_band_ranges(DEFAULT_GRADE_BANDS)] == widened


def test_planted_student_types_are_detected_where_the_running_mean_fails():
    rows = run_band_study()["tasks"]
    assert [row["known"] for row in rows] == [2, 3, 4]
    first = rows[0]
    assert first["raw_grades"]["success"] == 1
    assert first["band_depths"]["success"] > 0.75 > first["mean_so_far"]["success"]
    assert np.sum(first["band_depths"]["confusion"]) == 80


def test_shuffled_bands_score_near_chance_in_the_test_and_by_leave_one_out():
    first = run_band_study(300, shuffled=True)["tasks"][0]
    assert max(first[method][metric] for method in METHODS for metric in ("success", "past_success")) < 0.43


def test_tied_grades_do_not_leak_the_held_out_band():
    rng = np.random.default_rng(0)
    grades = rng.choice([40.0, 60, 80], (600, 2))
    past = BandDataset(grades, grades.mean(axis=1), rng.integers(0, 3, 600), np.arange(600), np.zeros(600, int))
    assert max(cross_validate_methods(past, "band_depths", DEFAULT_GRADE_BANDS, 0).values()) < 0.43


def build_graded_offering(years_ago, grades, weights=None, **settings):
    course = msgspec.structs.replace(build_offering(years_ago), studies=StudySettings(**settings))
    days = [10 * task - 364 * years_ago for task in range(len(grades[0]))]
    scores = [
        build_score_row(f"{course.key}-{index}", f"task{task}", float(grade), days[task] * 86_400)
        for index, row in enumerate(grades)
        for task, grade in enumerate(row)
        if not np.isnan(grade)
    ]
    assessments = [
        {"assessment": f"task{task}", "due": get_course_time(days=day + 1), "weight": weights[task] if weights else 1}
        for task, day in enumerate(days)
    ]
    return build_records(course, scores=scores, assessments=assessments)


@pytest.mark.parametrize(("team_size", "row_count"), [(1, 30), (4, 25)])
def test_past_success_matches_the_success_on_a_new_offering(team_size, row_count):
    rng, differences = np.random.default_rng(0), []
    for _ in range(12):
        current, past = (
            build_graded_offering(years, rng.normal(65, 18, (count, 3)).clip(0, 100).repeat(team_size, axis=0))
            for years, count in ((0, 60), (1, row_count))
        )
        (row,) = study_grade_bands(current, [past])["tasks"]
        chosen = row[row["best_on_past"]]
        differences.append(chosen["past_success"] - chosen["success"])
    assert np.mean(differences) < 0.04


def test_a_team_is_one_row_when_configured():
    rng = np.random.default_rng(0)
    current, past = (
        build_graded_offering(years, rng.uniform(30, 100, (24, 3)).repeat(3, axis=0), band_rows="teams")
        for years in (0, 1)
    )
    (row,) = study_grade_bands(current, [past])["tasks"]
    assert (row["past_students"], row["students"]) == (24, 24)


def test_the_final_band_follows_the_weights():
    grades = [[10 + index % 5, 10, 35 + 40 * (index % 2), 35 + 40 * (index % 2)] for index in range(40)]
    current, past = (build_graded_offering(years, grades, weights=[1, 1, 49, 49]) for years in (0, 1))
    assert build_band_forecast(current, [past], date(2027, 2, 25)).bands["c-1"] == (60, 70, 80)


def test_a_task_that_the_course_has_dropped_is_left_out_of_earlier_offerings():
    grades = [[level, level, 0, level, level] for level in (45, 95) * 20]
    past, current = (build_graded_offering(years, grades) for years in (1, 0))
    is_kept = pl.col("assessment") != "task2"
    current = replace(current, assessments=current.assessments.filter(is_kept), scores=current.scores.filter(is_kept))
    rows = study_grade_bands(current, [past])["tasks"]
    assert [(row["known"], row["raw_grades"]["success"]) for row in rows] == [(2, 1), (3, 1)]


def test_a_running_course_has_only_the_earlier_offerings_metrics():
    result = run_band_study(today=date(2027, 2, 20))
    assert not result["tested_on_this_course"]
    assert result["tasks"][0]["raw_grades"] == {"past_success": 1, "success": None}


def test_withdrawn_students_are_excluded():
    past_records, current_records = simulate_graded_course(build_offering(1)), simulate_graded_course(build_offering(0))
    left = pl.when(pl.col("learner") < "c0010").then(current_records.assessments["due"][1])
    result = study_grade_bands(
        replace(current_records, roster=current_records.roster.with_columns(left=left)), [past_records]
    )
    assert result["tasks"][0]["students"] == 70


def test_a_repeating_student_is_excluded_from_training():
    current_records, past_records = (
        simulate_graded_course(build_offering(0), 30),
        simulate_graded_course(build_offering(1)),
    )
    shared_learner_datasets = {
        dataset_name: getattr(past_records, dataset_name).with_columns(pl.col("learner").str.replace("c1", "c"))
        for dataset_name in ("roster", "scores")
    }
    assert (
        study_grade_bands(current_records, [replace(past_records, **shared_learner_datasets)])["tasks"][0][
            "past_students"
        ]
        == 50
    )


def test_too_little_history_raises_an_error():
    with pytest.raises(TooLittleDataError, match="too few students"):
        run_band_study(12)
    with pytest.raises(TooLittleDataError, match="No earlier offering"):
        study_grade_bands(simulate_graded_course(build_offering(0)), [])
