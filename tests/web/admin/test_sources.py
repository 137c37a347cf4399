import pytest

from forewarn.services.jobs import maintenance
from tests.support.console import extract_main_text, extract_table_rows, parse_html
from tests.support.courses import LMS_URL
from tests.support.jobs import run_job_by_name
from tests.support.lms import sqlite_only
from tests.support.statements import build_basic_auth_header, build_statement

SOURCES_PATH, SET_ASIDE_PATH = "/admin/sources", "/admin/sources/set-aside"


def extract_auth_header(page):
    endpoint, *credentials = (element.text for element in parse_html(page).select(".copyable code"))
    assert endpoint == "http://localhost/xapi"
    return build_basic_auth_header(":".join(credentials))


def post_statement(client, headers):
    return client.post("/xapi/statements", json=[build_statement()], headers=headers).status_code


def test_credentials_are_shown_once_and_work_until_revoked(console, client):
    page = console.submit_form(SOURCES_PATH, "Add", name="Moodle")
    headers = extract_auth_header(page)
    assert post_statement(client, headers) == 200
    assert parse_html(page).select(".copyable code")[2].text not in console.get(SOURCES_PATH).text
    assert console.submit_form(SOURCES_PATH, "Add", name="Moodle").status_code == 422

    console.submit_form(SOURCES_PATH, "Revoke Moodle")
    assert post_statement(client, headers) == 401
    assert (
        post_statement(client, extract_auth_header(console.submit_form(SOURCES_PATH, "Make credentials Moodle"))) == 200
    )


@sqlite_only
def test_source_with_invalid_site_restriction_is_not_created(console):
    page = console.submit_form(SOURCES_PATH, "Add", name="Moodle", sites="lms.example")
    assert "not a site's address" in extract_main_text(page)
    assert not parse_html(page).select(".copyable")
    assert not extract_table_rows(page)


def test_statements_set_aside_by_site_restriction_are_retried_by_a_job(console, receiver, settings, database):
    console.submit_form(SOURCES_PATH, "Limit lms", sites="https://other.example")
    receiver.post_statements(build_statement(), build_statement(actor={"name": "Nobody"}))
    assert len(extract_table_rows(console.get(SET_ASIDE_PATH))) == 2
    console.submit_form(SOURCES_PATH, "Limit lms", sites=LMS_URL)

    run_job_by_name("set-aside retry", settings, database)
    assert "Under way" in extract_main_text(console.submit_form(SET_ASIDE_PATH, "Retry"))
    assert receiver.get_statement_counts() == (0, 2)
    run_job_by_name("set-aside retry", settings, database)
    assert receiver.get_statement_counts() == (1, 1)
    assert "Statements now stored: 1." in console.get_page_text(SET_ASIDE_PATH)


@sqlite_only
def test_interrupted_reprocessing_restarts_and_failure_is_reported(console, receiver, settings, database, monkeypatch):
    def build_failing_job(error):
        def raise_error(*_):
            raise error

        return raise_error

    receiver.post_statements(build_statement())
    console.submit_form(SET_ASIDE_PATH, "Read again")
    with monkeypatch.context() as patch:
        patch.setattr(maintenance, "reprocess_statements", build_failing_job(KeyboardInterrupt()))
        with pytest.raises(KeyboardInterrupt):
            run_job_by_name("re-reading", settings, database)
    run_job_by_name("re-reading", settings, database)
    assert "Statements read again: 1." in console.get_page_text(SET_ASIDE_PATH)

    console.submit_form(SET_ASIDE_PATH, "Read again")
    monkeypatch.setattr(maintenance, "reprocess_statements", build_failing_job(ValueError("Ada's answer")))
    run_job_by_name("re-reading", settings, database)
    assert "ValueError: see the server's log" in console.get_page_text(SET_ASIDE_PATH)
