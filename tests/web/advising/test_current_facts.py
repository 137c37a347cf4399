"""Work that arrives after the run reaches the advisor, the student and the API without a new run."""

import pytest

from tests.support.advising import AdvisorClient, assign_advisor
from tests.support.api import ApiClient
from tests.support.current import LiveCourseDriver, build_submission
from tests.support.own_page import open_student_client
from tests.support.panel import INACTIVE_REASON, MISSED_WORK_REASON
from tests.support.statements import build_voiding_statement

MISSED, SUBMITTED = "Has not handed in Quiz 1; most of the class has", "Has now handed in Quiz 1"


@pytest.fixture
def live(app, receiver):
    driver = LiveCourseDriver(app, receiver)
    driver.save_nightly_run(ana=("high", MISSED_WORK_REASON, INACTIVE_REASON), ben=("high", INACTIVE_REASON))
    driver.process_changes()
    assign_advisor(driver.database, "71", map(driver.get_learner_id, ("ana", "ben")), "Ines", "ines@staff.example")
    return driver


def test_submission_and_its_void_reach_every_reader(live, app, forewarn):
    advisor, student, api = AdvisorClient(live), open_student_client(live, "ana"), ApiClient(app, forewarn)

    def read_facts():
        student_page = advisor.get(f"students/{live.get_learner_id('ana')}")
        risk = next(item for item in api.list_items("risks") if item["learner"] == "ana")
        return {
            "work list": advisor.get().select_texts(".slipping .badge.good, .slipping .muted"),
            "caseload": advisor.get("students").select_texts(".slipping .badge.good"),
            "student page": student_page.select_texts(".reasons li:first-child"),
            "is missing for the advisor": "Quiz 1" in "".join(student_page.select_texts(".missing-work")),
            "is in the draft": "Quiz 1" in advisor.get_compose_page("ana", topic="missed_work").text,
            "is missing for the student": "Quiz 1" in student.get().text,
            "api": (risk["level"], risk["reasons"][0]["text"]),
        }

    scored, submission, badges = read_facts(), build_submission("ana"), ["Submitted today", "Active today"]
    ben_reason = "No activity for 12 days; most of the class was active this week"
    flags = ("is missing for the advisor", "is in the draft", "is missing for the student")
    assert scored == dict.fromkeys(flags, True) | {
        "work list": [MISSED, ben_reason],
        "caseload": [],
        "student page": [MISSED],
        "api": ("high", MISSED),
    }

    live.process_changes(submission)
    assert read_facts() == dict.fromkeys(flags, False) | {
        "work list": [*badges, SUBMITTED, ben_reason],
        "caseload": badges,
        "student page": [SUBMITTED],
        "api": ("high", SUBMITTED),
    }

    live.process_changes(build_voiding_statement(submission))
    assert read_facts() == scored


def test_draft_is_not_recorded_if_its_work_arrived_before_the_job_ran(live):
    draft = AdvisorClient(live).get_compose_page("ana", topic="missed_work")
    live.post_statements(build_submission("ana"))
    page = draft.submit_form("Record as sent by hand", status=422)
    assert "No longer missing since this message was drafted: Quiz 1." in page.text
