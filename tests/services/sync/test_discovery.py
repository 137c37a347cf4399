"""Discovery and the nightly sync, through `forewarn lms`, against both dialects of the test LMS."""

import csv
import io
import json
import threading
from dataclasses import replace

import pytest
from click.testing import CliRunner
from flask import abort, request

from forewarn.cli.main import main
from forewarn.db.courses import discovery, gradebooks
from forewarn.db.courses.catalog import get_course_by_key
from forewarn.db.courses.lms_people import list_lms_staff, load_lms_students, save_lti_user_id
from forewarn.db.courses.records import load_records
from forewarn.db.outreach.staff_members import find_staff_member, update_staff_member
from forewarn.demo.lms.coursework import Override, Submission
from forewarn.demo.lms.state import Department, Term
from forewarn.services.sync import gradebook_sites
from forewarn.services.sync.roster import sync_due_rosters
from tests.support.lms import find_session_viewer, list_stored_courses, load_roster_rows, run_lms, sqlite_only
from tests.support.lms_campus import (
    ASSISTANT,
    DAY,
    END,
    NOW,
    START,
    TEACHER,
    build_course,
    build_student,
    list_selection_options,
)
from tests.support.statements import build_statement

pytestmark = pytest.mark.usefixtures("cached_keys")
moodle_only = pytest.mark.parametrize("driver", ["moodle"], indirect=True)
canvas_only = pytest.mark.parametrize("driver", ["canvas"], indirect=True)


class DiscoveryDriver:
    """`course` is course 2, which is stored as `key`."""

    def __init__(self, site, settings, database, forewarn):
        self.site, self.lms, self.settings, self.database, self.forewarn = site, site.lms, settings, database, forewarn
        self.course, self.key = build_course(2), f"{site.lms.kind}-2"
        self.lms.courses.append(self.course)
        self.before_request = lambda: None
        site.lms_app.before_request(lambda: self.before_request())
        arguments = ["lms", "connect", self.lms.url, "--kind", self.lms.kind]
        assert CliRunner().invoke(main, arguments, input=self.lms.api_token).exit_code == 0

    def select(self, *options):
        return self.forewarn("lms", "select", self.lms.url, *options or list_selection_options(self.lms.kind))

    def sync(self, expected_error_count=0):
        self.lms.request_counts.clear()
        report = gradebook_sites.sync_all_courses(self.settings, self.database)
        assert len(report.errors) == expected_error_count, report.errors
        return " ".join(report.errors)

    def select_and_sync(self):
        self.select()
        self.sync()

    def load_course(self):
        return self.database.run_read(get_course_by_key, self.key)

    def load_roster(self):
        return load_roster_rows(self.database, self.key)

    def list_enrolled_keys(self):
        return sorted(key for key, row in self.load_roster().items() if not row["left"])

    def load_score_row(self, learner, title):
        records = self.database.run_read(load_records, self.load_course())
        (assessment,) = records.assessments.filter(title=title)["assessment"]
        return records.scores.filter(learner=learner, assessment=assessment).row(-1, named=True)

    def update_person(self, person_id, **fields):
        person = self.course.find_person(person_id)
        self.course.people[self.course.people.index(person)] = replace(person, **fields)
        for group in self.course.groups if "sections" in fields else ():
            group.member_ids = group.member_ids - {person_id} | (
                {person_id} if group.name in fields["sections"] else set()
            )


@pytest.fixture(params=["moodle", "canvas"])
def driver(request, app, settings, forewarn):
    with run_lms(app, request.param) as site:
        yield DiscoveryDriver(site, settings, app.extensions["forewarn"].database, forewarn)


