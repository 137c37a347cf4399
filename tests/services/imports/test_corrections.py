"""A later file corrects an earlier one without losing or doubling anything."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from forewarn.records import conform_to_schema
from forewarn.services.imports.learner_matching import are_names_compatible
from forewarn.services.imports.time_shift import drop_shifted_rows, find_time_offsets
from tests.support.lms import sqlite_only

LOG_HEADER = "Time,User full name,Event context,Event name,Description\n"
START = datetime(2027, 3, 1, tzinfo=UTC)


def build_participants(*names):
    return "First name,Email address\n" + "".join(f"{name},{name}@x.example\n" for name in names)


def build_submission_row(user_id, time="2027-02-13 10:05"):
    description = f"The user with id '{user_id}' has submitted the attempt for the quiz with course module id '8'."
    return f"{time},Sam,Quiz: Quiz 1,Quiz attempt submitted,{description}\n"


def list_enrolments(course):
    rows = course.export_dataset_rows("roster", "learner", "left")
    return {key.partition("@")[0]: "left" if left else "enrolled" for key, left in rows}


def build_events(times):
    return conform_to_schema(
        "events", pl.DataFrame({"time": times}).with_columns(learner=pl.lit("a"), action=pl.lit("VIEW"))
    )


@sqlite_only
@pytest.mark.parametrize("has_right_roster_first", [False, True])
def test_strangers_from_a_wrong_roster_are_removed_by_the_right_one(course, has_right_roster_first):
    course.create_test_course(events="learner,time,action\nann@x.example,2027-02-02,VIEW\n")
    if has_right_roster_first:
        course.run_import("roster", build_participants("ann", "bo"))
    course.run_import("roster", build_participants("x", "y", "z"))
    assert "WARNING: Deletes 3 learners." in course.run_import("roster", build_participants("ann", "bo"))
    assert list_enrolments(course) == {"ann": "enrolled", "bo": "enrolled"}


@sqlite_only
def test_real_leavers_stay_on_the_roster(course):
    course.create_test_course(events="learner,time,action\nann@x.example,2027-02-02,VIEW\n")
    course.run_import("roster", build_participants("ann", "bo", "cy"))
    assert "WARNING: Marks 1 learner as having left." in course.run_import("roster", build_participants("ann", "bo"))
    course.run_import("roster", build_participants("x"))
    assert list_enrolments(course) == {"ann": "left", "cy": "left", "x": "enrolled"}


@sqlite_only
def test_forgetting_earlier_gradebooks_keeps_the_due_dates_of_the_new_file(course):
    course.create_test_course(roster="learner\na\n")
    options = ("--due", "Essay=2026-12-01", "--due", "Lab=2026-12-02")
    course.run_import("gradebook", "ID number,Essay (Percentage),Lab (Percentage)\na,50 %,60 %\n", *options)
    output = course.run_import("gradebook", "ID number,Essay (Percentage)\na,70 %\n", "--replace")
    assert "WARNING: Deletes 1 assessment (Lab).\nWARNING: Deletes 1 score." in output
    assert course.export_dataset_rows("assessments", "title", "due") == [("Essay", "2026-12-01T23:59:59+00:00")]


@sqlite_only
def test_corrected_outcomes_leave_the_others(course):
    course.create_test_course(roster="learner\na\nb\nc\n")
    course.run_import("outcomes", "learner,outcome,grade\na,pass,70\nb,fail,20\nc,fail,30\n")
    assert "Outcomes: 1 changed.\nRecorded" in course.run_import("outcomes", "learner,grade\nb,55\n")
    assert course.export_dataset_rows("outcomes", "learner", "outcome", "grade") == [
        ("a", "pass", "70.0"),
        ("b", "", "55.0"),
        ("c", "fail", "30.0"),
    ]


@sqlite_only
def test_a_log_in_a_corrected_time_zone_replaces_its_events_and_submissions(course):
    course.create_test_course(roster="learner\n6\n")
    course.run_import("log", LOG_HEADER + build_submission_row(6))
    longer_log = LOG_HEADER + build_submission_row(6, "2027-02-20 12:00") + build_submission_row(6)
    course.run_import("log", longer_log, "--timezone", "Asia/Kolkata")
    expected = [("2027-02-13T04:35:00+00:00",), ("2027-02-20T06:30:00+00:00",)]
    assert course.export_dataset_rows("events", "time") == expected
    assert course.export_dataset_rows("scores", "submitted") == expected


@given(st.randoms(use_true_random=False), st.sampled_from(["America/New_York", "Europe/Dublin", "Asia/Kathmandu"]))
def test_a_log_downloaded_again_in_another_zone_is_recognised_across_daylight_saving(random, zone):
    times = [START + timedelta(hours=12 * index, seconds=71 * index + random.randrange(60)) for index in range(120)]
    wrong_times = [time.astimezone(ZoneInfo(zone)).replace(tzinfo=UTC) for time in times]
    previous, incoming = build_events(wrong_times), build_events(times)
    offsets = find_time_offsets(previous, incoming, has_zone_changed=False)
    assert set(drop_shifted_rows("events", previous, incoming, offsets)["time"]) <= set(times)


@given(st.sampled_from([15, 60, 24 * 60]), st.integers(1, 100), st.integers(0, 100))
def test_regular_activity_in_consecutive_logs_is_not_mistaken_for_a_shift(minutes, first_count, overlap):
    times = [START + timedelta(minutes=minutes * index) for index in range(150)]
    previous, incoming = build_events(times[:first_count]), build_events(times[max(0, first_count - overlap) :])
    assert find_time_offsets(previous, incoming, has_zone_changed=False) == []


@sqlite_only
def test_a_log_matches_participants_once_their_user_ids_are_known(course, forewarn):
    course.create_test_course({"account_homes": []})
    log = LOG_HEADER + build_submission_row(6) + build_submission_row(2)
    assert "Bulk user actions" in course.run_import("roster", build_participants("ann"))
    assert "Bulk user actions" in course.run_import("log", log, fails=True)
    users = "id,username,email,firstname,lastname,idnumber\n6,ann,ann@x.example,Ann,Lee,\n"
    assert "User ids: 1 added." in course.run_import("roster", users)
    course.run_import("roster", build_participants("ann", "bo"))
    assert "Left out 1 row of users who are not on the roster." in course.run_import("log", log)
    assert course.export_dataset_rows("events", "learner") == [("ann@x.example",)]
    assert "User ids: 1 removed." in forewarn("import", "undo", 3).stderr
    assert "Nobody in" in course.run_import("log", log, fails=True)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("José Núñez", "NUNEZ, Jose", True),
        ("Zoe\u0308", "Zoë", True),
        ("Søren Łęcki", "Lecki Soren", True),
        ("山田 太郎", "山田太郎", True),
        ("太郎山田", "山田\u3000太郎", True),
        ("Xiao Ming", "Xiaoming", True),
        ("Ann Lee", None, True),
        ("山田 太郎", "田中 花子", False),
        ("Ann Lee", "Bo Ng", False),
    ],
)
def test_the_name_check_ignores_spacing_accents_and_order(first, second, expected):
    assert (are_names_compatible(first, second), are_names_compatible(second, first)) == (expected, expected)


@sqlite_only
@pytest.mark.parametrize(
    ("text", "options", "grade_of_b"),
    [
        # Natural aggregation: b has 18 of the 20 points that were marked, and none of the exam's 80.
        ("Course total (Real),Course total (Percentage)\na,60,60 %\nb,18,90 %\nc,64,80 %\n", (), None),
        (
            "Course total (Real),Course total (Percentage)\na,60,60 %\nb,18,90 %\nc,64,80 %\n",
            ("--max", "Course total=100"),
            "18.0",
        ),
        ("Q (Real),Exam (Real),Course total (Percentage)\na,10,50,60 %\nb,18,-,90 %\nc,-,64,80 %\n", (), None),
        # Mean aggregation: the total is out of 100 whatever is missing.
        (
            "Q (Real),Exam (Real),Course total (Real)\na,12,48,60\nb,18,-,90\nc,-,64,80\n",
            ("--max", "Course total=100"),
            None,
        ),
    ],
)
def test_a_moodle_total_does_not_pass_a_student_by_leaving_out_missing_work(course, text, options, grade_of_b):
    course.create_test_course(roster="learner\na\nb\nc\n")
    output = course.run_import("outcomes", "ID number," + text, *options)
    grades = dict(course.export_dataset_rows("outcomes", "learner", "grade"))
    assert (grades["a"], grades.get("b"), float(grades["c"]) > 60) == ("60.0", grade_of_b, True)
    assert ("Left out 1 total that would not pass" in output) == (grade_of_b is None)
