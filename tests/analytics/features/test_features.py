from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from forewarn.analytics.features.calendar import detect_outages
from forewarn.analytics.features.names import FEATURE_NAMES
from forewarn.analytics.features.scaling import compute_centered_ranks
from forewarn.course import Target
from tests.support.classes import RecordsBuilder, compute_features_on, get_course_date, get_course_noon

LEARNERS = st.sampled_from("abcdef")
TASKS = st.sampled_from(["q1", "q2", "found", "also found"])
TIMESTAMPS = st.integers(-40 * 4, 95 * 4).map(lambda quarters: get_course_noon(0) + timedelta(hours=6 * quarters))
OPTIONAL_TIMESTAMPS = st.none() | TIMESTAMPS
EVENTS = st.fixed_dictionaries(
    {
        "learner": LEARNERS,
        "time": TIMESTAMPS,
        "action": st.sampled_from(["VIEW", "NEXT", "SUBMIT"]),
        "item": st.none() | TASKS,
        "kind": st.sampled_from(["reading", "homework", "forum"]),
    }
)
SCORES = st.fixed_dictionaries(
    {
        "learner": LEARNERS,
        "assessment": TASKS,
        "submitted": OPTIONAL_TIMESTAMPS,
        "graded": OPTIONAL_TIMESTAMPS,
        "due": OPTIONAL_TIMESTAMPS,
        "score": st.none() | st.integers(0, 120),
        "excused": st.booleans(),
    }
)


def compute_feature_row(builder, day_index, learner):
    return compute_features_on(builder.records, get_course_date(day_index)).row(
        by_predicate=pl.col("learner") == learner, named=True
    )


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    enrolments=st.lists(st.tuples(OPTIONAL_TIMESTAMPS, OPTIONAL_TIMESTAMPS), min_size=6, max_size=6),
    events=st.lists(EVENTS, min_size=20, max_size=60),
    scores=st.lists(SCORES, min_size=5, max_size=20),
    day_index=st.integers(-2, 90),
    target=st.none() | TASKS.map(Target),
)
def test_features_use_no_data_from_the_as_of_day_onward(enrolments, events, scores, day_index, target):
    builder = RecordsBuilder(
        2, timezone="America/New_York", breaks=((get_course_date(20), get_course_date(26)),), target=target
    )
    for learner, (joined, left) in zip("abcdef", enrolments, strict=True):
        builder.add_student(learner, joined=joined, left=left)
    builder.parts["events"] += events
    builder.parts["scores"] += scores
    full_records = builder.records
    truncated = full_records.filter_as_of(get_course_date(day_index))
    # An assessment that came from statements exists only once it has a score.
    assessment_exists = pl.col("due").is_not_null() | pl.col("assessment").is_in(
        truncated.scores["assessment"].implode()
    )
    truncated = replace(
        truncated, assessments=truncated.assessments.filter(assessment_exists), roster=truncated.roster.reverse()
    )
    feature_table = compute_features_on(full_records, get_course_date(day_index))
    assert_frame_equal(feature_table, compute_features_on(truncated, get_course_date(day_index)), check_exact=True)
    assert feature_table["learner"].to_list() == sorted(
        full_records.filter_enrolled(get_course_date(day_index))["learner"]
    )
    assert np.isfinite(feature_table.select(FEATURE_NAMES).to_numpy()).all()


def test_events_from_long_before_the_start_are_ignored():
    builder = RecordsBuilder().add_student("returning", range(-365, -300))
    builder.parts["events"].append({"learner": "s01", "time": datetime(1970, 1, 1, tzinfo=UTC), "action": "VIEW"})
    assert_frame_equal(
        compute_features_on(builder.records, get_course_date(20)),
        compute_features_on(RecordsBuilder().add_student("returning").records, get_course_date(20)),
    )


def test_day_boundaries_use_the_course_timezone():
    builder = RecordsBuilder(timezone="Asia/Tokyo").add_student("owl")
    builder.parts["events"].append(
        {"learner": "owl", "time": get_course_noon(9) + timedelta(hours=3), "action": "VIEW"}
    )
    assert not compute_feature_row(builder, 10, "owl")["ever_active"]
    assert compute_feature_row(builder, 12, "owl")["silent_days"] == 1


def test_mean_score_uses_the_best_attempt_as_a_fraction_of_the_maximum():
    builder = (
        RecordsBuilder()
        .add_student("twice", range(9), [5])
        .add_score("twice", "q1", submitted=get_course_noon(10), score=15)
    )
    builder.parts["assessments"][0]["max"] = 20
    assert compute_feature_row(builder, 12, "twice")["mean_score"] == 0.75


def test_an_automatic_zero_without_a_submission_counts_as_missed_work():
    feature_row = compute_feature_row(
        RecordsBuilder().add_student("none", range(9)).add_score("none", "q1", graded=get_course_noon(11), score=0),
        13,
        "none",
    )
    assert (feature_row["missed_count"], feature_row["graded_count"], feature_row["missed_mark"]) == (1, 0, 0)


def test_a_missing_score_counts_a_week_after_the_class_was_graded():
    builder = RecordsBuilder().add_student("unmarked", range(30))
    builder.parts["scores"] = [
        score | {"submitted": None, "graded": score["submitted"]} for score in builder.parts["scores"]
    ]
    assert compute_feature_row(builder, 16, "unmarked")["missed_count"] == 0
    feature_row = compute_feature_row(builder, 17, "unmarked")
    assert (feature_row["missed_count"], feature_row["missed_mark"], feature_row["missed_title"]) == (1, 1, "Quiz 1")


def test_materials_read_ahead_during_a_break_count_afterwards():
    builder = (
        RecordsBuilder(breaks=((get_course_date(14), get_course_date(20)),))
        .remove_events(14, 20)
        .add_student("ahead", range(14))
        .add_student("not", range(14))
    )
    builder.parts["events"].append(
        {"learner": "ahead", "time": get_course_noon(16), "action": "VIEW", "item": "week-3-a"}
    )
    assert (
        compute_feature_row(builder, 25, "ahead")["current_rank"]
        > compute_feature_row(builder, 25, "not")["current_rank"]
    )


@pytest.mark.parametrize(("day_index", "expected_question"), [(20, "performance"), (40, "unscored")])
def test_a_course_without_scores_switches_to_the_unscored_question(day_index, expected_question):
    builder = RecordsBuilder()
    builder.parts["scores"] = []
    assert compute_feature_row(builder, day_index, "s01")["question"] == expected_question


@settings(derandomize=True)
@given(st.lists(st.integers(0, 5), min_size=1))
def test_centered_ranks_have_zero_mean_and_preserve_order(values):
    values = np.array(values)
    ranks = compute_centered_ranks(values, values)
    assert ranks.mean() == pytest.approx(0)
    assert (np.sign(ranks[:, None] - ranks) == np.sign(values[:, None] - values)).all()


@pytest.mark.parametrize(
    ("later_active_counts", "expected_outage_days"),
    [([0, 30], 0), ([0, 0], 2), ([2, 1, 2, 30], 3), ([9, 8, 9], 0), ([0] * 40, 40)],
    ids=["one holiday", "feed stops", "class falls silent", "a slow week", "stays dead"],
)
def test_detect_outages_counts_outage_days(later_active_counts, expected_outage_days):
    students_active = np.array([30] * 14 + later_active_counts)
    assert detect_outages(students_active, np.ones(len(students_active), dtype=bool)).sum() == expected_outage_days
