import json

import pytest

from forewarn.common.http import HttpSession
from forewarn.integrations.lms_types import LmsSite
from forewarn.integrations.moodle.connector import MoodleConnector
from tests.support.grade_services import GRADE_ITEMS_FUNCTION, TOKEN
from tests.support.lms_api import ApiDriver, build_students, serve_api


class MoodleDriver(ApiDriver):
    def fetch_gradebook(self):
        with HttpSession(30) as session:
            return MoodleConnector(session, LmsSite("moodle", self.lms.url, TOKEN)).fetch_course("2").gradebook

    def fetch_column(self, assessment, *names):
        """Return the fields `names` of each student's entry for `assessment`."""
        entries = [entry for entry in self.fetch_gradebook().entries if entry.assessment.endswith(f"={assessment.id}")]
        rows = [tuple(getattr(entry, name) for name in names) for entry in entries]
        return [row[0] for row in rows] if len(names) == 1 else rows

    def patch_grade(self, assessment, user_id, **fields):
        self.patch_response(GRADE_ITEMS_FUNCTION, {"userid": user_id}, {"id": assessment.id}, **fields)

    def set_availability(self, assessment, conditions):
        self.patch_response(
            "core_course_get_contents", {"instance": assessment.id}, availability=json.dumps(conditions)
        )


@pytest.fixture
def lms():
    with serve_api(MoodleDriver("moodle", build_students(3))) as driver:
        yield driver
