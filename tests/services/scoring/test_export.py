"""`forewarn export risks`."""

import csv
import io

import pytest

from forewarn.analytics.types import Reason
from forewarn.common.csv_writer import write_csv
from forewarn.db.courses.catalog import get_course_by_key
from forewarn.db.courses.lms_people import LmsStudent, replace_lms_students
from tests.support.lms import sqlite_only
from tests.support.panel import CourseDriver, build_roster, get_relative_date


def export_rows(forewarn, *options):
    return list(csv.DictReader(io.StringIO(forewarn("export", "risks", *options).stdout)))


def test_all_has_the_rows_of_each_course_with_its_key_and_the_student_number(app, forewarn, room):
    biology = CourseDriver(app, "bio101")
    CourseDriver(app, "never scored")
    room.save_nightly_run(ben="high", chi="unknown", eve="medium")
    room.save_nightly_run(on=-1, ana="high")
    biology.save_nightly_run(warning=Reason("no_data"))
    with room.database.begin_write() as connection:
        students = {"ben": LmsStudent("7", "00123", None, True)}
        replace_lms_students(connection, get_course_by_key(connection, room.key), students)
    rows = export_rows(forewarn, "--all")
    assert [(row["learner"], row["level"]) for row in rows[5:]] == [
        *(("ben", "high"), ("eve", "medium"), ("ana", "low"), ("dev", "low"), ("chi", "unknown"))
    ]
    assert rows == [
        row | {"course": key, "student_number": "00123" if row["learner"] == "ben" else ""}
        for key in ("bio101", "stat101")
        for row in export_rows(forewarn, "--course", key)
    ]
    assert forewarn("export", "risks", "--all").stderr.startswith("Data warning for bio101: ")


@sqlite_only
@pytest.mark.parametrize("arguments", [("exclude", "ana"), ("erase", "ana", "--yes")])
def test_excluded_and_erased_students_are_omitted(forewarn, room, arguments):
    room.save_nightly_run(ana="high")
    forewarn("student", *arguments)
    assert [row["learner"] for row in export_rows(forewarn, "--all")] == ["ben", "chi", "dev", "eve"]


@sqlite_only
def test_a_stale_run_gets_a_warning(forewarn, room):
    room.save_nightly_run(on=-3)
    assert f"stat101: The latest run is for {get_relative_date(-3)}" in forewarn("export", "risks", "--all").stderr
    room.save_nightly_run()
    assert forewarn("export", "risks", "--all").stderr == ""


@sqlite_only
def test_formulas_stay_text(app, forewarn):
    course_driver = CourseDriver(app, "=course")
    course_driver.update_datasets(roster=build_roster({"@ana": "Ana"}))
    course_driver.save_nightly_run()
    with course_driver.database.begin_write() as connection:
        students = {"@ana": LmsStudent("7", '+1,"2"', None, True)}
        replace_lms_students(connection, get_course_by_key(connection, "=course"), students)
    (row,) = export_rows(forewarn, "--all")
    assert (row["course"], row["learner"], row["student_number"]) == ("'=course", "'@ana", '\'+1,"2"')


@sqlite_only
def test_exactly_one_of_course_and_all_is_required(forewarn):
    for options in ([], ["--all", "--course", "stat101"]):
        assert "either --course KEY or --all" in forewarn("export", "risks", *options, fails=True).stderr
    assert forewarn("export", "risks", "--all").stdout.strip().endswith(",basis,reasons,course,student_number")


def test_each_row_is_written_before_the_next_is_read():
    output = io.StringIO()
    write_csv(output, ["line_count"], ([output.getvalue().count("\n")] for _ in range(3)))
    assert output.getvalue().split() == ["line_count", "1", "2", "3"]
