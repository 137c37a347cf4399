"""Chromium, with third-party cookies blocked, and the LMS and Forewarn on different sites."""

import re
from urllib.parse import urljoin

import pytest
from playwright.sync_api import expect
from werkzeug.datastructures import Headers

from forewarn.services.lti.registration import create_invitation
from forewarn.settings import load_settings
from tests.support.lms import STUDENT, TEACHER, run_lms, sqlite_only

pytestmark = sqlite_only

PANEL_URL_PATTERN = re.compile("/panel/")


@pytest.fixture
def context(browser):
    with browser.new_context() as context:
        context.set_default_timeout(30_000)
        yield context


def strip_cookies(app, only_in_frames=True):
    """Simulate a browser that rejects all cookies, including Partitioned ones."""
    wrapped_app = app.wsgi_app

    def serve_without_cookies(environ, start_response):
        def start_filtered_response(status, headers, *exc_info):
            headers = Headers(headers)
            if not only_in_frames or environ.get("HTTP_SEC_FETCH_DEST") == "iframe":
                headers.remove("Set-Cookie")
            return start_response(status, list(headers), *exc_info)

        return wrapped_app(environ, start_filtered_response)

    app.wsgi_app = serve_without_cookies


def open_tool_frame(context, site, course_id="2", person=TEACHER):
    page = context.new_page()
    page.goto(site.get_course_page_url(course_id, person))
    return page.frame("tool")


def assert_contains_text(frame, text):
    expect(frame.locator("body")).to_contain_text(text, timeout=30_000)


def test_two_courses_work_in_two_tabs(context, moodle):
    moodle.add_course("3", [TEACHER], title="Reading Poetry")
    frames = {
        "Statistics 101": open_tool_frame(context, moodle),
        "Reading Poetry": open_tool_frame(context, moodle, "3"),
    }
    for frame in frames.values():
        frame.wait_for_url(PANEL_URL_PATTERN)
    for title, frame in frames.items():
        frame.goto(frame.url)
        assert title in frame.content()
    assert all(cookie.get("partitionKey") for cookie in context.cookies()), "third-party cookies were not blocked"


def test_copied_url_returns_403_but_full_window_button_works(context, moodle):
    frame = open_tool_frame(context, moodle)
    frame.wait_for_url(PANEL_URL_PATTERN)
    assert context.new_page().goto(frame.url).status == 403
    with context.expect_page() as new_tab:
        frame.get_by_role("button", name="Full window").click()
    assert_contains_text(new_tab.value, "Statistics 101")


def test_a_student_sees_the_notice(context, moodle):
    assert_contains_text(open_tool_frame(context, moodle, person=STUDENT), "What it collects")


def test_canvas_frame_is_resized(context, canvas):
    frame = open_tool_frame(context, canvas)
    frame.wait_for_url(PANEL_URL_PATTERN)
    frame.evaluate("document.body.style.height = '1234px'")
    expect(frame.page.locator("iframe[name=tool]")).to_have_css("height", "1234px", timeout=30_000)


def test_new_tab_fallback_works_without_frame_cookies_and_its_url_is_not_transferable(app, browser, context, site):
    strip_cookies(app)
    frame = open_tool_frame(context, site)
    with context.expect_page() as new_tab:
        frame.get_by_role("button", name="Open in a new tab").click()
    new_tab.value.wait_for_url(PANEL_URL_PATTERN)
    assert "Statistics 101" in new_tab.value.content()
    with browser.new_context() as other_context:
        for path in ("", "students", "students.csv"):
            assert other_context.new_page().goto(urljoin(new_tab.value.url, path)).status == 403


def test_error_is_shown_when_all_cookies_are_blocked(app, context, site):
    strip_cookies(app, only_in_frames=False)
    frame = open_tool_frame(context, site)
    with context.expect_page() as new_tab:
        frame.get_by_role("button", name="Open in a new tab").click()
    assert_contains_text(new_tab.value, "blocks all cookies")


def test_registration_runs_in_lms_frame_and_posts_close_message(app, context, database, monkeypatch):
    with run_lms(app, register=False) as site:
        site.add_course("2", [TEACHER])
        monkeypatch.setenv("FOREWARN_PUBLIC_URL", site.lms.tool_url)
        invitation_url = create_invitation(load_settings(), database, "campus", "moodle", site.lms.url)
        frame = open_tool_frame(context, site)
        assert_contains_text(frame, "not fully set up")
        frame.page.evaluate("addEventListener('message', (event) => { window.heard = event.data.subject })")
        frame.goto(f"{invitation_url}?{site.build_registration_query()}")
        frame.get_by_role("button", name="Continue").click()
        frame.page.wait_for_function("window.heard === 'org.imsglobal.lti.close'")
        frame.page.reload()
        frame.page.frame("tool").wait_for_url(PANEL_URL_PATTERN)
