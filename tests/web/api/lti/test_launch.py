"""Launch authorization, and the permissions of the resulting session."""

import json
from dataclasses import replace
from datetime import timedelta

import pytest
import requests

from forewarn.demo.lms import LmsCourse, Person, create_sample_lms
from forewarn.integrations.lti.claims import (
    ADMINISTRATOR_ROLE,
    CLAIM_PREFIX,
    INSTRUCTOR_ROLE,
    LEARNER_ROLE,
    ROLE_PREFIX,
    ROSTER_CLAIM,
    TEST_USER_ROLE,
)
from forewarn.settings import load_settings
from forewarn.web import sessions
from forewarn.web.app import create_app
from tests.support.lms import (
    ASSISTANT,
    STUDENT,
    TEACHER,
    extract_rejection_reason,
    find_session_viewer,
    list_stored_courses,
    run_lms,
    sqlite_only,
)
from tests.support.paths import MOODLE_SAMPLES_DIRECTORY


def test_instructor_launch_opens_the_panel(site, database):
    response = site.launch("2", TEACHER)
    viewer = find_session_viewer(database, response)
    assert response.status_code == 200
    assert (viewer.name, viewer.email, viewer.role) == ("Grace Hopper", TEACHER.email, "instructor")
    assert (viewer.key, viewer.sections, viewer.course_url) == (
        site.lms.get_user_id("9001"),
        None,
        site.get_course_iri("2"),
    )
    assert response.headers["Content-Security-Policy"].endswith(f"frame-ancestors {site.lms.url}")
    assert "X-Frame-Options" not in response.headers


@sqlite_only
def test_student_launch_shows_the_notice_and_creates_no_course(site, database):
    response = site.launch("2", STUDENT)
    assert "What it collects" in response.text
    assert not find_session_viewer(database, response)
    assert not list_stored_courses(database)


@sqlite_only
def test_only_the_exact_course_role_opens_the_panel(canvas, database):
    for roles in (
        [LEARNER_ROLE, ROLE_PREFIX + "institution/person#Instructor"],
        [LEARNER_ROLE, ADMINISTRATOR_ROLE],
        [ADMINISTRATOR_ROLE, ROLE_PREFIX + "system/person#SysAdmin"],
        [ROLE_PREFIX + "membership#ContentDeveloper"],
        [ROLE_PREFIX + "membership#Mentor"],
        [INSTRUCTOR_ROLE, TEST_USER_ROLE],
        ["https://example.invalid/membership#Instructor"],
        [],
    ):
        response = canvas.launch("2", TEACHER, {CLAIM_PREFIX + "roles": roles})
        assert response.status_code == 200
        assert not find_session_viewer(database, response), roles


@sqlite_only
def test_administrator_access_requires_a_platform_setting(canvas, database, forewarn):
    administrator = Person("1", "Root", "administrator")
    canvas.lms.courses[0].people.append(administrator)
    assert "Only this course" in canvas.launch("2", administrator).text
    forewarn("platform", "set", "canvas", "--administrators")
    assert find_session_viewer(database, canvas.launch("2", administrator)).sections is None
    assert not find_session_viewer(
        database, canvas.launch("2", STUDENT, {CLAIM_PREFIX + "roles": [LEARNER_ROLE, ADMINISTRATOR_ROLE]})
    )


@sqlite_only
def test_captured_moodle_launches_are_authorized_by_role(moodle, database):
    """Sample order: teacher, teacher in a student role, non-editing teacher, manager, student, admin, student."""
    excluded_claims = ("iss", "aud", "nonce", "iat", "exp", ROSTER_CLAIM)
    viewer_keys = []
    for claims in json.loads((MOODLE_SAMPLES_DIRECTORY / "lti/launch-claims.json").read_text()):
        response = moodle.launch(
            "2", TEACHER, {name: value for name, value in claims.items() if name not in excluded_claims}
        )
        assert response.status_code == 200
        viewer_keys.append((viewer := find_session_viewer(database, response)) and viewer.key)
    assert viewer_keys == ["3", None, "4", "5", None, "2", None]
    with database.begin_read() as connection:
        assert "sesskey" not in str(connection.exec_driver_sql("SELECT * FROM viewer_sessions").all())


@sqlite_only
def test_canvas_limits_an_assistant_to_their_sections(canvas, database):
    restricted_assistant = replace(ASSISTANT, id="9003", sections=("Lab 1, Mon", "Lab 2"))
    canvas.lms.courses[0].people.append(restricted_assistant)
    viewer = find_session_viewer(database, canvas.launch("2", restricted_assistant))
    assert (viewer.role, viewer.sections) == ("assistant", ("Lab 1, Mon", "Lab 2"))
    assert [viewer.can_view_section(section) for section in ("Lab 2", "Lab 3 | Lab 2", "Lab 1", None)] == [1, 1, 0, 0]
    assert find_session_viewer(database, canvas.launch("2", ASSISTANT)).sections is None


