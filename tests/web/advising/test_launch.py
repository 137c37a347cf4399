"""How a launch recognizes an advisor, and how a caseload follows an LMS group."""

from dataclasses import replace

import pytest
from bs4 import BeautifulSoup

from forewarn.demo.lms import Person
from forewarn.demo.lms.coursework import Group
from forewarn.integrations.lti.claims import CLAIM_PREFIX, LEARNER_ROLE
from tests.support.followed_site import FRONT_PAGE, STUDENTS, FollowedSite
from tests.support.lms import TEACHER, list_stored_courses, run_lms, sqlite_only

ADVISOR = Person("71", "Ines Park", "observer", "ines@example.invalid")


def set_group_members(course, member_ids):
    """Put `member_ids` in the Moodle group and Canvas section "Park", and the other students in "Parker"."""
    students = [replace(row, sections=("Park" if row.id in member_ids else "Parker",)) for row in STUDENTS]
    course.people = [TEACHER, ADVISOR, *students]
    course.groups = [Group(1, member_ids, "Park"), Group(2, {row.id for row in STUDENTS} - member_ids, "Parker")]


@pytest.fixture(params=["moodle", "canvas"])
def followed(request, app):
    with run_lms(app, request.param) as site:
        set_group_members(site.add_course("2", [], "Algebra"), {"12", "14"})
        followed = FollowedSite(app, site)
        followed.sync_courses()
        yield followed


def assign_group(forewarn, database, user_id, *options):
    forewarn("advisor", "add", user_id, "--email", ADVISOR.email)
    course_key = list_stored_courses(database)[0].settings.key
    forewarn("advisor", "assign", user_id, "--course", course_key, "--group", "Park", *options)


def select_texts(response, selector):
    return sorted(element.text for element in BeautifulSoup(response.text, "html.parser").select(selector))


def test_any_launch_opens_a_caseload_that_follows_the_group_until_the_advisor_is_removed(followed, forewarn, database):
    site = followed.site
    assert "ask your administrator for a caseload" in site.launch("2", ADVISOR).text
    assign_group(forewarn, database, ADVISOR.id)
    for claims in (None, FRONT_PAGE, {CLAIM_PREFIX + "roles": [LEARNER_ROLE]}):
        url = site.launch("2", ADVISOR, claims).url
        assert select_texts(site.http.get(url + "students"), ".advisees a") == ["Student 12", "Student 14"]
    set_group_members(followed.lms.find_course("2"), {"11", "14"})
    followed.sync_courses()
    assert select_texts(site.http.get(url + "students"), ".advisees a") == ["Student 11", "Student 14"]
    forewarn("advisor", "remove", ADVISOR.email)
    assert site.http.get(url + "students.csv").status_code == 403


@sqlite_only
def test_only_the_user_id_identifies_an_advisor_who_may_also_teach(followed, forewarn, database):
    site = followed.site
    assign_group(forewarn, database, TEACHER.id, "--hide-course")
    claims = {"email": ADVISOR.email, "name": TEACHER.name, CLAIM_PREFIX + "custom": {"canvas_user_id": TEACHER.id}}
    assert "/panel/" not in site.launch("2", STUDENTS[0], claims).url
    panel = site.launch("2", TEACHER)
    assert {"Advising", "Class"} <= set(select_texts(panel, ".tabs a"))
    assert select_texts(site.http.get(panel.url + "advising/students"), ".pattern") == ["No running course"] * 2
    assert {"Caseload", "My courses"} <= set(select_texts(site.launch("2", TEACHER, FRONT_PAGE), ".tabs a"))
