from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forewarn.analytics.risk.reason_messages import format_reason
from forewarn.analytics.status.resolver import compute_roster_statuses
from forewarn.analytics.status.types import State
from forewarn.common.i18n import load_translations
from forewarn.course import Adjustment
from forewarn.records import GAP_SCHEMA, LMS_STATUSES
from tests.support.classes import RecordsBuilder, compute_forecast, get_course_date, index_by_learner
from tests.support.classes import get_course_noon as noon

# RecordsBuilder's "q1" is due at noon on day 10, and its students submit it on day 9.


def get_status(records, learner="case", assessment="q1", day_index=20):
    """Returns (state name, percent or None, is_late)."""
    learners, statuses = compute_roster_statuses(records, get_course_date(day_index))
    cell = learners.index(learner), statuses.keys.index(assessment)
    percent = None if np.isnan(statuses.percents[cell]) else statuses.percents[cell]
    return State(statuses.states[cell]).name.lower(), percent, statuses.is_late[cell]


def build_records(*rows, **enrolment):
    builder = RecordsBuilder().add_student("case", **enrolment)
    for row in rows:
        builder.add_score("case", "q1", **row)
    return builder.records


@pytest.mark.parametrize(
    ("rows", "state", "percent"),
    [
        ([], "missing", None),
        ([{"is_assigned": False}], "not_assigned", None),
        ([{"lms_status": "undated"}], "open", None),
        ([{"lms_status": "unverified"}], "unrecorded", None),
        ([{"lms_status": "pending"}], "ungraded", None),
        ([{"by_team": True}], "unrecorded", None),
        ([{"by_team": True}, {"is_assigned": True}], "missing", None),
        ([{"by_team": True, "submitted": noon(9)}], "ungraded", None),
        ([{"due": noon(25)}], "open", None),
        ([{"due": noon(15)}], "missing", None),
        ([{"excused": True, "score": 10, "graded": noon(12)}], "excused", None),
        ([{"score": 0, "graded": noon(11)}], "missing", None),
        ([{"score": 0, "graded": noon(11), "is_assigned": True}], "missing", 0),
        ([{"score": 25, "graded": noon(11), "lms_status": "missing"}], "missing", 25),
        ([{"score": 25, "graded": noon(11), "lms_status": "missing"}, {"due": noon(25)}], "open", None),
        ([{"lms_status": "missing"}, {"submitted": noon(15)}], "ungraded", None),
        ([{"submitted": noon(8), "score": 80}, {"submitted": noon(9), "score": 60}], "graded", 80),
        ([{"submitted": noon(8), "score": 80}, {"graded": noon(12), "score": 5}], "graded", 5),
        ([{"submitted": noon(8), "score": 80}, {"graded": noon(20), "score": 5}], "graded", 80),
        ([{"submitted": noon(8), "score": 80}, {"graded": noon(12)}], "ungraded", None),
        ([{"submitted": noon(8), "score": 80}, {"submitted": noon(8), "graded": noon(12)}], "ungraded", None),
        ([{"submitted": noon(8), "score": 0}, {"submitted": noon(8), "lms_status": "pending"}], "ungraded", None),
        ([{"graded": noon(11), "lms_status": "pending"}, {"graded": noon(12), "score": 70}], "graded", 70),
    ],
)
def test_state_and_current_score(rows, state, percent):
    assert get_status(build_records(*rows))[:2] == (state, percent)


@pytest.mark.parametrize(
    ("row", "is_late"),
    [
        ({"submitted": noon(10.1)}, True),
        ({"submitted": noon(12), "due": noon(13)}, False),
        ({"submitted": noon(9), "due": noon(8)}, True),
        ({"submitted": noon(12), "lms_status": "on_time"}, False),
        ({"submitted": noon(12), "lms_status": "undated"}, False),
        ({"submitted": noon(9), "lms_status": "late"}, True),
    ],
)
def test_lateness_follows_the_effective_due_date_and_the_verdict(row, is_late):
    assert get_status(build_records(row))[2] == is_late


def test_work_due_before_enrolment_is_not_missing_despite_the_verdict():
    assert get_status(build_records({"lms_status": "missing"}, joined=noon(12)))[0] == "not_required"
    assert get_status(build_records({"lms_status": "missing"}, joined=noon(7)))[0] == "missing"


def test_undated_work_that_the_lms_cannot_verify_is_not_shown_as_open():
    builder = RecordsBuilder().add_student("case").add_score("case", "oral", lms_status="unverified")
    assert get_status(builder.records, assessment="oral")[0] == "unrecorded"


def test_work_due_during_a_data_gap_is_not_missing():
    gaps = pl.DataFrame([{"learner": "case", "start": noon(5), "end": noon(15)}], GAP_SCHEMA)
    records = replace(build_records(), gaps=gaps)
    assert [get_status(records, assessment=key, day_index=30)[0] for key in ("q1", "q2")] == ["unrecorded", "missing"]


