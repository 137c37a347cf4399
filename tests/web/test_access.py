"""Requests every route as each type of caller. A new route fails until it has an entry in ACCESS_RULES."""

import re
from fnmatch import fnmatch
from urllib.parse import urlsplit

import pytest
import requests

from forewarn.db.courses.catalog import get_course_by_key
from forewarn.db.dump import iter_table_chunks
from forewarn.demo.lms import Person
from forewarn.integrations.lti.claims import CLAIM_PREFIX
from forewarn.services.student_page.settings import set_student_page_enabled
from forewarn.web.api import xapi
from tests.support.advising import assign_advisor
from tests.support.console import ConsoleClient
from tests.support.lms import STUDENT, TEACHER, run_lms
from tests.support.panel import CourseDriver
from tests.support.statements import build_basic_auth_header

STAFF_CALLERS = {
    "instructor",
    "assistant of another section",
    "instructor of another course",
    "same ids, another platform",
}
LIST_CALLER = "instructor, from a site-wide link"
INSTRUCTOR_CALLERS = STAFF_CALLERS - {"assistant of another section"}
ADVISOR_CALLERS = {"advisor", "advisor of another caseload"}
ALL_CALLERS = STAFF_CALLERS | ADVISOR_CALLERS | {"stranger", "student", "classmate", "source", "admin", LIST_CALLER}
ALL_CALLERS |= {"advisor's id, another platform"}
SESSION_CALLERS = STAFF_CALLERS | ADVISOR_CALLERS | {LIST_CALLER}

# Authorized callers by endpoint pattern; the first match applies. Staff are served their own course's pages.
ACCESS_RULES = {
    **dict.fromkeys(("static", "_health", "xapi.about", "lti.jwks", "lti.canvas_configuration"), ALL_CALLERS),
    # These require a dedicated secret that no caller here has. Their own test modules cover the authorized case.
    **dict.fromkeys(("_metrics", "feeds.receive", "lti.login", "lti.launch", "lti.registration"), frozenset()),
    "api.openapi": ALL_CALLERS,
    "api.*": frozenset(),
    "admin.accounts.welcome": frozenset(),
    "admin.accounts.sign_in": ALL_CALLERS,
    "admin.*": {"admin"},
    "xapi.statements": {"source"},
    "panel.own_page.page": {"classmate"},
    "panel.advising.student.*": {"advisor"},
    "panel.advising.lists.*": ADVISOR_CALLERS,
    **dict.fromkeys(("panel.my_courses.listing", "lti.window*"), SESSION_CALLERS),
    "panel.my_courses.open": {
        "instructor",
        "assistant of another section",
        "instructor of another course",
        LIST_CALLER,
    },
    **dict.fromkeys(("panel.student.*", "panel.contact.write"), frozenset({"instructor"})),
    **dict.fromkeys(("panel.preferences.own", "panel.lists.*", "panel.overview.overview"), STAFF_CALLERS),
    **dict.fromkeys(("panel.insights.page", "panel.insights.live", "panel.insights.students"), STAFF_CALLERS),
    **{f"panel.insights.{name}": INSTRUCTOR_CALLERS for name in ("start", "report", "state", "task")},
    **{f"panel.preferences.{name}": INSTRUCTOR_CALLERS for name in ("templates", "team", "limit")},
    **dict.fromkeys(("panel.course_settings.*", "panel.track_record.*", "panel.terms.*"), INSTRUCTOR_CALLERS),
}
STUDENT_DATA_READERS = {"instructor", "advisor", "admin"}
STUDENT_IDENTIFIERS = ("Álvarez", "ana@uni.example")
VOLATILE_TABLES = {"sign_in_tries", "colleagues", "audit_log"}


def find_allowed_callers(endpoint):
    return next((allowed for pattern, allowed in ACCESS_RULES.items() if fnmatch(endpoint, pattern)), None)


class Caller:
    def __init__(self, name, url, http=None, token=None, csrf=""):
        self.name, self.url, self.http, self.token, self.csrf = name, url, http or requests.Session(), token, csrf

    def open(self, method, path, student):
        fields = {"student": student, "action": "resolve", "once": "o" * 22, "csrf": self.csrf}
        request_options = {"params": {"student": student}} if method == "GET" else {"data": fields}
        return self.http.request(method, self.url + path, allow_redirects=False, **request_options)


def launch_caller(name, site, course, person, claims=None):
    site.http = requests.Session()
    token = re.search(r"/panel/([^/]+)/", site.launch(course, person, claims).url)
    return Caller(name, site.lms.tool_url, site.http, token and token[1])


