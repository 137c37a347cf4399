"""Serves Forewarn and the test LMS as two sites on loopback, and performs LTI launches over HTTP.

with run_lms(app) as site:
    site.add_course("2", [TEACHER, Person("6", "Ada Byron")])
    response = site.launch("2", TEACHER)  # the panel; site.http fetches its other pages
    page.goto(site.get_course_page_url("2", TEACHER))  # the same in a browser, in the frame named "tool"
"""

import re
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cache
from urllib.parse import urlencode

import jwt
import msgspec
import pytest
import requests
from bs4 import BeautifulSoup
from flask import Flask

from forewarn.common.staff import Viewer
from forewarn.common.tokens import hash_token
from forewarn.db.courses.catalog import get_course_by_key, list_courses
from forewarn.db.courses.records import load_records
from forewarn.db.lti.sessions import find_session
from forewarn.demo.lms import Lms, LmsCourse, Person, create_lms_app, register_lms
from forewarn.demo.lms.messages import sign_claims
from forewarn.integrations.lti.keys import generate_key_pair
from tests.support.servers import serve_wsgi_app

TEACHER = Person("9001", "Grace Hopper", "instructor", "grace@example.invalid")
ASSISTANT = Person("9002", "Alan Kay", "assistant", "alan@example.invalid")
STUDENT = Person("6", "Ada Byron", email="ada@example.invalid", username="ada")


# For tests whose SQL is already covered on both backends by other tests.
sqlite_only = pytest.mark.parametrize("backend", ["sqlite"], indirect=True)


@cache
def get_cached_key(name):
    """Return one key pair per `name`, cached because RSA key generation is slow."""
    return generate_key_pair()


@dataclass
class LmsSite:
    lms: Lms
    lms_app: Flask
    http: requests.Session = field(default_factory=requests.Session)

    def add_course(self, course_id, people, title="Statistics 101", **dates):
        now = datetime.now(UTC)
        dates = {"start": now - timedelta(days=30), "end": now + timedelta(days=60)} | dates
        self.lms.courses.append(LmsCourse(course_id, title, list(people), **dates))
        return self.lms.courses[-1]

    def get_course_iri(self, course_id):
        """Return the IRI that a launch matches against a course's `activities`."""
        return self.lms.url + (f"/courses/{course_id}" if self.lms.is_canvas else f"/course/view.php?id={course_id}")

    def get_course_page_url(self, course_id, person):
        return f"{self.lms.url}/course/view.php?id={course_id}&as={person.id}"

    def build_registration_query(self, **changes):
        """Return the query string that the LMS appends to an invitation URL."""
        path = "/api/lti/security/openid-configuration" if self.lms.is_canvas else "/mod/lti/openid-configuration.php"
        query = {"openid_configuration": self.lms.url + path, "registration_token": self.lms.registration_token}
        return urlencode(query | changes)

    def launch(self, course_id, person, claims=None):
        """Return the response after redirects. `claims` override the LMS's claims; a None value removes one."""
        return self.post_launch_form(self.fetch_launch_form(course_id, person, claims))

    def fetch_launch_form(self, course_id, person, claims=None):
        """Perform the OIDC login and return the fields of the LMS's launch form."""
        initiation = self.http.get(f"{self.lms.url}/launch", params={"id": course_id, "as": person.id})
        login = self.http.post(f"{self.lms.tool_url}/lti/login", extract_input_values(initiation))
        login.raise_for_status()
        form = extract_input_values(login)
        if claims:
            merged_claims = decode_form_claims(form) | claims
            form["id_token"] = sign_claims(
                self.lms, {name: value for name, value in merged_claims.items() if value is not None}
            )
        return form

    def post_launch_form(self, form, **options):
        return self.http.post(f"{self.lms.tool_url}/lti/launch", form, **options)


@contextmanager
def run_lms(app, kind="moodle", name=None, tool_url=None, register=True):
    """Serve a test LMS. Also serve `app`, unless it is already running at `tool_url`."""
    with ExitStack() as stack:
        tool_url = tool_url or stack.enter_context(serve_wsgi_app(app))
        lms = Lms(kind, "", tool_url, key=get_cached_key("lms"))
        lms_app = create_lms_app(lms)
        lms.url = stack.enter_context(serve_wsgi_app(lms_app)).replace("127.0.0.1", "localhost")
        if register:
            register_lms(app.extensions["forewarn"].database, lms, name or kind)
        yield LmsSite(lms, lms_app, stack.enter_context(requests.Session()))


def extract_input_values(response):
    return {field["name"]: field.get("value", "") for field in BeautifulSoup(response.text, "html.parser")("input")}


def decode_form_claims(form):
    return jwt.decode(form["id_token"], options={"verify_signature": False})


def find_session_viewer(database, response):
    """Return the Viewer of the session that the launch created, or None if it created none."""
    token = re.search(r"/panel/([^/]+)/", response.url)
    with database.begin_read() as connection:
        return token and msgspec.convert(find_session(connection, hash_token(token[1])).viewer, Viewer)


def extract_rejection_reason(response):
    assert response.status_code >= 400
    return BeautifulSoup(response.text, "html.parser").select_one("[data-reason]")["data-reason"]


def list_stored_courses(database):
    with database.begin_read() as connection:
        return list_courses(connection)


def load_roster_rows(database, key):
    """Return the roster rows by learner key, as the nightly job loads them."""
    with database.begin_read() as connection:
        roster = load_records(connection, get_course_by_key(connection, key)).roster
    return {row["learner"]: row for row in roster.to_dicts()}
