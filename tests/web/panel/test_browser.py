import re
from urllib.parse import unquote

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support.panel import STUDENT_NAMES, add_session_cookie, populate_course
from tests.support.servers import serve_wsgi_app

# Browser behavior does not depend on the database backend.
pytestmark = pytest.mark.parametrize("backend", ["sqlite"], indirect=True)

MOODLE_VIEWPORT, PHONE_VIEWPORT = {"width": 885, "height": 478}, {"width": 360, "height": 640}


@pytest.fixture
def page(browser, app):
    browser_errors = []
    with serve_wsgi_app(app) as base_url, browser.new_context(base_url=base_url, viewport=MOODLE_VIEWPORT) as context:
        add_session_cookie(context, base_url)
        page = context.new_page()
        page.on("pageerror", browser_errors.append)
        page.on("console", lambda message: "Content Security" in message.text and browser_errors.append(message.text))
        yield page
    assert not browser_errors


def list_axe_violations(page):
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    violations = Axe().run(page).response["violations"]
    return [(violation["id"], [node["html"] for node in violation["nodes"][:2]]) for violation in violations]


def focus_with_tab(page, target):
    for _ in range(60):
        page.keyboard.press("Tab")
        if target.evaluate("each => each === document.activeElement"):
            return
    pytest.fail("target did not receive focus after 60 Tab presses.")


@pytest.mark.parametrize(
    ("viewport", "locale"), [(MOODLE_VIEWPORT, "en"), (PHONE_VIEWPORT, "es")], ids=["frame", "phone"]
)
def test_every_page_passes_axe_and_fits_the_viewport_width(room, page, viewport, locale):
    paths, staff = populate_course(room), room.open_staff_session(locale=locale)
    page.set_viewport_size(viewport)
    violations_by_path = {}
    for path in paths:
        page.goto(staff.home + path)
        violations_by_path[path] = list_axe_violations(page)
        if page.evaluate("document.documentElement.scrollWidth") > viewport["width"]:
            violations_by_path[path].append("scrolls sideways")
        if page.locator("section:has(.chart):not(:has(table))").count():
            violations_by_path[path].append("a chart has no table")
    assert not {path: violations for path, violations in violations_by_path.items() if violations}


def test_the_frame_shows_several_students_without_scrolling(room, page):
    room.save_nightly_run(**dict.fromkeys(STUDENT_NAMES, "high"))
    page.goto(room.open_staff_session().home)
    expect(page.get_by_role("link", name=STUDENT_NAMES["eve"])).to_be_in_viewport(ratio=1)


def test_contact_workflow_is_keyboard_accessible(room, page):
    room.save_nightly_run(ana="high", ben="medium")
    page.goto(room.open_staff_session().home)
    focus_with_tab(page, page.get_by_label("Choose all"))
    page.keyboard.press("Space")
    focus_with_tab(page, page.get_by_role("button", name="Write to chosen students"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Write to 2 students")).to_be_visible()
    focus_with_tab(page, page.get_by_label("Subject").first)
    page.keyboard.press("Enter")  # must not send
    focus_with_tab(page, page.get_by_label("Message").first)
    page.keyboard.type("You are at risk. ")
    focus_with_tab(page, page.get_by_role("button", name="Record as sent by hand"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Nothing was sent")
    assert not list_axe_violations(page)
    focus_with_tab(page, page.get_by_label("Message").first)
    page.keyboard.press("Control+A")
    page.keyboard.type("How are you?")
    focus_with_tab(page, page.get_by_role("button", name="Record as sent by hand"))
    page.keyboard.press("Enter")
    expect(page.get_by_text("Done this week: 2 of 15")).to_be_visible()


def test_copying_or_opening_a_message_records_it_once_with_its_edits(room, page):
    staff = room.open_staff_session()
    page.goto(f"{staff.home}write?student={room.get_learner_id('ana')}&student={room.get_learner_id('ben')}")
    ana_draft, ben_draft = page.locator(".draft").all()
    ana_draft.get_by_label("Message").fill("Copied words")
    for _ in range(2):
        ana_draft.get_by_role("button", name="Copy").click()
        expect(ana_draft.get_by_role("status")).to_have_text("Recorded as a contact.")
    assert "Nothing yet" in staff.get_student_page("ben").text
    ben_draft.get_by_label("Message").clear()
    ben_draft.get_by_label("Message").press("Control+V")
    page.evaluate("addEventListener('click', event => event.preventDefault())")  # blocks the mailto: link
    ben_draft.get_by_role("link").click()
    expect(ben_draft.get_by_role("status")).to_have_text("Recorded as a contact.")
    assert unquote(ben_draft.get_by_role("link").get_attribute("href")).endswith("&body=Copied words")
    assert (
        staff.get_student_page("ana").select_texts(".typed")
        == staff.get_student_page("ben").select_texts(".typed")
        == ["Copied words"]
    )


@pytest.mark.parametrize("paper_size", ["A4", "Letter"])
def test_the_summary_prints_on_one_page_without_the_notes(room, page, paper_size):
    populate_course(room)
    staff = room.open_staff_session()
    for _ in range(8):
        staff.get_student_page("ana").submit_form("Save", {"state": "met", "note": "A private remark"})
    page.goto(f"{staff.home}students/{room.get_learner_id('ana')}/summary")
    assert "private remark" not in page.content()
    assert len(re.findall(rb"/Type /Page\b", page.pdf(format=paper_size))) == 1


def test_printed_page_omits_the_session_token(room, page):
    staff = room.open_staff_session()
    page.goto(f"{staff.home}students")
    page.evaluate("addEventListener('beforeprint', () => window.printedAddress = location.href)")
    assert staff.token.encode() not in page.pdf()
    assert staff.token not in page.evaluate("printedAddress")
    page.get_by_role("link", name=STUDENT_NAMES["ana"]).click()
    expect(page.get_by_role("heading", name=STUDENT_NAMES["ana"])).to_be_visible()
