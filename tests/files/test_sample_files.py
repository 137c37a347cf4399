"""Imports each directory of tests/samples/files through the command line."""

import os
import subprocess
import sys
from datetime import date
from pathlib import Path

import pytest

from tests.support.courses import export_course_rows
from tests.support.gradebooks import ImportDriver
from tests.support.lms import sqlite_only
from tests.support.statuses import load_statuses

pytestmark = sqlite_only

SAMPLES_DIRECTORY = Path(__file__).parents[1] / "samples" / "files"
GRADED_OPTION = ("--graded", "2026-10-18")
MOODLE_OPTIONS = (*GRADED_OPTION, "--max", "Essay=20")


class SampleDriver(ImportDriver):
    def __init__(self, forewarn, directory, name):
        super().__init__(forewarn, directory)
        self.sample_directory = SAMPLES_DIRECTORY / name
        forewarn("import", "course", self.sample_directory / "course")

    def run_import(self, kind, name, *options, fails=False):
        target = ("--source", "moodle") if kind == "statements" else ("--course", "c")
        return self.forewarn("import", kind, self.sample_directory / name, *target, *options, fails=fails).output

    def export_datasets(self):
        return export_course_rows(self.forewarn, self.directory / "out", "c")


@pytest.fixture
def load_sample(forewarn, tmp_path):
    return lambda name: SampleDriver(forewarn, tmp_path, name)


def test_a_quiz_that_awaits_marking_is_ungraded(load_sample, database):
    sample = load_sample("quiz-awaiting-marking-is-zero")
    sample.run_import("statements", "statements.jsonl")
    expected = {str(key): "ungraded" if key <= 13 else 80 for key in range(11, 23)}
    assert load_statuses(database, "Unit test", key="c") == expected
    sample.run_import("gradebook", "grades.csv", *GRADED_OPTION)
    assert load_statuses(database, "Unit test", key="c") == expected


def test_a_team_submission_leaves_nobody_missing(load_sample, forewarn, database, tmp_path):
    sample = load_sample("group-assignment")
    sample.run_import("statements", "statements.jsonl")
    (directory := tmp_path / "dated").mkdir()
    (sample.sample_directory / "course" / "course.toml").copy_into(directory)
    key = "https://moodle.example.edu/mod/assign/view.php?id=30"
    (directory / "assessments.csv").write_text(f"assessment,title,due\n{key},Team report,2026-10-09\n")
    forewarn("import", "course", directory)
    statuses = load_statuses(database, "Team report", date(2026, 10, 20), key="c")
    assert [learner for learner, status in statuses.items() if status == "ungraded"] == ["11", "14", "17", "20"]
    assert "missing" not in statuses.values()


def test_a_log_with_no_usable_row_changes_nothing(load_sample):
    sample = load_sample("log-nothing-read")
    sample.run_import("log", "first.csv")
    assert "rows with no user id" in sample.run_import("log", "log.csv", "--replace", fails=True)
    assert sample.export_dataset_rows("events", "time") == [("2026-10-17T12:46:00+00:00",)]


def test_log_rows_without_an_id_are_credited_by_name(load_sample):
    sample = load_sample("log-rows-without-id")
    assert "credited by the user's name: 3." in sample.run_import("log", "log.csv")
    assert sample.export_dataset_rows("events", "learner", "action") == [
        *(("12", action) for action in ("VIEW", "SUBMIT", "LIST_SUBMISSIONS", "SUBMIT")),
        ("11", "VIEW"),
    ]
    assert sample.export_score_rows() == [("12", "Report", "ungraded"), ("12", "Warm-up", "ungraded")]


def test_the_log_of_another_course_is_rejected(load_sample):
    sample = load_sample("log-of-another-course")
    assert "Moodle course 99, not 7" in sample.run_import("log", "log.csv", fails=True)
    assert sample.export_datasets()["events"] == []


def test_a_windows_log_is_read_with_its_encoding(load_sample):
    sample = load_sample("log-windows-1252")
    assert "--encoding" in sample.run_import("log", "log.csv", fails=True)
    sample.run_import("log", "log.csv", "--encoding", "windows-1252")
    assert sample.export_dataset_rows("items", "title") == [("Week 1 \u2013 notes",)]


