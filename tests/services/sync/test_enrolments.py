"""A gradebook pull decides who is a student, and reverses that when Moodle changes."""

from datetime import UTC, datetime

import polars as pl
import pytest
from click.testing import CliRunner

from forewarn.cli.main import main
from forewarn.db.courses import gradebooks
from forewarn.db.courses.catalog import get_course_by_key
from forewarn.services.sync.enrolments import apply_enrolments
from tests.support.console import RUNNING_COURSE_SETTINGS
from tests.support.grade_services import GRADE_ITEMS_FUNCTION, TOKEN
from tests.support.lms import TEACHER, load_roster_rows, sqlite_only
from tests.support.lms_api import RELEASE_FUNCTIONS, ApiDriver, CourseworkBuilder, build_students, serve_api


def connect_site(url, token=TOKEN):
    CliRunner().invoke(main, ["gradebook", "connect", url], input=f"{token}\n", catch_exceptions=False)


def list_enrolled_keys(database, course_key="stat101"):
    return sorted(key for key, row in load_roster_rows(database, course_key).items() if row["left"] is None)


@pytest.fixture
def lms(course):
    with serve_api(ApiDriver("moodle", build_students(3))) as moodle:
        moodle.save_grade(moodle.add_assessment(), 2, 60)
        site = moodle.lms.url
        moodle.links = {"activities": [moodle.course_url], "account_homes": [site]}
        course.create_test_course(RUNNING_COURSE_SETTINGS | moodle.links, roster="learner\n1\n2\n3\n")
        connect_site(site)
        moodle.pull = lambda: course.forewarn("gradebook", "pull", "--course", "stat101").stderr
        yield moodle


@pytest.mark.parametrize(
    "changes",
    [{"role": "assistant"}, {"role": "observer"}, {"status": "suspended"}, {"status": "inactive"}],
    ids=["non-editing teacher", "custom role", "suspended account", "suspended enrolment"],
)
def test_a_non_student_leaves_the_class_until_moodle_changes(course, lms, database, changes):
    lms.pull()
    lms.update_person(2, **changes)
    for _ in range(2):
        assert "2 of 2 students matched" in lms.pull()
        assert list_enrolled_keys(database) == ["1", "3"]
    lms.update_person(2, role="student", status="active")
    lms.pull()
    assert list_enrolled_keys(database) == ["1", "2", "3"]
    assert ("2", "assignment 1", "60/100") in course.export_score_rows()


@sqlite_only
def test_a_suspended_enrolment_in_the_grade_report_is_not_a_student(lms, database):
    reports = lms.app.test_client().post(
        "/webservice/rest/server.php", data={"wstoken": TOKEN, "wsfunction": GRADE_ITEMS_FUNCTION, "courseid": 2}
    )
    lms.responses[GRADE_ITEMS_FUNCTION] = reports.json
    lms.update_person(3, status="inactive")
    lms.pull()
    assert list_enrolled_keys(database) == ["1", "2"]


@sqlite_only
def test_an_enrolment_that_expires_after_the_course_is_not_a_withdrawal(course, lms, database):
    course.create_test_course(lms.links | {"start": "2020-01-01", "end": "2020-05-01"}, roster="learner\n1\n2\n3\n")
    lms.update_person(2, status="inactive")
    lms.pull()
    assert list_enrolled_keys(database) == ["1", "2", "3"]


@sqlite_only
def test_an_incomplete_pull_stores_its_warning_until_the_token_is_fixed(lms, database):
    for allowed_functions in (RELEASE_FUNCTIONS, None):
        lms.lms.allowed_functions = allowed_functions
        lms.pull()
        (pull,) = database.run_read(gradebooks.load_gradebook_pulls).values()
        assert ("mod_assign_list_participants" in (pull.warning or "")) == bool(allowed_functions)


@sqlite_only
def test_a_roster_sync_does_not_restore_a_suspended_account(moodle, forewarn, database):
    builder = CourseworkBuilder(moodle.lms.courses[0])
    builder.course.people = [TEACHER, *build_students(3)]
    builder.update_person(2, status="suspended")
    builder.update_person(3, role="assistant")
    moodle.launch("2", TEACHER)
    connect_site(moodle.lms.url, moodle.lms.api_token)
    sync_roster = ("platform", "sync", "--course", "moodle-2")
    for command in (sync_roster, ("gradebook", "pull", "--course", "moodle-2"), sync_roster):
        forewarn(*command)
    assert list_enrolled_keys(database, "moodle-2") == ["1"]
    forewarn("gradebook", "disconnect", moodle.lms.url)
    forewarn(*sync_roster)
    assert list_enrolled_keys(database, "moodle-2") == ["1", "2"]


@sqlite_only
def test_the_lms_enrolment_time_fills_or_advances_the_join_time(course, database):
    course.create_test_course(roster="learner,joined\n1,\n2,2027-02-20\n3,2027-02-05\n")
    people = pl.DataFrame(
        {"learner": list("123"), "enrolment_status": "active", "joined": datetime(2027, 2, 10, 12, tzinfo=UTC)}
    )
    apply_enrolments(database, database.run_read(get_course_by_key, "stat101"), people)
    assert [row["joined"].day for row in load_roster_rows(database, "stat101").values()] == [10, 10, 5]


@sqlite_only
def test_a_combined_course_assigns_a_student_only_the_work_of_their_lms_course(course, lms):
    with serve_api(ApiDriver("moodle", build_students(1))) as other:
        other.add_assessment("quiz")
        site, links = other.lms.url, lms.links | {"activities": [*lms.links["activities"], other.course_url]}
        course.create_test_course(RUNNING_COURSE_SETTINGS | links, roster="learner\n1\n2\n3\n")
        connect_site(site)
        lms.pull()
    rows = course.export_dataset_rows("scores", "assessment", "learner", "is_assigned")
    assert sorted(row[1:] for row in rows if "/quiz/" in row[0]) == [("1", "true"), ("2", "false"), ("3", "false")]
