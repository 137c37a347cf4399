"""Canvas's implementation of `LmsConnector`."""

from urllib.parse import quote

from msgspec.structs import replace

from forewarn.common.http import HttpSession
from forewarn.integrations.canvas import catalog, members
from forewarn.integrations.canvas.api_types import Assignment, User
from forewarn.integrations.canvas.client import CanvasClient, CanvasError
from forewarn.integrations.canvas.gradebook import fetch_assignments, fetch_gradebook
from forewarn.integrations.course_urls import LmsCourse
from forewarn.integrations.lms_types import CourseListing, CourseSnapshot, LmsSite, Scope, Selection, compute_version


class CanvasConnector:
    def __init__(self, session: HttpSession, site: LmsSite) -> None:
        self.client, self.site = CanvasClient(session, site.url, site.token), site

    def check_connection(self) -> None:
        self.client.fetch("users/self", User, "the token's user")

    def fetch_scopes(self) -> list[Scope]:
        return catalog.fetch_scopes(self.client)

    def fetch_courses(self, selection: Selection) -> list[CourseListing]:
        return catalog.fetch_courses(self.client, selection)

    def fetch_course(self, course_id: str, known_version: str | None = None) -> CourseSnapshot:
        users, assignments = members.fetch_users(self.client, course_id), fetch_assignments(self.client, course_id)
        version = _compute_course_version(users, assignments)
        if version and version == known_version:
            return CourseSnapshot([members.build_member(user, {}) for user in users], None, version)
        course = LmsCourse("canvas", self.site.url, course_id)
        gradebook = fetch_gradebook(self.client, course, members.list_students(users), assignments)
        section_names = members.fetch_section_names(self.client, course_id, users)
        return CourseSnapshot([members.build_member(user, section_names) for user in users], gradebook, version)

    def fetch_member_ids(self, course_id: str) -> set[str]:
        return {str(user.id) for user in members.fetch_users(self.client, course_id)}

    def fetch_user_id(self, lti_user_id: str) -> str | None:
        """No listing has this id: `include[]=lti_id` gives the id of LTI 1.1."""
        try:
            return str(self.client.fetch(f"users/lti_1_3_id:{quote(lti_user_id, safe='')}", User, "the user").id)
        except CanvasError as error:
            if error.status == 404:
                return None
            raise


def _compute_course_version(users: list[User], assignments: list[Assignment]) -> str | None:
    """A submission changes `needs_grading_count` or a student's totals, and an override changes `updated_at`.

    Staff can also change a submission's status alone, so their `last_activity_at` counts. A student's does not.
    """
    if any(assignment.needs_grading_count is None for assignment in assignments):
        return None
    enrollments = [
        [replace(row, last_activity_at=None) if row.type == "StudentEnrollment" else row for row in user.enrollments]
        for user in users
    ]
    return compute_version([replace(user, enrollments=[]) for user in users], enrollments, assignments)
