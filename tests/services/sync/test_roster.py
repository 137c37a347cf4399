"""Roster sync through the LTI Names and Role Provisioning Services."""

import socket
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from flask import Flask, Response, request

from forewarn.db.courses.catalog import get_course_by_key
from forewarn.db.lti.roster_syncs import find_sync, save_sync
from forewarn.demo.lms import Person
from forewarn.integrations.lti.claims import ROSTER_CLAIM
from forewarn.services.sync.roster import sync_due_rosters
from tests.support.courses import export_course_rows, write_course
from tests.support.lms import (
    ASSISTANT,
    STUDENT,
    TEACHER,
    find_session_viewer,
    list_stored_courses,
    load_roster_rows,
    run_lms,
    sqlite_only,
)
from tests.support.servers import serve_wsgi_app, wait_until


def build_students(count, first=100):
    return [Person(str(n), f"Student {n}", email=f"s{n}@example.invalid") for n in range(first, first + count)]


def find_sync_state(database, key):
    with database.begin_read() as connection:
        return find_sync(connection, get_course_by_key(connection, key).id)


def mark_syncs_due(database):
    for course in list_stored_courses(database):
        with database.begin_write() as connection:
            save_sync(connection, course.id, datetime.now(UTC))


def patch_roster_responses(site, transform):
    """Pass each membership response of `site` through `transform(body, links)`."""
    original_view = site.lms_app.view_functions["services.members"]
    site.lms_app.view_functions["services.members"] = lambda **course: transform(*original_view(**course))


def load_linked_accounts(database):
    query = "SELECT home, name, key FROM identities JOIN learners ON learners.id = learner_id"
    with database.begin_read() as connection:
        return {(home, name): key for home, name, key in connection.exec_driver_sql(query)}


@pytest.fixture
def synced_moodle(moodle, settings, database):
    """A Moodle course of six students, in three pages, after its first sync."""
    moodle.lms.page_size = 3
    moodle.lms.courses[0].people[:] = [TEACHER, *build_students(6)]
    moodle.launch("2", TEACHER)
    sync_due_rosters(settings, database)
    return moodle


def test_the_roster_syncs_after_the_first_launch_then_nightly(site, settings, database):
    site.lms.page_size = 50
    site.add_course("3", [TEACHER, *build_students(120)])
    site.launch("3", TEACHER)
    sync_due_rosters(settings, database)
    roster = load_roster_rows(database, f"{site.lms.kind}-3")
    row = roster[site.lms.get_user_id("219")]
    assert len(roster) == 120
    assert (row["name"], row["email"], row["joined"], row["left"]) == (
        "Student 219",
        "s219@example.invalid",
        None,
        None,
    )
    state = find_sync_state(database, f"{site.lms.kind}-3")
    assert state.due_at.astimezone(ZoneInfo("America/Denver" if site.lms.is_canvas else "UTC")).hour == 23
    assert timedelta(0) < state.due_at - state.synced_at <= timedelta(hours=25)
    site.launch("3", TEACHER)
    sync_due_rosters(settings, database)
    assert find_sync_state(database, f"{site.lms.kind}-3") == state


def test_removed_students_are_marked_as_left_and_can_rejoin(synced_moodle, database, forewarn):
    people = synced_moodle.lms.courses[0].people
    removed_student = people.pop()
    people.append(STUDENT)
    assert "6 students, 1 joined, 1 left" in forewarn("platform", "sync", "--course", "moodle-2").stdout
    roster = load_roster_rows(database, "moodle-2")
    assert roster[removed_student.id]["left"] == roster[STUDENT.id]["joined"] is not None
    forewarn("platform", "sync", "--course", "moodle-2")
    assert load_roster_rows(database, "moodle-2") == roster
    people.append(removed_student)
    forewarn("platform", "sync", "--course", "moodle-2")
    assert load_roster_rows(database, "moodle-2") == roster | {
        removed_student.id: roster[removed_student.id] | {"left": None}
    }


