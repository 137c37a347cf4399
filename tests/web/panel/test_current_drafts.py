"""A draft never asks for work or activity that has arrived, even before the background job has seen it."""

import pytest

from tests.support.current import LiveCourseDriver, build_submission, build_view
from tests.support.lms import sqlite_only
from tests.support.panel import INACTIVE_REASON, MISSED_WORK_REASON

RECORD, GENERAL_SUBJECT = "Record as sent by hand", "How is Statistics going?"
CASES = [
    pytest.param(MISSED_WORK_REASON, "missed_work", build_submission, "Quiz 1", id="work"),
    pytest.param(INACTIVE_REASON, "silence", build_view, "seen less of you", id="activity"),
]


@pytest.fixture
def live(app, receiver):
    return LiveCourseDriver(app, receiver)


def open_draft(live, reason):
    live.save_nightly_run(ana=("high", reason))
    live.process_changes()
    return live.open_staff_session().get_compose_page("ana")


def read_history(live):
    return " ".join(live.open_staff_session().get_student_page("ana").select_texts("#history"))


@pytest.mark.parametrize(("reason", "topic", "build", "claim"), CASES)
def test_draft_opened_just_after_the_statement(live, reason, topic, build, claim):
    assert claim in open_draft(live, reason).soup.textarea.text
    live.post_statements(build("ana"))
    for query in ({}, {"topic": topic}):
        page = live.open_staff_session().get_compose_page("ana", **query)
        assert page.soup.select_one("[name$=subject]")["value"] == GENERAL_SUBJECT
        assert page.select_texts(".draft li")[0].startswith(("Has now handed in", "Active again"))


@sqlite_only
@pytest.mark.parametrize(("reason", "topic", "build", "claim"), CASES)
def test_draft_opened_before_the_statement_is_replaced_before_it_is_sent(live, reason, topic, build, claim):
    page = open_draft(live, reason)
    live.post_statements(build("ana"))
    checked = page.submit_form(RECORD, {"action": "check"}, status=422)
    assert "since this message was drafted" in checked.response.json["error"]
    page = page.submit_form(RECORD, status=422)
    assert "since this message was drafted" in page.text
    assert claim not in page.soup.textarea.text
    page.submit_form(RECORD)
    assert (GENERAL_SUBJECT in read_history(live), claim in read_history(live)) == (True, False)


@sqlite_only
def test_edited_draft_is_kept_and_needs_a_second_submission(live):
    page, body = open_draft(live, MISSED_WORK_REASON), {f"{live.get_learner_id('ana')}-body": "About Quiz 1: call me."}
    live.process_changes(build_submission("ana"))
    page = page.submit_form(RECORD, body, status=422)
    assert "No longer missing since this message was drafted: Quiz 1." in page.text
    assert "call me" not in read_history(live)
    page.submit_form(RECORD)
    assert "call me" in read_history(live)


@sqlite_only
def test_unrelated_statements_do_not_stop_a_draft(live):
    page = open_draft(live, MISSED_WORK_REASON)
    live.post_statements(build_view("ana"), build_submission("ana", "Quiz 2"), build_submission("chi"))
    page.submit_form(RECORD)
    assert "Quiz 1" in read_history(live)