@pytest.mark.parametrize(("is_assigned", "state"), [(None, "unrecorded"), (True, "missing")])
@pytest.mark.parametrize(("count", "section"), [(6, "B"), (30, None)], ids=["one section", "most of the class"])
def test_work_that_a_group_did_not_do_is_missing_only_if_the_lms_assigned_it(count, section, is_assigned, state):
    builder = RecordsBuilder()
    for index in range(count):
        builder.add_student(f"b{index}", range(20), section=section)
        builder.add_score(f"b{index}", "q1", is_assigned=is_assigned)
    builder.add_student("case", range(20)).add_score("case", "q1", is_assigned=True)
    assert get_status(builder.records, "b0")[0] == state


def test_reason_does_not_claim_that_the_class_submitted_work_that_it_missed():
    builder = RecordsBuilder(5)
    for index in range(15):
        builder.add_student(f"b{index}", range(20)).add_score(f"b{index}", "q1", lms_status="missing")
    reasons = index_by_learner(compute_forecast(builder, 20))["b0"].reasons
    assert "Has not handed in Quiz 1" in [format_reason(reason, load_translations("en")) for reason in reasons]


def test_learner_who_is_absent_from_the_gradebook_misses_nothing():
    builder = RecordsBuilder().add_student("case")
    builder.parts["scores"] = [row | {"is_assigned": True} for row in builder.parts["scores"]]
    assert get_status(builder.records)[0] == "unrecorded"


@pytest.mark.parametrize(
    ("course_settings", "own_weights", "expected"),
    [
        ({}, (None, None), 60),
        ({}, (75, 25), 50),
        ({}, (0, 0), 60),
        ({"adjustments": (Adjustment("q2", optional=True),)}, (None, None), 40),
        ({"adjustments": (Adjustment("q2", weight=3),)}, (75, 25), 70),
    ],
)
def test_weighted_average(course_settings, own_weights, expected):
    builder = RecordsBuilder(**course_settings).add_student("case")
    for key, score, weight in zip(("q1", "q2"), (40, 80), own_weights, strict=True):
        builder.add_score("case", key, submitted=noon(9), score=score, learner_weight=weight)
    learners, statuses = compute_roster_statuses(builder.records, get_course_date(30))
    assert statuses.compute_averages()[learners.index("case")] == expected


@pytest.mark.parametrize("day_index", range(3, 80, 4))
def test_self_paced_work_is_missing_only_after_a_stall(day_index):
    builder = RecordsBuilder(0)
    builder.parts["assessments"] = [{"assessment": f"u{unit}"} for unit in range(6)]
    for start in range(80):
        kind, unit_count = {5: ("stalled", 1), 7: ("idle", 0)}.get(start % 10, ("steady", 6))
        builder.add_student(f"{kind}-{start}", joined=noon(start))
        for unit in range(unit_count):
            days_per_unit = 7 if start % 10 == 3 else 4
            builder.add_score(f"{kind}-{start}", f"u{unit}", submitted=noon(start + days_per_unit * unit), score=90)
    day = get_course_date(day_index)
    learners, statuses = compute_roster_statuses(builder.records.filter_as_of(day), day)
    for learner, has_missing_work in zip(learners, statuses.is_missing.any(axis=1), strict=True):
        kind, start = learner.split("-")
        if kind == "steady":
            assert not has_missing_work, learner
        elif day_index - int(start) > 16:
            assert has_missing_work, learner


OPTIONAL_TIMES = st.none() | st.integers(0, 30).map(noon)
SCORE_ROWS = st.fixed_dictionaries(
    {
        "learner": st.sampled_from(["s00", "s01", "case"]),
        "assessment": st.sampled_from(["q1", "undated"]),
        "submitted": OPTIONAL_TIMES,
        "graded": OPTIONAL_TIMES,
        "due": OPTIONAL_TIMES,
        "score": st.sampled_from([None, 0, 40, 90]),
        "excused": st.sampled_from([False, False, False, True]),
        "is_assigned": st.none() | st.booleans(),
        "lms_status": st.none() | st.sampled_from(LMS_STATUSES),
        "by_team": st.none() | st.booleans(),
        "learner_weight": st.sampled_from([None, 2]),
    }
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(SCORE_ROWS, min_size=4, max_size=12), st.integers(5, 28))
def test_statuses_use_no_data_from_the_as_of_day_onward(rows, day_index):
    builder, day = RecordsBuilder(2).add_student("case"), get_course_date(day_index)
    builder.parts["scores"] += rows
    records = builder.records
    _, full = compute_roster_statuses(records, day)
    _, truncated = compute_roster_statuses(records.filter_as_of(day), day)
    for name in ("states", "percents", "average_weights", "due_time", "is_late", "is_exempt"):
        np.testing.assert_array_equal(getattr(full, name), getattr(truncated, name), name)