@sqlite_only
def test_canvas_gives_sections_and_its_own_ids_and_lists_no_staff(canvas, settings, database):
    others = [Person("7", "Test Student", "test student"), Person("8", "A Parent", "observer")]
    canvas.lms.courses[0].people[:] = [TEACHER, ASSISTANT, replace(STUDENT, sections=("Lab 1, Mon", "A|B")), *others]
    canvas.launch("2", TEACHER)
    sync_due_rosters(settings, database)
    key = canvas.lms.get_user_id("6")
    assert {key: row["section"] for key, row in load_roster_rows(database, "canvas-2").items()} == {
        key: "Lab 1, Mon | A/B"
    }
    assert load_linked_accounts(database) == {(canvas.lms.url, "6"): key}


def test_a_moodle_non_editing_teacher_is_excluded_on_launch_or_manually(moodle, settings, database, forewarn):
    moodle.launch("2", TEACHER)
    sync_due_rosters(settings, database)
    assert load_roster_rows(database, "moodle-2").keys() == {"6", ASSISTANT.id}
    forewarn("platform", "staff", ASSISTANT.id, "--course", "moodle-2")
    assert load_roster_rows(database, "moodle-2").keys() == {"6"}
    forewarn("platform", "staff", ASSISTANT.id, "--course", "moodle-2", "--undo")
    assert ASSISTANT.id in load_roster_rows(database, "moodle-2")
    assert find_session_viewer(database, moodle.launch("2", ASSISTANT)).role == "assistant"
    assert find_session_viewer(database, moodle.launch("2", TEACHER)).role == "instructor"
    assert "1 students" in forewarn("platform", "sync", "--course", "moodle-2").stdout
    assert load_roster_rows(database, "moodle-2").keys() == {"6"}
    assert "no learner '77'" in forewarn("platform", "staff", "77", "--course", "moodle-2", fails=True).stderr


@sqlite_only
def test_a_numeric_username_is_linked_only_where_statements_use_usernames(moodle, database, forewarn):
    moodle.lms.courses[0].people.append(Person("7", "Numbered", username="6"))
    moodle.launch("2", TEACHER)
    forewarn("platform", "sync", "--course", "moodle-2")
    assert load_linked_accounts(database) == {(moodle.lms.url, "ada"): "6"}
    forewarn("platform", "set", "moodle", "--usernames")
    forewarn("platform", "sync", "--course", "moodle-2")
    assert load_linked_accounts(database)[moodle.lms.url, "6"] == "7"


@sqlite_only
def test_statements_sent_before_the_first_launch_count(moodle, client, settings, database, forewarn, tmp_path):
    statements = [
        {
            "actor": {"account": {"homePage": moodle.lms.url, "name": name}},
            "verb": {"id": "http://id.tincanapi.com/verb/viewed"},
            "object": {"id": moodle.get_course_iri("2")},
            "timestamp": (datetime.now(UTC) - timedelta(days=days)).isoformat(),
        }
        for days, name in enumerate(["6", "ada", TEACHER.id], 1)
    ]
    credentials = tuple(forewarn("source", "add", "moodle").stdout.strip().split(":"))
    client.post("/xapi/statements", json=statements, auth=credentials)
    moodle.launch("2", TEACHER)
    sync_due_rosters(settings, database)
    assert [event["learner"] for event in export_course_rows(forewarn, tmp_path / "out", "moodle-2")["events"]] == [
        "6",
        "6",
    ]


@sqlite_only
def test_a_failed_or_partial_sync_removes_nobody(synced_moodle, database, forewarn):
    before, build_failure = load_roster_rows(database, "moodle-2"), None
    patch_roster_responses(
        synced_moodle, lambda body, links: build_failure(body, links) if "page" in request.args else (body, links)
    )
    for build_failure, message in (  # noqa: B007
        (lambda body, links: ("", 500), "HTTP 500"),
        (lambda body, links: ("", 404), "withheld"),
        (lambda body, links: "<html>Maintenance</html>", "something other than the roster"),
        (lambda body, links: {}, "something other than the roster"),
        (lambda body, links: {"members": [{"roles": ["Learner"]}]}, "user_id"),
        (lambda body, links: body | {"context": {"id": "3"}}, "another course's roster"),
        (lambda body, links: (body, {"Link": f'<{request.url}>; rel="next"'}), "does not terminate"),
        (lambda body, links: (body, {"Link": '<http://[>; rel="next"'}), "does not terminate"),
        (lambda body, links: Response(iter([b"{"]), headers={"Content-Length": "99"}), "no complete response"),
    ):
        assert message in forewarn("platform", "sync", "--course", "moodle-2", fails=True).stderr
        assert load_roster_rows(database, "moodle-2") == before
    assert "no complete response" in forewarn("platform", "list").stdout


