"""The student's own page, and their request for help."""

import re
from datetime import UTC, datetime

import msgspec
import polars as pl
import pytest
from bs4 import BeautifulSoup

from forewarn.analytics.types import Reason
from forewarn.db.courses.datasets import CourseUpdate, save_course_updates
from forewarn.db.courses.origins import UPLOADED_GRADEBOOK_ORIGIN
from forewarn.db.outreach.cases import add_case_entry
from forewarn.db.outreach.outbox import Mail, queue_mail
from forewarn.demo.lms import Person
from forewarn.demo.lms.coursework import Assessment
from forewarn.integrations.lti.claims import CLAIM_PREFIX, LEARNER_ROLE
from tests.support import lms_campus
from tests.support.advising import AdvisingScenario, assign_advisor
from tests.support.followed_site import FollowedSite
from tests.support.jobs import run_job_by_name
from tests.support.lms import STUDENT, TEACHER, run_lms, sqlite_only
from tests.support.own_page import open_student_client
from tests.support.panel import (
    STUDENT_NAMES,
    CourseDriver,
    build_roster,
    extract_text,
    get_relative_date,
    get_relative_noon,
)
from tests.web.test_access import iter_route_requests

ANA, CHI = STUDENT_NAMES["ana"], STUDENT_NAMES["chi"]
HELP_BUTTON = "Ask for help"


def select_texts(response, selector):
    return [extract_text(element) for element in BeautifulSoup(response.text, "html.parser").select(selector)]


def test_the_page_has_the_students_facts_and_contacts(room):
    room.save_nightly_run(ana="high")
    room.open_staff_session().get_student_page("ana").submit_form("Save", {"note": "Private note"})
    room.open_staff_session("tom", role="assistant").get()
    room.open_staff_session("root", is_lms_administrator=True).get()
    assign_advisor(room.database, "ines", [room.get_learner_id("ana")], "Ines", "ines@uni.example")
    page = open_student_client(room, "ana").get()
    assert (page.select_texts("#missing strong"), page.select_texts("#upcoming strong")) == (["Quiz 1"], ["Quiz 2"])
    assert page.select_texts("#activity td") == ["0", "2", "0", "0", "2"]
    assert page.select_texts("#contacts li") == [
        "Ida Teaches this course ida@staff.example",
        "Ines Your advisor ines@uni.example",
    ]
    assert re.findall("High|[Rr]isk|median|Private|%|Ben|No activity for", page.text) == []


@sqlite_only
def test_the_page_is_the_same_whatever_the_level_the_scores_and_the_classmates_activity(room):
    room.save_nightly_run()
    student = open_student_client(room, "eve")
    before = student.get().response.text
    events = [{"learner": "eve", "time": get_relative_noon(-2), "action": "NEXT", "count": 4}]
    events += [
        {"learner": key, "time": get_relative_noon(day), "action": "NEXT", "count": 500}
        for key in ("ana", "ben", "chi", "dev")
        for day in range(-30, 0)
    ]
    scores = {"learner": ["eve"], "assessment": "q1", "submitted": get_relative_noon(-11), "score": 1.0}
    room.update_datasets(events=pl.DataFrame(events), scores=pl.DataFrame(scores))
    room.save_nightly_run(eve="high")
    assert student.get().response.text == before


@sqlite_only
def test_a_column_of_an_uploaded_gradebook_is_not_shown(room):
    hidden = pl.DataFrame({"assessment": ["column:mock"], "title": "Surprise test", "due": get_relative_noon(3)})
    update = CourseUpdate(room.course, {"assessments": hidden}, origin=UPLOADED_GRADEBOOK_ORIGIN)
    save_course_updates(room.database, [update])
    room.save_nightly_run()
    assert "Surprise test" in room.open_staff_session().get_student_page("ana").text
    assert open_student_client(room, "ana").get().select_texts("#upcoming strong") == ["Quiz 2"]