@sqlite_only
@pytest.mark.parametrize("restricted", [True, "true"])
def test_section_restriction_without_names_grants_no_sections(canvas, database, restricted):
    response = canvas.launch("2", ASSISTANT, {CLAIM_PREFIX + "custom": {"section_restricted": restricted}})
    assert find_session_viewer(database, response).sections == ()


@sqlite_only
def test_canvas_launch_without_section_restriction_claim_is_rejected(canvas):
    response = canvas.launch("2", ASSISTANT, {CLAIM_PREFIX + "custom": None})
    assert extract_rejection_reason(response) == "sections_unknown"
    assert "$Canvas.course.sectionRestricted" in response.text


@sqlite_only
def test_name_and_email_are_optional_and_locale_is_preserved(moodle, database):
    moodle.lms.shares_names = False
    viewer = find_session_viewer(
        database, moodle.launch("2", TEACHER, {CLAIM_PREFIX + "launch_presentation": {"locale": "es_mx"}})
    )
    assert (viewer.name, viewer.email, viewer.locale) == ("", "", "es_mx")


def test_panel_url_returns_403_without_the_session_cookie(moodle, database):
    panel_url = moodle.launch("2", TEACHER).url
    cookieless_response = requests.get(panel_url)
    assert (cookieless_response.status_code, moodle.http.get(panel_url).status_code) == (403, 200)
    assert "again from your course" in cookieless_response.text
    assert requests.post(panel_url + "window", {"key": "guess"}).status_code == 403
    assert requests.post(panel_url + "window-key").status_code == 403
    with database.begin_read() as connection:
        assert panel_url.split("/")[-2] not in str(connection.exec_driver_sql("SELECT * FROM viewer_sessions").all())


@sqlite_only
def test_session_stored_without_a_cookie_returns_403(canvas, database):
    """Release 0.1.0 stored such a session after a launch through platform storage."""
    panel_url = canvas.launch("2", TEACHER).url
    with database.begin_write() as connection:
        connection.exec_driver_sql("UPDATE viewer_sessions SET cookie_hash = NULL")
    assert {requests.get(panel_url + path).status_code for path in ("", "students.csv")} == {403}
    assert requests.post(panel_url + "window", {"key": ""}).status_code == 403


def test_a_session_expires(moodle, database, monkeypatch):
    monkeypatch.setattr(sessions, "SESSION_TTL", timedelta(seconds=-1))
    assert moodle.launch("2", TEACHER).status_code == 403
    moodle.launch("2", TEACHER)
    with database.begin_read() as connection:
        assert connection.exec_driver_sql("SELECT count(*) FROM viewer_sessions").scalar() == 1


@sqlite_only
def test_logins_in_two_tabs_can_complete_in_any_order(moodle, database):
    moodle.add_course("3", [TEACHER])
    first, second = moodle.fetch_launch_form("2", TEACHER), moodle.fetch_launch_form("3", TEACHER)
    pages = [moodle.post_launch_form(second), moodle.post_launch_form(first)]
    assert len({find_session_viewer(database, page).course_id for page in pages}) == 2
    assert [moodle.http.get(page.url).status_code for page in pages] == [200, 200]


@sqlite_only
def test_cookies_are_partitioned_and_secure_behind_a_tls_proxy(moodle, monkeypatch):
    monkeypatch.setenv("FOREWARN_PUBLIC_URL", "https://forewarn.example")
    query = {"iss": moodle.lms.issuer, "login_hint": "3", "target_link_uri": "https://elsewhere.example"}
    client = create_app(load_settings()).test_client()
    response = client.get(client.get("/lti/login", query_string=query).location)
    assert "redirect_uri=https%3A%2F%2Fforewarn.example%2Flti%2Flaunch" in response.location
    [cookie] = response.headers.getlist("Set-Cookie")
    assert {"Secure", "HttpOnly", "SameSite=None", "Partitioned"} <= set(cookie.split("; "))


@sqlite_only
def test_sample_lms_sends_assistant_claims_and_is_not_mounted_in_the_app(app, client, database):
    restricted_assistant = replace(ASSISTANT, sections=("B",))
    with run_lms(app, "sample") as site:
        site.add_course("2", [TEACHER, restricted_assistant, STUDENT])
        viewer = find_session_viewer(database, site.launch("2", restricted_assistant))
    assert (viewer.role, viewer.sections) == ("assistant", ("B",))
    for port in (8001, 8002):
        lms = create_sample_lms(
            database, f"http://localhost:{port}", "http://127.0.0.1:8000", [LmsCourse("2", "S", [TEACHER])]
        )
    assert "simulated" in lms.test_client().get("/", follow_redirects=True).text
    assert client.get("/mod/lti/auth.php").status_code == client.get("/launch").status_code == 404