@sqlite_only
def test_an_unexpected_error_is_shown_and_logged(synced_moodle, settings, database, forewarn, caplog, monkeypatch):
    monkeypatch.setattr("forewarn.services.sync.roster.save_course_updates", lambda *_: 1 / 0)
    mark_syncs_due(database)
    sync_due_rosters(settings, database)
    assert "ZeroDivisionError: see the server's log" in forewarn("platform", "list").stdout
    assert "Traceback" in caplog.text


@sqlite_only
def test_names_are_stored_verbatim(site, settings, database):
    site.lms.courses[0].people.append(Person("7", "Zoë O'Neill & <b>佐藤</b>"))
    site.launch("2", TEACHER)
    sync_due_rosters(settings, database)
    assert (
        load_roster_rows(database, f"{site.lms.kind}-2")[site.lms.get_user_id("7")]["name"]
        == "Zoë O'Neill & <b>佐藤</b>"
    )


@sqlite_only
def test_an_empty_list_removes_nobody(synced_moodle, database, forewarn):
    synced_moodle.lms.courses[0].people[:] = [TEACHER]
    assert "none of the 6" in forewarn("platform", "sync", "--course", "moodle-2", fails=True).stderr
    assert not any(row["left"] for row in load_roster_rows(database, "moodle-2").values())


@sqlite_only
def test_a_member_skipped_by_shifting_pages_is_not_marked_as_left(synced_moodle, database, forewarn):
    people = synced_moodle.lms.courses[0].people

    def remove_member_after_first_page(body, links):
        people[:] = [person for person in people if person.id != "100"]
        return body, links

    patch_roster_responses(synced_moodle, remove_member_after_first_page)
    forewarn("platform", "sync", "--course", "moodle-2")
    assert load_roster_rows(database, "moodle-2")["102"]["left"] is None


@sqlite_only
def test_relative_unquoted_next_links_and_inactive_members_are_handled(synced_moodle, database, forewarn):
    def rewrite_response(body, links):
        members = [
            member | {"status": "Inactive"} if member["user_id"] == "101" else member for member in body["members"]
        ]
        return {"members": members}, {"Link": links["Link"].replace('"', "").replace(synced_moodle.lms.url, "")}

    patch_roster_responses(synced_moodle, rewrite_response)
    assert "5 students, 0 joined, 1 left" in forewarn("platform", "sync", "--course", "moodle-2").stdout


@sqlite_only
def test_no_lms_supplied_url_sends_the_token_to_another_host(synced_moodle, forewarn):
    other_app, request_paths, build_response = Flask("bystander"), [], None
    other_app.before_request(lambda: request_paths.append(request.path))
    patch_roster_responses(synced_moodle, lambda body, links: build_response(body))
    with serve_wsgi_app(other_app) as other_url:
        host = other_url.removeprefix("http://")
        for build_response, message in (  # noqa: B007
            (lambda body: (body, {"Link": f'<{other_url}/next>; rel="next"'}), "roster is not at"),
            (lambda body: (body, {"Link": f'<//{host}/next>; rel="next"'}), "roster is not at"),
            (lambda body: (body, {"Link": f'<{synced_moodle.lms.url}@{host}/>; rel="next"'}), "roster is not at"),
            (lambda body: ("", 307, {"Location": other_url}), "redirect"),
        ):
            assert message in forewarn("platform", "sync", "--course", "moodle-2", fails=True).stderr
        synced_moodle.launch("2", TEACHER, {ROSTER_CLAIM: {"context_memberships_url": other_url}})
        assert "--origin" in forewarn("platform", "sync", "--course", "moodle-2", fails=True).stderr
    assert not request_paths


@sqlite_only
def test_two_schools_with_one_issuer_get_their_own_tokens(app, canvas, settings, database):
    with run_lms(app, "canvas", "second") as other_site:
        for site in (canvas, other_site):
            for course_id in "34":
                site.add_course(course_id, [TEACHER, STUDENT])
                site.launch(course_id, TEACHER)
        sync_due_rosters(settings, database)
        assert [len(load_roster_rows(database, course.settings.key)) for course in list_stored_courses(database)] == [
            1
        ] * 4
        assert len(canvas.lms.access_tokens) == len(other_site.lms.access_tokens) == 1


