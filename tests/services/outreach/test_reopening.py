"""Reopening compares the student's whole record, whichever reasons are displayed."""

import polars as pl
import pytest
import sqlalchemy as sa

from forewarn.analytics.types import Reason
from forewarn.db.tables.outreach import cases
from forewarn.records import conform_to_schema
from tests.support.panel import (
    INACTIVE_REASON,
    LOW_SCORES_REASON,
    MISSED_WORK_REASON,
    STUDENT_NAMES,
    build_default_datasets,
    get_relative_date,
    get_relative_noon,
)

ANA = STUDENT_NAMES["ana"]
HIGH = ("high", MISSED_WORK_REASON, LOW_SCORES_REASON)
UNGRADED_ESSAY = {"assessment": "essay", "submitted": get_relative_noon(-20)}
LOW_TEST_SCORE = {"assessment": "test", "submitted": get_relative_noon(-15), "score": 30.0}
GOOD_LAB_SCORE = {"assessment": "lab", "submitted": get_relative_noon(-3), "score": 90.0}


def set_coursework(room, *rows):
    """Ana has `rows`. Her classmates score 80% on everything. The lab is due three days ago."""
    due_offsets = {"q1": -25, "essay": -19, "test": -14, "lab": -3}
    classmate_rows = [
        {"learner": learner, "assessment": key, "submitted": get_relative_noon(offset), "score": 80.0}
        for learner in ("ben", "chi", "dev", "eve")
        for key, offset in due_offsets.items()
    ]
    room.update_datasets(
        assessments=pl.DataFrame(
            {"assessment": list(due_offsets), "due": list(map(get_relative_noon, due_offsets.values()))}
        ),
        scores=pl.DataFrame([*classmate_rows, *({"learner": "ana"} | row for row in rows)]),
    )


@pytest.fixture
def staff(room):
    """Ana is High, and was resolved five days ago with one missing, one ungraded and one low-scoring assessment."""
    set_coursework(room, UNGRADED_ESSAY, LOW_TEST_SCORE)
    room.save_nightly_run(-5, ana=HIGH)
    staff = room.open_staff_session()
    staff.get_student_page("ana").submit_form("Save", {"state": "resolved"})
    return staff


NEW_COURSEWORK = {
    "low score": ([UNGRADED_ESSAY, LOW_TEST_SCORE, GOOD_LAB_SCORE | {"score": 25.0}], True),
    "low score on older work": ([UNGRADED_ESSAY | {"score": 25.0}, LOW_TEST_SCORE, GOOD_LAB_SCORE], True),
    "lowered score": ([UNGRADED_ESSAY, LOW_TEST_SCORE | {"score": 5.0}, GOOD_LAB_SCORE], True),
    "missing work": ([UNGRADED_ESSAY, LOW_TEST_SCORE], True),
    "same missing count": ([UNGRADED_ESSAY, LOW_TEST_SCORE, GOOD_LAB_SCORE | {"assessment": "q1"}], True),
    "missed extension": (
        [UNGRADED_ESSAY, LOW_TEST_SCORE, GOOD_LAB_SCORE, {"assessment": "q1", "due": get_relative_noon(-2)}],
        True,
    ),
    "good scores": ([UNGRADED_ESSAY | {"score": 75.0}, LOW_TEST_SCORE, GOOD_LAB_SCORE], False),
    "raised score": ([UNGRADED_ESSAY, LOW_TEST_SCORE | {"score": 35.0}, GOOD_LAB_SCORE], False),
}


@pytest.mark.parametrize(("rows", "should_reopen"), NEW_COURSEWORK.values(), ids=NEW_COURSEWORK)
def test_coursework_reopens_a_case_although_the_reasons_are_unchanged(room, staff, rows, should_reopen):
    set_coursework(room, *rows)
    room.save_nightly_run(ana=HIGH)
    assert staff.get().statuses == ({ANA: "Reopened"} if should_reopen else {})


def test_old_evidence_that_becomes_a_displayed_reason_does_not_reopen(room, staff):
    set_coursework(room, UNGRADED_ESSAY, LOW_TEST_SCORE, GOOD_LAB_SCORE)
    old_score = Reason("low_last_score", {"percent": 30, "class_percent": 70, "title": "test"})
    room.save_nightly_run(ana=("high", old_score))
    assert staff.get().names == []


@pytest.mark.parametrize("later_level", [HIGH, "low", "unknown"])
def test_a_case_stays_reopened_until_staff_act(room, staff, later_level):
    set_coursework(room, UNGRADED_ESSAY, LOW_TEST_SCORE, GOOD_LAB_SCORE)
    room.save_nightly_run(-2, ana=("high", INACTIVE_REASON))
    room.save_nightly_run(-1, ana=later_level)
    assert staff.get().statuses == {ANA: "Reopened"}
    staff.get_student_page("ana").submit_form("Save", {"state": "resolved"})
    room.save_nightly_run(0, ana=later_level)
    assert staff.get().names == []


@pytest.mark.parametrize(("last_active_offset", "should_reopen"), [(-30, False), (-12, True)])
def test_only_a_new_period_of_inactivity_reopens(room, last_active_offset, should_reopen):
    events = build_default_datasets()["events"].filter(pl.col("learner") != "ana")
    ana_event = events.head(1).with_columns(learner=pl.lit("ana"), time=get_relative_noon(last_active_offset))
    room.update_datasets(events=pl.concat([events, ana_event]), scores=conform_to_schema("scores"))
    room.save_nightly_run(-15, ana="high")
    staff = room.open_staff_session()
    staff.get_student_page("ana").submit_form("Save", {"state": "resolved"})
    room.save_nightly_run(ana="high")
    assert staff.get().names == ([ANA] if should_reopen else [])


@pytest.mark.parametrize(("lab_score", "should_reopen"), [(90.0, False), (25.0, True)])
def test_a_case_closed_by_release_0_1_0_is_compared_by_date(room, staff, lab_score, should_reopen):
    with room.database.begin_write() as connection:
        connection.execute(sa.update(cases).values(baseline_work=None))
    set_coursework(room, UNGRADED_ESSAY, LOW_TEST_SCORE, GOOD_LAB_SCORE | {"score": lab_score})
    room.save_nightly_run(ana=HIGH)
    assert staff.get().names == ([ANA] if should_reopen else [])


def test_the_nightly_job_reopens_a_resolved_high_student_who_scores_25_percent(room, forewarn):
    set_coursework(room, UNGRADED_ESSAY, LOW_TEST_SCORE, GOOD_LAB_SCORE | {"score": 25.0})
    staff = room.open_staff_session()
    forewarn("run", "--as-of", str(get_relative_date(-5)))
    page = staff.get_student_page("ana").submit_form("Save", {"state": "resolved"})
    assert "High" in page.select_texts(".tiles")[0]
    for day_offset, expected_status in ((-4, "Resolved"), (-2, "Reopened"), (0, "Reopened")):
        forewarn("run", "--as-of", str(get_relative_date(day_offset)))
        assert staff.get("students").statuses[ANA] == expected_status
