import json
from dataclasses import replace

import polars as pl
import pytest
from bs4 import BeautifulSoup

from tests.support.studies import (
    build_offering,
    simulate_graded_course,
    simulate_homework_course,
    simulate_reading_course,
    simulate_task_course,
    store_course_records,
)

pytestmark = pytest.mark.parametrize("backend", ["sqlite"], indirect=True)


@pytest.fixture
def run_study(forewarn, tmp_path):
    def invoke_study(*arguments, course="c"):
        cli_result = forewarn("study", *arguments, "--course", course, "--out", tmp_path / "out")
        page = BeautifulSoup((tmp_path / "out/report.html").read_text(encoding="utf-8"), "html.parser")
        assert page.select("figure svg")
        assert not page.select("script, link, img")
        assert [item.text for item in page.select(".meaning li")] == cli_result.stdout.splitlines()
        assert "100%" in cli_result.stderr
        return json.loads((tmp_path / "out/result.json").read_text(encoding="utf-8")), cli_result.stdout

    return invoke_study


def test_reading_study_reports_auc_per_day(run_study, database):
    store_course_records(database, simulate_reading_course(40, days=2, pattern_start_day=0))
    result, stdout = run_study("reading", "--assessment", "test", "--trials", 1)
    assert [(day["day"], day["performance_auc"] > 0.8) for day in result["days"]] == [(0, False), (1, True), (2, True)]
    assert "a low score can be trusted from day 1" in stdout


def test_task_study_reports_auc_per_window(run_study, database, small_grid):
    store_course_records(database, simulate_task_course())
    result, stdout = run_study("task", "--actions", 1, 2, 99, "--item", "lab", "--seconds", 30)
    assert [window.get("actions") or -window["seconds"] for window in result["windows"]] == [1, 2, 99, -30]
    assert result["windows"][2]["auc"] is None
    assert "Failure can be seen coming after 2 actions" in stdout


def test_sequences_report_escapes_markup_in_action_names(run_study, database):
    records = simulate_task_course(items=("lab", "circuit"))
    store_course_records(
        database, replace(records, events=records.events.with_columns(pl.col("action").replace("GUESS", "<SCRIPT>")))
    )
    result, stdout = run_study("sequences", "--item", "lab", "--item", "circuit")
    assert len(result["learners"]) == 120
    assert "“<script>” is typical of failure" in stdout


def test_persistence_study_reports_score_association(run_study, database):
    store_course_records(database, simulate_homework_course())
    assert "“Solved by the deadline” goes with higher scores" in run_study("persistence")[1]


def test_grade_bands_train_only_on_earlier_offerings(run_study, database):
    store_course_records(database, *(simulate_graded_course(build_offering(years)) for years in (9, 10, 11)))
    result, stdout = run_study("grade-bands", course="c10")
    assert (result["trained_on"], result["tested_on_this_course"]) == (["c11"], True)
    assert "right for about 10 students in 10" in stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["reading", "--assessment", "tset"], "no assessment 'tset'"),
        (["reading", "--assessment", "lab"], "too little timed reading"),
        (["task", "--item", "lbb"], "no events on an item 'lbb'"),
        (["task", "--item", "lab"], "too few students"),
        (["sequences"], "too few students"),
        (["persistence"], "too few students"),
        (["grade-bands"], "No earlier offering"),
    ],
)
def test_infeasible_study_reports_its_cause_and_writes_no_files(forewarn, database, tmp_path, arguments, cause):
    store_course_records(database, simulate_task_course(8))
    assert cause in forewarn("study", *arguments, "--course", "c", "--out", tmp_path / "out", fails=True).stderr
    assert not list((tmp_path / "out").iterdir())
