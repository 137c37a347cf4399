"""Assigns caseloads, and opens an advisor's session."""

from datetime import UTC, datetime

from forewarn.common.staff import LmsUser
from forewarn.db.advising import caseloads
from forewarn.db.advising.advisors import save_advisor
from forewarn.db.courses.catalog import get_course_by_key
from forewarn.db.lti.platforms import Platform, find_platform, insert_platform, list_platforms
from forewarn.db.outreach.referrals import add_referral
from tests.support.panel import CourseDriver, PanelClient, extract_text

ADVISOR_REALM = "https://lms.example"


def assign_advisor(database, user_id, learner_ids, name="", email="", realm=ADVISOR_REALM):
    """Add `learner_ids` to the caseload of the advisor `user_id`, who is created if necessary."""
    if not database.run_read(list_platforms):
        ensure_platform(database)
    with database.begin_write() as connection:
        advisor = save_advisor(connection, realm, user_id, user_id, name, email)
        assignments = {*caseloads.load_file_assignments(connection), *((advisor.id, id_) for id_ in learner_ids)}
        caseloads.add_import(connection, "test", "caseloads.csv", assignments)
    return advisor


def ensure_platform(database):
    """Register a Moodle site at ADVISOR_REALM, which is never contacted."""
    urls = dict.fromkeys(("url", "issuer", "auth_url", "token_url", "jwks_url"), ADVISOR_REALM)
    with database.begin_write() as connection:
        insert_platform(connection, Platform(name="lms", kind="moodle", client_id="1", **urls))
        return find_platform(connection, "lms")


class AdvisorClient(PanelClient):
    def __init__(self, course_driver, user_id="71", **claims):
        platform = ensure_platform(course_driver.database)
        super().__init__(course_driver, LmsUser(platform_id=platform.id, realm=ADVISOR_REALM, key=user_id, **claims))
        self.home += "advising/"

    def get_compose_page(self, key, **query):
        return self.get(f"students/{self.course_driver.get_learner_id(key)}/write", **query)

    def get_groups(self):
        """Return the work list's first names by group heading."""
        return {
            next(body.select_one(".group th").stripped_strings): [
                extract_text(a).split()[0] for a in body.select("th > a")
            ]
            for body in self.get().soup.select(".advisees tbody")
        }


class AdvisingScenario:
    """Three running courses with the same five students. The advisor 71 has all of them but Eve."""

    def __init__(self, app):
        titles = {"stat101": "Statistics", "bio101": "Biology", "art101": "Art"}
        self.courses = self.statistics, self.biology, self.art = [
            CourseDriver(app, key, title=title) for key, title in titles.items()
        ]
        self.database = self.statistics.database
        learner_ids = list(map(self.statistics.get_learner_id, ("ana", "ben", "chi", "dev")))
        self.advisor = assign_advisor(self.database, "71", learner_ids, "Ines Park", "ines@staff.example")
        self.client = AdvisorClient(self.statistics)

    def save_nightly_runs(self, on=0, **levels):
        """Each value of `levels` has a letter for each course: h, m or l."""
        names = {"h": "high", "m": "medium", "l": "low"}
        for index, course in enumerate(self.courses):
            course.save_nightly_run(on, **{key: names[letters[index]] for key, letters in levels.items()})

    def add_referral(self, key, note="Please call them."):
        with self.database.begin_write() as connection:
            ids = {
                "course_id": get_course_by_key(connection, "bio101").id,
                "learner_id": self.biology.get_learner_id(key),
            }
            return add_referral(connection, **ids, at=datetime.now(UTC), author="ida", author_name="Ida", note=note)
