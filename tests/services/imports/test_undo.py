"""The record of each import, its undo, and what an undo must never restore."""

import json
import re
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from forewarn.db.courses.catalog import get_course_by_key
from forewarn.db.courses.datasets import CourseUpdate, save_course_updates
from forewarn.db.courses.records import load_part
from forewarn.errors import ForewarnError
from forewarn.services.imports import compaction
from forewarn.services.imports.undo import commit_undo, preview_undo
from tests.support.console import RUNNING_COURSE_SETTINGS, read_course_settings
from tests.support.lms import sqlite_only
from tests.support.terms import export_risk_rows

ROSTER = "learner,name,email\na,Ann Lee,a@x.example\nb,Bo Ng,b@x.example\n"
LOG_HEADER = "userid,contentsid,operationname,eventtime\n"


def build_log(*days, learner="a"):
    return LOG_HEADER + "".join(f"{learner},book,OPEN,2027-02-{day:02} 10:00:00\n" for day in days)


def list_event_days(course):
    return [int(time[8:10]) for (time,) in course.export_dataset_rows("events", "time")]


def count_rows(database, table):
    with database.begin_read() as connection:
        return connection.exec_driver_sql(f"SELECT count(*) FROM {table}").scalar()


def edit_roster(database, edit):
    """Change the roster as a sync does, without an import."""
    stored = database.run_read(get_course_by_key, "stat101")
    roster = edit(database.run_read(load_part, stored, "roster"))
    save_course_updates(database, [CourseUpdate(stored.settings, {"roster": roster}, keep_settings=True)])


def test_undoing_a_log_keeps_what_other_logs_supplied(course, forewarn, database, monkeypatch):
    monkeypatch.setenv("SUDO_USER", "grace")
    course.create_test_course(roster=ROSTER)
    assert "Events: 2 added.\nRecorded as import 2" in course.run_import("log", build_log(3, 4))
    course.run_import("log", build_log(4, 5))
    assert "WARNING: Deletes 1 event." in forewarn("import", "undo", 2, "--dry-run").stderr
    assert list_event_days(course) == [3, 4, 5]
    forewarn("import", "undo", 2)
    assert (list_event_days(course), count_rows(database, "import_snapshots")) == ([4, 5], 2)
    rows = [re.split(r"\s{2,}", line.strip()) for line in forewarn("import", "list").stdout.splitlines()[1:]]
    assert [row[:1] + row[2:] for row in rows] == [
        ["3", "grace", "stat101", "log", "file.csv", "Events: 1 added.", "possible"],
        ["2", "grace", "stat101", "log", "file.csv", "Events: 2 added.", "undone by grace"],
        ["1", "grace", "stat101", "course", "course", "Course created. Roster: 2 added.", "possible"],
    ]
    assert "undone already" in forewarn("import", "undo", 2, fails=True).stderr
    assert "no import" in forewarn("import", "undo", 2**70, fails=True).stderr


@sqlite_only
def test_a_repeated_import_is_recorded_and_stores_no_more_rows(course, database):
    course.create_test_course(roster=ROSTER)
    course.run_import("log", build_log(3, 4))
    assert "No difference." in course.run_import("log", build_log(3, 4))
    assert (count_rows(database, "imports"), count_rows(database, "import_snapshots")) == (3, 2)


@sqlite_only
def test_a_statement_file_is_listed_but_cannot_be_undone(course, forewarn):
    course.import_sample_statements()
    assert "statements.json" in forewarn("import", "list").stdout
    assert "cannot be undone: statements" in forewarn("import", "undo", 1, fails=True).stderr


@sqlite_only
def test_undoing_a_folder_reverts_its_settings_but_not_later_edits(course, forewarn):
    course.create_test_course(roster=ROSTER)
    course.create_test_course({"title": "Second", "pass_mark": 50}, roster="learner\nz\n")
    course.create_test_course({"title": "Third", "pass_mark": 60}, roster="learner\ny\n")
    forewarn("course", "set", "stat101", "--pass-mark", 70)
    assert "No difference." in forewarn("import", "undo", 2).stderr
    forewarn("import", "undo", 3)
    settings = read_course_settings(forewarn)
    assert (settings["title"], settings["pass_mark"]) == ("Statistics 101", 70)
    assert course.export_dataset_rows("roster", "learner") == [("a",), ("b",)]
    forewarn("import", "undo", 1)
    forewarn("course", "remove", "stat101")


@sqlite_only
def test_rows_from_before_imports_were_recorded_are_restored(course, forewarn, database):
    course.create_test_course(roster=ROSTER, outcomes="learner,outcome\na,pass\n")
    course.run_import("log", build_log(3, 4))
    with database.begin_write() as connection:
        connection.exec_driver_sql("DELETE FROM imports")
    before = course.export_datasets()
    course.run_import("log", build_log(9), "--replace")
    course.run_import("outcomes", "learner,outcome\nb,fail\n", "--replace")
    course.run_import("roster", "learner\nz\n")
    for import_id in (4, 3, 5):
        forewarn("import", "undo", import_id)
    assert course.export_datasets() == before


