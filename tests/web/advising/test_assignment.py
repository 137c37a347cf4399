"""Caseload files, on the command line and in the console."""

import io

import pytest

from forewarn.db.advising import caseloads
from forewarn.db.advising.advisors import list_advisors
from tests.support.advising import ADVISOR_REALM, AdvisorClient
from tests.support.console import extract_main_text
from tests.support.lms import sqlite_only
from tests.support.panel import CourseDriver, build_roster

HEADER = "student,advisor_lms_id,advisor_name,advisor_email\n"
FIRST_FILE = HEADER + "ana,71,Ines,ines@staff.example\nBEN@uni.example,71,,\nchi,72,Omar,\nana,71,,\n"


@pytest.fixture
def client(room):
    return AdvisorClient(room)


@pytest.fixture
def import_file(forewarn, tmp_path, client):
    def run_import(text, *options, fails=False):
        (path := tmp_path / "caseloads.csv").write_text(text, encoding="utf-8")
        return forewarn("advisor", "import", path, *options, fails=fails).output

    return run_import


def list_first_names(client):
    return sorted(name.split()[0] for name in client.get("students").names)


def test_a_file_replaces_or_adds_and_an_undo_restores(import_file, client, forewarn):
    import_file(FIRST_FILE, "--dry-run")
    client.get(status=403)
    for _ in range(2):  # the repetition adds nothing to undo
        import_file(FIRST_FILE)
    assert list_first_names(client) == ["Ana", "Ben"]
    import_file("Student ID;Advisor email\ndev;INES@staff.example\n", "--add")
    assert list_first_names(client) == ["Ana", "Ben", "Dev"]
    import_file(HEADER + "eve,71,,\n")
    assert list_first_names(client) == ["Eve"]
    assert list_first_names(AdvisorClient(client.course_driver, "72")) == []
    for expected_names in (["Ana", "Ben", "Dev"], ["Ana", "Ben"], []):
        forewarn("advisor", "undo")
        assert list_first_names(client) == expected_names
    forewarn("advisor", "undo", fails=True)


def test_unmatched_rows_are_named_and_a_students_id_gets_no_caseload(import_file, app, database):
    moodle_course = CourseDriver(app, "bio101", account_homes=(ADVISOR_REALM,))
    moodle_course.update_datasets(roster=build_roster({"1042": "Zoe Kim"}))
    rows = "zed,71,,\n,71,,\nana,,,\nana,,,who@staff.example\nana,E-17,,\nana,1042,,\nana,71,,omar@staff.example\n"
    output = import_file(FIRST_FILE + rows)
    assert [line.split(":")[1].strip() for line in output.splitlines() if line.startswith("Row ")] == [
        "no student matches 'zed'.",
        "the student is empty.",
        "the advisor is empty.",
        "no advisor matches 'who@staff.example'",
        "'E-17' is not an LMS user id",
        "LMS user 1042 is a student",
        "the advisor 71 has the address ines@staff.example, not 'omar@staff.example'.",
    ]
    assert [advisor.user_id for advisor in database.run_read(list_advisors)] == ["71", "72"]


@sqlite_only
def test_a_failed_import_changes_nothing(import_file, client, database, monkeypatch):
    import_file(FIRST_FILE)
    assert "no header row" in import_file("name,grade\nana,3\n", fails=True)
    assert "No row of caseloads.csv matches" in import_file(HEADER + "zed,73,,\n", fails=True)

    def fail_insert(*_arguments):
        raise OSError(28, "No space left on device", "forewarn.db")

    monkeypatch.setattr(caseloads, "insert_rows", fail_insert)
    import_file(HEADER + "eve,73,,\n", fails=True)
    assert (list_first_names(client), len(database.run_read(list_advisors))) == (["Ana", "Ben"], 2)


@sqlite_only
def test_the_console_previews_saves_undoes_and_assigns_groups(console, client, forewarn):
    file = (io.BytesIO((FIRST_FILE + "zed,71,,\n").encode()), "autumn.csv")
    preview = console.submit_form("/admin/advisors/upload", "Preview", file=file)
    assert "Row 6: no student matches 'zed'." in extract_main_text(preview)
    client.get(status=403)
    console.submit_form(preview, "Save these caseloads")
    assert list_first_names(client) == ["Ana", "Ben"]
    assert "changed since the preview" in extract_main_text(console.submit_form(preview, "Save these caseloads"))
    console.submit_form("/admin/advisors/upload", "Undo")
    assert "Its groups: A, B." in extract_main_text(console.submit_form("/admin/advisors", "Assign", group="b"))
    console.submit_form("/admin/advisors", "Assign", group="B")
    assert list_first_names(client) == ["Ben", "Dev"]
    console.submit_form("/admin/advisors", "Unassign")
    assert list_first_names(client) == []
    console.submit_form("/admin/advisors", "Remove")
    client.get(status=403)
    client.course_driver.app.extensions["audit"].flush()
    audit_text = forewarn("audit").output
    for change in ("saved caseloads from the file autumn.csv", "assigned the group 'B'", "removed the advisor 71"):
        assert change in audit_text
