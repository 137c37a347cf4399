"""The site report and the upload of groups, in the console."""

import io

import pytest

from forewarn.db.admin.job_queue import SITE_REPORT_JOB
from forewarn.services.reporting import builder
from tests.support.console import ConsoleClient, extract_main_text
from tests.support.jobs import run_job_by_name
from tests.support.lms import sqlite_only
from tests.support.servers import serve_wsgi_app
from tests.support.site_report import DAY_COUNT, create_course, parse_report_csv, record_contacts, save_listing
from tests.web.admin.test_browser import assert_accessible, click_and_wait

LEARNERS = [f"s{index:03}" for index in range(200)]
GROUP_ROWS = [f"{learner},{'<b>é</b>' if index % 2 else 'even'}" for index, learner in enumerate(LEARNERS)]
GROUPS_FILE = "\n".join(["learner,parity", *GROUP_ROWS])


@pytest.fixture
def console(app, database):
    course = create_course(database, "bio1", LEARNERS, lambda key: range(DAY_COUNT * (key > "s050")), LEARNERS[20:110])
    save_listing(database, course, 14, LEARNERS, LEARNERS[:80])
    record_contacts(database, course, dict.fromkeys(LEARNERS[:80:3], 15.5))
    return ConsoleClient(app)


def upload_groups(console, content):
    return console.post("/admin/reports/groups", file=(io.BytesIO(content), "groups.csv"))


def test_upload_report_download_and_delete(console, app, settings, database, forewarn):
    preview = upload_groups(console, GROUPS_FILE.encode("windows-1252"))
    assert 'fill in "Text encoding" below' in extract_main_text(preview)
    preview = console.submit_form(preview, "Preview again", encoding="windows-1252")
    assert "parity <b>é</b>; even" in extract_main_text(preview)
    assert "No groups are stored" in console.get_page_text("/admin/reports/groups")
    assert "now stored: 200" in extract_main_text(console.submit_form(preview, "Import"))
    assert "no course to report on" in extract_main_text(console.submit_form("/admin/reports", "Make", keys="x"))
    assert "Under way" in extract_main_text(console.submit_form("/admin/reports", "Make a report"))
    assert console.get("/admin/reports/1.csv").status_code == 404
    run_job_by_name(SITE_REPORT_JOB, settings, database)
    console.submit_form("/admin/reports/groups", "Delete the groups")
    forewarn("retention", "set", "predictions", 30)
    forewarn("retention", "purge", "--yes")

    text = console.get_page_text("/admin/reports/1")
    assert "27 of those (34%) were contacted" in text
    assert "<b>é</b> 100 40% (31\u201350) 67% (52\u201379) 18% (10\u201330)" in text
    assert parse_report_csv(console.get("/admin/reports/1.csv").text)["reach/contacted_count"] == 27
    console.submit_form("/admin/reports", "Delete")
    assert console.get("/admin/reports/1").status_code == 404
    app.extensions["audit"].flush()
    audit_log = forewarn("audit", "--csv").stdout
    for entry in ("changed,imported an upload of demo", "viewed,reports: report", "exported,reports: download"):
        assert entry in audit_log


@sqlite_only
def test_a_failed_course_fails_the_report_and_is_named(console, settings, database, monkeypatch):
    monkeypatch.setattr(builder, "load_course_sample", lambda *_, **__: 1 / 0)
    console.submit_form("/admin/reports", "Make a report")
    run_job_by_name(SITE_REPORT_JOB, settings, database)
    assert "the course bio1 failed" in console.get_page_text("/admin/reports/1")


@sqlite_only
def test_pages_are_accessible_and_the_report_appears_by_itself(console, app, settings, database, browser, port):
    with serve_wsgi_app(app, port) as base_url, browser.new_context(base_url=base_url) as context:
        context.set_default_timeout(60_000)
        cookie = console.client.get_cookie("forewarn-admin")
        context.add_cookies([{"name": cookie.key, "value": cookie.value, "url": base_url}])
        page = context.new_page()
        page.goto("/admin/reports/groups")
        page.set_input_files("#file", {"name": "groups.csv", "mimeType": "text/csv", "buffer": GROUPS_FILE.encode()})
        for button in ("Preview", "Import"):
            click_and_wait(page, button)
            assert_accessible(page)
        page.goto("/admin/reports")
        click_and_wait(page, "Make a report")
        assert_accessible(page)
        run_job_by_name(SITE_REPORT_JOB, settings, database)
        page.get_by_role("button", name="Print").wait_for()
        assert page.get_by_role("img", name="Recall").is_visible()
        assert_accessible(page)
        click_and_wait(page, "All reports", "link")
        assert_accessible(page)