def test_a_token_alone_lists_the_students_at_risk(driver):
    driver.select()
    assert "8 enrolled" in driver.forewarn("lms", "sync").stderr
    risks = csv.DictReader(io.StringIO(driver.forewarn("export", "risks", "--course", driver.key).stdout))
    assert {row["learner"] for row in risks if row["level"] in ("high", "medium")} == {"10", "11", "12"}
    course, row = driver.load_course(), driver.load_roster()["11"]
    settings = course.settings
    assert (settings.title, settings.start, settings.end, settings.unconfirmed) == (
        "Course 2",
        START.date(),
        END.date(),
        (),
    )
    assert (row["name"], row["email"], row["section"]) == ("Student 11", "s11@example.invalid", "Lab B")
    assert driver.database.run_read(load_lms_students, course.id)["11"].number == "N00011"
    staff = driver.database.run_read(list_lms_staff, course_id=course.id)
    assert [(row.user_id, row.role) for row in staff] == [(TEACHER.id, "instructor"), (ASSISTANT.id, "assistant")]


@sqlite_only
def test_only_running_courses_with_students_in_the_selection_are_created(driver):
    driver.lms.departments += [Department(2, "Science", 1), Department(3, "Physics", 2)]
    driver.lms.courses += [
        build_course(3, department_id=3),
        build_course(4, department_id=2, is_visible=False),
        build_course(5, 0, department_id=2),
        build_course(6, department_id=2, start=NOW - 99 * DAY, end=NOW - 9 * DAY),
        build_course(7, department_id=2, start=NOW + 9 * DAY),
        build_course(8, department_id=2, start=NOW - 900 * DAY, end=None),
    ]
    options = (list_selection_options(driver.lms.kind)[0], "2")
    assert "Physics" in driver.forewarn("lms", "scopes", driver.lms.url).stdout
    lines = driver.forewarn("lms", "preview", driver.lms.url, *options).stdout.splitlines()[1:]
    statuses = [line.split()[-2] for line in sorted(lines)]
    assert statuses == [
        "running",
        "hidden",
        "empty" if driver.lms.is_canvas else "running",
        "ended",
        "upcoming",
        "undated",
    ]
    assert driver.database.run_read(discovery.list_discovered_courses) == []
    driver.select(*options)
    driver.sync()
    assert [course.settings.title for course in list_stored_courses(driver.database)] == ["Course 3"]
    driver.lms.find_course("5").people.append(build_student(40))
    driver.lms.find_course("4").is_visible = True
    driver.sync()
    assert len(list_stored_courses(driver.database)) == 3


@sqlite_only
@canvas_only
def test_a_term_filters_courses_and_supplies_their_dates(driver):
    driver.lms.terms.append(Term(2, "Winter", START + DAY, END + DAY))
    driver.lms.courses.append(build_course(3, term_id=2, start=None, end=None))
    driver.select("--term", "2", "--timezone", "Etc/GMT")
    driver.sync()
    (course,) = (row.settings for row in list_stored_courses(driver.database))
    assert (course.key, course.end, course.timezone) == ("canvas-3", (END + DAY).date(), "Etc/GMT")


@sqlite_only
@moodle_only
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ((), "Nothing is selected"),
        (("--term", "1"), "no term"),
        (("--category", "1", "--timezone", "Mars"), "time zone"),
    ],
)
def test_an_invalid_selection_is_rejected(driver, options, message):
    assert message in driver.forewarn("lms", "select", driver.lms.url, *options, fails=True).stderr
    assert driver.database.run_read(discovery.load_connections)[driver.lms.url].selection is None


@sqlite_only
def test_the_roster_follows_the_lms(driver):
    driver.select_and_sync()
    driver.course.people.append(build_student(30))
    driver.course.people.remove(driver.course.find_person("13"))
    driver.update_person("14", status="inactive")
    driver.update_person("15", sections=("Lab A",), name="New Name")
    driver.sync()
    roster = driver.load_roster()
    assert driver.list_enrolled_keys() == ["10", "11", "12", "15", "16", "17", "30"]
    assert (roster["15"]["section"], roster["15"]["name"], roster["15"]["joined"]) == ("Lab A", "New Name", None)
    assert roster["30"]["joined"] >= NOW
    driver.course.people.append(build_student(13))
    driver.update_person("14", status="active")
    driver.sync()
    assert len(driver.list_enrolled_keys()) == 9


