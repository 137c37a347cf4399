"""Courses, risks and cases through HTTP."""

from datetime import UTC, datetime

import pytest
import sqlalchemy as sa

from forewarn.analytics.types import Reason
from forewarn.db.api.published_runs import load_published_runs
from forewarn.db.courses.catalog import add_staff_key, get_course_by_key
from forewarn.db.courses.categories import save_course_category
from forewarn.db.courses.lms_people import LmsStudent, replace_lms_students
from forewarn.db.privacy.audit import AuditFilter, find_audit_entries
from forewarn.db.tables.outreach import cases
from tests.support.advising import assign_advisor
from tests.support.api import ApiClient, get_error
from tests.support.lms import sqlite_only
from tests.support.panel import STUDENT_NAMES, CourseDriver, build_roster, get_relative_date, get_relative_noon

STUDENT_RESOURCES = ("risks", "level-changes", "cases")


@pytest.fixture
def api(app, forewarn):
    return ApiClient(app, forewarn)


def open_case(course_driver, key, note="Spoke after class"):
    page = course_driver.open_staff_session().get_student_page(key)
    page.submit_form("Save", {"state": "met", "note": note})


def list_enrolments(api, resource, **query):
    return [(item["course"], item["learner"]) for item in api.list_items(resource, **query)]


def test_a_risk_has_its_reasons_as_code_values_and_text(api, room):
    room.save_nightly_run(ana="high")
    with room.database.begin_write() as connection:
        course = get_course_by_key(connection, room.key)
        replace_lms_students(connection, course, {"ana": LmsStudent("7", "007", None, True)})
    (risk,) = api.list_items("risks", level="high")
    (reason,) = risk.pop("reasons")
    assert (reason["code"], reason["values"]) == ("silent", {"days": 12, "class_active": 1})
    assert reason["text"].startswith("No activity for 12")
    assert risk == {
        "course": "stat101",
        "learner": "ana",
        "student_number": "007",
        **dict.fromkeys(("level", "performance_level", "engagement_level"), "high"),
        **dict.fromkeys(("performance_risk", "engagement_risk"), 0.83),
        "engagement_score": 0.3,
        "basis": "prior",
        "is_contactable": True,
        "is_running": True,
        "as_of": str(get_relative_date(0)),
        "is_stale": False,
        "data_warnings": [],
    }


@sqlite_only
def test_students_without_a_prediction_are_unknown_and_staff_are_omitted(api, room):
    assert api.get_levels() == dict.fromkeys(STUDENT_NAMES, "unknown")
    room.save_nightly_run()
    room.update_datasets(roster=build_roster({"ana": "Ana", "ben": "Ben", "fay": "Fay"}))
    with room.database.begin_write() as connection:
        add_staff_key(connection, get_course_by_key(connection, room.key).id, "ben")
    assert api.get_levels() == {"ana": "low", "fay": "unknown"}
    assert api.list_items("risks", level="unknown")[0]["performance_risk"] is None


@sqlite_only
def test_a_data_warning_is_on_the_course_and_on_each_risk(api, room):
    room.save_nightly_run(warning=Reason("no_data"), ana="unknown")
    assert api.get_levels(level="unknown") == {"ana": "unknown"}
    items = api.list_items("courses") + api.list_items("risks")
    assert [item["data_warnings"][0]["code"] for item in items] == ["no_data"] * 6


@sqlite_only
@pytest.mark.parametrize(("day_offset", "expected_level"), [(-1, "low"), (-2, "unknown")])
def test_a_stale_run_keeps_its_flags_and_withholds_low(api, room, day_offset, expected_level):
    room.save_nightly_run(on=day_offset, ana="high")
    risks = {item["learner"]: item for item in api.list_items("risks")}
    assert risks["ana"]["level"] == "high"
    assert {risks["ben"][name] for name in ("level", "performance_level", "engagement_level")} == {expected_level}
    assert risks["ben"]["is_stale"] == api.list_items("courses")[0]["is_stale"] == (expected_level == "unknown")
    assert len(api.get_levels(level=expected_level)) == 4
    assert api.get_levels(level="low" if expected_level == "unknown" else "unknown") == {}


@sqlite_only
def test_a_stale_run_stays_stale_after_the_course_ends_but_a_replay_is_not_stale(app, api, room):
    room.save_nightly_run()
    with room.database.begin_read() as connection:
        course = get_course_by_key(connection, room.key)
        assert load_published_runs(connection, [course], get_relative_noon(90))[course.id].is_stale
    CourseDriver(app, "past", end=get_relative_date(-5)).save_nightly_run(on=-20)
    CourseDriver(app, "never scored", end=get_relative_date(-5))
    assert api.get_levels(course="past") == dict.fromkeys(STUDENT_NAMES, "low")
    assert api.get_levels(course="never scored") == {}


def test_paging_neither_skips_nor_repeats_while_courses_are_scored(app, api, room):
    courses = [room, CourseDriver(app, "bio101")]
    enrolments, query = [], {}
    for flagged_key in STUDENT_NAMES:
        for course in courses:
            course.save_nightly_run(**{flagged_key: "high"})
        page = api.get_page("risks", limit=2, **query)
        enrolments += [(item["course"], item["learner"]) for item in page["items"]]
        query = {"cursor": page["next_cursor"]}
    assert page["next_cursor"] is None
    assert sorted(enrolments) == [(key, learner) for key in ("bio101", "stat101") for learner in STUDENT_NAMES]
    assert [item["key"] for item in api.list_items("courses", limit=1)] == ["stat101", "bio101"]


