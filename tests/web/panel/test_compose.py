import pytest

from tests.support.panel import CourseDriver

RECORD_BUTTON = "Record as sent by hand"


@pytest.mark.parametrize("field", ["subject", "body"])
@pytest.mark.parametrize("placeholder", ["{grade}", "{}", "{first name}", "{{name}}", "{ name }", "{missing_work}"])
def test_unknown_and_empty_placeholders_are_named_and_rejected(room, field, placeholder):
    room.save_nightly_run()
    staff, changes = room.open_staff_session(), {f"{room.get_learner_id('ben')}-{field}": f"Hi {placeholder} {{x}}"}
    page = staff.get_compose_page("ben").submit_form(RECORD_BUTTON, changes, 422)
    assert page.select_texts(".error") == [f"Forewarn cannot fill in {placeholder}, {{x}}."]
    assert "Nothing yet" in staff.get_student_page("ben").text


def test_a_template_is_rejected_for_a_student_with_no_value_for_its_placeholder(room):
    room.save_nightly_run()
    staff = room.open_staff_session()
    staff.get("settings/templates", topic="general").submit_form("Save", {"body": "Please send {missing_work}."})
    page = staff.get_compose_page("ben")
    assert page.soup.select_one("[data-mailto]")["href"] == "mailto:ben@uni.example?"
    assert "cannot fill in {missing_work}" in page.submit_form(RECORD_BUTTON, status=422).text
    staff.get_compose_page("ana").submit_form(RECORD_BUTTON)
    assert staff.get_student_page("ana").select_texts(".typed") == ["Please send Quiz 1."]


def test_typed_placeholders_are_filled_in_and_other_braces_are_kept(app):
    room = CourseDriver(app, title="Sets {x}")
    staff, changes = room.open_staff_session(), {f"{room.get_learner_id('ben')}-body": "{name}: {1, 2} in {course}"}
    staff.get_compose_page("ben").submit_form(RECORD_BUTTON, changes)
    assert staff.get_student_page("ben").select_texts(".typed") == ["Ben Okafor: {1, 2} in Sets {x}"]


def test_changing_the_template_keeps_edited_drafts_until_it_is_repeated(room):
    ana_id, ben_id = room.get_learner_id("ana"), room.get_learner_id("ben")
    changes = {"topic": "behind", f"{ana_id}-body": "My own words", f"{ben_id}-include": None}
    page = room.open_staff_session().get_compose_page("ana", "ben").submit_form("Use this template", changes)
    assert page.select_texts("textarea")[0] == "My own words"
    assert "a lot of material" in page.select_texts("textarea")[1]
    assert "were kept" in page.select_texts("[role=alert]")[0]
    page = page.submit_form("Use this template")
    assert all("a lot of material" in text for text in page.select_texts("textarea"))
    assert not page.select_texts("[role=alert]")
    assert [field["name"] for field in page.soup.select("[checked]")] == [f"{ana_id}-include"]


def test_recording_a_draft_again_replaces_its_text(room):
    staff, body = room.open_staff_session(), f"{room.get_learner_id('ana')}-body"
    page = staff.get_compose_page("ana")
    for text in ("First", "Second", "First", "Third"):
        page.submit_form(RECORD_BUTTON, {body: text})
        assert staff.get_student_page("ana").select_texts(".typed") == [text]