@sqlite_only
def test_values_that_were_set_by_hand_are_retained(driver, tmp_path):
    driver.select_and_sync()
    driver.forewarn("course", "set", driver.key, "--end", (END + 7 * DAY).date())
    rows = [f"{key},{row['name']},{row['email']},{row['section']}" for key, row in driver.load_roster().items()]
    text = "\n".join(["learner,name,email,section", *rows, "guest,A Guest,,"]).replace(
        "s10@example.invalid,Lab A", "s10@example.invalid,Evening"
    )
    (path := tmp_path / "roster.csv").write_text(text)
    driver.forewarn("import", "roster", path, "--course", driver.key)
    driver.course.title, driver.course.end = "Renamed", END + DAY
    for _ in range(2):
        driver.sync()
    settings = driver.load_course().settings
    assert (settings.title, settings.end) == ("Renamed", (END + 7 * DAY).date())
    assert (driver.load_roster()["10"]["section"], "guest" in driver.list_enrolled_keys()) == ("Evening", True)


@sqlite_only
@moodle_only
def test_a_course_that_is_reset_for_the_next_term_becomes_a_new_offering(driver):
    driver.select_and_sync()
    driver.forewarn("course", "set", driver.key, "--end", (NOW - 9 * DAY).date())
    driver.course.start, driver.course.people = NOW - 2 * DAY, [TEACHER, build_student(50)]
    driver.sync()
    old, new = sorted(list_stored_courses(driver.database), key=lambda course: course.id)
    assert (old.settings.start, new.settings.series) == (START.date(), old.settings.series)
    assert (len(driver.list_enrolled_keys()), list(load_roster_rows(driver.database, new.settings.key))) == (8, ["50"])


@sqlite_only
@pytest.mark.parametrize("is_launch_first", [False, True])
def test_a_launch_opens_the_same_course_with_the_same_learners(driver, is_launch_first):
    def launch_and_sync_roster():
        viewer = find_session_viewer(driver.database, driver.site.launch("2", TEACHER))
        sync_due_rosters(driver.settings, driver.database)
        return viewer

    if is_launch_first:
        launch_and_sync_roster()
    driver.select_and_sync()
    roster = driver.load_roster()
    assert launch_and_sync_roster().course_id == driver.load_course().id
    driver.forewarn("platform", "sync", "--course", driver.key)
    assert (len(list_stored_courses(driver.database)), driver.load_roster()) == (1, roster)
    assert sorted((row["name"], row["section"]) for row in roster.values() if not row["left"]) == [
        (person.name, person.sections[0]) for person in driver.course.list_students()
    ]
    key = next(key for key, row in roster.items() if row["name"] == "Student 13")
    assert driver.load_score_row(key, "Task 1")["score"] == driver.course.assessments[0].submissions["13"].score


@sqlite_only
@canvas_only
def test_a_launch_in_an_unselected_course_reuses_the_discovered_learners(driver):
    driver.select_and_sync()
    driver.lms.departments.append(Department(2, "Other"))
    driver.lms.courses.append(build_course(3, department_id=2))
    driver.site.launch("3", TEACHER)
    sync_due_rosters(driver.settings, driver.database)
    assert load_roster_rows(driver.database, "canvas-3").keys() == driver.load_roster().keys()


@sqlite_only
def test_statements_link_to_discovered_learners(driver, tmp_path):
    driver.select_and_sync()
    fields = {"context": {"contextActivities": {"parent": [{"id": driver.site.get_course_iri("2")}]}}}
    actor = {"account": {"homePage": driver.lms.url, "name": "13"}}
    (path := tmp_path / "statements.json").write_text(
        json.dumps([build_statement(actor=actor, timestamp=(NOW - DAY).isoformat(), **fields)])
    )
    driver.forewarn("import", "statements", path, "--source", "lrs")
    events = driver.database.run_read(load_records, driver.load_course()).events
    assert events.filter(time=NOW - DAY)["learner"].to_list() == ["13"]


