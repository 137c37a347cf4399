"""The clipboard, stale pages and unsaved edits in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.services.outreach.test_follow_up import submit_correction
from tests.support.panel import get_relative_date
from tests.web.panel import test_browser

pytestmark = pytest.mark.parametrize("backend", ["sqlite"], indirect=True)

page = test_browser.page

ORIGINAL_CLIPBOARD = "earlier clipboard text"


@pytest.fixture
def staff(room):
    room.save_nightly_run(ana="high")
    return room.open_staff_session()


@pytest.fixture
def compose_page(room, staff, page):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(f"{staff.home}write?student={room.get_learner_id('ben')}")
    page.evaluate("text => navigator.clipboard.writeText(text)", ORIGINAL_CLIPBOARD)
    return page


def copy_message(page, text, expected_status):
    """Returns the clipboard's text afterwards."""
    page.get_by_label("Message").fill(text)
    page.get_by_role("button", name="Copy").click()
    expect(page.get_by_role("status")).to_contain_text(expected_status)
    return page.evaluate("navigator.clipboard.readText()")


def test_only_accepted_messages_are_copied_and_the_history_has_the_last(staff, compose_page):
    assert copy_message(compose_page, "You are at risk.", "Leave out “at risk”") == ORIGINAL_CLIPBOARD
    assert copy_message(compose_page, "Send {missing_work}", "cannot fill in {missing_work}") == ORIGINAL_CLIPBOARD
    assert "Nothing yet" in staff.get_student_page("ben").text
    assert copy_message(compose_page, "First", "Recorded as a contact") == "First"
    assert copy_message(compose_page, "Second, {name}", "Recorded as a contact") == "Second, Ben Okafor"
    assert copy_message(compose_page, "High risk", "Leave out") == "Second, Ben Okafor"
    assert staff.get_student_page("ben").select_texts(".typed") == ["Second, Ben Okafor"]


def test_copy_reports_changes_made_after_the_page_was_opened(room, compose_page):
    colleague = room.open_staff_session("tom")
    colleague.get_compose_page("ben").submit_form("Record as sent by hand")
    assert copy_message(compose_page, "First", "Tom already contacted") == ORIGINAL_CLIPBOARD
    assert copy_message(compose_page, "First", "Recorded as a contact") == "First"
    submit_correction(colleague, "ben", "no_contact")
    assert copy_message(compose_page, "Second", "asked not to be contacted") == "First"


def test_the_mail_app_opens_only_for_an_accepted_message(compose_page):
    compose_page.evaluate("""() => {
        window.openedUrls = [];
        addEventListener("click", event => {
            if (!event.defaultPrevented) openedUrls.push(event.target.href);
            event.preventDefault();
        });
    }""")
    for text, expected_status in (("You are at risk", "Leave out"), ("Hello", "Recorded as a contact")):
        compose_page.get_by_label("Message").fill(text)
        compose_page.get_by_role("link", name="Open in my mail app").click()
        expect(compose_page.get_by_role("status")).to_contain_text(expected_status)
    assert [url.rpartition("=")[2] for url in compose_page.evaluate("openedUrls")] == ["Hello"]


def test_changing_the_template_keeps_an_edit_but_replaces_an_unedited_draft(compose_page):
    compose_page.get_by_label("Template").select_option("behind")
    compose_page.get_by_role("button", name="Use this template").click()
    expect(compose_page.get_by_label("Subject")).to_have_value("Catching up in Statistics")
    compose_page.get_by_label("Message").fill("My own words")
    compose_page.get_by_role("button", name="Use this template").click()
    expect(compose_page.get_by_role("alert")).to_contain_text("were kept")
    expect(compose_page.get_by_label("Message")).to_have_value("My own words")


def test_a_stale_student_page_keeps_the_colleagues_values_and_warns_of_unsaved_edits(room, staff, page):
    colleague, due = room.open_staff_session("tom"), str(get_relative_date(3))
    page.goto(f"{staff.home}students/{room.get_learner_id('ana')}")
    colleague.get_student_page("ana").submit_form("Save", {"due": due})
    page.locator("#note").fill("My note")
    page.get_by_text("Snooze or correct").click()
    page.get_by_role("button", name="Take off the work list").click()
    expect(page.get_by_role("alert")).to_contain_text("discards your unsaved edits")
    assert not test_browser.list_axe_violations(page)
    page.get_by_role("button", name="Save").click()  # the open correction form has no edits
    expect(page.locator(".history .typed")).to_have_text("My note")
    expect(page.get_by_label("Owner")).to_have_value("tom")
    expect(page.get_by_label("Follow-up date")).to_have_value(due)
    page.locator("#note").fill("Discarded")
    page.get_by_text("Snooze or correct").click()
    for _ in range(2):
        page.get_by_role("button", name="Take off the work list").click()
    expect(page.locator(".heading .badge")).to_have_text("Snoozed")


def test_a_stale_assessments_page_keeps_the_colleagues_tick_and_undo_keeps_other_edits(room, staff, page):
    page.goto(f"{staff.home}settings/course/assessments")
    room.open_staff_session("tom").get("settings/course/assessments").submit_form("Save", {"rows-0-optional": "y"})
    page.get_by_label("Weight: Quiz 2").fill("2")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_label("Optional: Quiz 1")).to_be_checked()
    page.get_by_label("Weight: Quiz 2").fill("5")
    page.get_by_role("button", name="Undo changes Quiz 1").click()
    expect(page.get_by_label("Optional: Quiz 1")).not_to_be_checked()
    expect(page.get_by_label("Weight: Quiz 2")).to_have_value("5")


def test_an_edited_draft_is_queued_as_mail(smtp, room, staff, page):
    page.goto(f"{staff.home}write?student={room.get_learner_id('ana')}")
    page.get_by_label("Message").fill("My own words")
    page.get_by_role("button", name="Send the ticked messages").click()
    expect(page.get_by_role("status")).to_contain_text("on their way")
    assert staff.get_student_page("ana").select_texts(".typed") == ["My own words"]
