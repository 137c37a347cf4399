import csv
import io
import time
from contextlib import contextmanager

import pytest

from forewarn.db import database as databases
from forewarn.db.privacy.audit import AuditActor, insert_audit_entries
from forewarn.services.privacy import audit_writer
from tests.support.console import extract_table_rows
from tests.support.panel import get_relative_date
from tests.support.privacy import SUBJECT_KEY, SUBJECT_NAME

sqlite_only = pytest.mark.parametrize("backend", ["sqlite"], indirect=True)


def read_audit_log(forewarn, *options):
    """Return (action, what, course, learner) for each audit entry, oldest first."""
    rows = csv.DictReader(io.StringIO(forewarn("audit", "--csv", *options).stdout))
    return [(row["action"], row["what"], row["course"], row["learner"]) for row in rows][::-1]


def test_the_panel_is_logged(campus, forewarn, app):
    staff = campus.staff
    staff.get()
    staff.get()
    staff.get_student_page(SUBJECT_KEY).submit_form("Save", {"note": "Met"})
    staff.get_compose_page(SUBJECT_KEY, "ana").submit_form(
        "Record as sent by hand", {f"{campus.course_driver.get_learner_id('ana')}-include": None}
    )
    staff.get("students.csv")
    staff.get("settings").submit_form("Save")
    staff.get("students/999", status=404)
    app.extensions["audit"].flush()
    assert read_audit_log(forewarn, "--actor", "Ida") == [
        ("viewed", "lists: work", "stat101", ""),
        ("viewed", "student: page", "stat101", SUBJECT_KEY),
        ("changed", "note", "stat101", SUBJECT_KEY),
        *sorted(
            [("viewed", "contact: write", "stat101", key) for key in (SUBJECT_KEY, "ana")],
            key=lambda entry: campus.course_driver.get_learner_id(entry[3]),
        ),
        ("contacted", "by a message sent by hand", "stat101", SUBJECT_KEY),
        ("exported", "list of students", "stat101", ""),
        ("viewed", "preferences: own", "stat101", ""),
        ("changed", "saved their own preferences", "stat101", ""),
    ]
    assert (
        len(
            read_audit_log(
                forewarn, "--student", "ana", "--since", get_relative_date(0), "--until", get_relative_date(0)
            )
        )
        == 1
    )
    assert read_audit_log(forewarn, "--until", get_relative_date(-1)) == []


@sqlite_only
def test_the_console_and_the_commands_are_logged(campus, forewarn, console, app, tmp_path, monkeypatch):
    monkeypatch.setenv("SUDO_USER", "root-ray")
    console.post("/admin/sources/revoke", name="lms")
    console.post("/admin/sources/revoke", name="no such source")
    console.post(f"/admin/courses/{campus.get_stored_course().id}/score")
    console.submit_form(f"/admin/students/{campus.id}", "Stop contact")
    forewarn("status")
    forewarn("export", "risks", "--course", "stat101")
    forewarn("backup", tmp_path / "backup.zip")
    forewarn("model", "pause", "training")
    forewarn("course", "remove", "nothing", fails=True)
    app.extensions["audit"].flush()
    assert read_audit_log(forewarn, "--actor", "root-ray") == [
        ("exported", "export risks", "stat101", ""),
        ("exported", "backup", "", ""),
        ("changed", "model pause training", "", ""),
    ]
    assert read_audit_log(forewarn, "--actor", "ada@example.edu", "--action", "changed") == [
        ("changed", "revoked the credentials of the source lms", "", ""),
        ("changed", "queued scoring", "stat101", ""),
        ("changed", "now not to be contacted", "", SUBJECT_KEY),
    ]
    assert len(extract_table_rows(console.get(f"/admin/audit?student={campus.id}"))) == 2


def test_the_audit_page_paginates_and_tolerates_invalid_filters(console, database):
    with database.begin_write() as connection:
        insert_audit_entries(
            connection,
            [entry for _ in range(60) for entry in AuditActor("panel", "7", "<b>Al").build_entries("viewed", "class")],
        )
    assert len(extract_table_rows(console.get("/admin/audit?actor=7"))) == 50
    assert "<b>Al" in extract_table_rows(console.get("/admin/audit?actor=7&page=2"))[9]
    invalid_query = f"student={10**30}&student=x&since=soon&until=9999-12-31&page={10**30}&actor=%25&endpoint=x"
    assert "No entries" in console.get_page_text(f"/admin/audit?{invalid_query}")


@sqlite_only
def test_viewing_neither_waits_for_a_writer_nor_loses_its_entry(campus, forewarn, app, monkeypatch, caplog):
    campus.staff.get()
    monkeypatch.setattr(databases, "DATABASE_TIMEOUT_SECONDS", 0.05)
    with campus.database.begin_write():
        assert SUBJECT_NAME in campus.staff.get_student_page(SUBJECT_KEY).text
        app.extensions["audit"].flush()
    assert "entries waiting" in caplog.text
    monkeypatch.undo()
    app.extensions["audit"].flush()
    with campus.database.begin_read() as connection:
        assert connection.exec_driver_sql("SELECT count(*) FROM audit_log WHERE what = 'student: page'").scalar() == 1


@sqlite_only
def test_on_a_full_disk_pages_open_and_nothing_is_exported(campus, forewarn, monkeypatch, tmp_path):
    @contextmanager
    def raise_disk_full(_):
        raise databases.DatabaseUnavailableError("The disk is full.")
        yield

    monkeypatch.setattr(audit_writer, "FLUSH_DELAY_SECONDS", 0.01)
    campus.staff.get()
    with monkeypatch.context() as patch:
        patch.setattr(databases.Database, "begin_write", raise_disk_full)
        campus.staff.get_student_page(SUBJECT_KEY)
        campus.staff.get("students.csv", status=503)
        assert forewarn("export", "risks", "--course", "stat101", fails=True).stdout == ""
        assert "wait on disk" in forewarn("backup", tmp_path / "backup.zip").stderr
    for _ in range(600):  # the audit writer retries in the background
        if entries := read_audit_log(forewarn, "--student", SUBJECT_KEY):
            break
        time.sleep(0.05)
    assert entries == [("viewed", "student: page", "stat101", SUBJECT_KEY)]
