"""An advisor's student page, case actions and messages."""

from datetime import timedelta

import pytest
import sqlalchemy as sa

from forewarn.db.privacy.retention import purge_follow_ups
from forewarn.db.tables.outreach import case_entries
from tests.services.outreach.test_mail import SEND_BUTTON, send_after_backoff
from tests.support.advising import AdvisorClient, assign_advisor
from tests.support.lms import sqlite_only
from tests.support.panel import get_relative_date, get_relative_noon


def backdate_entries(database, day_count):
    with database.begin_write() as connection:
        for entry_id, at in connection.execute(sa.select(*case_entries.c["id", "at"])).all():
            connection.execute(sa.update(case_entries).filter_by(id=entry_id).values(at=at - timedelta(day_count)))


def test_the_page_shows_each_course_and_who_was_in_touch_but_no_instructors_text(advising):
    advising.save_nightly_runs(ana="mhl")
    staff = advising.biology.open_staff_session()
    staff.get_student_page("ana").submit_form("Save", {"state": "met", "note": "Instructor's note"})
    page = advising.client.get_student_page("ana")
    assert page.select_texts(".course-detail > .row :is(h2, .badge)") == [
        *("Biology", "High", "Statistics", "Medium", "Art", "Low")
    ]
    assert [text.partition(" was")[0] for text in page.select_texts(".missing-work")] == ["Quiz 1"] * 3
    assert len(page.select_texts(".reasons")) == 2
    (entry,) = page.select_texts("#history li")
    assert entry.startswith("Met")
    assert "Ida Biology" in entry
    assert "Instructor's note" not in page.text


def test_an_advisors_entries_reach_no_instructor_and_pass_to_the_next_advisor(advising, forewarn, tmp_path):
    advising.save_nightly_runs(ana="hhh")
    page = advising.client.get_student_page("ana")
    for _ in range(2):  # a repeated submission
        page.submit_form("Save", {"kind": "met", "note": "Private matter"})
    staff, ana_id = advising.art.open_staff_session(), advising.art.get_learner_id("ana")
    for path in (
        "",
        "students",
        "students.csv",
        f"students/{ana_id}",
        f"students/{ana_id}/summary",
        f"write?student={ana_id}",
    ):
        text = staff.get(path).text
        assert "Private matter" not in text
        assert "Met " not in text.replace("Replied Met", "")
    assign_advisor(advising.database, "72", [ana_id])
    assert AdvisorClient(advising.art, "72").get_student_page("ana").select_texts(".typed") == ["Private matter"]
    forewarn("student", "export", "ana", export_path := tmp_path / "ana.json")
    assert "Private matter" in export_path.read_text()
    assert purge_follow_ups(advising.database, get_relative_noon(-1)) == 0
    purge_follow_ups(advising.database, get_relative_noon(1))
    assert "Private matter" not in advising.client.get_student_page("ana").text


@sqlite_only
@pytest.mark.parametrize(
    ("kind", "day_count", "status"), [("contacted", 9, "Follow-up due"), ("resolved", 30, "Reopened")]
)
def test_a_handled_student_returns_when_due_or_worse(advising, kind, day_count, status):
    advising.save_nightly_runs(-1, ana="hll", ben="hll")
    client = advising.client
    for key in ("ana", "ben"):
        client.get_student_page(key).submit_form("Save", {"kind": kind})
    assert client.get().names == []
    advising.save_nightly_runs(ana="hll", ben="hml")
    assert client.get().names == ["Ben Okafor"]
    backdate_entries(advising.database, day_count)
    assert client.get().statuses["Ana Álvarez"] == status


@sqlite_only
def test_a_snooze_can_be_undone_and_hides_no_referral(advising):
    advising.save_nightly_runs(ana="hhh", ben="hhh")
    client = advising.client
    client.get_student_page("ana").submit_form(
        "Take off the work list", {"snooze-until": str(get_relative_date(-1))}, 422
    )
    pages = [client.get_student_page(key).submit_form("Take off the work list") for key in ("ana", "ben")]
    assert client.get().names == []
    pages[0].submit_form("Undo")
    advising.add_referral("ben")
    assert client.get().names == ["Ben Okafor", "Ana Álvarez"]


@sqlite_only
def test_a_referral_is_taken_up_and_closed_only_within_the_caseload(advising):
    advising.save_nightly_runs()
    advising.add_referral("ana")
    foreign_referral, page = advising.add_referral("eve"), advising.client.get_student_page("ana")
    assert "Please call them." in page.select_texts(".referral")[0]
    page.submit_form("Take up", {"referral": str(foreign_referral.id)})
    staff = advising.biology.open_staff_session()
    assert "Referral taken up" not in staff.get_student_page("eve").text
    page = page.submit_form("Take up")
    assert advising.client.get().statuses == {"Ana Álvarez": "Referral taken up"}
    page = page.submit_form(
        "Close the referral", {page.soup.select_one(".referral textarea")["name"]: "We have a plan."}
    )
    assert "We have a plan." in page.select_texts("#closed-referrals")[0]
    assert "We have a plan." in staff.get_student_page("ana").text
    assert advising.client.get().names == []


def test_mail_is_a_contact_only_once_it_is_sent(smtp, advising, settings):
    advising.save_nightly_runs(ana="hll", ben="hll")
    client = advising.client
    for key in ("ana", "ben", "chi"):
        client.get_compose_page(key, topic="missed_work").submit_form(SEND_BUTTON)
    staff_page = advising.art.open_staff_session().get_student_page("chi")
    staff_page.submit_form("Take off the work list", {"correction-kind": "no_contact"})  # cancels the third message
    assert client.get().names == []
    assert "Contacted" not in client.get("students").text
    smtp.queued_replies = ["250 OK", "550 No such user"]
    with smtp.serve_smtp():
        send_after_backoff(settings, advising.art)
    (message,) = smtp.messages
    assert (message["To"], message["Reply-To"]) == ("ana@uni.example", "ines@staff.example")
    assert "Quiz 1 (Statistics), Quiz 1 (Art), Quiz 1 (Biology)" in message.get_content()
    assert client.get().statuses == {"Ben Okafor": "Check delivery"}
    assert "Contacted" in client.get("students", search="ana").select_texts(".case")[0]


@sqlite_only
def test_a_message_is_refused_after_an_unseen_contact_a_risk_label_or_a_restriction(advising):
    advising.save_nightly_runs(ana="hhh", ben="hhh")
    staff, client, button = advising.art.open_staff_session(), advising.client, "Record as sent by hand"
    ana_page, ben_page = client.get_compose_page("ana"), client.get_compose_page("ben")
    label = {f"{advising.art.get_learner_id('ana')}-body": "You are at risk."}
    assert "must not label" in ana_page.submit_form(button, label, 422).text
    staff.get_compose_page("ana").submit_form(button)
    assert "Ida already contacted this student" in ana_page.submit_form(button, status=422).text
    staff.get_student_page("ben").submit_form("Take off the work list", {"correction-kind": "no_contact"})
    assert "asked not to be contacted" in ben_page.submit_form(button, status=422).text
    assert client.get_student_page("ben").select_texts("#history li") == []
