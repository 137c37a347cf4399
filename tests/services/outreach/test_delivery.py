"""Cancelling mail, and which events count as a contact."""

import pytest
import sqlalchemy as sa

from forewarn.db.tables.outreach import cases
from forewarn.services.outreach import mailer
from tests.services.outreach.test_follow_up import submit_correction
from tests.services.outreach.test_mail import SEND_BUTTON, send_after_backoff
from tests.support.panel import STUDENT_NAMES, get_relative_date, get_relative_noon

ANA = STUDENT_NAMES["ana"]


@pytest.fixture
def staff(smtp, room):
    """Ana is High, and a message to her is queued."""
    room.save_nightly_run(ana="high")
    staff = room.open_staff_session()
    staff.get_compose_page("ana").submit_form(SEND_BUTTON)
    return staff


def assert_not_contacted(staff):
    page = staff.get_student_page("ana")
    assert "Contacted" not in " ".join(page.select_texts(".heading, #follow-up > p, .history"))
    assert not page.select_texts(".legend .mark")
    assert "Contacted" not in " ".join(staff.get("students").select_texts(".students"))
    assert ",contacted," not in staff.client.get(f"{staff.home}students.csv").text


@pytest.mark.parametrize("action", ["correction", "correction undone", "cancel", "no-contact", "exclude", "erase"])
def test_mail_waiting_for_a_retry_is_never_delivered_after(smtp, room, settings, staff, forewarn, action):
    send_after_backoff(settings, room)  # the server is down
    if action.startswith("correction"):
        page = submit_correction(staff, "ana", "no_contact")
        assert page.select_texts(".history .badge") == ["Not delivered: cancelled"]
        if action == "correction undone":
            page.submit_form("Undo")
    elif action == "cancel":
        staff.get_student_page("ana").submit_form("Cancel this message")
    else:
        forewarn("student", action, "ana", *(["--yes"] if action == "erase" else []))
    staff.get_compose_page("ben").submit_form(SEND_BUTTON)
    with smtp.serve_smtp():
        send_after_backoff(settings, room)
    assert [message.recipients for message in smtp.messages] == [["ben@uni.example"]]


def test_a_request_recorded_while_connecting_stops_the_message(smtp, room, settings, staff, monkeypatch):
    connect_smtp = mailer.connect_smtp

    def connect_after_correction(url):
        submit_correction(staff, "ana", "no_contact")
        return connect_smtp(url)

    monkeypatch.setattr(mailer, "connect_smtp", connect_after_correction)
    with smtp.serve_smtp():
        send_after_backoff(settings, room)
    assert not smtp.messages
    assert_not_contacted(staff)


def test_mail_is_a_contact_only_once_it_is_sent(smtp, room, settings, staff):
    assert staff.get().names == []
    assert staff.get("students").statuses[ANA] == "Waiting to be sent"
    assert_not_contacted(staff)
    assert "is waiting to be sent" in room.open_staff_session("tom").get_compose_page("ana").text
    stale_page = staff.get_student_page("ana")
    with smtp.serve_smtp():
        send_after_backoff(settings, room)
    page = stale_page.submit_form("Cancel this message")
    assert page.select_texts(".badge")[0] == "Contacted"
    assert page.select_texts(".history .badge") == ["Sent"]
    assert "cancelled" not in page.text
    assert page.soup.find(id="due")["value"] == str(get_relative_date(7))


def test_cancelling_returns_the_student_to_the_list_and_allows_resending(smtp, room, settings):
    room.save_nightly_run(ana="high")
    staff = room.open_staff_session()
    compose_page = staff.get_compose_page("ana")
    compose_page.submit_form(SEND_BUTTON)
    staff.get_student_page("ana").submit_form("Cancel this message")
    assert staff.get().statuses == {ANA: "New"}
    assert "Done this week: 0" in staff.get().text
    assert_not_contacted(staff)
    compose_page.submit_form(SEND_BUTTON)
    with smtp.serve_smtp():
        send_after_backoff(settings, room)
    assert len(smtp.messages) == 1


def test_a_message_is_cancelled_only_from_its_recipients_page(staff, room):
    staff.client.post(f"{staff.home}students/{room.get_learner_id('ben')}", data={"action": "cancel", "entry": 1})
    assert staff.get_student_page("ana").select_texts(".history .badge") == ["Waiting to be sent"]


@pytest.mark.parametrize("reply", ["550 No", "hang up"])
@pytest.mark.parametrize("is_legacy_case", [False, True])
def test_undelivered_mail_is_not_a_contact(smtp, room, settings, staff, reply, is_legacy_case):
    smtp.queued_replies = [reply]
    with smtp.serve_smtp():
        send_after_backoff(settings, room)
    if is_legacy_case:  # release 0.1.0 stored these values when the message was queued
        with room.database.begin_write() as connection:
            connection.execute(sa.update(cases).values(state="contacted", contacted_at=get_relative_noon(0)))
    assert staff.get().statuses == {ANA: "Check delivery"}
    assert_not_contacted(staff)
    assert "I was in touch" not in staff.get_compose_page("ana").text


def test_delivery_keeps_a_state_recorded_while_the_message_waited(smtp, room, settings, staff):
    staff.get_student_page("ana").submit_form("Save", {"state": "resolved"})
    with smtp.serve_smtp():
        send_after_backoff(settings, room)
    assert staff.get("students").statuses[ANA] == "Resolved"


def test_a_referral_is_not_a_contact(room):
    room.save_nightly_run(ana="high")
    staff = room.open_staff_session()
    staff.get_student_page("ana").submit_form("Save", {"state": "referred"})
    assert staff.get("students").statuses[ANA] == "Referred"
    assert_not_contacted(staff)
    assert staff.get_student_page("ana").submit_form("Save", {"state": "met"}).select_texts("#follow-up > p > strong")
