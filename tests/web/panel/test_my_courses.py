"""The list of a user's courses, and the sessions that it opens, through launches from the test LMS."""

import re
from datetime import UTC, datetime, timedelta

import pytest
import requests
import sqlalchemy as sa
from bs4 import BeautifulSoup

from forewarn.analytics.types import Reason
from forewarn.db.courses.catalog import get_course_by_key
from forewarn.db.lti.roster_syncs import save_sync
from forewarn.db.outreach.staff_members import update_staff_member
from forewarn.db.tables.lti import viewer_sessions
from forewarn.demo.lms import Person
from forewarn.integrations.lti.claims import CLAIM_PREFIX, INSTRUCTOR_ROLE, ROLE_PREFIX
from tests.services.privacy.test_audit import read_audit_log
from tests.support.followed_site import FRONT_PAGE
from tests.support.lms import STUDENT, TEACHER, find_session_viewer, list_stored_courses, run_lms, sqlite_only
from tests.support.panel import CourseDriver, extract_text, get_relative_date

COLLEAGUE = Person("9005", "Edsger Dijkstra", "instructor")


def add_taught_course(app, site, course_id, title, people=(TEACHER,), **settings):
    """Create a course with five students, which each of `people` has opened and whose staff were just synced."""
    driver = CourseDriver(app, f"c{course_id}", title=title, activities=(site.get_course_iri(course_id),), **settings)
    site.add_course(course_id, [*people, STUDENT])
    for person in people:
        site.launch(course_id, person)
    set_sync_age(driver, timedelta(0))
    return driver


def get_course_id(driver):
    return driver.database.run_read(get_course_by_key, driver.key).id


def set_sync_age(driver, age):
    now = datetime.now(UTC)
    driver.database.run_write(save_sync, get_course_id(driver), now + timedelta(days=1), synced_at=now - age)


def read_rows(response):
    rows = BeautifulSoup(response.text, "html.parser").select(".my-courses tbody tr")
    return {extract_text(row.th): [extract_text(cell) for cell in row("td")] for row in rows}


def open_course(site, listing, course_id):
    return site.http.post(f"{listing.url}/{course_id}")


@pytest.fixture
def site(app):
    with run_lms(app, "canvas") as site:
        yield site


def test_a_launch_without_a_course_lists_each_course_with_its_own_role_and_sections(app, site, database):
    as_assistant = Person(TEACHER.id, TEACHER.name, "assistant", sections=("B",))
    first, second = (
        add_taught_course(app, site, "2", "Algebra"),
        add_taught_course(app, site, "3", "Biology", [as_assistant]),
    )
    add_taught_course(app, site, "4", "Chemistry", [COLLEAGUE])
    for driver in (first, second):
        driver.save_nightly_run(ana="high", ben="high", chi="medium")
    listing = site.launch("2", TEACHER, FRONT_PAGE)
    assert read_rows(listing) == {
        "Algebra": ["3 students to contact", "Instructor"],
        "Biology": ["1 student to contact", "Assistant (B)"],
    }
    panel = open_course(site, listing, get_course_id(second))
    viewer = find_session_viewer(database, panel)
    assert (viewer.course_id, viewer.role, viewer.sections) == (get_course_id(second), "assistant", ("B",))
    assert ("Okafor" in panel.text, "Álvarez" in panel.text) == (True, False)
    assert read_rows(site.http.get(panel.url + "courses")) == read_rows(listing)
    assert len(list_stored_courses(database)) == 3


@sqlite_only
def test_the_count_follows_an_instructors_limit_and_the_owners_of_cases(app, site, database):
    assistant = Person("9002", "Alan Kay", "assistant")
    driver = add_taught_course(app, site, "2", "Algebra", [TEACHER, assistant])
    driver.save_nightly_run(ana="high", ben="high", chi="high")
    database.run_write(update_staff_member, get_course_id(driver), site.lms.get_user_id(assistant.id), limited_to=["A"])
    assert read_rows(site.launch("2", assistant, FRONT_PAGE)) == {"Algebra": ["2 students to contact", "Assistant (A)"]}
    driver.open_staff_session().get_compose_page("ana").submit_form("Record as sent by hand")
    assert read_rows(site.launch("2", assistant, FRONT_PAGE))["Algebra"][0] == "1 student to contact"


@sqlite_only
def test_only_a_course_with_complete_data_says_that_nobody_needs_contact(app, site):
    drivers = {name: add_taught_course(app, site, str(index), name) for index, name in enumerate("ABCDE", 2)}
    add_taught_course(app, site, "8", "F", start=get_relative_date(5))
    drivers["A"].save_nightly_run()
    drivers["C"].save_nightly_run(-5)
    drivers["D"].save_nightly_run(warning=Reason("no_recent_data", {}))
    drivers["E"].save_nightly_run(ana="unknown", ben="unknown")
    figures = [
        re.sub(r" \w+ \d+, \d{4}", "", cells[0]) for cells in read_rows(site.launch("2", TEACHER, FRONT_PAGE)).values()
    ]
    assert figures == [
        "Nobody to contact",
        "No data yet",
        "Not updated since",
        "Data may be missing",
        "No data on 2 students",
        "Starts on",
    ]


