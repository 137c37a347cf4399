"""Every row and column that a reader leaves out is reported, and an unread column cannot reject a file."""

import pytest

from tests.support.courses import write_course
from tests.support.lms import sqlite_only

pytestmark = sqlite_only

GRADED_OPTION = ("--graded", "2027-03-01")
CANVAS_HEADER = "Student,ID,SIS User ID,SIS Login ID,Essay (501)\nPoints Possible,,,,20\n"


def test_a_roster_reports_what_it_leaves_out(course):
    course.create_test_course()
    rows = [
        "Class list",
        "learner,name,Room,Room,,",
        "a,Ann,1,2,,ask",
        "a,Ann",
        "learner,name,Room,Room",
        "-,,",
        "Total,2",
    ]
    output = course.run_import("roster", "\n".join(rows))
    assert course.export_dataset_rows("roster", "learner", "name") == [("a", "Ann")]
    for note in (
        "rows above the header: 1 (row 1)",
        "rows that repeat an earlier row: 1 (row 4)",
        "rows that repeat the header: 1 (row 5)",
        "rows that end the table without being part of it: 1 (row 7)",
        "rows with no value under any heading: 1 (row 6)",
        "Cells in columns that have no heading were ignored: 1.",
        "These columns were ignored: Room, Room.",
    ):
        assert note in output


def test_a_course_folder_reports_misnamed_files_and_empty_counts(forewarn, tmp_path):
    directory = write_course(tmp_path / "course", events="learner,time,action,count\na,2027-02-03,VIEW,0\n")
    (directory / "roster.csv.txt").write_text("learner\na\n")
    output = forewarn("import", "course", directory).output
    assert "events.csv: Left out, rows with a count of 0: 1 (row 2)." in output
    assert "roster.csv.txt is not a course folder file" in output


def test_a_long_unread_cell_is_accepted(course):
    course.create_test_course(roster=f"learner,photo\na,{'x' * 200_000}\n")
    assert course.export_dataset_rows("roster", "learner") == [("a",)]


def test_two_moodle_items_with_one_name_are_told_apart(course):
    course.create_test_course(roster="learner\na\n")
    text = "Username" + ",Quiz: Test (Real),Quiz: Test (Percentage)" * 2 + "\na,5,50 %,15,75 %\n"
    course.run_import("gradebook", text, *GRADED_OPTION)
    assert course.export_score_rows() == [("a", "Test", "15/20"), ("a", "Test", "5/10")]
    assert "Quiz: Test [2] (skipped)" in course.run_import(
        "gradebook", text, *GRADED_OPTION, "--skip", "Quiz: Test [2]"
    )


def test_an_unreadable_column_rejects_the_file_unless_it_is_skipped(course):
    course.create_test_course(roster="learner\na\nb\n")
    text, options = "Username,A (Real),B (Real)\na,1,2\nb,3,4x\n", (*GRADED_OPTION, "--max", "A=5")
    assert "row 3, column B (Real): '4x'" in course.run_import("gradebook", text, *options, fails=True)
    course.run_import("gradebook", text, *options, "--skip", "B")
    assert course.export_score_rows() == [("a", "A", "1/5"), ("b", "A", "3/5")]


def test_canvas_rows_without_a_student_are_counted_and_extra_credit_is_accepted(course):
    course.create_test_course(roster="learner\na\n")
    rows = f'Ann,1,a,a,22\nBo,,b,b,3\n"Student, Test",3,,{"f" * 40},4\n'
    output = course.run_import("gradebook", CANVAS_HEADER + rows, *GRADED_OPTION)
    assert "rows with no Canvas ID: 1 (row 4)" in output
    assert "rows of Canvas's test student: 1 (row 5)" in output
    assert "above the maximum of Essay (501), as extra credit: 1." in output
    assert course.export_score_rows() == [("a", "Essay", "22/20")]
    output = course.run_import("gradebook", CANVAS_HEADER + "Ann,1,a,a,85\n", *GRADED_OPTION, fails=True)
    assert "column Essay (501): 85 is above the maximum of 20" in output


@pytest.mark.parametrize(("encoding", "name"), [("windows-1252", "Zoë"), ("utf-16", "Zoë"), ("cp932", "山田")])
def test_another_encoding_needs_the_option(course, tmp_path, encoding, name):
    course.create_test_course()
    (path := tmp_path / "people.csv").write_text(f"learner,name\na,{name}\n", encoding)
    assert "pass --encoding" in course.run_import("roster", path, fails=True)
    assert "is not a text encoding" in course.run_import("roster", path, "--encoding", "base64", fails=True)
    course.run_import("roster", path, "--encoding", encoding)
    assert course.export_dataset_rows("roster", "name") == [(name,)]


def test_an_item_that_is_named_like_a_module_keeps_its_title(course):
    course.create_test_course(roster="learner\na\n")
    course.run_import("gradebook", "Username,Quiz (Real)\na,4\n", *GRADED_OPTION, "--max", "Quiz=5")
    assert course.export_score_rows() == [("a", "Quiz", "4/5")]