def test_a_leading_two_digit_year_needs_a_marker_or_an_option(load_sample):
    sample = load_sample("two-digit-year-first")
    expected = [("2026-10-05T09:02:00+00:00",), ("2026-10-17T12:46:00+00:00",)]
    sample.run_import("log", "log.csv")
    assert sample.export_dataset_rows("events", "time") == expected
    assert "pass --dates year-first" in sample.run_import("log", "slashes.csv", fails=True)
    sample.run_import("log", "slashes.csv", "--dates", "year-first")
    assert sample.export_dataset_rows("events", "time") == expected


def test_marks_above_the_maximum_are_rejected(load_sample):
    sample = load_sample("marks-above-maximum")
    output = sample.run_import("gradebook", "grades.csv", *MOODLE_OPTIONS, fails=True)
    assert "column Assignment: Essay: 85 is above the maximum of 20" in output
    assert sample.export_score_rows() == []


def test_repeated_canvas_totals_are_ignored(load_sample):
    sample = load_sample("canvas-two-groups-one-name")
    sample.run_import("gradebook", "grades.csv", *GRADED_OPTION)
    sample.run_import("outcomes", "grades.csv")
    assert sample.export_score_rows() == [("11", "Essay", "15/20")]
    assert sample.export_dataset_rows("outcomes", "learner", "grade") == [("11", "75.0")]


def test_the_totals_of_a_grading_period_are_not_outcomes(load_sample):
    sample = load_sample("canvas-grading-period-totals")
    assert "one grading period, 'Term 1'" in sample.run_import("outcomes", "grades.csv", fails=True)


def test_a_canvas_column_with_a_bad_maximum_needs_the_option(load_sample):
    sample = load_sample("canvas-bad-maximum-drops-column")
    assert '--max "Quiz (502)=POINTS"' in sample.run_import("gradebook", "grades.csv", *GRADED_OPTION, fails=True)
    sample.run_import("gradebook", "grades.csv", *GRADED_OPTION, "--max", "Quiz=10")
    assert sample.export_score_rows() == [("11", "Essay", "15/20"), ("11", "Quiz", "8/10")]


@pytest.mark.parametrize("arguments", [["grades.csv"], ["grades.csv", "--skip", "Poster"], ["total.csv"]])
def test_a_scale_or_an_unused_total_does_not_reject_the_file(load_sample, arguments):
    sample = load_sample("moodle-scale-starts-with-digit")
    assert "Left out 1 column" in sample.run_import("gradebook", *arguments, *MOODLE_OPTIONS)
    assert sample.export_score_rows() == [("11", "Essay", "9/20"), ("12", "Essay", "12/20")]


def test_an_ods_gradebook_is_read(load_sample):
    sample = load_sample("moodle-ods")
    sample.run_import("gradebook", "grades.ods", *MOODLE_OPTIONS)
    assert sample.export_score_rows() == [("11", "Essay", "9/20")]


def test_progsnap_correct_is_a_score(load_sample):
    sample = load_sample("progsnap-no-item-or-score")
    sample.run_import("log", "correct.csv")
    assert sample.export_dataset_rows("scores", "assessment", "score") == [("p1", "0.0"), ("p1", "1.0")]


def test_progsnap_rows_without_a_problem_or_subject_are_counted(load_sample):
    sample = load_sample("progsnap-no-item-or-score")
    output = sample.run_import("log", "log.csv")
    assert "no ProblemID or AssignmentID count as activity only: 1." in output
    assert "not a student's own activity: 1 (Feedback.Grade 1)" in output
    assert "rows with no SubjectID: 1 (row 3)" in sample.run_import("log", "blank.csv")
    assert sample.export_dataset_rows("scores", "assessment", "score") == [("p1", "1.0")]


def test_a_preview_is_printed_in_an_ascii_locale(load_sample):
    path = load_sample("dry-run-ascii-locale").sample_directory / "people.csv"
    command = [sys.executable, "-c", "from forewarn.cli.main import main; main()"]
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    arguments = ["import", "roster", path, "--course", "c", "--dry-run"]
    assert "Zoë Byrne" in subprocess.check_output([*command, *arguments], env=environment, encoding="utf-8")
