"""Derives a course's LMS site and id from its activity URLs."""

import re
from dataclasses import dataclass
from typing import Literal

from forewarn.course import Course

LmsKind = Literal["moodle", "canvas"]

_COURSE_URL_PATTERNS: dict[LmsKind, re.Pattern[str]] = {
    "moodle": re.compile(r"(https?://.+?)/course/view\.php\?id=(\d+)"),
    "canvas": re.compile(r"(https?://[^/]+)/courses/(\d+)"),
}
# Moodle's dashboard requires its trailing slash, so that a site installed at /my can still be given.
_PAGE_PATH_PATTERN = re.compile(
    r"/(?:admin|course|grade|login|mod|report|user)/[\w/]*\.php.*|/my/(?:\w+\.php)?$|/index\.php$"  # Moodle
    r"|/(?:accounts|courses)/\d+.*|/(?:login/canvas|profile/settings)$"  # Canvas
)


@dataclass(frozen=True)
class LmsCourse:
    kind: LmsKind
    site: str
    id: str

    @property
    def url(self) -> str:
        return self.site + ("/course/view.php?id=" if self.kind == "moodle" else "/courses/") + self.id

    def build_assignment_key(self, assignment_id: object) -> str:
        """Equals the activity id that Canvas Live Events produce for the assignment."""
        return f"{self.site}/courses/{self.id}/assignments/{assignment_id}"


def strip_page_path(path: str) -> str:
    """Reduces the URL path of a Moodle or Canvas page to the site's base path, without a trailing slash."""
    return _PAGE_PATH_PATTERN.sub("", path).rstrip("/")


def list_lms_courses(course: Course, kind: LmsKind | None = None) -> list[LmsCourse]:
    return [
        LmsCourse(lms_kind, match[1], match[2])
        for activity in course.activities
        for lms_kind, pattern in _COURSE_URL_PATTERNS.items()
        if kind in (None, lms_kind) and (match := pattern.fullmatch(activity))
    ]