@sqlite_only
def test_an_lms_that_hangs_delays_only_its_own_rosters(moodle, canvas, settings, database, forewarn):
    moodle.launch("2", TEACHER)
    canvas.launch("2", TEACHER)
    with socket.create_server(("127.0.0.1", 0)) as unresponsive_socket, ThreadPoolExecutor(1) as pool:
        forewarn(
            "platform", "set", "moodle", "--token-url", f"http://127.0.0.1:{unresponsive_socket.getsockname()[1]}/"
        )
        sync_future = pool.submit(sync_due_rosters, settings, database)
        with unresponsive_socket.accept()[0]:
            wait_until(lambda: load_roster_rows(database, "canvas-2"))
            assert not sync_future.done()
    assert "no complete response" in find_sync_state(database, "moodle-2").error


def test_two_servers_sync_a_roster_once(synced_moodle, settings, database):
    pages = []
    patch_roster_responses(synced_moodle, lambda body, links: pages.append(body) or (body, links))
    mark_syncs_due(database)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: sync_due_rosters(settings, database), range(3)))
    assert len(pages) == 3


@sqlite_only
def test_a_finished_course_keeps_its_roster(synced_moodle, settings, database, forewarn, tmp_path):
    finished = {"key": "moodle-2", "start": "2020-01-01", "end": "2020-06-01"}
    forewarn("import", "course", write_course(tmp_path / "c", finished))
    synced_moodle.lms.courses[0].people.pop()
    mark_syncs_due(database)
    sync_due_rosters(settings, database)
    assert not any(row["left"] for row in load_roster_rows(database, "moodle-2").values())


@sqlite_only
@pytest.mark.parametrize("same_ids", [True, False])
def test_an_imported_roster_is_synced_only_if_it_has_moodles_ids(
    moodle, settings, database, forewarn, tmp_path, same_ids
):
    moodle.lms.shares_names = False
    course = {"activities": [moodle.get_course_iri("2")], "account_homes": [moodle.lms.url] * same_ids}
    course |= {"start": moodle.lms.courses[0].start.date(), "end": moodle.lms.courses[0].end.date()}
    forewarn("import", "course", write_course(tmp_path / "c", course, roster="learner,name,section\n6,Ada,B\n"))
    moodle.launch("2", TEACHER)
    sync_due_rosters(settings, database)
    roster = load_roster_rows(database, "stat101")
    assert (roster["6"]["name"], roster["6"]["section"], ASSISTANT.id in roster) == ("Ada", "B", same_ids)
    assert not any(row["joined"] for row in roster.values())
    forewarn("platform", "sync", "--course", "stat101", fails=not same_ids)


@sqlite_only
def test_two_lms_courses_may_share_one_roster(synced_moodle, database, forewarn):
    synced_moodle.add_course("3", [TEACHER, *build_students(2, first=200)])
    forewarn("platform", "link", "moodle", "3", "--course", "moodle-2")
    assert "open it in that course" in forewarn("platform", "sync", "--course", "moodle-2", fails=True).stderr
    synced_moodle.launch("3", TEACHER)
    assert "8 students, 2 joined, 0 left" in forewarn("platform", "sync", "--course", "moodle-2").stdout


@sqlite_only
@pytest.mark.parametrize("is_undone", [False, True])
def test_a_sync_restores_the_join_dates_of_students_whom_a_file_removed(
    synced_moodle, forewarn, database, tmp_path, is_undone
):
    synced_moodle.lms.courses[0].people += build_students(1, first=200)
    forewarn("platform", "sync", "--course", "moodle-2")
    expected = {key: row["joined"] for key, row in load_roster_rows(database, "moodle-2").items()}
    (path := tmp_path / "roster.csv").write_text("learner\n100\n")
    forewarn("import", "roster", path, "--course", "moodle-2")
    forewarn("platform", "sync", "--course", "moodle-2")
    if is_undone:
        forewarn("import", "undo", 1)
    assert [key for key, joined in expected.items() if joined] == ["200"]
    assert {key: row["joined"] for key, row in load_roster_rows(database, "moodle-2").items()} == expected
