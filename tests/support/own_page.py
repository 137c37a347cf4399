"""Opens a student's own page without a launch."""

from datetime import UTC, datetime, timedelta

from forewarn.db.courses.catalog import get_course_by_key
from forewarn.db.outreach.student_page import StudentSession
from forewarn.services.student_page.access import create_student_session
from forewarn.services.student_page.settings import set_student_page_enabled
from forewarn.web.sessions import SESSION_COOKIE
from tests.support.advising import ensure_platform
from tests.support.panel import SESSION_COOKIE_VALUE, PanelClient


class StudentClient(PanelClient):
    def __init__(self, course_driver, learner_id, locale="en"):
        database = course_driver.database
        set_student_page_enabled(database, is_enabled=True)
        session = StudentSession(
            platform_id=ensure_platform(database).id,
            course_id=database.run_read(get_course_by_key, course_driver.key).id,
            learner_id=learner_id,
            locale=locale,
            frame_ancestors=(),
            expires_at=datetime.now(UTC) + timedelta(hours=1),
        )
        self.course_driver, self.client = course_driver, course_driver.app.test_client()
        self.client.set_cookie(SESSION_COOKIE, SESSION_COOKIE_VALUE)
        self.token = create_student_session(database, session, SESSION_COOKIE_VALUE)
        self.home = f"/panel/{self.token}/me"


def open_student_client(course_driver, key, locale="en"):
    return StudentClient(course_driver, course_driver.get_learner_id(key), locale)
