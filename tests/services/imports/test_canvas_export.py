"""Manual posting, checkpoints and N/A in Canvas's gradebook export, and blank cells in any export."""

import pytest

from tests.support.statuses import AUTUMN_TERM, load_averages, load_statuses

GRADED_OPTION = ("--graded", "2026-10-18")
MANUAL_POSTING_CSV = """Student,ID,SIS User ID,SIS Login ID,Section,Essay (11),Quiz (12),\
Current Score,Unposted Current Score,Final Score,Unposted Final Score
,,,,,Manual Posting,,,,,
    Points Possible,,,,,10.00,10.00,(read only),(read only),(read only),(read only)
Ann,1,a,a,Lab,6.00,8.00,70.00,70.00,70.00,70.00
Bo,2,b,b,Lab,2.00,8.00,80.00,50.00,40.00,50.00
Cy,3,c,c,Lab,0.00,N/A,,0.00,0.00,0.00
"""
CHECKPOINTS_CSV = """Student,ID,SIS User ID,SIS Login ID,Section,\
Debate (21),Debate Reply To Topic (22),Debate Required Replies (23),Quiz (12)
    Points Possible,,,,,10.00,4.00,6.00,10.00
Ann,1,a,a,Lab,9.00,4.00,5.00,5.00
Bo,2,b,b,Lab,4.00,4.00,,5.00
"""


@pytest.fixture(autouse=True)
def canvas_course(course):
    settings = AUTUMN_TERM | {"activities": ["https://canvas.example/courses/5"]}
    course.create_test_course(settings, roster="learner\na\nb\nc\n")


def test_a_manually_posted_score_counts_only_if_the_totals_show_it_posted(course, database):
    assert "not graded yet in: Essay." in course.run_import("gradebook", MANUAL_POSTING_CSV, *GRADED_OPTION)
    assert load_statuses(database, "Essay") == {"a": 60, "b": "ungraded", "c": "ungraded"}
    assert load_statuses(database, "Quiz") == {"a": 80, "b": 80, "c": "not_assigned"}


def test_a_score_that_was_posted_stays_while_another_is_unposted(course, database):
    course.run_import("gradebook", MANUAL_POSTING_CSV, *GRADED_OPTION)
    course.run_import("gradebook", MANUAL_POSTING_CSV.replace("70.00,70.00\n", "50.00,70.00\n"), *GRADED_OPTION)
    assert load_statuses(database, "Essay")["a"] == 60


def test_without_totals_manual_posting_withholds_the_column(course, database):
    without_totals = "\n".join(",".join(line.split(",")[:7]) for line in MANUAL_POSTING_CSV.splitlines())
    course.run_import("gradebook", without_totals, *GRADED_OPTION)
    assert set(load_statuses(database, "Essay").values()) == {"ungraded"}
    course.run_import("gradebook", without_totals.replace("Manual Posting", ""), *GRADED_OPTION)
    assert load_statuses(database, "Essay") == {"a": 60, "b": 20, "c": 0}


def test_a_checkpointed_discussion_counts_once_and_only_when_fully_graded(course, database):
    assert "Debate Reply To Topic (22) (part of Debate)" in course.run_import(
        "gradebook", CHECKPOINTS_CSV, *GRADED_OPTION
    )
    assert load_averages(database) == {"a": 70, "b": 50}
    assert load_statuses(database, "Debate")["b"] == "ungraded"


def test_a_blank_cell_clears_the_score_of_another_origin(course, database):
    key = "https://canvas.example/courses/5/assignments/12"
    course.create_test_course(
        AUTUMN_TERM | {"activities": ["https://canvas.example/courses/5"]},
        assessments=f"assessment,title,max\n{key},Quiz,10\n",
        scores=f"learner,assessment,submitted,score\nb,{key},2026-10-01,0\n",
    )
    course.run_import("gradebook", CHECKPOINTS_CSV.replace(",,5.00", ",,"), *GRADED_OPTION)
    assert load_statuses(database, "Quiz")["b"] == "ungraded"
