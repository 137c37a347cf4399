"""Drives one course of the test LMS's web service or REST API, and edits responses to get vendor-specific fields."""

import json
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from flask import request

from forewarn.demo.lms import Lms, LmsCourse, Person, create_lms_app
from forewarn.demo.lms.coursework import Assessment, Group, Submission
from tests.support.grade_services import TOKEN
from tests.support.lms import get_cached_key
from tests.support.servers import serve_wsgi_app

DAY = timedelta(days=1)
NOW = datetime.now(UTC).replace(second=0, microsecond=0)
DUE = NOW - 10 * DAY
# The functions that docs/moodle.md listed in release 0.1.0.
RELEASE_FUNCTIONS = {
    "gradereport_user_get_grade_items",
    "core_enrol_get_enrolled_users",
    "mod_assign_get_assignments",
    "mod_assign_get_submissions",
    "mod_assign_get_user_flags",
    "mod_quiz_get_quizzes_by_courses",
    "mod_quiz_get_overrides",
}


class CourseworkBuilder:
    """Edits an LmsCourse. Person ids may be given as integers."""

    def __init__(self, course):
        self.course = course

    def add_assessment(self, kind="assignment", title=None, **fields):
        assessment_id = len(self.course.assessments) + 1
        assessment = Assessment(assessment_id, title or f"{kind} {assessment_id}", kind, **{"due": DUE} | fields)
        self.course.assessments.append(assessment)
        return assessment

    def add_group(self, group_id, *person_ids):
        self.course.groups.append(Group(group_id, set(map(str, person_ids))))
        return self.course.groups[-1]

    def submit(self, assessment, person_id, score=None, **fields):
        due = assessment.due or DUE
        defaults = {"submitted_at": due - DAY, "graded_at": due + 3 * DAY}
        assessment.submissions[str(person_id)] = Submission(score=score, **defaults | fields)

    def save_grade(self, assessment, person_id, score, **fields):
        """Record a score without a submission."""
        self.submit(assessment, person_id, score, submitted_at=None, **fields)

    def update_person(self, person_id, **fields):
        person = self.course.find_person(str(person_id))
        self.course.people[self.course.people.index(person)] = replace(person, **fields)


class ApiDriver(CourseworkBuilder):
    """A `name` is a Moodle function, or the name of a Canvas view such as `list_users`."""

    def __init__(self, kind, people):
        super().__init__(LmsCourse("2", "Statistics 101", list(people)))
        self.lms = Lms(kind, "", "http://127.0.0.1", [self.course], get_cached_key("lms"), api_token=TOKEN)
        self.lms.offers_batches = False  # `_edit_response` sees only whole responses
        self.app, self.calls = create_lms_app(self.lms), self.lms.request_counts
        self.responses = {}  # by name: a JSON body, a function of the request's form that returns one, or a status
        self._patches = []
        self.app.after_request(self._edit_response)

    @property
    def course_url(self):
        return self.lms.url + ("/courses/2" if self.lms.is_canvas else "/course/view.php?id=2")

    def patch_response(self, name, *selectors, **fields):
        """Set `fields` on the JSON objects that match the last selector, within those that match the earlier ones."""
        self._patches.append((name, selectors, fields))

    def _edit_response(self, response):
        name = request.form.get("wsfunction") or (request.endpoint or "").removeprefix("canvas.")
        body = self.responses.get(name, response.json)
        if isinstance(body, int):
            return self.app.response_class(status=body)
        body = body(request.form) if callable(body) else body
        for _, selectors, fields in (patch for patch in self._patches if patch[0] == name):
            matches = [body]
            for selector in selectors:
                matches = [match for parent in matches for match in _find_objects(parent, selector)]
            for match in matches:
                match.update(fields)
        response.data = json.dumps(body, default=lambda time: int(time.timestamp()))
        return response


def _find_objects(value, selector):
    if isinstance(value, dict) and selector.items() <= value.items():
        return [value]
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [match for child in children for match in _find_objects(child, selector)]


def build_students(count):
    return [Person(str(number), f"Student {number}") for number in range(1, count + 1)]


@contextmanager
def serve_api(driver):
    with serve_wsgi_app(driver.app) as driver.lms.url:
        yield driver
