"""The setup flow in Chromium, then every other console page, each checked with axe-core."""

import re
from datetime import date

import pytest
import requests
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from forewarn.db.admin.health import HEALTH_CHECK_JOB
from forewarn.db.admin.jobs import hold_job_lease
from forewarn.db.scoring.models import ModelSummary, save_model_version
from forewarn.services.scoring.job import score_due_courses
from forewarn.services.sync.gradebook_sites import pull_due_gradebooks
from tests.support.console import PASSWORD, RUNNING_COURSE_SETTINGS, format_days_ago
from tests.support.lms import STUDENT, TEACHER, Person, run_lms, sqlite_only
from tests.support.lms_api import DAY, NOW, ApiDriver, serve_api
from tests.support.servers import serve_wsgi_app
from tests.support.statements import COURSE_TYPE, build_account, build_activity, build_score_result, build_statement

pytestmark = sqlite_only
STUDENTS = [STUDENT, Person("7", "Ben Okri"), Person("8", "Cy Twombly")]
REMAINING_PATHS = (
    "health health/activities courses courses/new courses/bulk calendars calendars/1 courses/1 courses/1/settings "
    "courses/1/assessments courses/1/links courses/1/people platforms/by-hand platforms/key platforms/named/campus "
    "sources sources/set-aside models jobs admins password courses/99"
)


@pytest.fixture
def page(port, browser, app):
    browser_errors = []
    with serve_wsgi_app(app, port) as base_url, browser.new_context(base_url=base_url) as context:
        context.set_default_timeout(60_000)
        page = context.new_page()
        page.on("pageerror", browser_errors.append)
        page.on("console", lambda message: "Content Security" in message.text and browser_errors.append(message.text))
        yield page
    assert not browser_errors


def assert_accessible(page):
    """Assert that axe-core finds no violations and that the page fits a 360 px viewport."""
    page.wait_for_load_state()
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    violations = Axe().run(page).response["violations"]
    assert not [(page.url, violation["id"], violation["nodes"][0]["html"]) for violation in violations]
    page.set_viewport_size({"width": 360, "height": 640})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360, page.url
    page.set_viewport_size({"width": 1280, "height": 720})


def click_and_wait(page, name, role="button"):
    with page.expect_navigation():
        page.get_by_role(role, name=name).first.click()


def fill_fields(page, fields):
    for label, text in fields.items():
        page.get_by_label(label, exact=True).fill(text)


def get_next_setup_step(page):
    page.goto("/admin/?route=xapi")
    return page.locator(".steps .next h2").inner_text()


def build_term_statements(site):
    def build_learner_statement(name, days_ago, target, verb="experienced", parent=None, **overrides):
        context = {"contextActivities": {"parent": [build_activity(parent or site.get_course_iri("2"), COURSE_TYPE)]}}
        return build_statement(
            verb,
            target,
            actor=build_account(name, site.lms.url),
            timestamp=format_days_ago(days_ago),
            context=context,
            **overrides,
        )

    notes, quiz = (
        build_activity(f"{site.lms.url}/notes", name="Notes"),
        build_activity(f"{site.lms.url}/quiz", name="Quiz 1"),
    )
    return [
        *(build_learner_statement(name, days_ago, notes) for name in "67" for days_ago in range(1, 29)),
        build_learner_statement("6", 9, quiz, "completed", result=build_score_result(8, 10)),
        build_learner_statement("55", 1, notes),
        build_learner_statement(
            "6", 1, build_activity(f"{site.lms.url}/poem", name="Sonnet 18"), parent=site.get_course_iri("3")
        ),
        build_statement(actor={"name": "Nobody"}),
    ]


