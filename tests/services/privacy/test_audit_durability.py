import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import click
import pytest
import requests

from forewarn.cli.audit_rules import find_command_action
from forewarn.cli.main import main
from forewarn.db.privacy.audit import AuditActor
from forewarn.services.privacy import audit_spool
from forewarn.web.admin.audit_rules import ADMIN_AUDIT_RULES
from forewarn.web.panel.audit import PANEL_AUDIT_RULES
from tests.services.privacy.test_audit import read_audit_log
from tests.support.console import PASSWORD, submit_form
from tests.support.lms import STUDENT, TEACHER, sqlite_only
from tests.support.privacy import SUBJECT_KEY
from tests.support.serve import run_forewarn_server
from tests.support.servers import wait_until

INTERRUPTED = " (interrupted: it may not have taken effect)"


def iter_commands(command, path=()):
    if isinstance(command, click.Group):
        for name in command.list_commands(None):
            yield from iter_commands(command.get_command(None, name), (*path, name))
    else:
        yield " ".join(path), command


@sqlite_only
def test_every_route_that_accepts_a_post_has_an_audit_rule(app):
    endpoints = {rule.endpoint for rule in app.url_map.iter_rules() if rule.methods - {"GET", "HEAD", "OPTIONS"}}
    audited_endpoints = {endpoint for endpoint in endpoints if re.match(r"admin\.|panel\.", endpoint)}
    assert audited_endpoints - {*ADMIN_AUDIT_RULES, *PANEL_AUDIT_RULES} == set()


def test_every_command_has_an_audit_rule():
    commands = {name: dict.fromkeys(option.name for option in command.params) for name, command in iter_commands(main)}
    assert [name for name in commands if find_command_action(name, commands[name]) == "requested"] == []


@sqlite_only
def test_a_route_without_a_rule_claims_no_outcome(console, forewarn, monkeypatch):
    monkeypatch.delitem(ADMIN_AUDIT_RULES, "admin.models.pause")
    console.post("/admin/models/training/pause", resume="1")
    assert read_audit_log(forewarn, "--action", "requested") == [("requested", "models: pause", "", "")]


@sqlite_only
def test_entries_name_the_action_and_its_object(campus, console, forewarn, tmp_path):
    course_url = f"/admin/courses/{campus.get_stored_course().id}"
    console.post("/admin/models/training/pause")
    console.post("/admin/models/training/pause", resume="1")
    console.post("/admin/admins", name="bo@example.edu")
    console.post("/admin/admins", name="bo@example.edu", reset="1")
    console.post(f"{course_url}/people", action="link", home="https://x.example", name="zq", learner="ana")
    console.post(f"{course_url}/people", action="staff", learner=SUBJECT_KEY)
    (roster_file := tmp_path / "roster.csv").write_text("learner\nana\n")
    with roster_file.open("rb") as file:
        preview = console.post(f"{course_url}/upload/", kind="roster", file=file)
    console.post(preview.request.path)
    forewarn("import", "roster", roster_file, "--course", "stat101", "--dry-run")
    entries = read_audit_log(forewarn, "--actor", "ada@example.edu", "--action", "changed")
    assert [(what, learner) for _, what, _, learner in entries if "account" not in what] == [
        ("paused training", ""),
        ("resumed training", ""),
        ("added the admin bo@example.edu", ""),
        ("reset the admin bo@example.edu", ""),
        ("marked a member of the roster as staff", SUBJECT_KEY),
    ]
    previews = read_audit_log(forewarn, "--action", "previewed")
    assert [what for _, what, _, _ in previews] == ["a new upload", "an upload", "an upload", "import roster"]


def test_console_sign_ins_are_logged_without_unknown_names(app, console, forewarn):
    client = app.test_client()
    for name, password in (("Ada@example.edu", "wrong"), (PASSWORD, "wrong"), ("ada@example.edu", PASSWORD)):
        submit_form(client, "/admin/sign-in", "Sign in", name=name, password=password)
    console.post("/admin/sign-out")
    assert [entry[:2] for entry in read_audit_log(forewarn, "--actor", "ada@example.edu") if entry[0] != "viewed"] == [
        ("signed-in", "the console, after setting a password by link"),
        ("sign-in-failed", "the console: wrong name or password"),
        ("signed-in", "the console"),
        ("signed-out", "the console"),
    ]
    assert len(read_audit_log(forewarn, "--action", "sign-in-failed")) == 2
    assert PASSWORD not in forewarn("audit").stdout


@sqlite_only
def test_a_staff_launch_is_logged_and_a_students_is_not(moodle, forewarn):
    moodle.launch("2", TEACHER)
    moodle.launch("2", STUDENT)
    ((_, what, course_key, _),) = read_audit_log(forewarn, "--action", "signed-in")
    assert (what.startswith("launch as "), course_key) == (True, "moodle-2")


@sqlite_only
def test_a_killed_server_loses_no_entry(console, database, forewarn, settings, tmp_path):
    cookies = {"forewarn-admin": console.client.get_cookie("forewarn-admin").value}
    with run_forewarn_server(tmp_path, FOREWARN_WEB_WORKERS="1") as server, database.begin_write():
        assert requests.get(f"{server.url}/admin/calendars", cookies=cookies, timeout=8).ok
        with pytest.raises(requests.ReadTimeout):  # it waits for the write lock
            requests.post(
                f"{server.url}/admin/models/training/pause", {"csrf": console.csrf}, cookies=cookies, timeout=2
            )
        wait_until(lambda: any(b"paused" in path.read_bytes() for path in audit_spool.list_spool_files(settings)))
        server.kill()
    wait_until(lambda: read_audit_log(forewarn, "--action", "requested"))
    assert read_audit_log(forewarn, "--actor", "ada@example.edu")[-2:] == [
        ("viewed", "calendars: listing", "", ""),
        ("requested", f"paused training{INTERRUPTED}", "", ""),
    ]


@sqlite_only
def test_a_killed_command_is_logged(database, forewarn, settings):
    command = [sys.executable, "-m", "forewarn", "model", "pause", "training"]
    with database.begin_write(), subprocess.Popen(command) as process:
        wait_until(lambda: any(path.read_bytes() for path in audit_spool.list_spool_files(settings)))
        os.kill(process.pid, signal.SIGKILL)
    assert read_audit_log(forewarn) == [("requested", f"model pause training{INTERRUPTED}", "", "")]


def test_an_interrupted_flush_stores_no_entry_twice(app, database, forewarn, settings, monkeypatch):
    app.extensions["audit"].close()
    app.extensions["audit"].add(AuditActor("panel", "7").build_entries("viewed", "class"))
    with monkeypatch.context() as patch:
        patch.setattr(Path, "unlink", lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            audit_spool.drain_spool(settings, database)
    assert read_audit_log(forewarn, "--actor", "7") == [("viewed", "class", "", "")]
    assert audit_spool.list_spool_files(settings) == []


@sqlite_only
def test_an_entry_that_waited_through_an_erasure_is_anonymized(campus, app, forewarn):
    app.extensions["audit"].close()
    campus.staff.get_student_page(SUBJECT_KEY)
    forewarn("student", "erase", SUBJECT_KEY, "--yes")
    assert ("viewed", "student: page (student erased)", "stat101", "") in read_audit_log(forewarn)
    assert campus.find_subject_tables() == set()


@sqlite_only
def test_console_pages_open_while_a_writer_holds_the_lock(campus, console):
    with campus.database.begin_write():
        for path in ("/admin/", "/admin/health", "/admin/audit", f"/admin/students/{campus.id}"):
            assert console.get(path).status_code == 200, path
