from datetime import date

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from forewarn.analytics.measures.grades import (
    GRADE_COLUMNS,
    assign_bands,
    compute_grade_measures,
    compute_task_grades,
    compute_tukey_depth,
)
from forewarn.analytics.status.resolver import compute_roster_statuses
from forewarn.study_settings import DEFAULT_GRADE_BANDS
from tests.support.studies import build_records, build_score_row, get_course_time

DAY = date(2027, 2, 20)


def compute_measures(records):
    return compute_grade_measures(records.course, DAY, *compute_roster_statuses(records, DAY))


def test_a_task_with_few_grades_is_open_and_gives_nobody_zero():
    def compute_grades(graded_count):
        records = build_records(
            roster=[{"learner": f"s{index:02}"} for index in range(30)],
            assessments=[{"assessment": "a", "due": get_course_time(days=17)}],
            scores=[
                build_score_row(f"s{index:02}", "a", 80, submitted=None, graded=get_course_time(days=18))
                for index in range(graded_count)
            ],
        )
        return compute_task_grades(records, DAY).grades

    assert compute_grades(1).shape == (30, 0)
    np.testing.assert_array_equal(compute_grades(20).ravel(), [80] * 20 + [np.nan] * 10)


def test_missing_is_zero_but_excused_ungraded_and_extended_are_unknown():
    records = build_records(
        assessments=[
            {"assessment": key, "due": get_course_time(days=day), "max": 10}
            for key, day in {"b": 9, "a": 2, "c": 40}.items()
        ],
        scores=[
            *(build_score_row("ann", key, value) for key, value in [("a", 3), ("a", 8), ("b", 6), ("c", 9)]),
            build_score_row("bob", "a", None),
            *(build_score_row("dan", key, 5) for key in "ab"),
            build_score_row("cat", "a", 0, excused=True),
            build_score_row("cat", "b", None, submitted=None, due=get_course_time(days=30)),
        ],
    )
    task_grades = compute_task_grades(records, DAY)
    assert task_grades.tasks["assessment"].to_list() == ["a", "b"]
    np.testing.assert_array_equal(task_grades.grades, [[80, 60], [np.nan, 0], [np.nan, np.nan], [50, 50]])
    assert compute_measures(records).select("learner", "band_so_far").rows() == [("ann", 4), ("bob", 0), ("dan", 2)]


def test_a_corrected_score_replaces_the_earlier_score():
    score_rows = [
        build_score_row("ann", "a", 90),
        build_score_row("ann", "a", 80, graded=get_course_time(5)),
        build_score_row("ann", "a", 9, graded=get_course_time(9)),
    ]
    records = build_records(
        assessments=[{"assessment": "a", "due": get_course_time(99)}],
        scores=[*score_rows, build_score_row("ann", "a", 4, 50)],
    )
    assert compute_task_grades(records, DAY).grades.tolist() == [[9]]


def test_bands_include_their_lower_bound():
    assert assign_bands(np.array([0, 39.9, 40, 0.7 * 100 - 1e-13, 99.9, 100]), DEFAULT_GRADE_BANDS).tolist() == [
        0,
        0,
        1,
        4,
        6,
        7,
    ]


def test_tukey_depth_of_points_in_a_square():
    square = np.array([[0.0, 0], [0, 2], [2, 0], [2, 2], [1, 1]])
    assert compute_tukey_depth(np.array([[1.0, 1], [0, 0], [9, 9]]), square).tolist() == [0.6, 0.2, 0]


@given(st.lists(st.integers(0, 100), min_size=1), st.integers(0, 100))
def test_one_dimensional_tukey_depth_is_the_smaller_tail(sample, point):
    tail = min(sum(value <= point for value in sample), sum(value >= point for value in sample))
    assert compute_tukey_depth(np.array([[point * 1.0]]), np.array([sample], float).T) == tail / len(sample)


def test_a_course_without_scores_gives_empty_measures():
    measures = compute_measures(build_records(roster=[{"learner": "ann"}]))
    assert (measures.columns, len(measures)) == (["learner", *GRADE_COLUMNS], 0)
