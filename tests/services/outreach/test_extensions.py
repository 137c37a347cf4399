import csv
import json
from datetime import UTC, datetime

import polars as pl
import pytest
import sqlalchemy as sa

from forewarn.db.courses.datasets import CourseUpdate, save_course_updates
from forewarn.db.courses.origins import PULLED_GRADEBOOK_ORIGIN
from forewarn.db.tables.outreach import case_entries, cases
from forewarn.services.scoring.job import GRACE_PERIOD, score_due_courses
from tests.services.outreach.test_follow_up import submit_correction
from tests.support.panel import build_default_datasets, get_relative_date, get_relative_noon


@pytest.fixture
def rescore(room, settings):
    """Runs the scheduler's job, which scores only the courses that have changed."""
    return lambda: score_due_courses(settings, room.database, datetime.now(UTC) + GRACE_PERIOD)


def submit_extension(page, day_offset, assessment="q1", status=200):
    changes = {"extension-assessment": assessment, "extension-due": str(get_relative_date(day_offset))}
    return page.submit_form("Set the due date", changes, status)


def list_exported_due_dates(forewarn, output_directory):
    forewarn("export", "course", "stat101", output_directory)
    rows = csv.DictReader((output_directory / "scores.csv").read_text().splitlines())
    return [(row["learner"], row["assessment"], row["due"][:10]) for row in rows if row["due"]]


def get_exported_risk(forewarn):
    rows = csv.DictReader(forewarn("export", "risks", "--course", "stat101").stdout.splitlines())
    return next(row for row in rows if row["learner"] == "ana")


def test_extended_work_leaves_the_page_the_draft_and_the_risk_until_withdrawn(room, forewarn, rescore):
    rescore()
    staff, original_risk = room.open_staff_session(), get_exported_risk(forewarn)
    assert "Quiz 1" in original_risk["reasons"]

    def find_missing_work():
        draft = staff.get_compose_page("ana", topic="missed_work").select_texts("textarea")[0]
        return "Missing" in staff.get_student_page("ana").select_texts("#scores .badge"), "Quiz 1" in draft

    assert find_missing_work() == (True, True)
    page = submit_extension(staff.get_student_page("ana"), 3)
    assert "Quiz 1" in page.select_texts(".history li")[0]
    assert find_missing_work() == (False, False)
    rescore()
    assert find_missing_work() == (False, False)
    risk = get_exported_risk(forewarn)
    assert "Quiz 1" not in risk["reasons"]
    assert float(risk["performance_risk"]) < float(original_risk["performance_risk"])

    staff.get_student_page("ana").submit_form("Withdraw Quiz 1")
    rescore()
    assert find_missing_work() == (True, True)
    assert get_exported_risk(forewarn)["performance_risk"] == original_risk["performance_risk"]


def test_an_extension_can_be_changed_survives_imports_and_is_exported_and_erased(room, forewarn, tmp_path):
    room.save_nightly_run()
    staff = room.open_staff_session()
    for learner, day_offset in (("ana", 3), ("ben", 4), ("ana", 5)):
        submit_extension(staff.get_student_page(learner), day_offset)
    room.update_datasets(scores=build_default_datasets()["scores"].head(3))
    expected = [("ana", "q1", str(get_relative_date(5))), ("ben", "q1", str(get_relative_date(4)))]
    assert sorted(list_exported_due_dates(forewarn, tmp_path / "before")) == expected
    forewarn("student", "export", "ana", tmp_path / "ana.json")
    assert [row["origin"] for row in json.loads((tmp_path / "ana.json").read_text())["scores"]] == ["staff extension"]
    forewarn("student", "erase", "ana", "--yes")
    assert list_exported_due_dates(forewarn, tmp_path / "after") == expected[1:]


@pytest.mark.parametrize("lms_due_offset", [None, -8])
def test_an_extension_outranks_a_later_pull_that_reports_the_work_as_missing(room, lms_due_offset):
    room.save_nightly_run()
    staff = room.open_staff_session()
    submit_extension(staff.get_student_page("ana"), 3)
    verdict = {"is_assigned": True, "lms_status": "missing", "score": 0.0, "graded": get_relative_noon(-7)}
    row = {"learner": "ana", "assessment": "q1", "due": lms_due_offset and get_relative_noon(lms_due_offset)} | verdict
    update = CourseUpdate(room.course, {"scores": pl.DataFrame([row])}, PULLED_GRADEBOOK_ORIGIN)
    save_course_updates(room.database, [update])
    room.save_nightly_run()
    # Withdrawing removes the read-time override, so the page shows the run's own result until the next run.
    page = staff.get_student_page("ana").submit_form("Withdraw Quiz 1")
    assert "Quiz 1" in page.select_texts("#scores .later")[0]
    room.save_nightly_run()
    assert staff.get_student_page("ana").select_texts("#scores .badge") == ["Missing"]


def test_an_invalid_or_conflicting_extension_is_rejected(room):
    room.save_nightly_run()
    page = room.open_staff_session().get_student_page("ana")
    for assessment, day_offset in (("", 3), ("unknown", 3), ("q1", -11), ("q2", 5), ("q1", 400)):
        assert "Nothing yet" in submit_extension(page, day_offset, assessment, 422).text
    submit_extension(room.open_staff_session("tom").get_student_page("ana"), 9)
    assert "Someone changed “Quiz 1”" in submit_extension(page, 3, status=422).text


def test_an_extension_recorded_by_release_0_1_0_still_shows(room):
    room.save_nightly_run(ana="high")
    staff = room.open_staff_session()
    submit_correction(staff, "ana", "snoozed")
    with room.database.begin_write() as connection:
        connection.execute(sa.update(cases).values(pause="extension"))
        connection.execute(sa.update(case_entries).values(kind="extension"))
    page = staff.get_student_page("ana")
    assert page.select_texts(".heading .badge") == page.select_texts(".history strong") == ["Has an extension"]
    assert staff.get().names == []
    page.submit_form("Undo")
    assert staff.get().names