@sqlite_only
@pytest.mark.parametrize(
    ("run", "missing_titles"),
    [(None, []), ({"on": -5}, []), ({"warning": Reason("no_data", {})}, ["Quiz 1"])],
    ids=["no run", "stale", "data warning"],
)
def test_missing_data_is_not_shown_as_inactivity(room, run, missing_titles):
    if run:
        room.save_nightly_run(**run)
    page = open_student_client(room, "ana").get()
    assert "That is not your fault" in page.text
    assert (page.select_texts("#activity td"), page.select_texts("#missing strong")) == ([], missing_titles)
    assert "knows of no missing work" not in page.text


def test_a_request_for_help_tops_every_list_until_staff_respond(room, forewarn):
    room.save_nightly_run(ana="high", ben="high")
    staff, colleague = room.open_staff_session(), room.open_staff_session("tom")
    staff.get("settings").submit_form("Save", {"capacity": "1"})
    colleague.get_student_page("chi").submit_form("Save", {"state": "resolved"})
    colleague.get_student_page("chi").submit_form("Take off the work list")
    page = open_student_client(room, "chi").get()
    for _ in range(2):
        assert "You asked for help on" in page.submit_form(HELP_BUTTON).text
    assert list(staff.get().statuses.items()) == [(CHI, "Asked for help"), (ANA, "New")]
    assert staff.get("students?status=help").names == [CHI]
    assert staff.get_student_page("chi").select_texts("#history strong").count("Asked for help") == 1
    assert forewarn("audit", "--csv").stdout.count("asked for help") == 1

    staff.get_student_page("chi").submit_form("Save", {"note": "Seen."})
    staff.get_student_page("chi").submit_form("Take off the work list")
    assert colleague.get().names[0] == CHI
    staff.get_compose_page("chi").submit_form("Record as sent by hand")
    assert CHI not in staff.get().names
    assert page.staff.get().select_texts("#help button") == [HELP_BUTTON]


@sqlite_only
@pytest.mark.parametrize("is_by_advisor", [False, True])
def test_only_a_delivered_message_from_after_the_request_answers_it(smtp, room, settings, is_by_advisor):
    staff = room.open_staff_session()

    def queue_message(key):
        if not is_by_advisor:
            staff.get_compose_page("chi").submit_form("Send the ticked messages")
            return
        entry = {"author": "ines", "author_name": "Ines", "kind": "mailed", "subject": "Hi", "text": "Hi", "once": key}
        entry |= {"learner_id": room.get_learner_id("chi"), "at": datetime.now(UTC)}
        entry_id = room.database.run_write(add_case_entry, **entry)
        mail = Mail(course_id=None, entry_id=entry_id, recipient="chi@uni.example", subject="Hi", body="Hi")
        room.database.run_write(queue_mail, mail)

    queue_message("first")
    open_student_client(room, "chi").get().submit_form(HELP_BUTTON)
    with smtp.serve_smtp():
        run_job_by_name("mail", settings, room.database)
        queue_message("second")
        assert (len(smtp.messages), staff.get().names) == (1, [CHI])
        run_job_by_name("mail", settings, room.database)
    assert (len(smtp.messages), staff.get().names) == (2, [])


@sqlite_only
def test_a_students_session_opens_no_other_route(app, room):
    room.save_nightly_run(ana="high")
    student, staff = open_student_client(room, "chi"), room.open_staff_session()
    values = {"token": student.token, "number": room.get_learner_id("ana"), "risk": "performance", "target": "training"}
    responses = {
        (endpoint, method): student.client.open(path, method=method).status_code
        for endpoint, method, path in iter_route_requests(app, values)
        if path.startswith("/panel/")
    }
    allowed = {route: status for route, status in responses.items() if status != 403}
    assert allowed == {("panel.own_page.page", "GET"): 200, ("panel.own_page.page", "POST"): 303}
    assert ANA not in student.get(student=values["number"]).text
    assert app.test_client().get(student.home).status_code == 403
    staff.get("me", status=403)


@sqlite_only
@pytest.mark.parametrize("change", ["left", "excluded", "erased", "ended", "turned off"])
def test_an_open_session_ends_with_the_students_access(room, forewarn, change):
    student = open_student_client(room, "ana")
    page = student.get()
    match change:
        case "left":
            room.update_datasets(roster=build_roster(left=[get_relative_noon(-2), None, None, None, None]))
        case "excluded":
            forewarn("student", "exclude", "ana")
        case "erased":
            forewarn("student", "erase", "ana", "--yes")
        case "ended":
            room.course = msgspec.structs.replace(room.course, end=get_relative_date(-2))
            room.update_datasets()
        case _:
            forewarn("platform", "student-page", "off")
    student.get(status=403)
    page.submit_form(HELP_BUTTON, status=403)


