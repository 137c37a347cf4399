"""Moodle's implementation of `LmsConnector`."""

from forewarn.common.http import HttpSession
from forewarn.integrations.course_urls import LmsCourse
from forewarn.integrations.lms_types import CourseListing, CourseSnapshot, LmsSite, Scope, Selection, compute_version
from forewarn.integrations.moodle import catalog
from forewarn.integrations.moodle.client import MoodleClient
from forewarn.integrations.moodle.enrolments import fetch_enrolled_ids
from forewarn.integrations.moodle.gradebook import fetch_gradebook

_TOP_LEVEL = {"criteria[0][key]": "parent", "criteria[0][value]": 0}


class MoodleConnector:
    def __init__(self, session: HttpSession, site: LmsSite) -> None:
        self._session, self.site = session, site

    def create_client(self) -> MoodleClient:
        """A client caches responses and accumulates warnings, so each task needs its own."""
        return MoodleClient(self._session, self.site.url, self.site.token, self.site.unknown_functions)

    def check_connection(self) -> None:
        self.create_client().call("core_course_get_categories", list[object], addsubcategories=0, **_TOP_LEVEL)

    def fetch_scopes(self) -> list[Scope]:
        return catalog.fetch_scopes(self.create_client())

    def fetch_courses(self, selection: Selection) -> list[CourseListing]:
        return catalog.fetch_courses(self.create_client(), selection.category_ids)

    def fetch_course(self, course_id: str, known_version: str | None = None) -> CourseSnapshot:
        """Moodle has no change feed for grades or overrides, so the version covers all but the per-student calls.

        It includes those for overdue work, so that an override granted to such a student is seen the same night.
        """
        client, course = self.create_client(), LmsCourse("moodle", self.site.url, course_id)
        gradebook, members = fetch_gradebook(client, course, overdue_only=True)
        version = compute_version(gradebook, [member._replace(last_access=None) for member in members])
        return CourseSnapshot(
            members, None if version == known_version else fetch_gradebook(client, course)[0], version
        )

    def fetch_member_ids(self, course_id: str) -> set[str]:
        return set(map(str, fetch_enrolled_ids(self.create_client(), course_id)))

    def fetch_user_id(self, lti_user_id: str) -> str | None:
        return lti_user_id