@sqlite_only
@pytest.mark.parametrize(
    "context", [None, {"id": "1", "type": ["Group"]}, {"id": "a", "type": ["Account"]}, {"id": "u", "type": ["User"]}]
)
def test_a_role_outside_a_course_opens_and_creates_nothing(app, site, database, context):
    add_taught_course(app, site, "2", "Algebra")
    roles = [INSTRUCTOR_ROLE, ROLE_PREFIX + "institution/person#Administrator"]
    response = site.launch("2", STUDENT, {CLAIM_PREFIX + "context": context, CLAIM_PREFIX + "roles": roles})
    assert "knows of no course that you teach" in response.text
    assert "/panel/" not in response.url + response.text
    assert len(list_stored_courses(database)) == 1


@sqlite_only
def test_a_teacher_who_is_a_student_elsewhere_gets_the_notice_and_only_their_own_courses(app, site):
    add_taught_course(app, site, "2", "Algebra")
    other = add_taught_course(app, site, "3", "Biology", [COLLEAGUE])
    site.lms.find_course("3").people.append(Person(TEACHER.id, TEACHER.name))
    notice = site.launch("3", TEACHER)
    path = BeautifulSoup(notice.text, "html.parser").find("a", string="My courses")["href"]
    listing = site.http.get(site.lms.tool_url + path)
    assert list(read_rows(listing)) == ["Algebra"]
    assert open_course(site, listing, get_course_id(other)).status_code == 403
    assert open_course(site, listing, 2**70).status_code == 403


@sqlite_only
def test_the_same_user_id_on_another_platform_reaches_nothing(app):
    with run_lms(app) as site, run_lms(app, "moodle", "other", site.lms.tool_url) as other_site:
        driver = add_taught_course(app, site, "2", "Algebra")
        add_taught_course(app, other_site, "3", "Biology")
        listing = other_site.launch("3", TEACHER, FRONT_PAGE)
        assert list(read_rows(listing)) == ["Biology"]
        assert open_course(other_site, listing, get_course_id(driver)).status_code == 403


@sqlite_only
def test_a_removed_teacher_cannot_open_the_course_from_an_open_list(app, site, database, forewarn):
    add_taught_course(app, site, "2", "Algebra")
    course = site.add_course("3", [TEACHER, COLLEAGUE, STUDENT], "Biology")
    viewer = find_session_viewer(database, site.launch("3", TEACHER))
    forewarn("platform", "sync", "--course", "canvas-3")
    listing = site.launch("2", TEACHER, FRONT_PAGE)
    panel = open_course(site, listing, viewer.course_id)
    assert panel.status_code == 200
    course.people.remove(TEACHER)
    forewarn("platform", "sync", "--course", "canvas-3")
    refusal = open_course(site, listing, viewer.course_id)
    assert (refusal.status_code, list(read_rows(refusal))) == (403, ["Algebra"])
    assert site.http.get(panel.url).status_code == 403


@sqlite_only
def test_a_role_that_no_sync_can_confirm_gives_only_a_link_to_the_lms(app):
    assistant = Person("9002", "Alan Kay", "assistant")
    with run_lms(app) as site:
        driver = add_taught_course(app, site, "2", "Algebra", [TEACHER, assistant])
        driver.save_nightly_run(ana="high")
        for person, age in ((assistant, timedelta(0)), (TEACHER, timedelta(days=4))):
            set_sync_age(driver, age)
            listing = site.launch("2", person, FRONT_PAGE)
            assert read_rows(listing)["Algebra"][0].startswith("Open Forewarn from inside this course")
            assert open_course(site, listing, get_course_id(driver)).status_code == 403


def test_the_list_needs_its_cookie_extends_no_session_and_ends_with_the_platform(app, site, database, forewarn):
    driver = add_taught_course(app, site, "2", "Algebra")
    listing = site.launch("2", TEACHER, FRONT_PAGE)
    assert requests.get(listing.url).status_code == 403
    assert requests.post(f"{listing.url}/{get_course_id(driver)}").status_code == 403
    assert site.http.get(listing.url.removesuffix("courses")).status_code == 403
    panel = open_course(site, listing, get_course_id(driver))
    with database.begin_read() as connection:
        expiries = list(connection.scalars(sa.select(viewer_sessions.c.expires_at).order_by("expires_at")))
    assert expiries[0] < expiries[1] == expiries[2]
    assert "from my courses as instructor" in str(read_audit_log(forewarn))
    forewarn("platform", "remove", "canvas")
    assert [site.http.get(url).status_code for url in (listing.url, panel.url)] == [403, 403]


@sqlite_only
def test_the_number_of_queries_does_not_grow_with_the_courses(app, site):
    def count_queries():
        url, statements = site.launch("2", TEACHER, FRONT_PAGE).url, []

        def record_statement(_connection, _cursor, statement, *_):
            statements.append(statement)

        sa.event.listen(sa.Engine, "before_cursor_execute", record_statement)
        site.http.get(url).raise_for_status()
        sa.event.remove(sa.Engine, "before_cursor_execute", record_statement)
        return sum(statement.startswith("SELECT") and "audit_log" not in statement for statement in statements)

    add_taught_course(app, site, "2", "Algebra").save_nightly_run()
    expected = count_queries()
    for course_id in "345":
        add_taught_course(app, site, course_id, course_id).save_nightly_run()
    assert count_queries() == expected
