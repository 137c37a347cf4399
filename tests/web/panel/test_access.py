import pytest

from tests.support.panel import STUDENT_NAMES, CourseDriver, build_roster

ANA, BEN, CHI, DEV, EVE = STUDENT_NAMES.values()


def test_every_panel_route_requires_a_session(app, room):
    rules = [rule for rule in app.url_map.iter_rules() if rule.endpoint.startswith("panel.")]
    assert len(rules) >= 11
    for rule in rules:
        path = rule.build(dict.fromkeys(rule.arguments, 1) | {"token": "expired"})[1]
        for method in rule.methods - {"OPTIONS"}:
            assert app.test_client().open(path, method=method).status_code == 403, path


@pytest.mark.parametrize("limited_by", ["the LMS", "the instructor"])
def test_assistant_access_is_limited_to_their_sections(room, limited_by):
    room.save_nightly_run(**dict.fromkeys(STUDENT_NAMES, "high"))
    assistant = room.open_staff_session("tom", role="assistant", sections=("A",) if limited_by == "the LMS" else None)
    assistant.get()
    if limited_by == "the instructor":
        room.open_staff_session().get("settings/team").submit_form("Save", {"section": "A"})
    for path in ("", "students", "class", "students.csv", "students?section=B", "students.csv?reason=hard_worker"):
        text = assistant.get(path).response.text
        assert BEN not in text
        assert DEV not in text
    assert assistant.get("students").names == [ANA, CHI, EVE]
    ben_id = room.get_learner_id("ben")
    for path in (
        f"students/{ben_id}",
        f"students/{ben_id}/summary",
        f"write?student={room.get_learner_id('ana')}&student={ben_id}",
    ):
        assistant.get(path, status=404)
    for path in (f"students/{ben_id}", "students/chosen", "write"):
        form = {"student": ben_id, "action": "resolve", "once": "1"}
        assert assistant.client.post(assistant.home + path, data=form).status_code == 404
    assert "Tom" not in room.open_staff_session().get_student_page("ben").select_texts("#owner option")


def test_instructor_cannot_widen_the_lms_section_restriction(room):
    assistant = room.open_staff_session("tom", role="assistant", sections=("A",))
    assistant.get()
    room.open_staff_session().get("settings/team").submit_form("Save", {"section": ["A", "B"]})
    assert assistant.get("students").names == [ANA, CHI, EVE]


def test_zero_or_multiple_sections_are_supported(room):
    room.update_datasets(roster=build_roster(section=["A | B", "B", None, "C", "A"]))
    assert room.open_staff_session("tom", role="assistant", sections=("B",)).get("students").names == [ANA, BEN]
    assert room.open_staff_session().get("students", section="A").names == [ANA, EVE]
    assert "no students in your sections" in room.open_staff_session("uma", role="assistant", sections=()).get().text


def test_assistant_gets_403_on_team_and_templates(room):
    assistant = room.open_staff_session("tom", role="assistant")
    for path in ("settings/team", "settings/templates"):
        assistant.get(path, status=403)
        assert assistant.client.post(assistant.home + path, data={"assistant": "tom"}).status_code == 403


def test_students_and_notes_are_isolated_per_course(app, room):
    other_course = CourseDriver(app, "art")
    other_course.update_datasets(roster=build_roster({"ana": ANA, "zed": "Zed"}))
    other_course.open_staff_session().get_student_page("ana").submit_form("Save", {"note": "About her drawing"})
    assert "About her drawing" not in room.open_staff_session().get_student_page("ana").text
    room.open_staff_session().get_student_page("zed", status=404)
    room.open_staff_session().get(f"students/{10**30}", status=404)