@sqlite_only
def test_a_course_from_a_file_keeps_its_keys_and_settings(driver, course):
    settings = {"start": str(START.date()), "end": str(END.date()), "title": "By hand"}
    settings |= {"key": "stats", "activities": [driver.site.get_course_iri("2")], "account_homes": []}
    course.create_test_course(settings, roster="learner,name\nN00012,Student 12\nN00013,Student 13\n")
    driver.select_and_sync()
    driver.key, driver.course.end = "stats", END + DAY
    driver.sync()
    (stored,) = list_stored_courses(driver.database)
    assert (stored.settings.title, stored.settings.end) == ("By hand", END.date())
    assert driver.list_enrolled_keys() == ["N00012", "N00013"]
    assert driver.load_score_row("N00012", "Task 1")["score"] <= 30


@sqlite_only
def test_erased_and_excluded_students_stay_so(driver):
    driver.select_and_sync()
    driver.forewarn("student", "erase", "13", "--yes")
    driver.forewarn("student", "exclude", "14")
    driver.update_person("13", email="changed@example.invalid")
    driver.lms.courses.append(build_course(3))
    driver.forewarn("lms", "sync")
    for course in list_stored_courses(driver.database):
        risks = driver.forewarn("export", "risks", "--course", course.settings.key).stdout
        assert {row["learner"] for row in csv.DictReader(io.StringIO(risks))} == {"10", "11", "12", "15", "16", "17"}
        assert "N00013" not in str(driver.database.run_read(load_lms_students, course.id))


@sqlite_only
@canvas_only
def test_a_readmitted_student_returns_although_the_lms_is_unchanged(driver):
    driver.select_and_sync()
    driver.forewarn("student", "erase", "13", "--yes")
    driver.forewarn("gradebook", "pull", "--course", driver.key)
    driver.forewarn("student", "readmit", "s13@example.invalid")
    driver.sync()
    assert "13" in driver.list_enrolled_keys()


@sqlite_only
def test_a_course_without_assessments_gets_its_roster(driver):
    driver.course.assessments.clear()
    driver.select_and_sync()
    assert len(driver.list_enrolled_keys()) == 8


@sqlite_only
@moodle_only
def test_separate_groups_limit_an_assistant_until_an_instructor_decides(driver):
    def load_limit():
        return driver.database.run_read(find_staff_member, driver.load_course().id, ASSISTANT.id).limited_to

    driver.course.has_separate_groups = True
    driver.select_and_sync()
    page = driver.site.http.get(driver.site.launch("2", ASSISTANT).url + "students").text
    assert ("Student 10" in page, "Student 11" in page) == (True, False)
    driver.update_person(ASSISTANT.id, sections=("Lab B",))
    driver.sync()
    assert load_limit() == ("Lab B",)
    driver.database.run_write(update_staff_member, driver.load_course().id, ASSISTANT.id, limited_to=None)
    driver.update_person(ASSISTANT.id, sections=("Lab A",))
    driver.sync()
    assert load_limit() is None


@sqlite_only
def test_a_teacher_who_is_removed_loses_their_session(driver):
    driver.select_and_sync()
    panel_url = driver.site.launch("2", TEACHER).url
    driver.database.run_write(save_lti_user_id, driver.lms.url, TEACHER.id, driver.lms.get_user_id(TEACHER.id))
    assert "Student 10" in driver.site.http.get(panel_url + "students").text
    driver.update_person(TEACHER.id, status="inactive")
    driver.sync()
    assert "Student 10" not in driver.site.http.get(panel_url + "students").text
    assert [row.user_id for row in driver.database.run_read(list_lms_staff)] == [ASSISTANT.id]


