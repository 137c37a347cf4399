import io
from datetime import timedelta

import pytest

from forewarn.db.courses import gradebooks
from tests.support.console import ConsoleClient, extract_main_text
from tests.support.grade_services import TOKEN, FakeMoodle
from tests.support.gradebooks import SAMPLE_ROSTER, SAMPLE_SITE_URL, SAMPLES_DIRECTORY
from tests.support.jobs import run_job_by_name
from tests.support.servers import serve_wsgi_app

UPLOAD_PATH = "/admin/courses/1/upload/"


@pytest.fixture
def console(app, course):
    course.create_sample_course()
    return ConsoleClient(app)


def upload_file(console, kind, content, name="export.csv"):
    return console.post(UPLOAD_PATH, kind=kind, file=(io.BytesIO(content), name))


def count_pending_uploads(database):
    with database.begin_read() as connection:
        return connection.exec_driver_sql("SELECT count(*) FROM waiting_uploads").scalar()


def test_gradebook_is_previewed_and_imported_once_required_fields_are_set(console, course, database):
    page = upload_file(console, "gradebook", (SAMPLES_DIRECTORY / "gradebook.csv").read_bytes())
    assert "3 of 4 people matched" in extract_main_text(page)
    assert "Acctsusp@Example.invalid None not on the roster" in extract_main_text(page)
    fields = {"max:Assignment: Essay 1": "20", "skip": ["Midterm, paper", "Own", "Quiz: Quiz 1"]}
    page = console.submit_form(page, "Import", **fields)
    assert (page.status_code, course.export_score_rows()) == (422, [])
    page = console.submit_form(page, "Import", **{"due:Assignment: Essay 1": "2026-12-20"})
    assert "1 mark in 1 column" in extract_main_text(page)
    assert (course.export_score_rows("graded"), count_pending_uploads(database)) == (
        [("6", "Essay 1", "15/20", "2026-12-20T23:59")],
        0,
    )


def test_ambiguous_date_order_is_selected_in_the_preview(console, course):
    course.create_test_course(
        {"activities": [f"{SAMPLE_SITE_URL}/course/view.php?id=3"], "account_homes": [SAMPLE_SITE_URL]}
    )
    page = upload_file(console, "log", (SAMPLES_DIRECTORY / "log.csv").read_bytes(), "../my log.csv")
    assert "my log.csv, row 2, column Time" in extract_main_text(page)
    assert "choose the order of dates below" in extract_main_text(page)
    console.submit_form(console.submit_form(page, "Check again", order="day-first"), "Import")
    assert [row[0] for row in course.export_score_rows()] == ["6", "8"]


def test_upload_is_escaped_and_deleted_on_cancel_or_expiry(console, course, app, settings, database, monkeypatch):
    roster = b"learner,name\n9,<script>x</script>\n"
    page = upload_file(console, "roster", roster)
    assert "&lt;script&gt;" in page.text
    assert "sign-in" in app.test_client().get(page.request.path).location
    console.submit_form(page, "Cancel")
    assert console.get(page.request.path).status_code == 404
    monkeypatch.setattr(gradebooks, "UPLOAD_TTL", timedelta(0))
    assert upload_file(console, "roster", roster).status_code == 404
    run_job_by_name("gradebooks", settings, database)
    assert (count_pending_uploads(database), len(course.export_datasets()["roster"])) == (0, 3)


def test_gradebook_connection_is_added_pulled_and_removed(console, course, settings, database):
    with serve_wsgi_app(FakeMoodle().app) as site_url:
        links = {"activities": [f"{site_url}/course/view.php?id=2"], "account_homes": [site_url]}
        course.create_test_course(links | {"start": "2020-01-01", "end": "2020-05-01"}, roster=SAMPLE_ROSTER)
        page = console.post("/admin/connections/new", kind="moodle", address=site_url, token=TOKEN)
        assert TOKEN not in page.text
        page = console.submit_form(page, "Sync", course="stat101")
        run_job_by_name("gradebooks", settings, database)
    assert "5 marks in 4 assessments" in console.get_page_text(page.request.url)
    assert site_url not in extract_main_text(console.submit_form(page, "Remove"))
    assert sum(bool(state) for _, _, state in course.export_score_rows()) == 5
