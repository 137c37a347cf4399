"""A session has no more rights than the LMS's member list grants."""

from dataclasses import replace
from datetime import timedelta

import pytest

from forewarn.db.outreach.staff_members import update_staff_member
from forewarn.integrations.lti.claims import ADMINISTRATOR_ROLE, CLAIM_PREFIX, INSTRUCTOR_ROLE, ROSTER_CLAIM
from forewarn.services.outreach import digest
from tests.support.lms import ASSISTANT, STUDENT, TEACHER, sqlite_only

ROLE_NOTICE = "has not confirmed your role"


def get_settings_status(site, panel_response):
    return site.http.get(panel_response.url + "settings/course").status_code


def sync_roster(site, forewarn):
    forewarn("platform", "sync", "--course", f"{site.lms.kind}-2")


@sqlite_only
def test_moodle_roles_are_known_before_the_first_sync(moodle):
    assistant_response, teacher_response = moodle.launch("2", ASSISTANT), moodle.launch("2", TEACHER)
    assert [get_settings_status(moodle, response) for response in (assistant_response, teacher_response)] == [403, 200]
    assert ROLE_NOTICE not in assistant_response.text + teacher_response.text


def test_unconfirmed_role_has_an_assistants_rights_until_a_sync_succeeds(moodle, forewarn):
    forewarn("platform", "set", "moodle", "--token-url", f"{moodle.lms.url}/missing")
    responses = [moodle.launch("2", person) for person in (TEACHER, ASSISTANT)]
    assert all(ROLE_NOTICE in response.text for response in responses)
    assert [get_settings_status(moodle, response) for response in responses] == [403, 403]
    forewarn("platform", "set", "moodle", "--token-url", f"{moodle.lms.url}/mod/lti/token.php")
    sync_roster(moodle, forewarn)
    assert [get_settings_status(moodle, response) for response in responses] == [200, 403]
    assert not any(ROLE_NOTICE in moodle.http.get(response.url).text for response in responses)


def test_admin_confirms_an_instructor_but_cannot_overrule_moodle(moodle, forewarn):
    command = ("platform", "instructor", ASSISTANT.id, "--course", "moodle-2")
    response = moodle.launch("2", ASSISTANT, {ROSTER_CLAIM: None})
    assert f"forewarn {' '.join(command)}" in response.text
    forewarn(*command)
    assert get_settings_status(moodle, response) == 200
    assert get_settings_status(moodle, moodle.launch("2", ASSISTANT, {ROSTER_CLAIM: None})) == 200
    assert get_settings_status(moodle, moodle.launch("2", ASSISTANT)) == 403
    forewarn(*command, "--undo")
    assert moodle.http.get(response.url).status_code == 403
    assert "ask them to open" in forewarn("platform", "instructor", "77", "--course", "moodle-2", fails=True).stderr


@sqlite_only
def test_sync_keeps_the_sessions_of_a_manager_and_an_administrator_who_are_not_enrolled(moodle, forewarn):
    manager = moodle.launch("2", TEACHER, {"sub": "5"})
    administrator = moodle.launch(
        "2", TEACHER, {"sub": "2", CLAIM_PREFIX + "roles": [INSTRUCTOR_ROLE, ADMINISTRATOR_ROLE]}
    )
    sync_roster(moodle, forewarn)
    assert ROLE_NOTICE in moodle.http.get(manager.url).text
    assert [get_settings_status(moodle, response) for response in (manager, administrator)] == [403, 200]


@sqlite_only
@pytest.mark.parametrize(
    ("person", "new_role"), [(TEACHER, None), (TEACHER, "student"), (TEACHER, "assistant"), (ASSISTANT, None)]
)
def test_sync_ends_only_the_sessions_of_staff_who_lost_their_role(site, forewarn, person, new_role):
    colleague = ASSISTANT if person is TEACHER else TEACHER
    urls = [site.launch("2", staff).url for staff in (person, colleague)]
    sync_roster(site, forewarn)
    assert [site.http.get(url).status_code for url in urls] == [200, 200]
    site.lms.courses[0].people[:] = [colleague, STUDENT, *([replace(person, role=new_role)] if new_role else [])]
    sync_roster(site, forewarn)
    assert [site.http.get(url).status_code for url in urls] == [403, 200]


@sqlite_only
def test_sync_ends_the_session_of_an_assistant_who_lost_a_section(canvas, forewarn):
    people = canvas.lms.courses[0].people
    people[:] = [replace(ASSISTANT, sections=("A", "B")), STUDENT]
    url = canvas.launch("2", people[0]).url
    sync_roster(canvas, forewarn)
    assert canvas.http.get(url).status_code == 200
    people[0] = replace(ASSISTANT, sections=("A",))
    sync_roster(canvas, forewarn)
    assert canvas.http.get(url).status_code == 403


@sqlite_only
def test_removed_staff_get_no_digest(moodle, forewarn, settings, database, monkeypatch):
    monkeypatch.setattr(digest.mailer, "can_send_mail", lambda _: True)
    monkeypatch.setattr(digest, "SEND_TIME_OFFSET", timedelta(0))
    for person in (TEACHER, ASSISTANT):
        moodle.launch("2", person)
        database.run_write(update_staff_member, 1, person.id, digest=True)
    moodle.lms.courses[0].people.remove(TEACHER)
    sync_roster(moodle, forewarn)
    digest.queue_due_digests(settings, database)
    with database.begin_read() as connection:
        assert connection.exec_driver_sql("SELECT recipient FROM outbox").scalars().all() == [ASSISTANT.email]
