from datetime import UTC, datetime

import pytest

from forewarn.db.courses.catalog import get_course_by_key
from forewarn.db.courses.records import load_records
from forewarn.files.folder import read_records
from tests.support.console import extract_form_data, extract_main_text, parse_html, read_course_settings
from tests.support.courses import LMS_URL, export_course_rows, write_course
from tests.support.lms import sqlite_only
from tests.support.statements import build_activity, build_score_result, build_statement, build_voiding_statement

ASSESSMENTS_PATH = "/admin/courses/1/assessments"
QUIZ, EXAM = f"{LMS_URL}/quiz/1", f"{LMS_URL}/quiz/2"
QUIZ_TYPE = "http://adlnet.gov/expapi/activities/assessment"
ASSESSMENTS_CSV = "assessment,title,due,weight,max\nessay,Essay,2027-03-01,33.333333333333336,20\n"
SCORES_CSV = "learner,assessment,submitted,score\n6,essay,2027-02-20,15\n"


def build_submission(item, title, raw=8, max_score=10):
    return build_statement(
        "completed", build_activity(item, QUIZ_TYPE, title), result=build_score_result(raw, max_score)
    )


def load_course_records(database, key="stat101"):
    with database.begin_read() as connection:
        return load_records(connection, get_course_by_key(connection, key))


def load_counted_assessments(database, key="stat101"):
    return {row.pop("assessment"): row for row in load_course_records(database, key).assessments.to_dicts()}


@pytest.fixture
def course(receiver):
    receiver.add_course(assessments=ASSESSMENTS_CSV, scores=SCORES_CSV)
    voided = build_submission(f"{LMS_URL}/quiz/voided", "Voided")
    receiver.post_statements(
        build_submission(QUIZ, "Quiz 1"),
        build_statement(target=build_activity(EXAM, QUIZ_TYPE, "Exam")),
        build_statement(),
    )
    receiver.post_statements(voided, build_voiding_statement(voided))


@pytest.mark.usefixtures("course")
def test_page_lists_counted_assessments_and_saves_only_changed_fields(console, database, forewarn):
    form_data = extract_form_data(parse_html(console.get(ASSESSMENTS_PATH)).select_one("form.assessments"))
    assert (
        [form_data[f"rows-{n}-key"][0] for n in (0, 1)] == list(load_counted_assessments(database)) == ["essay", QUIZ]
    )
    assert "rows-2-key" not in form_data
    assert (form_data["rows-0-due"], form_data["rows-1-max"]) == (["2027-03-01T23:59"], ["10"])
    console.submit_form(ASSESSMENTS_PATH, "Save")
    assert "adjustments" not in read_course_settings(forewarn)

    console.submit_form(
        ASSESSMENTS_PATH, "Save", **{"rows-1-due": "2027-04-01T17:00", "rows-1-optional": "y", "rows-1-max": "20"}
    )
    quiz = load_counted_assessments(database)[QUIZ]
    assert (quiz["due"], quiz["optional"]) == (datetime(2027, 4, 1, 16, tzinfo=UTC), True)
    assert load_course_records(database).scores.filter(assessment=QUIZ)["score"].to_list() == [16]  # still 80%
    assert [adjustment["assessment"] for adjustment in read_course_settings(forewarn)["adjustments"]] == [QUIZ]
    console.submit_form(ASSESSMENTS_PATH, "Undo changes Quiz 1")
    assert "adjustments" not in read_course_settings(forewarn)


@sqlite_only
@pytest.mark.usefixtures("course")
def test_adjustment_survives_reimport_and_other_fields_update(database, forewarn, receiver):
    forewarn("course", "adjust", "stat101", "essay", "--weight", "0")
    overrides = {"adjustments": read_course_settings(forewarn)["adjustments"]}
    receiver.add_course(overrides, assessments=ASSESSMENTS_CSV.replace("2027-03-01", "2027-03-08"))
    essay = load_counted_assessments(database)["essay"]
    assert (essay["weight"], essay["due"].day) == (0, 8)


@sqlite_only
@pytest.mark.usefixtures("course")
def test_uncounted_assessment_is_excluded_but_still_exported(console, database, forewarn, tmp_path):
    console.submit_form(ASSESSMENTS_PATH, "Save", **{"rows-0-counted": None})
    forewarn("course", "adjust", "stat101", QUIZ, "--due", "2027-04-01")
    assert (
        list(load_counted_assessments(database))
        == load_course_records(database).scores["assessment"].to_list()
        == [QUIZ]
    )
    assert "not counted" in forewarn("course", "assessments", "stat101").stdout

    before = read_course_settings(forewarn)
    assert len(export_course_rows(forewarn, tmp_path / "out")["scores"]) == 2
    assert read_records(tmp_path / "out").assessments.equals(load_course_records(database).assessments)
    forewarn("import", "course", tmp_path / "out")
    assert read_course_settings(forewarn) == before
    forewarn("course", "adjust", "stat101", "essay", "--counted")
    assert load_course_records(database).scores.height == 2


