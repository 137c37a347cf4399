"""Work and activity that arrive after the run reach the pages without a new run."""

from datetime import UTC, datetime

import polars as pl
import pytest

from forewarn.analytics.types import Reason
from forewarn.db.courses.datasets import CourseUpdate, save_course_updates
from forewarn.db.courses.origins import PULLED_ACTIVITY_ORIGIN, PULLED_GRADEBOOK_ORIGIN
from forewarn.pulled_events import ACTIVE_DAY_ACTION, UNOBSERVED_ACTION
from tests.support.current import LiveCourseDriver, build_submission, build_view
from tests.support.lms import sqlite_only
from tests.support.panel import (
    INACTIVE_REASON,
    LOW_SCORES_REASON,
    MISSED_WORK_REASON,
    build_default_datasets,
    get_relative_noon,
)
from tests.support.statements import build_voiding_statement

ANA = ("high", INACTIVE_REASON, MISSED_WORK_REASON)
SILENT = "No activity for 12 days; most of the class was active this week"
MISSED = "Has not handed in Quiz 1; most of the class has"
RESUMED, SUBMITTED = "Active again, after a gap of 12 days", "Has now handed in Quiz 1"


@pytest.fixture
def live(app, receiver):
    driver = LiveCourseDriver(app, receiver)
    driver.save_nightly_run(ana=ANA)
    driver.process_changes()
    return driver


def read_reasons(live):
    return live.open_staff_session().get().select_texts(".why li")


def read_missing_count(live):
    return live.open_staff_session().get("class").select_texts("td:has(.meter) strong")


def save_pull(live, origin, **datasets):
    parts = {part: pl.DataFrame(rows) for part, rows in datasets.items()}
    update = CourseUpdate(live.course, parts, origin, keep_settings=True, triggers_scoring=False)
    save_course_updates(live.database, [update])
    live.process_changes()


def test_submission_reaches_every_page_and_its_void_restores_them(live, forewarn):
    staff, submission = live.open_staff_session(), build_submission("ana")
    selector, scored_csv = ".tiles, .reasons, #scores, #final-grade", staff.get("students.csv").response.text
    scored_texts = staff.get_student_page("ana").select_texts(selector)
    assert (read_reasons(live), read_missing_count(live)) == ([SILENT, MISSED], ["1"])

    live.process_changes(submission)
    assert (read_reasons(live), read_missing_count(live)) == ([RESUMED, SUBMITTED], [])
    assert staff.get().select_texts(".students .risk .badge") == ["High", "High"]
    for page in (staff.get_student_page("ana"), staff.get(f"students/{live.get_learner_id('ana')}/summary")):
        assert all(text in page.text for text in ("Submitted today", "Active today", "75%", SUBMITTED))
        assert not any(text in page.text for text in ("Missing", "No activity", "missing assessment", "latest week: 0"))
    assert f"{RESUMED} | {SUBMITTED}" in staff.get("students.csv").response.text
    assert f"{RESUMED} | {SUBMITTED}" in forewarn("export", "risks", "--course", "stat101").stdout

    live.process_changes(build_voiding_statement(submission))
    assert (staff.get_student_page("ana").select_texts(selector), read_missing_count(live)) == (scored_texts, ["1"])
    assert staff.get("students.csv").response.text == scored_csv


def test_rescoring_keeps_the_facts_of_today(live):
    live.process_changes(build_submission("ana"))
    live.save_nightly_run(ana=ANA)
    assert (read_reasons(live), read_missing_count(live)) == ([RESUMED, SUBMITTED], [])


def test_student_who_is_not_in_the_run_is_not_said_to_have_no_assessments(live):
    roster = {"learner": ["zoe"], "name": ["Zoe"], "joined": [datetime.now(UTC)]}
    save_pull(live, PULLED_GRADEBOOK_ORIGIN, roster=roster)
    live.save_nightly_run(ana=ANA)
    (text,) = live.open_staff_session().get_student_page("zoe").select_texts("#scores p")
    assert text == "This student's scores will appear after the first nightly update that includes them."


