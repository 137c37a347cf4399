"""The test LMS's state. It is mutable, so that tests can change it while the LMS runs."""

import secrets
import threading
import uuid
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from flask import current_app

from forewarn.demo.lms.coursework import Assessment, Category, Discussion, Group
from forewarn.integrations.lti.configuration import build_registration_request
from forewarn.integrations.lti.keys import KeyPair, generate_key_pair


@dataclass(frozen=True)
class Person:
    id: str
    name: str
    role: Literal["instructor", "assistant", "advisor", "student", "test student", "observer", "administrator"] = (
        "student"
    )
    email: str = ""
    sections: tuple[str, ...] = ()  # if not empty, staff are restricted to these
    username: str = ""
    locale: str = "en"
    # "suspended" is the account. "inactive" and "concluded" are the enrolment, and are the same in Moodle.
    status: Literal["active", "suspended", "inactive", "concluded"] = "active"
    enrolled_at: datetime | None = None
    number: str = ""  # Moodle's ID number, or Canvas's SIS id

    @property
    def is_enrolled(self) -> bool:
        return self.status in ("active", "suspended")


@dataclass
class Department:
    """A category in Moodle, or an account in Canvas."""

    id: int
    name: str
    parent_id: int | None = None


@dataclass
class Term:
    """In Canvas only."""

    id: int
    name: str
    start: datetime | None = None
    end: datetime | None = None


@dataclass
class LmsCourse:
    id: str
    title: str
    people: list[Person]
    start: datetime | None = None
    end: datetime | None = None
    groups: list[Group] = field(default_factory=list)
    categories: list[Category] = field(default_factory=list)  # if not empty, every assessment is in one
    assessments: list[Assessment] = field(default_factory=list)
    counts_empty_as_zero: bool = False  # in Moodle only
    # Maps scores by assessment id to a percentage: a calculation in Moodle, or weighted grading periods in Canvas.
    total_formula: Callable[[dict[int, float]], float] | None = None
    source_id: str | None = None  # the course that this one was copied from
    total_overrides: dict[str, float] = field(default_factory=dict)  # percentages by person id
    accesses: dict[str, list[datetime]] = field(default_factory=dict)  # the time of each page view, by person id
    discussions: list[Discussion] = field(default_factory=list)
    code: str = ""
    department_id: int = 1
    term_id: int = 1
    is_visible: bool = True
    has_separate_groups: bool = False  # in Moodle only

    def find_last_access(self, person_id: str) -> datetime | None:
        return max(self.accesses.get(person_id, ()), default=None)

    def list_students(self) -> list[Person]:
        return [person for person in self.people if person.role == "student"]

    def find_person(self, person_id: str) -> Person | None:
        return next((person for person in self.people if person.id == person_id), None)


@dataclass
class Lms:
    """The "sample" kind is a Moodle that also sends assistant roles and sections, as Canvas does."""

    kind: Literal["moodle", "canvas", "sample"]
    url: str
    tool_url: str
    courses: list[LmsCourse] = field(default_factory=list)
    key: KeyPair = field(default_factory=generate_key_pair)
    client_id: str = field(default_factory=lambda: str(10**14 + secrets.randbelow(10**14)))
    deployment: str = "1"
    instance_guid: str = field(default_factory=lambda: secrets.token_hex(16))
    offers_rosters: bool = True
    shares_names: bool = True
    page_size: int | None = None
    registration_token: str = field(default_factory=secrets.token_urlsafe)
    tool_registration: dict[str, Any] = field(default_factory=dict)  # the registration request
    pending_launches: dict[str, tuple[LmsCourse, Person]] = field(default_factory=dict)  # by lti_message_hint
    access_tokens: set[str] = field(default_factory=set)
    api_token: str = field(default_factory=secrets.token_hex)  # for Moodle's web service and Canvas's REST API
    moodle_version: tuple[int, int] = (5, 1)
    allowed_functions: set[str] | None = None  # the functions in the token's service in Moodle; None allows all
    denied_rights: set[str] = field(default_factory=set)  # Moodle's capabilities or Canvas's permissions; only reported
    is_token_expired: bool = False
    offers_batches: bool = True  # whether the service has Moodle's function that runs several others
    departments: list[Department] = field(default_factory=lambda: [Department(1, "University")])
    terms: list[Term] = field(default_factory=lambda: [Term(1, "Default Term")])
    timezone: str = "UTC"
    hides_last_access: bool = False
    has_analytics: bool = True  # in Canvas only
    request_counts: Counter[str] = field(default_factory=Counter)  # by Moodle function or Flask endpoint
    batched_call_counts: Counter[str] = field(default_factory=Counter)  # by Moodle function
    _count_lock: threading.Lock = field(default_factory=threading.Lock, init=False, repr=False)
    # Site-wide indices. The state is mutable, so a lookup that misses rebuilds its index.
    _courses_by_assessment: dict[int, LmsCourse] = field(default_factory=dict, init=False, repr=False)
    _courses_by_person: dict[str, LmsCourse] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        self.tool_registration = self.tool_registration or build_registration_request(self.tool_url, self.family)

    @property
    def is_canvas(self) -> bool:
        return self.kind == "canvas"

    @property
    def family(self) -> Literal["moodle", "canvas"]:
        return "canvas" if self.is_canvas else "moodle"

    @property
    def issuer(self) -> str:
        return "https://canvas.instructure.com" if self.is_canvas else self.url

    def find_course(self, course_id: str) -> LmsCourse | None:
        return next((course for course in self.courses if course.id == course_id), None)

    def find_assessment(self, assessment_id: int) -> tuple[LmsCourse, Assessment] | None:
        def search_index() -> tuple[LmsCourse, Assessment] | None:
            course = self._courses_by_assessment.get(assessment_id)
            matches = [(course, row) for row in course.assessments if row.id == assessment_id] if course else []
            return next(iter(matches), None)

        if not search_index():
            self._courses_by_assessment = {row.id: course for course in self.courses for row in course.assessments}
        return search_index()

    def find_person(self, person_id: str) -> Person | None:
        """The person as one of their courses has them."""

        def search_index() -> Person | None:
            course = self._courses_by_person.get(person_id)
            return course.find_person(person_id) if course else None

        if not search_index():
            self._courses_by_person = {person.id: course for course in self.courses for person in course.people}
        return search_index()

    def list_department_path(self, department_id: int) -> list[int]:
        """The ids from the top level down to `department_id`."""
        parent_id = next(row.parent_id for row in self.departments if row.id == department_id)
        return [*(self.list_department_path(parent_id) if parent_id else ()), department_id]

    def count_request(self, name: str, is_batched: bool = False) -> None:
        with self._count_lock:
            (self.batched_call_counts if is_batched else self.request_counts)[name] += 1

    def get_user_id(self, person_id: str) -> str:
        """Returns the LTI user id, which in Canvas differs from the id in URLs and exports."""
        return str(self._derive_opaque_id(f"user {person_id}")) if self.is_canvas else person_id

    def get_context_id(self, course_id: str) -> str:
        return self._derive_opaque_id(f"course {course_id}").hex if self.is_canvas else course_id

    def _derive_opaque_id(self, name: str) -> uuid.UUID:
        return uuid.uuid5(uuid.NAMESPACE_URL, f"{self.instance_guid} {name}")


def get_current_lms() -> Lms:
    lms: Lms = current_app.extensions["lms"]
    return lms
