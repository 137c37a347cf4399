"""Statements do not say who an activity was assigned to."""

import csv

import polars as pl
import pytest

from forewarn.course import Adjustment
from tests.support.panel import CourseDriver, build_roster, get_relative_noon

ESSAY = "https://lms.example/mod/assign/view.php?id=7"
SUBMITTERS = [f"s{index}" for index in range(14)]


def build_course(app, unopened_keys, due=None, **course_fields):
    """Everyone but "absent" is active daily. SUBMITTERS and "opener" opened the essay, and SUBMITTERS submitted it."""
    driver, active_keys = CourseDriver(app, **course_fields), [*SUBMITTERS, "opener", *unopened_keys]
    events = [(key, get_relative_noon(day), "VIEW", "book") for key in active_keys for day in range(-30, 0)]
    events += [(key, get_relative_noon(-12), "VIEW", ESSAY) for key in [*SUBMITTERS, "opener"]]
    driver.update_datasets(
        roster=build_roster({key: key for key in [*active_keys, "absent"]}, section=None),
        events=pl.DataFrame(events, ["learner", "time", "action", "item"], orient="row"),
        assessments=pl.DataFrame([{"assessment": ESSAY, "title": "Essay", "due": due}]),
        scores=pl.DataFrame({"learner": SUBMITTERS, "assessment": ESSAY, "submitted": get_relative_noon(-11)}),
    )
    return driver


@pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    ("unopened_keys", "course_fields", "expected_missing"),
    [
        (["x", "y", "z"], {}, ["opener"]),
        (["x", "y"], {"adjustments": (Adjustment(ESSAY, due=get_relative_noon(-10)),)}, ["opener"]),
        (["x"], {}, ["opener", "absent", "x"]),
        (["x", "y"], {"due": get_relative_noon(-10)}, ["opener", "absent", "x", "y"]),
    ],
    ids=["a group", "a due date from staff", "one student", "work that a file lists"],
)
def test_only_work_that_was_evidently_assigned_is_missing_or_in_a_draft(
    app, forewarn, unopened_keys, course_fields, expected_missing
):
    driver = build_course(app, unopened_keys, **course_fields)
    forewarn("run", "--course", "stat101")
    staff = driver.open_staff_session()
    for key in ["opener", "absent", *unopened_keys]:
        is_missing = key in expected_missing
        assert staff.get_student_page(key).select_texts("#scores td")[1] == ("Missing" if is_missing else "No record")
        assert ("Essay" in staff.get_compose_page(key, topic="missed_work").select_texts("textarea")[0]) == is_missing
    if "x" not in expected_missing:
        rows = csv.DictReader(forewarn("export", "risks", "--course", "stat101").stdout.splitlines())
        listed_keys = {row["learner"] for row in rows if row["level"] in ("medium", "high")}
        assert ("absent" in listed_keys, listed_keys & set(unopened_keys)) == (True, set())