@sqlite_only
def test_a_night_reads_in_full_only_the_courses_that_changed(driver):
    driver.lms.courses.append(build_course(3))
    driver.select_and_sync()
    before = driver.database.run_read(gradebooks.load_gradebook_pulls)
    driver.course.assessments[-1].submissions["13"] = Submission(NOW)
    driver.lms.batched_call_counts.clear()
    driver.sync()
    if driver.lms.is_canvas:
        assert driver.lms.request_counts["canvas.list_submissions"] == 1
    else:  # 8 students on 4 assignments in one course, and the 5 overdue submissions in the other
        assert driver.lms.batched_call_counts["mod_assign_get_participant"] == 8 * 4 + 5
    for course_id, pull in driver.database.run_read(gradebooks.load_gradebook_pulls).items():
        assert (pull.pulled_at > before[course_id].pulled_at, pull.summary) == (True, before[course_id].summary)


@sqlite_only
def test_each_kind_of_change_is_seen_the_same_night(driver):
    driver.select_and_sync()
    first, second, *_, last = driver.course.assessments
    last.submissions["13"] = Submission(NOW)
    driver.sync()
    assert driver.load_score_row("13", "Task 5")["submitted"] == NOW
    first.submissions["13"].score = 1
    driver.sync()
    assert driver.load_score_row("13", "Task 1")["score"] == 1
    second.overrides.append(Override(END, "11"))
    driver.sync()
    assert driver.load_score_row("11", "Task 2")["due"] == END


@sqlite_only
@canvas_only
def test_a_due_date_that_passes_requires_a_full_sync(driver):
    driver.course.assessments[-1].overrides.append(Override(NOW + DAY, "13"))
    driver.select_and_sync()
    (row,) = driver.database.run_read(discovery.list_discovered_courses)
    assert row.last_full_sync.expires_at == NOW + DAY


@sqlite_only
def test_a_partial_reply_removes_nobody(driver):
    driver.select_and_sync()
    people, roster = driver.course.people, driver.load_roster()
    for count in (0, 4):
        driver.course.people = people[:count]
        assert "check the token's permissions" in driver.sync(expected_error_count=1)
        assert driver.load_roster() == roster


@sqlite_only
@canvas_only
def test_a_student_whom_one_listing_skips_stays(driver):
    driver.select_and_sync()
    people = driver.course.people

    def skip_a_student_once():
        is_first_listing = driver.lms.request_counts["canvas.list_users"] == 0
        driver.course.people = people[:-1] if is_first_listing else people

    driver.before_request = skip_a_student_once
    driver.sync()
    assert len(driver.list_enrolled_keys()) == 8


@sqlite_only
@canvas_only
def test_a_course_that_hangs_or_fails_delays_no_other_and_is_resumed(driver):
    driver.lms.courses += [build_course(number) for number in (3, 4, 5)]
    is_last_course_read = threading.Event()

    def break_two_courses():
        course_id = (request.view_args or {}).get("course_id")
        if course_id == "5":
            is_last_course_read.set()
        if course_id == "2":
            assert is_last_course_read.wait(60)
            return "", {"Content-Length": "100"}  # a truncated response, which counts as no response
        return abort(500) if course_id == "3" else None

    driver.select()
    driver.before_request = break_two_courses
    assert "HTTP 500" in driver.sync(expected_error_count=2)
    assert [course.settings.key for course in list_stored_courses(driver.database)] == ["canvas-4", "canvas-5"]
    driver.before_request = lambda: None
    driver.database.run_write(discovery.update_discovered_courses, {}, due_at=NOW)
    assert gradebook_sites.pull_due_gradebooks(driver.settings, driver.database) == (2, [])


@sqlite_only
@moodle_only
def test_a_token_without_a_kind_takes_that_of_its_platform(driver):
    driver.database.run_write(discovery.update_connection, driver.lms.url, kind=None)
    assert "moodle" in driver.forewarn("lms", "list").stdout
    driver.select_and_sync()
    driver.forewarn("lms", "deselect", driver.lms.url)
    assert (len(driver.list_enrolled_keys()), driver.database.run_read(list_lms_staff)) == (8, [])
