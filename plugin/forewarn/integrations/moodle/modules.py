"""Lists the activities (course modules) of Moodle courses."""

from collections.abc import Collection

from forewarn.common.http import BACKGROUND_TIMEOUT_SECONDS, HttpSession
from forewarn.integrations.connectors import MAX_RESPONSE_BYTES
from forewarn.integrations.lms_types import LmsSite
from forewarn.integrations.moodle.access import build_contents_call
from forewarn.integrations.moodle.connector import MoodleConnector


def fetch_module_ids(site: LmsSite, course_ids: Collection[int]) -> dict[int, list[int]]:
    """Maps course id to module ids. Omits a course that the token may not read."""
    calls = {course_id: build_contents_call(str(course_id)) for course_id in course_ids}
    with HttpSession(BACKGROUND_TIMEOUT_SECONDS, MAX_RESPONSE_BYTES) as session:
        client = MoodleConnector(session, site).create_client()
        client.prefetch(calls.values())
        return {
            course_id: [module.id for section in sections for module in section.modules]
            for course_id, call in calls.items()
            if (sections := client.fetch_if_allowed(call)) is not None
        }
