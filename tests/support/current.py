"""A running course that receives statements, for tests of the change tracker's consumers."""

from datetime import UTC, datetime

from forewarn.db.courses.catalog import get_course_by_key
from forewarn.services.jobs.changes import process_changes
from tests.support.courses import COURSE_IRI, LMS_URL
from tests.support.panel import CourseDriver
from tests.support.statements import build_account, build_activity, build_score_result, build_statement

QUIZ_TYPE = "http://adlnet.gov/expapi/activities/assessment"


def build_view(learner, time=None):
    return build_statement(actor=build_account(learner), timestamp=(time or datetime.now(UTC)).isoformat())


def build_submission(learner, title="Quiz 1", time=None, score=15):
    quiz = build_activity(f"{LMS_URL}/quiz/{title[-1]}", QUIZ_TYPE, title)
    fields = {"actor": build_account(learner), "timestamp": (time or datetime.now(UTC)).isoformat()}
    return build_statement("completed", quiz, result=build_score_result(score, 20), **fields)


class LiveCourseDriver(CourseDriver):
    def __init__(self, app, receiver):
        super().__init__(app, activities=(COURSE_IRI,), account_homes=(LMS_URL,))
        self.post_statements, self.settings = receiver.post_statements, app.extensions["forewarn"].settings
        self.id = self.database.run_read(get_course_by_key, self.key).id

    def process_changes(self, *statements, now=None):
        """Post `statements`, and run the background job."""
        if statements:
            self.post_statements(*statements)
        process_changes(self.settings, self.database, now)
