"""The console's preview of a difference, its list of imports, and its undo."""

import io

import pytest

from forewarn.web.admin import uploads
from tests.support.console import ConsoleClient, extract_main_text, extract_table_rows, parse_html
from tests.support.lms import sqlite_only

UPLOAD_PATH = "/admin/courses/1/upload/"
OUTCOMES = b"learner,outcome\na,pass\nb,fail\n"


@pytest.fixture
def console(app, course):
    course.create_test_course(roster="learner\na\nb\n")
    return ConsoleClient(app)


def upload_file(console, kind, content, name="export.csv"):
    return console.post(UPLOAD_PATH, kind=kind, file=(io.BytesIO(content), name))


@sqlite_only
def test_an_import_is_listed_and_undone(console, course):
    page = upload_file(console, "outcomes", OUTCOMES, "final.csv")
    assert ("Outcomes: 2 added." in extract_main_text(page), parse_html(page).select("[role=alert]")) == (True, [])
    page = console.submit_form(page, "Import")
    assert extract_table_rows(page)[0] == (
        "final.csv Import 2, outcomes just now ada@example.edu Outcomes: 2 added. Undo import 2"
    )
    page = console.get(parse_html(page).select_one("tbody form")["action"])
    assert "Deletes 2 outcomes." in parse_html(page).select_one("[role=alert]").text
    assert len(course.export_datasets()["outcomes"]) == 2
    console.submit_form(page, "Undo this import")
    assert course.export_datasets()["outcomes"] == []
    assert "Undone By ada@example.edu" in console.get_page_text("/admin/imports?course=stat101")
    assert "undone already" in extract_main_text(console.submit_form(page, "Undo this import"))


@sqlite_only
def test_a_deletion_that_the_preview_did_not_show_needs_another_confirmation(console, course):
    console.submit_form(upload_file(console, "outcomes", OUTCOMES), "Import")
    page = console.submit_form(upload_file(console, "outcomes", b"learner,outcome\nb,pass\n"), "Import", replace="y")
    assert "This import takes data away. Deletes 1 outcome." in extract_main_text(page)
    assert len(course.export_datasets()["outcomes"]) == 2
    console.submit_form(page, "Import")
    assert course.export_dataset_rows("outcomes", "learner", "outcome") == [("b", "pass")]


@sqlite_only
def test_the_encoding_error_names_the_field_that_fixes_it(console, course):
    page = upload_file(console, "roster", "learner,name\na,Zoë\nb,Bo\n".encode("windows-1252"))
    assert 'fill in "Text encoding" below' in extract_main_text(page)
    console.submit_form(console.submit_form(page, "Check again", encoding="windows-1252"), "Import")
    assert course.export_dataset_rows("roster", "name") == [("Zoë",), ("Bo",)]


@sqlite_only
def test_a_bulk_upload_is_decoded_and_listed(console):
    file = (io.BytesIO("key,title\nstat101,Café\n".encode("windows-1252")), "courses.csv")
    console.submit_form(console.post("/admin/courses/bulk", file=file, encoding="windows-1252"), "Save these courses")
    assert extract_table_rows(console.get("/admin/imports"))[0].endswith(
        "Courses: 0 added, 1 changed. Cannot be undone"
    )
    assert "Café" in console.get_page_text(UPLOAD_PATH)


@sqlite_only
def test_a_file_with_too_many_rows_is_referred_to_the_command(console, monkeypatch):
    monkeypatch.setattr(uploads, "MAX_UPLOAD_ROW_COUNT", 1)
    assert "export.csv has over 1 rows" in extract_main_text(upload_file(console, "outcomes", OUTCOMES))


@sqlite_only
def test_dates_with_a_two_digit_year_first_are_read_once_that_is_chosen(console, course):
    page = upload_file(console, "roster", b"learner,joined\na,27/02/13\nb,\n")
    assert "--dates" not in extract_main_text(page)
    console.submit_form(console.submit_form(page, "Check again", order="year-first"), "Import")
    assert course.export_dataset_rows("roster", "joined")[0] == ("2027-02-13T00:00:00+00:00",)