@sqlite_only
@pytest.mark.parametrize("has_later_import", [False, True])
def test_an_undo_keeps_what_the_lms_changed_meanwhile(course, forewarn, database, has_later_import):
    course.create_test_course(roster=ROSTER)
    course.run_import("roster", "Email address,Groups\na@x.example,Wrong\nstranger@x.example,\n")
    joined, addition = datetime(2027, 2, 2, tzinfo=UTC), pl.DataFrame({"learner": ["late"]})
    edit_roster(database, lambda rows: pl.concat([rows.with_columns(joined=joined), addition], how="diagonal"))
    if has_later_import:
        course.run_import("roster", "learner\nz\n")
        forewarn("import", "undo", 3)
    forewarn("import", "undo", 2)
    assert course.export_dataset_rows("roster", "learner", "section", "joined", "left") == [
        ("a", "", joined.isoformat(), ""),
        ("b", "", joined.isoformat(), ""),
        ("late", "", "", ""),
    ]


@sqlite_only
def test_an_undo_scores_the_course_again(course, forewarn):
    course.create_test_course(RUNNING_COURSE_SETTINGS, roster=ROSTER)
    course.run_import("roster", ROSTER + "z,Zed,z@x.example\n")
    forewarn("run")
    forewarn("import", "undo", 2)
    assert sorted(export_risk_rows(forewarn, "stat101")) == ["a", "b"]


@sqlite_only
def test_an_undo_that_another_import_overtook_changes_nothing(course, database):
    course.create_test_course(roster=ROSTER)
    course.run_import("log", build_log(3))
    stale_plan = preview_undo(database, 2)
    course.run_import("log", build_log(3))
    with pytest.raises(ForewarnError, match="A concurrent import"):
        commit_undo(database, stale_plan, "admin")
    assert list_event_days(course) == [3]


def test_an_erased_student_is_exported_first_and_never_restored(course, forewarn):
    course.create_test_course(roster=ROSTER, outcomes="learner,outcome\na,fail\nb,pass\n")
    course.run_import("log", build_log(3))
    course.run_import("log", build_log(4, learner="b"), "--replace")
    course.run_import("outcomes", "learner,outcome\nb,fail\n", "--replace")
    course.run_import("roster", "learner\nb\n")
    forewarn("student", "export", "a", export_file := course.directory / "a.json")
    rows = json.loads(export_file.read_bytes())["import_history"]
    assert {(row["course"], row["dataset"]) for row in rows} == {
        ("stat101", part) for part in ("roster", "outcomes", "events")
    }
    forewarn("student", "erase", "a", "--yes")
    forewarn("student", "readmit", "a")
    for import_id in (3, 4, 5):
        forewarn("import", "undo", import_id)
    datasets = course.export_datasets()
    assert [[row["learner"] for row in datasets[part]] for part in ("roster", "outcomes", "events")] == [
        ["b"],
        ["b"],
        [],
    ]


@sqlite_only
def test_retention_deletes_the_history(course, forewarn, database):
    course.create_test_course({"start": "2020-02-01", "end": "2020-05-01"}, roster=ROSTER)
    course.run_import("roster", "learner\nb\n")
    forewarn("retention", "set", "course-records", 30)
    forewarn("retention", "purge", "--yes")
    assert (count_rows(database, "import_snapshot_chunks"), count_rows(database, "import_snapshot_learners")) == (0, 0)
    assert "retention period" in forewarn("import", "undo", 2, fails=True).stderr


@sqlite_only
def test_an_import_can_be_undone_after_a_restore(course, forewarn, tmp_path, monkeypatch):
    course.create_test_course(roster=ROSTER)
    course.run_import("roster", "learner\nz\n")
    forewarn("backup", tmp_path / "backup")
    monkeypatch.setenv("FOREWARN_HOME", str(tmp_path / "restored"))
    forewarn("restore", tmp_path / "backup")
    forewarn("import", "undo", 2)
    assert course.export_dataset_rows("roster", "name") == [("Ann Lee",), ("Bo Ng",)]


def test_old_imports_are_merged_and_recent_ones_stay_reversible(course, forewarn, database, monkeypatch):
    monkeypatch.setattr(compaction, "MIN_RETAINED_STEP_COUNT", 1)
    course.create_test_course(roster=ROSTER)
    course.run_import("roster", "Email address\na@x.example\nb@x.example\nstranger@x.example\n")
    for day in (3, 4, 5):
        course.run_import("log", build_log(day))
    assert count_rows(database, "import_steps") == 5
    monkeypatch.setattr(compaction, "UNDO_PERIOD", timedelta(0))
    course.run_import("roster", "learner\nz\n")
    assert (count_rows(database, "import_steps"), count_rows(database, "import_snapshots")) == (4, 4)
    assert "too old" in forewarn("import", "undo", 3, fails=True).stderr
    for import_id in (5, 6):
        forewarn("import", "undo", import_id)
    assert list_event_days(course) == [3, 4]
    assert "Deletes 1 learner." in course.run_import("roster", "Email address\na@x.example\nb@x.example\n")
