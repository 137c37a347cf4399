from datetime import timedelta

import msgspec
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from forewarn.analytics.summaries import build_summaries
from forewarn.analytics.summaries.types import ClassSummary, LearnerSummary, split_into_weeks
from forewarn.common.charts.geometry import round_axis_maximum
from forewarn.course import Course
from forewarn.records import make_records
from tests.support.panel import (
    INACTIVE_REASON,
    MISSED_WORK_REASON,
    build_default_datasets,
    build_roster,
    get_relative_date,
    get_relative_noon,
)

COURSE = Course(key="c", start=get_relative_date(-35), end=get_relative_date(50))


def build_decoded_summaries(course=COURSE, **datasets):
    class_summary, learner_summaries = build_summaries(
        make_records(course, **build_default_datasets() | datasets), get_relative_date(0)
    )
    decode = msgspec.msgpack.decode
    return decode(class_summary, type=ClassSummary), {
        k: decode(v, type=LearnerSummary) for k, v in learner_summaries.items()
    }


def test_student_page_distinguishes_zero_ungraded_excused_and_missing(room):
    room.save_nightly_run(ana=("high", MISSED_WORK_REASON, INACTIVE_REASON))
    staff = room.open_staff_session()
    results = {
        key: staff.get_student_page(key).select_texts("#scores td:nth-child(3)")
        for key in ("ana", "ben", "chi", "dev", "eve")
    }
    assert [first for first, _ in results.values()] == ["Missing", "0%", "Not graded yet", "Excused", "75%"]
    assert {second for _, second in results.values()} == {"Not handed in yet"}
    page = staff.get_student_page("ana")
    assert "Quiz 1 was due" in page.text
    assert "Actions in the latest week: 0, against a class median of 8" in page.text
    assert "Engagement score: 30 of 100" in page.text
    assert "Active days 2 10" in page.text


def test_class_page_shows_scores_and_reading_findings(room):
    room.save_nightly_run()
    page = room.open_staff_session().get("class")
    assert page.select_texts(".names li") == ["Ben Okafor 0%"]
    assert "1 (20%) 2 1 1 38%" in page.text
    assert page.select_texts(".findings dd")[0] == "p. 3 (1)"  # Ana's last NEXT leaves page 2


def test_data_from_the_run_date_or_later_is_excluded():
    datasets = build_default_datasets()
    future_datasets = {
        "events": pl.concat([datasets["events"], datasets["events"].with_columns(time=get_relative_noon(0))]),
        "scores": pl.concat(
            [datasets["scores"], datasets["scores"].with_columns(submitted=get_relative_noon(0), score=20.0)]
        ),
    }
    assert build_decoded_summaries(**future_datasets) == build_decoded_summaries()


def test_extensions_late_joiners_optional_and_offline_work_are_not_missing():
    assessments = {
        "assessment": ["q1", "extra", "paper"],
        "due": get_relative_noon(-10),
        "optional": [False, True, False],
    }
    scores = {
        "learner": ["ana", "ben"],
        "assessment": "q1",
        "submitted": [get_relative_noon(-9), None],
        "due": [None, get_relative_noon(3)],
    }
    _, by_learner = build_decoded_summaries(
        roster=build_roster(joined=[None, None, get_relative_noon(-12), get_relative_noon(-36), None]),
        events=build_default_datasets()["events"].filter(pl.col("learner") != "chi"),  # none before enrolment
        assessments=pl.DataFrame(assessments),
        scores=pl.DataFrame(scores),
    )
    assert [summary.work[0].state for summary in by_learner.values()] == [
        "ungraded",
        "open",
        "not_required",
        "unrecorded",
        "unrecorded",
    ]
    assert [work.state for work in by_learner["eve"].work[1:]] == ["not_required", "unrecorded"]
    assert by_learner["ana"].work[0].is_late(get_relative_noon(-10))


@pytest.mark.parametrize(
    ("due", "peer_fields", "own_score", "state"),
    [
        (get_relative_noon(-9), {"submitted": get_relative_noon(-10)}, 0, "missing"),
        (get_relative_noon(-9), {"graded": get_relative_noon(-8)}, 0, "graded"),
        (get_relative_noon(-9), {"graded": get_relative_noon(-8)}, None, "missing"),
        (get_relative_noon(-9), {"graded": get_relative_noon(-2)}, None, "unrecorded"),
        (None, {"submitted": get_relative_noon(-5)}, None, "missing"),
        (None, {"submitted": get_relative_noon(-2)}, None, "open"),
    ],
)
def test_work_state_for_automatic_zeros_pending_grading_and_undated_work(due, peer_fields, own_score, state):
    rows = [{"learner": key, "score": 50, **peer_fields} for key in ("ben", "chi", "dev")]
    rows.append({"learner": "ana", "score": own_score, "graded": get_relative_noon(-1)})
    _, by_learner = build_decoded_summaries(
        assessments=pl.DataFrame({"assessment": ["q1"], "due": [due]}),
        scores=pl.DataFrame(rows).with_columns(assessment=pl.lit("q1")),
    )
    assert by_learner["ana"].work[0].state == state


def test_best_submission_is_used_with_its_latest_grade():
    scores = {
        "submitted": [get_relative_noon(-9), get_relative_noon(-9), get_relative_noon(-8)],
        "graded": [get_relative_noon(-2), get_relative_noon(-7), None],
        "score": [2, 18, 5],
    }
    _, by_learner = build_decoded_summaries(scores=pl.DataFrame(scores | {"learner": "ana", "assessment": "q1"}))
    assert by_learner["ana"].work[0].percent == 25


def test_daily_counts_use_the_course_timezone():
    events = pl.DataFrame(
        {"learner": ["ana"], "time": [get_relative_noon(-3) + timedelta(hours=4)], "action": "VIEW", "count": 7}
    )
    _, by_learner = build_decoded_summaries(msgspec.structs.replace(COURSE, timezone="Asia/Tokyo"), events=events)
    assert by_learner["ana"].daily[-3:] == (0, 7, 0)


def test_reading_summary_reports_drop_off_dwell_time_and_markers():
    actions = [("ana", 0, "OPEN", 1), ("ana", 10, "NEXT", 1), ("ana", 70, "ADD MARKER", 2), ("ana", 100, "CLOSE", 2)]
    actions += [("ben", 0, "OPEN", 1), ("ben", 30, "PAGE_JUMP", 1), ("ben", 9000, "CLOSE", 4)]
    events = [
        {
            "learner": key,
            "time": get_relative_noon(-1) + timedelta(seconds=offset_seconds),
            "action": action,
            "page": page,
        }
        for key, offset_seconds, action, page in actions
    ]
    class_summary, _ = build_decoded_summaries(
        events=pl.DataFrame(events).with_columns(item=pl.lit("book"), detail=pl.lit("difficult"))
    )
    pages = [msgspec.structs.astuple(page) for page in class_summary.materials[0].pages]
    assert pages == [(1, 2, 0, 20, 0), (2, 2, 1, 90, 1), (3, 1, 0, None, 0), (4, 1, 0, None, 0)]


@given(st.integers(0, 1100))
def test_weeks_cover_each_day_once_and_only_the_first_is_short(days):
    weeks = split_into_weeks(days)
    assert [day_index for week in weeks for day_index in week] == list(range(days))
    assert all(len(week) == 7 for week in weeks[1:])


@given(st.floats(0, 1e9))
def test_axis_maximum_covers_the_largest_value(value):
    assert value <= round_axis_maximum(value) <= max(2, 2 * value)
    assert round_axis_maximum(value) % 2 == 0
