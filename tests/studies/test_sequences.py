import math
from dataclasses import replace
from functools import cache

import msgspec
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from forewarn.records import conform_to_schema
from forewarn.studies import TooLittleDataError, study_sequences
from forewarn.studies.attempts import Attempt
from forewarn.studies.common import compute_chi_square
from forewarn.studies.sequences.grams import compute_wllr
from forewarn.studies.sequences.paths import compute_lcs_lengths, match_reference_paths
from forewarn.studies.sequences.study import aggregate_by_learner, aggregate_by_section
from forewarn.study_settings import StudySettings, TaskSettings
from tests.support.studies import COURSE, get_course_time, simulate_task_course

WRITE = "On_Email_Message Off_Email_Message"
OBSERVED = (
    f"Start Toolbar_SS_Help Menu_SS_Edit Menu_SS_Data Menuitem_Sort Sort_1_B Sort_1A Sort_OK SS_Sort_1Ba Email {WRITE} "
    f"SS {WRITE} Email {WRITE} Toolbar_E_Send {WRITE} Next {WRITE} Next_OK"
).split()
REFERENCES = [
    f"Start {path} Email {WRITE} Next Next_OK".split()
    for path in (
        "Toolbar_SS_Find On_SearchBox Off_SearchBox Search_OK SS_SEARCH",
        "Menuitem_Find On_SearchBox Off_SearchBox Search_OK SS_SEARCH",
        "Toolbar_SS_Sort Sort_1_B Sort_OK",
        "Menuitem_Sort Sort_1_B Sort_OK",
    )
]
PATHS = st.lists(st.sampled_from(["A", "B", "AB"]), max_size=12)


def test_lcs_matches_the_published_example():
    assert compute_lcs_lengths([OBSERVED], REFERENCES).tolist() == [[6, 6, 8, 9]]
    assert match_reference_paths([Attempt("ann", get_course_time(), OBSERVED, [], 0, True, 1)], REFERENCES) == (
        1,
        9 / 25,
    )


@given(PATHS, PATHS)
def test_lcs_matches_the_published_recurrence(first, second):
    @cache
    def compute_lcs_length(i, j):
        if not i or not j:
            return 0
        return (
            compute_lcs_length(i - 1, j - 1) + 1
            if first[i - 1] == second[j - 1]
            else max(compute_lcs_length(i - 1, j), compute_lcs_length(i, j - 1))
        )

    assert compute_lcs_lengths([first], [second]).item() == compute_lcs_length(len(first), len(second))


def test_chi_square_and_wllr_match_a_manual_calculation():
    assert compute_chi_square(30, 10, 100, 200) == pytest.approx(
        stats.chi2_contingency([[30, 10], [70, 190]], False)[0]
    )
    assert compute_wllr(30, 10, 100, 200) == pytest.approx(0.3 * math.log(6))
    assert compute_wllr(30, 0, 100, 200) == pytest.approx(0.3 * math.log(120))


def test_groups_are_split_one_standard_deviation_from_the_mean():
    pairs = {"a": (0.1, 0.1), "b": (0.4, 0.6), "c": (0.4, 0.6), "d": (0.2, 0.8), "e": (0.8, 1.0)}
    rows = [(learner, value, value, False) for learner, values in pairs.items() for value in values]
    learners = aggregate_by_learner(pl.DataFrame(rows, ["learner", "similarity", "efficiency", "failed"], orient="row"))
    assert learners["similarity_group"].to_list() == ["low", "moderate", "moderate", "moderate", "high"]
    assert learners["consistency_group"].to_list() == ["consistent", "moderate", "moderate", "inconsistent", "moderate"]


def test_a_small_section_is_suppressed_and_cannot_be_inferred():
    learners = pl.DataFrame(
        {"section": list("a" * 2 + "b" * 6 + "c" * 9), "similarity": 1, "efficiency": 1, "success": 1}
    )
    result = aggregate_by_section(learners)
    assert ([section["section"] for section in result["shown"]], result["hidden"]) == (["c"], 2)


def test_planted_paths_are_found():
    result = study_sequences(simulate_task_course(items=("lab", "circuit")))
    item = result["items"][0]
    assert {item["success"][measure][0]["gram"][0] for measure in ("chi_square", "wllr")} <= {"PLAN", "MEASURE"}
    assert item["failure"]["chi_square"][0]["gram"] == ["GUESS"]
    assert item["failure"]["chi_square"][0]["beats_chance"]
    assert item["similarity_auc"] > 0.8
    assert sum(group["students"] for group in result["groups"]) == 120
    assert result["lasso"]["process"]["r"] > 0.7


def test_shuffled_labels_score_near_chance():
    results = [study_sequences(simulate_task_course(200, shuffled=True, seed=seed)) for seed in range(8)]
    items = [result["items"][0] for result in results]
    assert sum(item["similarity_auc"] for item in items) / 8 == pytest.approx(0.5, abs=0.04)
    false_positives = [
        any(ngram["beats_chance"] for ngram in item["success"]["wllr"] + item["failure"]["wllr"]) for item in items
    ]
    assert sum(false_positives) <= 1
    assert sum(result["lasso"]["process"]["r"] or 0 for result in results) / 8 < 0.1


def test_the_instructors_paths_and_final_grades_are_used():
    studies = StudySettings(tasks=(TaskSettings("lab", paths=(("Start", "plan", "Measure", "End"),)),))
    records = simulate_task_course(course=msgspec.structs.replace(COURSE, studies=studies))
    outcomes = records.events.group_by("learner").agg(grade=40 + 40 * (pl.col("action") == "PLAN").sum())
    result = study_sequences(replace(records, outcomes=conform_to_schema("outcomes", outcomes)))
    assert result["items"][0]["references"] == [{"path": ["PLAN", "MEASURE"], "words": "plan → measure"}]
    assert result["lasso"]["responses_and_process"]["mse"] < result["lasso"]["responses"]["mse"] / 10


def test_a_single_class_raises_an_error():
    records = simulate_task_course()
    with pytest.raises(TooLittleDataError, match="only one class"):
        study_sequences(replace(records, scores=records.scores.with_columns(score=1.0)))