def test_first_activity_of_today_does_not_contradict_the_data_warning(live):
    live.save_nightly_run(warning=Reason("no_data"))
    live.process_changes(build_view("ana"))
    text = live.open_staff_session().get_student_page("ana").text
    assert "Active today" in text
    assert "No activity has arrived for this course's earlier days. Today's activity counts from tomorrow." in text


def test_facts_from_before_the_first_run_reach_it(app, receiver):
    live = LiveCourseDriver(app, receiver)
    live.process_changes(build_view("ana"))
    live.save_nightly_run(ana=ANA)
    live.process_changes()
    assert read_reasons(live) == [RESUMED, MISSED]


@sqlite_only
def test_late_activity_qualifies_silence_without_claiming_today(live):
    live.process_changes(build_view("ana", get_relative_noon(-20)), build_view("ben"), build_view("stranger"))
    assert read_reasons(live) == [SILENT, MISSED]
    live.process_changes(build_view("ana", get_relative_noon(-3)))
    assert read_reasons(live) == ["Earlier activity has arrived late; this warning will be checked again", MISSED]
    assert "Active today" not in live.open_staff_session().get_student_page("ana").text


@sqlite_only
def test_other_reasons_are_qualified_and_remaining_work_is_named(live):
    datasets = build_default_datasets()
    scores = pl.concat([datasets["scores"], datasets["scores"].with_columns(assessment=pl.lit("q2"))])
    live.update_datasets(assessments=datasets["assessments"].with_columns(due=get_relative_noon(-10)), scores=scores)
    missed, few = Reason("missed_work", {"count": 2, "title": "Quiz 2"}), {"count": 4, "class_count": 40}
    live.save_nightly_run(ana=("high", missed, Reason("low_total_activity", few), LOW_SCORES_REASON))
    live.process_changes(build_submission("ana", "Quiz 2"))
    assert read_reasons(live) == [
        "Has now handed in Quiz 2; still missing: Quiz 1",
        "Has 4 recorded actions so far; half of the class has 40 or more (before the latest activity)",
        "Averages 30%; the class averages 70% on the same work (before the latest work)",
    ]


def test_activity_pull_counts_an_access_but_not_an_unobserved_interval(live):
    event = {"learner": "ana", "time": get_relative_noon(0)}
    save_pull(live, PULLED_ACTIVITY_ORIGIN, events=[event | {"action": UNOBSERVED_ACTION}])
    assert read_reasons(live) == [SILENT, MISSED]
    save_pull(live, PULLED_ACTIVITY_ORIGIN, events=[event | {"action": ACTIVE_DAY_ACTION}])
    assert read_reasons(live) == [RESUMED, MISSED]


@sqlite_only
@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"submitted": 0, "lms_status": "late"}, [RESUMED, SUBMITTED]),
        ({"submitted": 0, "lms_status": "late", "by_team": True}, [SILENT, SUBMITTED]),
        ({"graded": 0, "excused": True}, [SILENT, "No longer owes Quiz 1"]),
        ({"due": 3}, [SILENT, "No longer owes Quiz 1"]),
        ({"graded": 0, "score": 0.0}, [SILENT, MISSED]),
        ({"graded": 0, "score": 5.0, "lms_status": "missing"}, [SILENT, MISSED]),
    ],
)
def test_gradebook_pull_resolves_missing_work(live, row, expected):
    times = {name: get_relative_noon(row[name]) for name in ("submitted", "graded", "due") if name in row}
    score = {"learner": "ana", "assessment": "q1", "is_assigned": True} | row | times
    save_pull(live, PULLED_GRADEBOOK_ORIGIN, scores=[score])
    assert read_reasons(live) == expected


@sqlite_only
def test_rescoring_does_not_reopen_a_case_for_facts_of_today(live):
    staff = live.open_staff_session()
    staff.get().submit_form("Mark as resolved", {"student": str(live.get_learner_id("ana"))})
    live.process_changes(build_submission("ana", score=1))
    live.save_nightly_run(ana=ANA)
    assert staff.get().names == []
