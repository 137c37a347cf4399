"""Referrals to an advisor, and contacts from outside the course."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from forewarn.db.advising.advisors import delete_advisor
from forewarn.db.outreach.cases import add_case_entry
from forewarn.db.outreach.referrals import list_referrals
from forewarn.db.privacy.retention import purge_follow_ups
from forewarn.db.tables.outreach import case_entries
from forewarn.services.outreach.referral_routing import count_unrouted_referrals
from forewarn.services.outreach.referrals import close_referral, take_up_referral
from tests.support.advising import assign_advisor, ensure_platform
from tests.support.jobs import run_job_by_name
from tests.support.lms import sqlite_only
from tests.support.panel import STUDENT_NAMES, CourseDriver, build_roster

ANA, NOTE = STUDENT_NAMES["ana"], "She mentioned <b>money</b> worries."


def refer_ana(staff, note=NOTE, button="Refer", **arguments):
    return staff.get_student_page("ana").submit_form(button, {"referral-note": note}, **arguments)


def assign_ana(room, user_id="ines", email="ines@uni.example"):
    return assign_advisor(room.database, user_id, [room.get_learner_id("ana")], user_id.title(), email)


def load_referrals(room):
    return room.database.run_read(list_referrals, None)


def get_list_row(staff):
    return staff.get("students", search="ana@").select_texts(".students tbody tr")[0]


def deliver_mail(smtp, settings, room):
    with smtp.serve_smtp():
        for job_name in ("referrals", "mail"):
            run_job_by_name(job_name, settings, room.database)
    return [message["To"] for message in smtp.messages]


def test_the_instructor_sees_a_referral_taken_up_and_closed(smtp, room, settings, forewarn):
    room.save_nightly_run(ana="high")
    advisor, staff = assign_ana(room), room.open_staff_session()
    assert "Referral waiting for Ines Ines has not opened Forewarn yet" in refer_ana(staff).text
    assert staff.get().names == []

    assert deliver_mail(smtp, settings, room) == ["ines@uni.example"]
    mail_text = smtp.messages[0]["Subject"] + smtp.messages[0].get_content()
    assert "Ida has referred one of your students" in mail_text
    assert [text for text in ("Ana", "money", "High", "Statistics") if text in mail_text] == []

    (referral,) = load_referrals(room)
    assert referral.note == NOTE
    for _ in range(2):
        room.database.run_write(take_up_referral, referral.id, advisor.id, advisor.actor)
    assert "Referral taken up by Ines" in get_list_row(staff)
    for _ in range(2):
        room.database.run_write(close_referral, referral.id, advisor.id, advisor.actor, "We met.")
    page = staff.get_student_page("ana")
    assert "Referral closed by Ines" in page.select_texts("#referral")[0]
    assert page.select_texts("#history strong") == ["Referral closed", "Referral taken up", "Referred to an advisor"]
    assert page.select_texts("#history .typed") == ["We met.", NOTE]
    log = forewarn("audit", "--csv").stdout
    details = ("referred the student to an advisor", "took up a referral", "closed a referral")
    assert [log.count(detail) for detail in details] == [1, 1, 1]


def test_repeated_submissions_make_one_referral_and_lose_no_note(smtp, room, settings):
    advisor = assign_ana(room)
    pages = [room.open_staff_session(key).get_student_page("ana") for key in ("ida", "ida", "ida", "tom")]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda page: page.submit_form("Refer", {"referral-note": NOTE}), pages[:3]))
    for _ in range(2):
        pages[3].submit_form("Refer", {"referral-note": "Me too."})
    (referral,) = load_referrals(room)
    assert referral.note == f"{NOTE}\n\nTom: Me too."
    assert deliver_mail(smtp, settings, room) == ["ines@uni.example"]

    room.database.run_write(close_referral, referral.id, advisor.id, advisor.actor)
    pages[3].submit_form("Refer", {"referral-note": "Me too."})
    assert len(load_referrals(room)) == 1
    refer_ana(room.open_staff_session())
    assert [bool(row.closed_at) for row in load_referrals(room)] == [False, True]


def test_a_referral_follows_the_caseload(smtp, room, settings):
    room.save_nightly_run(ana="high")
    staff = room.open_staff_session()
    assert "reaches nobody" in refer_ana(staff).select_texts("#referral")[0]
    assert (staff.get().names, room.database.run_read(count_unrouted_referrals)) == ([ANA], 1)
    assert "Referral has no advisor" in get_list_row(staff)

    advisor = assign_ana(room)
    assert deliver_mail(smtp, settings, room) == ["ines@uni.example"]
    room.database.run_write(take_up_referral, load_referrals(room)[0].id, advisor.id, advisor.actor)
    staff.get_student_page("ana").submit_form("Save", {"state": "met"})
    assert staff.get().names == []

    assign_advisor(room.database, "omar", [], "Omar")
    room.database.run_write(delete_advisor, advisor.id)
    assert deliver_mail(smtp, settings, room) == ["ines@uni.example"]
    assert staff.get().statuses == {ANA: "Follow-up due"}
    assert "Referral has no advisor" in get_list_row(staff)

    assign_ana(room, "omar", "omar@uni.example")
    assert "Referral waiting for Omar" in get_list_row(staff)
    assert deliver_mail(smtp, settings, room) == ["ines@uni.example", "omar@uni.example"]


def test_a_referral_skips_the_advisors_of_a_removed_platform(smtp, room, settings, forewarn):
    room.save_nightly_run(ana="high")
    assign_ana(room)
    forewarn("platform", "remove", "lms")
    assert "reaches nobody" in refer_ana(room.open_staff_session()).select_texts("#referral")[0]
    assert deliver_mail(smtp, settings, room) == []

    ensure_platform(room.database)
    assert deliver_mail(smtp, settings, room) == ["ines@uni.example"]


@sqlite_only
@pytest.mark.parametrize("note", ["  ", "x" * 5_001], ids=["blank", "too long"])
def test_an_invalid_note_refers_nobody(room, note):
    assert refer_ana(room.open_staff_session(), note, status=422).select_texts("#refer[open] .error")
    assert load_referrals(room) == []


@sqlite_only
def test_the_state_referred_is_only_a_record(room):
    assign_ana(room)
    page = room.open_staff_session().get_student_page("ana").submit_form("Save", {"state": "referred"})
    assert (page.select_texts("#history strong"), load_referrals(room)) == (["Referred"], [])
    assert "It notifies nobody" in page.text


@sqlite_only
def test_retention_deletes_referrals_after_the_course(room):
    refer_ana(room.open_staff_session())
    purge_follow_ups(room.database, datetime.now(UTC))
    assert len(load_referrals(room)) == 1
    purge_follow_ups(room.database, datetime.now(UTC) + timedelta(days=60))
    assert load_referrals(room) == []


@pytest.fixture
def other_room(app, room):
    """Ana is in it under another key, and joined by her email address."""
    other_room = CourseDriver(app, "chem900", title="Secret Chemistry")
    other_room.update_datasets(roster=build_roster({"a77": ANA}, email=["ana@uni.example"]))
    other_room.save_nightly_run(a77="high")
    return other_room


def render_ana_pages(staff):
    pages = (staff.get("students", search="ana@"), staff.get_student_page("ana"), staff.get_compose_page("ana"))
    return [page.response.text for page in pages]


def test_a_contact_from_another_course_shows_only_its_date(room, other_room):
    room.save_nightly_run()
    staff, other_staff = room.open_staff_session(), other_room.open_staff_session("zoltan")
    other_staff.get_student_page("a77").submit_form("Save", {"note": "Private note"})
    assert not any("in touch on" in text for text in render_ana_pages(staff))

    other_staff.get_student_page("a77").submit_form("Save", {"state": "met", "note": "Private meeting"})
    other_staff.get_student_page("a77").submit_form("Refer", {"referral-note": "Private referral"})
    for text in render_ana_pages(staff):
        assert "Staff of another course were in touch on" in text
        secrets = ("Secret", "chem900", "Zoltan", "Private", "Referral has", "No activity for")
        assert [secret for secret in secrets if secret in text] == []
    assert "in touch on" not in staff.get_student_page("ben").text + other_staff.get_student_page("a77").text

    with room.database.begin_write() as connection:
        connection.execute(sa.update(case_entries).values(at=datetime.now(UTC) - timedelta(days=7, minutes=1)))
    assert not any("in touch on" in text for text in render_ana_pages(staff))


@sqlite_only
def test_an_advisors_contact_shows_without_its_note(room):
    entry = {"author": "ines", "author_name": "Ines", "kind": "met", "subject": "", "text": "Private", "once": "1"}
    room.database.run_write(add_case_entry, learner_id=room.get_learner_id("ana"), at=datetime.now(UTC), **entry)
    for text in render_ana_pages(room.open_staff_session()):
        assert ("An advisor was in touch on" in text, "Private" in text) == (True, False)


@sqlite_only
def test_mail_from_another_course_counts_once_it_is_sent(smtp, room, other_room, settings):
    other_room.open_staff_session("zoltan").get_compose_page("a77").submit_form("Send the ticked messages")
    staff = room.open_staff_session()
    assert "in touch on" not in get_list_row(staff)
    deliver_mail(smtp, settings, room)
    assert "in touch on" in get_list_row(staff)


@sqlite_only
def test_the_query_count_does_not_grow_with_referrals_and_contacts(app, room):
    staff, other_staff = room.open_staff_session(), CourseDriver(app, "chem900").open_staff_session()
    assign_advisor(room.database, "ines", list(map(room.get_learner_id, STUDENT_NAMES)))
    room.save_nightly_run()
    queries, query_counts = [], set()
    sa.event.listen(room.database.engine, "before_cursor_execute", lambda *call: queries.append(call[2]))
    for key in STUDENT_NAMES:
        staff.get_student_page(key).submit_form("Refer", {"referral-note": NOTE})
        other_staff.get_student_page(key).submit_form("Save", {"state": "met"})
        queries.clear()
        staff.get("students")
        query_counts.add(sum(query.startswith("SELECT") for query in queries))
    assert len(query_counts) == 1
