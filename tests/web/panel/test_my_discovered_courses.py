"""My courses for courses that discovery follows, in which nobody has launched."""

import pytest

from forewarn.demo.lms import Person
from forewarn.demo.lms.coursework import Group
from forewarn.integrations.lti.claims import CLAIM_PREFIX
from tests.support.followed_site import FRONT_PAGE, STUDENTS, FollowedSite
from tests.support.lms import TEACHER, find_session_viewer, run_lms, sqlite_only
from tests.web.panel.test_my_courses import COLLEAGUE, read_rows


@pytest.fixture(params=["moodle", "canvas"])
def followed(request, app):
    with run_lms(app, request.param) as site:
        site.add_course("2", [TEACHER, *STUDENTS], "Algebra")
        assistant = Person(TEACHER.id, TEACHER.name, "assistant", sections=("B",))
        groups = [Group(1, {"12", "14"}, "A"), Group(2, {"11", "13", TEACHER.id}, "B")]
        site.add_course("3", [COLLEAGUE, assistant, *STUDENTS], "Biology", groups=groups, has_separate_groups=True)
        site.add_course("4", [COLLEAGUE, Person(TEACHER.id, TEACHER.name), *STUDENTS], "Chemistry")
        followed = FollowedSite(app, site)
        followed.sync_courses()
        yield followed


def test_one_launch_opens_each_taught_course_with_its_own_role(followed, database):
    listing = followed.site.launch("2", TEACHER, FRONT_PAGE)
    assert read_rows(listing) == {"Algebra": ["No data yet", "Instructor"], "Biology": ["No data yet", "Assistant (B)"]}
    assert find_session_viewer(database, followed.open_course("2", TEACHER)).role == "instructor"
    panel_url = followed.open_course("3", TEACHER).url
    students = followed.site.http.get(panel_url + "students").text
    assert ("Student 11" in students, "Student 12" in students) == (True, False)
    assert followed.site.http.get(panel_url + "settings/course").status_code == 403
    assert followed.open_course("4", TEACHER).status_code == 403


@sqlite_only
def test_a_student_who_claims_a_teachers_canvas_id_reaches_nothing(followed):
    claims = FRONT_PAGE | {CLAIM_PREFIX + "custom": {"canvas_user_id": TEACHER.id}}
    assert "knows of no course that you teach" in followed.site.launch("2", STUDENTS[0], claims).text


@sqlite_only
def test_a_teacher_who_becomes_a_student_loses_the_course_and_its_session(followed):
    panel = followed.open_course("2", TEACHER)
    followed.lms.find_course("2").people[0] = Person(TEACHER.id, TEACHER.name)
    followed.sync_courses()
    assert followed.site.http.get(panel.url).status_code == 403
    refusal = followed.open_course("2", TEACHER)
    assert (refusal.status_code, list(read_rows(refusal))) == (403, ["Biology"])


@sqlite_only
@pytest.mark.parametrize("followed", ["moodle"], indirect=True)
def test_a_course_launch_without_names_and_roles_takes_the_stored_role(followed, database):
    followed.lms.offers_rosters = False
    viewers = [find_session_viewer(database, followed.site.launch(course_id, TEACHER)) for course_id in "23"]
    assert [(row.role, row.is_role_confirmed) for row in viewers] == [("instructor", True), ("assistant", True)]