def test_setup_flow_from_empty_install_to_first_panel(page, port, app, settings, database, forewarn, tmp_path):
    page.goto("/admin/")
    assert_accessible(page)
    page.goto(forewarn("admin", "add", "ada@example.edu").stdout.strip())
    assert_accessible(page)
    fill_fields(page, {"New password": PASSWORD, "The same again": PASSWORD})
    click_and_wait(page, "Save and sign in")
    assert_accessible(page)

    with run_lms(app, tool_url=settings.public_url, register=False) as site:
        site.add_course("2", [TEACHER, *STUDENTS])
        click_and_wait(page, "With xAPI", "link")
        click_and_wait(page, "Invite an LMS", "link")
        assert_accessible(page)
        fill_fields(page, {"Its address": site.lms.url, "Short name": "campus"})
        click_and_wait(page, "Make the invitation")
        assert_accessible(page)
        page.goto(f"{page.locator('.copyable code').inner_text()}?{site.build_registration_query()}")

        assert get_next_setup_step(page).startswith("Send it students' activity")
        click_and_wait(page, "Add a source", "link")
        fill_fields(page, {"Name": "Moodle"})
        click_and_wait(page, "Add, and show")
        assert_accessible(page)
        endpoint, *credentials = page.locator(".copyable code").all_inner_texts()
        requests.post(
            f"{endpoint}/statements", json=build_term_statements(site), auth=tuple(credentials)
        ).raise_for_status()

        assert get_next_setup_step(page).startswith("Open Forewarn from a course")
        page.goto(site.get_course_page_url("2", TEACHER))
        page.frame("tool").wait_for_url(re.compile("/panel/"))
        forewarn("platform", "sync", "--course", "campus-2")

        assert get_next_setup_step(page).startswith("Confirm the course's dates")
        click_and_wait(page, "Check the settings", "link")
        assert_accessible(page)
        page.get_by_label("Time zone").select_option("UTC")
        click_and_wait(page, "Confirm and save")

        assert get_next_setup_step(page).startswith("Get the first warnings")
        with hold_job_lease(database, HEALTH_CHECK_JOB):
            score_due_courses(settings, database)
        page.reload()
        expect(page.get_by_role("heading", level=1)).to_have_text("Forewarn is set up")
        page.goto(site.get_course_page_url("2", TEACHER))
        expect(page.frame_locator("[name=tool]").get_by_role("link", name="Cy Twombly").first).to_be_visible(
            timeout=60_000
        )

    check_remaining_pages(page, database, forewarn, tmp_path)


@pytest.mark.parametrize("kind", ["moodle", "canvas"])
def test_token_route_from_empty_install_to_warnings(page, settings, database, forewarn, kind):
    page.goto(forewarn("admin", "add", "ada@example.edu").stdout.strip())
    fill_fields(page, {"New password": PASSWORD, "The same again": PASSWORD})
    click_and_wait(page, "Save and sign in")
    click_and_wait(page, "Connect an LMS", "link")
    with serve_api(ApiDriver(kind, STUDENTS)) as driver:
        driver.course.start, driver.course.end = NOW - 30 * DAY, NOW + 60 * DAY
        page.get_by_label("LMS").select_option(kind)
        fill_fields(page, {"Its address": driver.lms.url})
        assert_accessible(page)
        click_and_wait(page, "Show the steps")
        assert_accessible(page)
        fill_fields(page, {"Token": driver.lms.api_token})
        click_and_wait(page, "Test and save")
        page.get_by_label("All accounts" if driver.lms.is_canvas else "All categories").check()
        click_and_wait(page, "Preview")
        assert_accessible(page)
        click_and_wait(page, "Follow these courses")
        pull_due_gradebooks(settings, database)
        score_due_courses(settings, database)
        expect(page.get_by_text("1 of 1 running courses have warnings")).to_be_visible(timeout=60_000)  # no reload
        assert_accessible(page)


def check_remaining_pages(page, database, forewarn, directory):
    forewarn(
        "course", "calendar", "add", "Spring", *(f"--{name}={value}" for name, value in RUNNING_COURSE_SETTINGS.items())
    )
    with database.begin_write() as connection:
        summary = ModelSummary("history", ("campus-2",), 1200, 0.81, 0.5, 0.78, 0.55)
        save_model_version(connection, "performance", date(2026, 3, 1), "digest", "{}", "No worse.", summary)
    (directory / "courses.csv").write_text("key,title,calendar\npoetry,Reading Poetry,Spring\n")
    page.goto("/admin/courses/bulk")
    page.get_by_label("CSV, XLSX or ODS file").set_input_files(directory / "courses.csv")
    click_and_wait(page, "Preview")
    assert_accessible(page)
    click_and_wait(page, "Save these courses")
    for path in REMAINING_PATHS.split():
        page.goto(f"/admin/{path}")
        assert_accessible(page)

    page.goto("/admin/sources")
    page.once("dialog", lambda dialog: dialog.dismiss())
    page.get_by_role("button", name="Revoke").click()
    page.reload()
    expect(page.get_by_role("button", name="Revoke")).to_be_visible()
