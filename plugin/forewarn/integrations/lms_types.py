"""The interface that Moodle's and Canvas's connectors implement, and the types that it exchanges."""

import hashlib
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple, Protocol

import msgspec

from forewarn.integrations.course_urls import LmsKind
from forewarn.integrations.gradebook_types import Gradebook

type ScopeKind = Literal["category", "account", "term"]
type MemberRole = Literal["student", "instructor", "assistant", "other"]


@dataclass(frozen=True)
class LmsSite:
    kind: LmsKind
    url: str
    token: str = field(repr=False)
    # Moodle functions that this site lacks. Connectors share the set, so that each is tried once per sync.
    unknown_functions: set[str] = field(default_factory=set, compare=False)


class Scope(NamedTuple):
    """A set of courses that an admin can select."""

    kind: ScopeKind
    id: str
    name: str  # a category's name includes those of its ancestors


class Selection(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A category or an account includes its descendants. Empty `account_ids` or `term_ids` do not filter."""

    category_ids: tuple[str, ...] = ()
    account_ids: tuple[str, ...] = ()
    term_ids: tuple[str, ...] = ()
    timezone: str = ""  # overrides the LMS's time zone


class CourseListing(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    id: str
    title: str
    code: str = ""  # Moodle's short name, or Canvas's course code
    start: datetime | None = None
    end: datetime | None = None
    is_end_default: bool = False  # `end` is the value that the LMS proposes for a new course
    created_at: datetime | None = None
    timezone: str | None = None
    is_visible: bool = True
    is_empty: bool = False  # False also if the LMS does not count students in its listing
    has_separate_groups: bool = False
    category: str = ""  # the names of its Moodle category or Canvas account, from the top level down
    term: str = ""  # the name of its Canvas term


class Member(NamedTuple):
    user_id: str  # as in the LMS's URLs and events. Only on Moodle is it also the LTI user id
    role: MemberRole
    is_active: bool
    name: str | None = None
    email: str | None = None
    number: str | None = None
    login: str | None = None
    sections: tuple[str, ...] | None = None  # Moodle's groups or Canvas's sections; None if they were not read
    is_section_limited: bool = False  # by their enrolment in Canvas
    last_access: datetime | None = None


class CourseSnapshot(NamedTuple):
    members: list[Member]
    gradebook: Gradebook | None  # None if `version` equals the caller's `known_version`
    version: str | None  # None if the token cannot detect changes


class LmsConnector(Protocol):
    """Every method raises ForewarnError rather than return part of a list."""

    def check_connection(self) -> None:
        """Makes one cheap authenticated request."""

    def fetch_scopes(self) -> list[Scope]: ...

    def fetch_courses(self, selection: Selection) -> list[CourseListing]: ...

    def fetch_course(self, course_id: str, known_version: str | None = None) -> CourseSnapshot: ...

    def fetch_member_ids(self, course_id: str) -> set[str]:
        """Everyone who is enrolled, in any role and state."""

    def fetch_user_id(self, lti_user_id: str) -> str | None:
        """The `Member.user_id` of the user whom a launch names in `sub`."""


def compute_version(*values: object) -> str:
    return hashlib.sha256(msgspec.json.encode(values, order="deterministic")).hexdigest()
