import polars as pl
import pytest

from forewarn.db.courses.catalog import get_course_by_key
from forewarn.db.courses.learners import ensure_learners
from forewarn.db.courses.records import load_roster
from forewarn.db.statements.identities import link_identities
from forewarn.services.imports.learner_matching import LearnerMatcher
from tests.support.courses import LMS_URL
from tests.support.gradebooks import SAMPLES_DIRECTORY
from tests.support.lms import sqlite_only

PARTICIPANTS = (
    '\ufeff"First name","Last name","Email address",Groups\nAnn,Lee,Ann@x.example,"Lab A, Lab B"\nCy,Oz,cy@x.example,\n'
)
CANVAS_TOTALS = """Student,ID,SIS Login ID,Section,Essay (11),Current Score,Final Score,Override Score
    Points Possible,,,,20.00,(read only),(read only),
"Lee, Ann",101,s1@example.invalid,A,15.00,75.00,37.50,
"Ng, Bo",102,s2@example.invalid,A,15.00,75.00,37.50,55.00
"""


def test_learner_matching_is_exact(course, database):
    roster = "5,Ann Lee,ann@x.example\n6,Bo Ng,twin@x.example\n7,Cy Ng,twin@x.example\nA-8,Di Oz,\n9,Ed Pu,\n"
    course.create_test_course(roster="learner,name,email\n" + roster)
    ids = ensure_learners(database, "", ["9"])
    with database.begin_write() as connection:
        link_identities(connection, LMS_URL, {"epu": ids["9"]})
    expected = [
        ({"user": "5"}, "5"),
        ({"email": "ANN@x.example"}, "5"),
        ({"number": "A-8"}, "A-8"),
        ({"login": "epu"}, "9"),
        ({"number": "6", "name": "Ng, Bo"}, "6"),
        ({"number": "6", "email": "ann@x.example"}, "5"),  # the ID number equals another learner's Moodle id
        ({"number": "6", "name": "Flo Qi"}, None),
        ({"email": "twin@x.example"}, None),
        ({"name": "Ann Lee"}, None),
        ({"number": "A-8", "email": "ann@x.example"}, None),
    ]
    with database.begin_read() as connection:
        stored_course = get_course_by_key(connection, "stat101")
        matcher = LearnerMatcher(connection, stored_course, load_roster(connection, stored_course))
    assert matcher.match(pl.DataFrame([person for person, _ in expected]))["learner"].to_list() == [
        learner for _, learner in expected
    ]


@sqlite_only
def test_two_rows_for_one_learner_import_no_scores(course):
    course.create_test_course(roster="learner,email\nA,a@x.example\nB,\n")
    text = "ID number,Email address,Q (Percentage)\nA,,10 %\n,a@x.example,20 %\nB,,30 %\n"
    assert "another row matches the same learner: 2" in course.run_import("gradebook", text, "--graded", "2026-12-20")
    assert course.export_score_rows() == [("B", "Q", "30/100")]


@sqlite_only
def test_a_plain_roster_replaces_the_previous_one(course):
    course.create_test_course(roster="learner\na\nb\n")
    assert "2 learners, 1 new, 1 removed" in course.run_import("roster", "Learner;Joined\nb;\nc;20.02.2027\n")
    assert course.export_dataset_rows("roster", "learner", "joined") == [("b", ""), ("c", "2027-02-20T00:00:00+00:00")]


def test_participant_import_preserves_keys_and_tracks_leaving_and_rejoining(course):
    course.create_test_course(roster="learner,email,joined\n5,ann@x.example,2027-01-10\n6,bo@x.example,\n")
    assert "2 learners, 1 new, 1 left" in course.run_import("roster", PARTICIPANTS)
    rows = {row["learner"]: row for row in course.export_datasets()["roster"]}
    assert [rows["5"][name][:13] for name in ("name", "section", "joined")] == [
        "Ann Lee",
        "Lab A | Lab B",
        "2027-01-10T00",
    ]
    assert {key: bool(row["left"]) for key, row in rows.items()} == {"5": False, "cy@x.example": False, "6": True}
    course.run_import("roster", PARTICIPANTS)
    assert {row["learner"]: row for row in course.export_datasets()["roster"]} == rows
    course.run_import("roster", PARTICIPANTS + "Bo,Ng,bo@x.example,\n")
    assert course.export_dataset_rows("roster", "left") == [("",)] * 3


@sqlite_only
@pytest.mark.parametrize(
    ("text", "roster"),
    [
        (
            "Student Name,Student ID,Student SIS ID,Email,Section Name\n"
            "Ann Lee,101,007,a@x.example,One\nAnn Lee,101,007,a@x.example,Two\nBo Ng,102,,b@x.example,One\n",
            [("007", "Ann Lee", "One | Two"), ("102", "Bo Ng", "One")],
        ),
        (CANVAS_TOTALS, [("101", "Lee, Ann", "A"), ("102", "Ng, Bo", "A")]),
        ("id,username,email,firstname,lastname,idnumber\n6,ann,a@x.example,Ann,Lee,007\n", [("6", "Ann Lee", "")]),
    ],
)
def test_other_roster_formats_are_imported(course, text, roster):
    course.create_test_course()
    for _ in range(2):
        course.run_import("roster", text)
        assert course.export_dataset_rows("roster", "learner", "name", "section") == roster


@sqlite_only
def test_an_invalid_roster_changes_nothing(course):
    course.create_test_course(roster="learner,email\nA,a@x.example\nB,b@x.example\n")
    assert "lists nobody" in course.run_import("roster", "First name,Email address\n", fails=True)
    assert "row 2 has no id" in course.run_import("roster", "First name,Email address\nAnn,\n", fails=True)
    assert "row 2: ID number and email" in course.run_import("roster", "ID number,Email\nA,b@x.example\n", fails=True)
    assert course.export_dataset_rows("roster", "left") == [("",)] * 2


@sqlite_only
@pytest.mark.parametrize(
    ("file", "options", "outcomes"),
    [
        ("learner,outcome\n6,Passed\n7,35%\n99,fail\n", (), [("6", "pass", ""), ("7", "", "35.0"), ("99", "fail", "")]),
        ("Email;Grade\ns1@example.invalid;61,5\nx@x.example;3\n", (), [("6", "", "61.5")]),
        (SAMPLES_DIRECTORY / "gradebook-with-feedback.csv", (), [("6", "", "76.11"), ("7", "", "24.0")]),
        (SAMPLES_DIRECTORY / "gradebook.csv", ("--max", "Course total=100"), [("6", "", "68.5"), ("7", "", "12.0")]),
        (CANVAS_TOTALS, (), [("6", "", "37.5"), ("7", "", "55.0")]),
    ],
)
def test_outcomes_replace_the_previous_ones_and_import_no_scores(course, file, options, outcomes):
    course.create_sample_course(outcomes="learner,outcome\n8,pass\n")
    assert "It has no outcome for" in course.run_import("outcomes", file, "--replace", *options)
    assert (course.export_dataset_rows("outcomes", "learner", "outcome", "grade"), course.export_score_rows()) == (
        outcomes,
        [],
    )


@sqlite_only
def test_a_total_in_points_needs_its_maximum(course):
    course.create_sample_course()
    assert '--max "Course total=POINTS"' in course.run_import(
        "outcomes", SAMPLES_DIRECTORY / "gradebook.csv", fails=True
    )