@pytest.fixture
def scenario(app, forewarn):
    """Ana is enrolled in section A of course 2 on the first LMS. Her classmate Ben has his own page.

    The advisors' ids are also in use on the other platform, and the student's email address is the advisor's.
    """
    advisors = [Person(user_id, "An Advisor", "observer", STUDENT.email) for user_id in ("71", "72")]
    classmate = Person("ben", "Ben Okafor")
    assistant = Person("9002", "Alan Kay", "assistant", sections=("B",))
    with run_lms(app, "sample") as site, run_lms(app, "sample", "other", site.lms.tool_url) as other_site:
        course_driver = CourseDriver(app, activities=(site.get_course_iri("2"),), account_homes=(site.lms.url,))
        for advisor, key in zip(advisors, ("ana", "ben"), strict=True):
            learner_ids = [course_driver.get_learner_id(key)]
            assign_advisor(course_driver.database, advisor.id, learner_ids, email=advisor.email, realm=site.lms.url)
        set_student_page_enabled(course_driver.database, True)
        course_driver.save_nightly_run(ana="high")
        for lms, course in ((site, "2"), (site, "3"), (other_site, "2")):
            lms.add_course(course, [TEACHER, assistant, STUDENT, classmate, *advisors])
        url, console = site.lms.tool_url, ConsoleClient(app)
        callers = [
            Caller("stranger", url),
            launch_caller("student", site, "2", STUDENT),
            launch_caller("classmate", site, "2", classmate),
            launch_caller("advisor", site, "3", advisors[0]),
            launch_caller("advisor of another caseload", site, "2", advisors[1]),
            launch_caller("advisor's id, another platform", other_site, "2", advisors[0]),
            source := Caller("source", url),
            launch_caller("assistant of another section", site, "2", assistant),
            launch_caller("instructor of another course", site, "3", TEACHER),
            launch_caller("same ids, another platform", other_site, "2", TEACHER),
            launch_caller("instructor", site, "2", TEACHER),
            launch_caller(LIST_CALLER, site, "2", TEACHER, {CLAIM_PREFIX + "context": None}),
            admin := Caller("admin", url, csrf=console.csrf),
        ]
        source.http.headers.update(build_basic_auth_header(forewarn("source", "add", "lms").stdout.strip()))
        admin.http.cookies.set("forewarn-admin", console.client.get_cookie("forewarn-admin").value)
        yield course_driver, {caller.name: caller for caller in callers}


def is_denied(response):
    redirects_to_sign_in = response.is_redirect and urlsplit(response.headers["Location"]).path == "/admin/sign-in"
    return response.status_code in (401, 403) or redirects_to_sign_in


def dump_tables(database):
    with database.begin_read() as connection:
        return [chunk for chunk in iter_table_chunks(connection) if chunk.table not in VOLATILE_TABLES]


def test_every_route_has_an_access_rule(app):
    assert [route.endpoint for route in app.url_map.iter_rules() if find_allowed_callers(route.endpoint) is None] == []


def iter_route_requests(app, values):
    url_adapter = app.url_map.bind("")
    for route in app.url_map.iter_rules():
        arguments = {name: values.get(name, 1) for name in route.arguments}
        for method in route.methods - {"HEAD", "OPTIONS"}:
            yield route.endpoint, method, url_adapter.build(route.endpoint, arguments, method)
    for resource, methods in xapi.METHODS_BY_RESOURCE.items():
        for method in set(methods) - {"HEAD"}:
            yield f"xapi.{resource}", method, xapi.URL_PREFIX + resource


def iter_access_violations(caller, app, values):
    """Skip authorized non-GET requests, which each route's own tests cover."""
    is_foreign_token = values["token"] != caller.token
    for endpoint, method, path in iter_route_requests(app, values):
        allowed = caller.name in find_allowed_callers(endpoint) and not (
            is_foreign_token and path.startswith("/panel/")
        )
        # Only these routes depend on the token, so the others are requested once.
        if not path.startswith("/panel/") and values["token"] != (caller.token or values["instructor_token"]):
            continue
        if allowed and method != "GET":
            continue
        response = caller.open(method, path, values["number"])
        leaks = caller.name not in STUDENT_DATA_READERS and any(
            identifier in response.text for identifier in STUDENT_IDENTIFIERS
        )
        matches_rule = (
            not is_denied(response) if allowed else is_denied(response) or response.status_code in (400, 404, 410)
        )
        if leaks or not matches_rule or response.status_code >= 500:
            yield caller.name, method, endpoint, response.status_code


def test_routes_enforce_access_rules_for_every_caller(app, scenario, database):
    course_driver, callers = scenario
    with database.begin_read() as connection:
        values = {
            "course_id": get_course_by_key(connection, "stat101").id,
            "number": course_driver.get_learner_id("ana"),
        }
    values |= {"filename": "forewarn.css", "risk": "performance", "target": "training", "learner_id": values["number"]}
    instructor, advisor = callers["instructor"], callers["advisor"]

    values["instructor_token"] = instructor.token

    def list_violations(names):
        """Request each route with the caller's own session token and with the instructor's and the advisor's."""
        attempts = [
            (callers[name], token)
            for name in names
            for token in {callers[name].token, instructor.token, advisor.token}
            if token
        ]
        return [
            violation
            for caller, token in attempts
            for violation in iter_access_violations(caller, app, values | {"token": token})
        ]

    before = dump_tables(database)
    assert list_violations(ALL_CALLERS - STUDENT_DATA_READERS) == []
    assert dump_tables(database) == before
    assert list_violations(STUDENT_DATA_READERS) == []
    assert STUDENT_IDENTIFIERS[0] in instructor.open("GET", f"/panel/{instructor.token}/", 0).text
    assert STUDENT_IDENTIFIERS[0] in advisor.open("GET", f"/panel/{advisor.token}/advising/", 0).text