def test_a_case_has_its_state_and_no_note(api, room):
    room.save_nightly_run(ana="high", ben="high")
    open_case(room, "ana", "Confidential diagnosis")
    (case,) = api.list_items("cases")
    assert datetime.fromisoformat(case.pop("contacted_at")) <= datetime.now(UTC)
    assert case == {
        "course": "stat101",
        "learner": "ana",
        "student_number": None,
        "state": "met",
        "status": "open",
        "follow_up_date": str(get_relative_date(7)),
        "is_contactable": True,
    }
    assert not any("Confidential" in api.get(resource).text for resource in STUDENT_RESOURCES)


@pytest.mark.parametrize("arguments", [("exclude", "ana"), ("erase", "ana", "--yes")])
def test_excluded_and_erased_students_never_appear(api, room, forewarn, arguments):
    room.save_nightly_run(on=-1, ana="medium")
    room.save_nightly_run(ana="high")
    for key in ("ana", "ben"):
        open_case(room, key)
    assert all(("stat101", "ana") in list_enrolments(api, resource) for resource in STUDENT_RESOURCES)
    forewarn("student", *arguments)
    for resource, expected_count in zip(STUDENT_RESOURCES, (4, 4, 1), strict=True):
        enrolments = list_enrolments(api, resource, limit=3)
        assert len(enrolments) == expected_count
        assert ("stat101", "ana") not in enrolments


def test_a_token_reads_only_its_courses_or_its_caseload(app, forewarn, room):
    biology, chemistry = CourseDriver(app, "bio101"), CourseDriver(app, "chem101")
    chemistry.update_datasets(roster=build_roster({"ben": "Ben Okafor"}))
    for course in (room, biology, chemistry):
        course.save_nightly_run(ana="high")
        open_case(course, "ben")
    open_case(biology, "ana")
    assign_advisor(room.database, "ines", [room.get_learner_id("ana")])
    by_course = ApiClient(app, forewarn, "--course", "bio101")
    by_caseload = ApiClient(app, forewarn, "--advisor", "ines", name="advising")
    for resource in STUDENT_RESOURCES:
        assert {key for key, _ in list_enrolments(by_course, resource)} == {"bio101"}
        expected = [("bio101", "ana")] if resource == "cases" else [("stat101", "ana"), ("bio101", "ana")]
        assert list_enrolments(by_caseload, resource, limit=1) == expected
        for api in (by_course, by_caseload):
            assert get_error(api.get(resource, course="chem101")) == (
                404,
                "There is no course 'chem101' in the token's scope: check the key.",
            )
    assert [item["key"] for item in by_course.list_items("courses")] == ["bio101"]
    assert [item["key"] for item in by_caseload.list_items("courses")] == ["stat101", "bio101"]


@sqlite_only
def test_each_read_of_students_is_audited_by_course(app, api, room):
    room.save_nightly_run()
    for resource in ("risks", "risks", "courses"):
        api.get_page(resource, limit=3)
    app.extensions["audit"].flush()
    entries = room.database.run_read(find_audit_entries, AuditFilter(actor="crm"))
    assert [(entry.route, entry.action, entry.what, entry.course) for entry in entries] == [
        ("api", "viewed", "courses", None),
        *[("api", "exported", "risks, rows: 3", "stat101")] * 2,
    ]


@sqlite_only
def test_an_invalid_request_gets_a_json_error_that_names_the_cause(api):
    for name, value in (("limit", 0), ("limit", "ten"), ("cursor", "abc"), ("level", "High"), ("courses", "a")):
        status, message = get_error(api.get("risks", **{name: value}))
        assert status == 400
        assert f"`{name}`" in message
    assert get_error(api.get("risks", course=""))[0] == 400
    assert get_error(api.get("students")) == (404, "There is no such resource: /api/v1/openapi.json lists them.")
    assert get_error(api.client.post("/api/v1/risks", headers=api.headers)) == (405, "The API is read-only: use GET.")
    assert api.client.get("/elsewhere").mimetype == "text/html"


def test_every_student_resource_says_who_must_not_be_contacted(api, room, forewarn):
    room.save_nightly_run(ana="high")
    for key in ("ana", "ben", "chi"):
        open_case(room, key)
    forewarn("student", "no-contact", "ana")
    with room.database.begin_write() as connection:
        connection.execute(sa.update(cases).filter_by(learner_id=room.get_learner_id("ben")).values(no_contact=True))
    for resource in STUDENT_RESOURCES:
        assert {item["learner"] for item in api.list_items(resource) if not item["is_contactable"]} == {"ana", "ben"}


@sqlite_only
def test_a_category_covers_its_descendants_and_courses_added_later(app, forewarn, room):
    def add_course(key, category):
        course = room.database.run_read(get_course_by_key, CourseDriver(app, key).key)
        room.database.run_write(save_course_category, course.id, category)

    add_course("phys101", "Science / Physics")
    add_course("fic101", "Science fiction")
    api = ApiClient(app, forewarn, "--category", "Science", "--course", "stat101")
    add_course("bio101", "Science")
    assert {key for key, _ in list_enrolments(api, "risks")} == {"stat101", "phys101", "bio101"}
    assert "Arts" in forewarn("token", "add", "b", "--read", "risks", "--category", "Arts", fails=True).stderr
