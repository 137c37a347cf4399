from forewarn.common.staff import Viewer
from tests.support.console import RUNNING_COURSE_SETTINGS, extract_main_text, read_course_settings, submit_form
from tests.support.courses import write_course
from tests.support.lms import sqlite_only
from tests.support.panel import open_client_session

ASSESSMENTS_CSV = "assessment,title\nexam,Exam\n"


def open_settings_session(client, database, **viewer_fields):
    token = open_client_session(client, database, Viewer(**{"course_id": 1, "key": "ida"} | viewer_fields))
    return f"/panel/{token}/settings/course"


def test_instructor_can_change_settings_but_not_links(client, database, forewarn, receiver):
    receiver.add_course(
        RUNNING_COURSE_SETTINGS | {"unconfirmed": ["start", "timezone"], "series": "stats"}, assessments=ASSESSMENTS_CSV
    )
    before, path = read_course_settings(forewarn), open_settings_session(client, database)
    links = dict.fromkeys(("activities", "account_homes", "series", "key", "copy_from"), "https://other.example")
    saved_response = submit_form(client, path, "Confirm and save", pass_mark="50", aim="exam", aim_mark="45", **links)
    assert "Saved" in extract_main_text(saved_response)
    del before["unconfirmed"]
    assert read_course_settings(forewarn) == before | {"pass_mark": 50, "target": {"assessment": "exam", "mark": 45}}

    error_response = submit_form(client, f"{path}/assessments", "Save", **{"rows-0-counted": None})
    assert (error_response.status_code, "aimed at that assessment" in extract_main_text(error_response)) == (422, True)
    submit_form(client, f"{path}/assessments", "Save", **{"rows-0-optional": "y"})
    assert read_course_settings(forewarn)["adjustments"] == [{"assessment": "exam", "optional": True}]
    assert submit_form(client, path, "Save", end="2000-01-01").status_code == 422
    assert submit_form(client, path, "Save", title="a\nb").status_code == 422


@sqlite_only
def test_assistant_gets_403_on_course_settings(client, database, receiver):
    receiver.add_course()
    path = open_settings_session(client, database, role="assistant")
    responses = [client.get(path), client.get(f"{path}/assessments")]
    responses += [client.post(path + suffix) for suffix in ("", "/assessments", "/copy")]
    assert {response.status_code for response in responses} == {403}


@sqlite_only
def test_instructor_can_copy_only_from_the_same_series(client, database, forewarn, receiver, tmp_path):
    receiver.add_course()
    path = open_settings_session(client, database)
    for key, start, mark in (("older", "2025-02-01", 50), ("last", "2026-02-01", 55), ("other", "2026-09-01", 60)):
        past_settings = {
            "key": key,
            "start": start,
            "end": "2026-12-01",
            "pass_mark": mark,
            "series": "" if key == "other" else "s",
        }
        forewarn("import", "course", write_course(tmp_path / key, past_settings))
    assert client.post(f"{path}/copy", data={"source": "other"}).status_code == 404
    forewarn("course", "set", "stat101", "--series", "s")
    submit_form(client, path, "Copy")
    assert read_course_settings(forewarn)["pass_mark"] == 55