@pytest.mark.usefixtures("course")
def test_future_assessment_can_be_added_and_set_as_target(console, database, forewarn):
    assert parse_html(console.get(ASSESSMENTS_PATH)).select_one("#suggested option")["value"] == EXAM
    console.submit_form(ASSESSMENTS_PATH, "Add", **{"new-key": EXAM, "new-due": "2027-05-01T09:00"})
    assert load_counted_assessments(database)[EXAM]["title"] == "Exam"
    assert "which mark" in extract_main_text(console.submit_form("/admin/courses/1/settings", "Save", aim=EXAM))
    console.submit_form("/admin/courses/1/settings", "Save", aim=EXAM, aim_mark="60")
    assert read_course_settings(forewarn)["target"] == {"assessment": EXAM, "mark": 60}

    assert "change the target first" in extract_main_text(console.submit_form(ASSESSMENTS_PATH, "Remove Exam"))
    assert "change the target" in forewarn("course", "adjust", "stat101", EXAM, "--not-counted", fails=True).stderr
    forewarn("course", "set", "stat101", "--target", "")
    console.submit_form(ASSESSMENTS_PATH, "Remove Exam")
    assert EXAM not in load_counted_assessments(database)


@sqlite_only
@pytest.mark.usefixtures("course")
def test_invalid_fields_and_unknown_keys_are_rejected(console, forewarn):
    for invalid_fields in (
        {"rows-0-max": "0"},
        {"rows-0-weight": "-1"},
        {"rows-0-weight": "inf"},
        {"rows-0-due": "0001-01-01T00:00"},
    ):
        assert (
            console.submit_form(ASSESSMENTS_PATH, "Save", **{"rows-1-optional": "y"} | invalid_fields).status_code
            == 422
        )
    assert "--add" in forewarn("course", "adjust", "stat101", "esay", "--optional", fails=True).stderr
    forewarn("course", "adjust", "stat101", "essay", "--weight", "nan", fails=True)
    assert "adjustments" not in read_course_settings(forewarn)


@sqlite_only
def test_assessment_list_is_edited_per_page(console, database, receiver):
    receiver.add_course(assessments="assessment\n" + "".join(f"p{number:03}\n" for number in range(120)))
    console.submit_form(f"{ASSESSMENTS_PATH}?page=3", "Save", **{"rows-19-counted": None})
    assert sorted(load_counted_assessments(database)) == [f"p{number:03}" for number in range(119)]


AUTUMN_SETTINGS = {
    "key": "autumn",
    "start": "2027-09-07",
    "end": "2027-12-17",
    "activities": [f"{LMS_URL}/course/view.php?id=9"],
}


@pytest.mark.usefixtures("course")
def test_copied_adjustments_match_assessments_by_title(console, database, forewarn, tmp_path):
    forewarn("course", "adjust", "stat101", QUIZ, "--optional", "--weight", "3", "--due", "2027-02-12T17:00")
    forewarn("course", "set", "stat101", "--pass-mark", "55", "--target", QUIZ, "--mark", "60", "--break", "2027-03-17")
    assessments_csv = "assessment,title,weight\nnew-quiz,Quiz 1,1\nessay-2,Essay draft,\n"
    forewarn("import", "course", write_course(tmp_path / "autumn", AUTUMN_SETTINGS, assessments=assessments_csv))

    page = console.submit_form(console.get_course_url("autumn") + "/settings", "Copy", source="stat101")
    assert "no match in this course yet: 1" in extract_main_text(page)  # titles must match exactly
    copied = read_course_settings(forewarn, "autumn")
    assert (copied["series"], copied["pass_mark"], copied["target"]["assessment"]) == ("stat101", 55, "new-quiz")
    assert (copied["start"], copied["activities"], copied.get("breaks")) == (
        AUTUMN_SETTINGS["start"],
        AUTUMN_SETTINGS["activities"],
        None,
    )
    quiz = load_counted_assessments(database, "autumn")["new-quiz"]
    expected_due_with_dst = datetime(2027, 9, 17, 16, tzinfo=UTC)
    assert (quiz["optional"], quiz["weight"], quiz["due"]) == (True, 3, expected_due_with_dst)
    assert set(load_counted_assessments(database, "autumn")) == {"essay-2", "new-quiz"}
    assert "unchanged" in forewarn("course", "set", "autumn", "--copy-from", "stat101").stderr


@sqlite_only
@pytest.mark.usefixtures("course")
def test_new_course_copies_imported_assessments_but_not_activity_iris(database, forewarn):
    forewarn("course", "add", "autumn", "--copy-from", "stat101", "--start", "2027-09-06", "--end", "2027-12-17")
    ((key, essay),) = load_counted_assessments(database, "autumn").items()
    assert (key, essay["title"], essay["max"], essay["due"].date().isoformat()) == ("essay", "Essay", 20, "2027-10-04")
    assert read_course_settings(forewarn, "autumn")["timezone"] == "Europe/Dublin"
