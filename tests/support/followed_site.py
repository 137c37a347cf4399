"""Connects the test LMS with its token, and follows all its courses."""

from datetime import UTC, datetime, timedelta

from forewarn.db.courses.catalog import get_course_by_key
from forewarn.demo.lms import Person
from forewarn.integrations.lms_types import Selection
from forewarn.integrations.lti.claims import CLAIM_PREFIX, LEARNER_ROLE
from forewarn.services.sync.connections import connect_site
from forewarn.services.sync.discovery import fetch_scopes, save_selection
from forewarn.services.sync.gradebook_sites import sync_all_courses

FRONT_PAGE = {CLAIM_PREFIX + "context": {"id": "1", "type": ["Group"]}, CLAIM_PREFIX + "roles": [LEARNER_ROLE]}
STUDENTS = [Person(str(number), f"Student {number}", sections=("AB"[number % 2],)) for number in range(11, 19)]


def get_relative_time(day_offset):
    return datetime.now(UTC).replace(microsecond=0) + timedelta(days=day_offset)


class FollowedSite:
    def __init__(self, app, site):
        self.app, self.site, self.lms = app, site, site.lms
        self.settings, self.database = app.extensions["forewarn"].settings, app.extensions["forewarn"].database
        connect_site(self.settings, self.database, self.lms.url, self.lms.api_token, self.lms.family)

    def sync_courses(self):
        scopes = fetch_scopes(self.settings, self.database, self.lms.url)
        ids = {kind: tuple(scope.id for scope in scopes if scope.kind == kind) for kind in ("category", "account")}
        selection = Selection(category_ids=ids["category"], account_ids=ids["account"], timezone="UTC")
        save_selection(self.settings, self.database, self.lms.url, selection)
        assert not sync_all_courses(self.settings, self.database).errors

    def get_course(self, course_id):
        return self.database.run_read(get_course_by_key, f"{self.lms.kind}-{course_id}")

    def open_course(self, course_id, person):
        """Open the panel through a launch that has no course."""
        listing = self.site.launch(self.lms.courses[0].id, person, FRONT_PAGE)
        return self.site.http.post(f"{listing.url}/{self.get_course(course_id).id}")
