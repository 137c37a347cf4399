"""Submitting a page that was opened before a colleague's change."""

import pytest

from tests.services.outreach.test_follow_up import submit_correction
from tests.support.panel import STUDENT_NAMES, build_roster, get_relative_date

ANA, BEN = STUDENT_NAMES["ana"], STUDENT_NAMES["ben"]
DUE = str(get_relative_date(3))
ASSESSMENTS_PATH = "settings/course/assessments"


@pytest.fixture
def staff(room):
    room.save_nightly_run(ana="high", ben="high")
    return room.open_staff_session()


@pytest.fixture
def colleague(room):
    colleague = room.open_staff_session("tom")
    colleague.get()
    return colleague


def get_owner_and_due(staff):
    soup = staff.get_student_page("ana").soup
    return soup.select_one("#owner [selected]")["value"], soup.find(id="due")["value"]


def list_optional_rows(page):
    return [field["name"] for field in page.soup.select("[name$=optional][checked]")]


@pytest.mark.parametrize("changes", [{"note": "Called"}, {"state": "met"}])
def test_untouched_follow_up_fields_keep_the_colleagues_values(staff, colleague, changes):
    stale_page = staff.get_student_page("ana")
    colleague.get_student_page("ana").submit_form("Save", {"due": DUE})
    stale_page.submit_form("Save", changes)
    assert get_owner_and_due(staff) == ("tom", DUE)


@pytest.mark.parametrize(
    ("button", "changes", "expected_due"),
    [
        ("Save", {"due": str(get_relative_date(9))}, str(get_relative_date(9))),
        ("Save", {"state": "resolved"}, ""),
        ("Take off the work list", {"correction-kind": "wrong_flag"}, ""),
    ],
)
def test_replacing_a_colleagues_date_takes_a_second_submission(staff, colleague, button, changes, expected_due):
    stale_page = staff.get_student_page("ana")
    colleague.get_student_page("ana").submit_form("Save", {"due": DUE})
    page = stale_page.submit_form(button, changes, 422)
    assert "Someone changed “Follow-up date”" in page.text
    assert get_owner_and_due(staff) == ("tom", DUE)
    page.submit_form(button)
    assert get_owner_and_due(staff) == ("tom", expected_due)


def test_a_message_and_a_bulk_action_keep_the_colleagues_values(room, staff, colleague):
    list_page, compose_page = staff.get(), staff.get_compose_page("ana")
    colleague.get_student_page("ana").submit_form("Save", {"due": DUE})
    page = list_page.submit_form("Mark as resolved", {"student": [room.get_learner_id(key) for key in ("ana", "ben")]})
    assert "Some cases were not resolved" in page.text
    assert staff.get("students?status=closed").names == [BEN]
    compose_page.submit_form("Record as sent by hand")
    assert get_owner_and_due(staff) == ("tom", DUE)


def test_undoing_a_snooze_keeps_a_later_request_not_to_be_contacted(staff, colleague):
    stale_page = submit_correction(staff, "ana", "snoozed")
    submit_correction(colleague, "ana", "no_contact")
    assert stale_page.submit_form("Undo").select_texts(".heading .badge") == ["Asked not to be contacted"]


@pytest.mark.parametrize("tracker", ["", "{", "[]", '{"due": {}, "other": 1}', "[" * 5000])
def test_a_malformed_tracker_is_not_a_server_error(staff, tracker):
    page = staff.get_student_page("ana")
    page.submit_form("Save", {"tracker": tracker, "due": DUE}, 422 if "other" in tracker else 200)


def test_untouched_assessment_fields_keep_the_colleagues_values(staff, colleague):
    stale_page = staff.get(ASSESSMENTS_PATH)
    colleague.get(ASSESSMENTS_PATH).submit_form("Save", {"rows-0-optional": "y", "rows-0-max": "40"})
    page = stale_page.submit_form("Save", {"rows-0-weight": "3"})
    assert list_optional_rows(page) == ["rows-0-optional"]
    assert [page.soup.find(id=f"rows-0-{name}")["value"] for name in ("weight", "max")] == ["3", "40"]
    assert "Someone changed “Out of”" in stale_page.submit_form("Save", {"rows-0-max": "50"}, 422).text


def test_undoing_one_assessment_saves_the_edits_to_the_others(staff):
    page = staff.get(ASSESSMENTS_PATH).submit_form("Save", {"rows-0-optional": "y"})
    assert list_optional_rows(page.submit_form("Undo changes Quiz 1", {"rows-1-max": "0"}, 422)) == ["rows-0-optional"]
    page = page.submit_form("Undo changes Quiz 1", {"rows-0-max": "0", "rows-1-optional": "y"})
    assert list_optional_rows(page) == ["rows-1-optional"]


def test_untouched_course_settings_keep_the_colleagues_values(staff, colleague):
    stale_page = staff.get("settings/course")
    changes = {"breaks-0-first": DUE, "pass_mark": "55", "aim": "q2", "aim_mark": "60"}
    colleague.get("settings/course").submit_form("Save", changes)
    page = stale_page.submit_form("Save", {"title": "Renamed"})
    assert page.soup.select_one("#aim [selected]")["value"] == changes.pop("aim")
    assert {name: page.soup.find(id=name)["value"] for name in (*changes, "title")} == changes | {"title": "Renamed"}


def test_an_untouched_template_field_keeps_the_colleagues_text(staff, colleague):
    stale_page = staff.get("settings/templates")
    colleague.get("settings/templates").submit_form("Save", {"body": "By Tom"})
    assert stale_page.submit_form("Save", {"subject": "By Ida"}).select_texts("textarea") == ["By Tom"]


@pytest.mark.parametrize("cause", ["instructor", "lms", "section change"])
def test_a_case_that_its_owner_cannot_see_is_unowned(room, staff, cause):
    assistant = room.open_staff_session("tom", role="assistant", sections=("A", "B"))
    for key in ("ana", "ben"):
        assistant.get_student_page(key).submit_form("Save", {"note": "Mine"})
    assert staff.get().names == []
    if cause == "instructor":
        staff.get("settings/team").submit_form("Save", {"section": "A"})
    elif cause == "lms":
        assistant = room.open_staff_session("tom", role="assistant", sections=("A",))
    else:
        room.update_datasets(roster=build_roster(section=["A", None, "A", "B", "A"]))
    assert assistant.get(owner="me").names == [ANA]
    assert staff.get().names == [BEN]
    assert "Tom" not in staff.get().select_texts(".students")[0]
