"""The student's own page, and the panel's referral and help elements, in Chromium."""

from playwright.sync_api import expect

from tests.support.advising import AdvisingScenario
from tests.support.lms import sqlite_only
from tests.support.own_page import open_student_client
from tests.web.panel import test_browser
from tests.web.panel.test_browser import PHONE_VIEWPORT, focus_with_tab, list_axe_violations

pytestmark = sqlite_only
page = test_browser.page


def test_a_request_for_help_and_a_referral_are_accessible_on_a_phone(app, page):
    def assert_accessible():
        assert list_axe_violations(page) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE_VIEWPORT["width"]

    advising = AdvisingScenario(app)
    advising.save_nightly_runs(ana="hhh", ben="mll")
    room = advising.statistics
    advising.biology.open_staff_session().get_student_page("ana").submit_form("Save", {"state": "met"})
    room.open_staff_session().get_student_page("ana").submit_form("Refer", {"referral-note": "Please call her."})
    staff = room.open_staff_session(locale="es")
    page.set_viewport_size(PHONE_VIEWPORT)

    page.goto(open_student_client(room, "ana", "es").home)
    assert_accessible()
    focus_with_tab(page, page.locator("#help button"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_be_visible()
    for path in ("", f"students/{room.get_learner_id('ana')}"):
        page.goto(staff.home + path)
        assert_accessible()
