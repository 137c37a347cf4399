"""Ids as spreadsheets and input methods respell them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forewarn.errors import ForewarnError
from forewarn.files.folder import read_course_folder
from forewarn.files.keys import parse_key_column
from tests.files.test_spellings import build_sheet
from tests.support.courses import write_course
from tests.support.lms import sqlite_only

FULL_WIDTH_DIGITS = {digit: digit + 0xFEE0 for digit in b"0123456789"}


@given(st.integers(0, 10**14 - 1))
def test_every_spelling_of_a_number_is_one_key(number):
    text = str(number)
    cells = [text, f"{text}.0", f"{text},00", f'="{text}"', f"{number:.14E}", text.translate(FULL_WIDTH_DIGITS)]
    assert parse_key_column(build_sheet(cells), "x").to_list() == [text] * len(cells)


def test_other_keys_keep_their_text():
    cells = ["007", "1.10", "6.5", "s6.0", "12.345.678", "Ada", "山田\u3000太郎", "1e5"]
    assert parse_key_column(build_sheet(cells), "x").to_list() == cells


@pytest.mark.parametrize(
    ("cell", "problem"), [("2.02611E+11", "rounded"), ("1,306", "thousands mark"), ("1.306", "thousands mark")]
)
def test_an_id_formatted_as_a_quantity_is_rejected(cell, problem):
    with pytest.raises(ForewarnError, match=f"row 3.*{problem}"):
        parse_key_column(build_sheet(["6", cell]), "x")


@sqlite_only
@pytest.mark.parametrize("heading", ["learner", "ID number"])
def test_a_respelled_roster_adds_no_learner(course, heading):
    course.create_test_course(roster="learner\n6\n7\n")
    course.run_import("roster", f"{heading}\n6.0\n\uff17\n")
    assert course.export_dataset_rows("roster", "learner", "left") == [("6", ""), ("7", "")]


def test_scores_refer_to_assessments_as_those_are_spelled(tmp_path):
    scores = "learner,assessment,submitted\na,101.0,2027-02-03\na,1,2027-02-03\na,2.0,2027-02-03\n"
    datasets = read_course_folder(write_course(tmp_path, assessments="assessment\n101\n1.0\n", scores=scores)).datasets
    assert datasets["scores"]["assessment"].to_list() == ["101", "1.0", "2.0"]


@sqlite_only
def test_a_dash_for_a_missing_id_number_is_not_a_key(course):
    course.create_test_course()
    course.run_import("roster", "ID number,Email address\n-,a@x.example\n-,b@x.example\n")
    assert course.export_dataset_rows("roster", "learner") == [("a@x.example",), ("b@x.example",)]


@sqlite_only
def test_a_retyped_progsnap_row_is_read_like_the_original(course):
    course.create_test_course(roster="learner\n6\n")
    header = "Subject ID,EventType,ServerTimestamp,ProblemID,Score\n"
    course.run_import("log", header + "6.0,\uff33ubmit.,2027-02-03,1.0,\uff11\n")
    assert course.export_dataset_rows("scores", "learner", "assessment", "score") == [("6", "1", "1.0")]