@sqlite_only
def test_only_an_enrolled_students_own_launch_opens_the_page(app, moodle, forewarn):
    room = CourseDriver(app, activities=(moodle.get_course_iri("2"),), account_homes=(moodle.lms.url,))
    others = [
        Person("7", "Olga", "observer"),
        Person("8", "Test", "test student"),
        Person("9", "Ada", email=STUDENT.email),
    ]
    moodle.lms.find_course("2").people.extend(others)
    names = {STUDENT.id: STUDENT.name, "7": "Olga", "8": "Test", TEACHER.id: TEACHER.name}
    room.update_datasets(roster=build_roster(names, email=[STUDENT.email, None, None, None]))

    def opens_page(person, claims=None):
        return moodle.launch("2", person, claims).url.endswith("/me")

    assert (forewarn("platform", "student-page").stdout, opens_page(STUDENT)) == ("off\n", False)
    forewarn("platform", "student-page", "on")
    assert STUDENT.name in select_texts(moodle.launch("2", STUDENT), "header")[0]
    assert [opens_page(person) for person in (*others, TEACHER)] == [False] * 4
    assert not opens_page(TEACHER, {CLAIM_PREFIX + "roles": [LEARNER_ROLE]})  # "Switch role to"
    assert not opens_page(STUDENT, {CLAIM_PREFIX + "custom": {"masquerading_user": "1"}})
    assert not opens_page(STUDENT, {CLAIM_PREFIX + "context": None})
    app.extensions["audit"].flush()
    log = forewarn("audit", "--csv").stdout
    assert [log.count(text) for text in ("platform student-page", "launch as student", "their own page")] == [1, 1, 1]


@sqlite_only
@pytest.mark.parametrize("kind", ["moodle", "canvas"])
def test_a_discovered_course_shows_only_the_work_that_the_lms_shows(app, forewarn, kind):
    course = lms_campus.build_course(2)
    course.assessments.append(Assessment(299, "Surprise test", due=get_relative_noon(3), is_hidden=True))
    with run_lms(app, kind) as site:
        site.lms.courses.append(course)
        FollowedSite(app, site).sync_courses()
        forewarn("run")
        forewarn("platform", "student-page", "on")
        response = site.launch("2", lms_campus.build_student(11))
    assert select_texts(response, "#missing strong") == ["Task 2", "Task 3", "Task 4"]
    assert select_texts(response, "#upcoming strong") == ["Task 5"]
    assert select_texts(response, "#contacts strong") == ["Grace Hopper"]


@sqlite_only
def test_the_console_setting_decides_who_sees_the_canvas_link(client, console, forewarn):
    def list_visibilities():
        (extension,) = client.get("/lti/canvas.json").json["extensions"]
        return [placement["visibility"] for placement in extension["settings"]["placements"]]

    assert list_visibilities() == ["admins"] * 4
    console.submit_form("/admin/student-page", "Turn on")
    assert list_visibilities() == ["members", "admins", "admins", "admins"]
    console.submit_form("/admin/student-page", "Turn off")
    assert forewarn("platform", "student-page").stdout == "off\n"


@sqlite_only
def test_a_request_for_help_tops_the_advisors_list(app):
    advising = AdvisingScenario(app)
    advising.save_nightly_runs(ana="hhh")
    open_student_client(advising.art, "chi").get().submit_form(HELP_BUTTON)
    assert advising.client.get().select_texts(".advisees th[scope=row] > a") == [CHI, ANA]


@sqlite_only
def test_the_japanese_page_has_no_untranslated_text(room):
    room.save_nightly_run()
    page = open_student_client(room, "ana", "ja").get()
    text = page.text + page.submit_form(page.select_texts("#help button")[0]).text
    assert set(re.findall("[A-Za-z]{3,}", text.replace(ANA, ""))) == {"Forewarn", "Statistics", "Quiz"}
