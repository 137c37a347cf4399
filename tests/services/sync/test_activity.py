"""Activity goes from the test LMS, as Moodle and as Canvas, through a pull and a run to the panel."""

import json
from datetime import timedelta

import polars as pl
import pytest

from forewarn.db.courses.activity_pulls import load_activity_pulls, save_activity_pull
from forewarn.db.database import Database
from forewarn.demo.lms.coursework import Discussion, Post
from forewarn.services.scoring.job import rescore_due_courses
from forewarn.services.sync.activity_schedule import pull_due_activity
from forewarn.settings import load_settings
from tests.services.sync.test_gradebook import connect_gradebook
from tests.services.sync.test_lms_situations import Scenario, canvas_only, moodle_only
from tests.support.lms import TEACHER, sqlite_only
from tests.support.lms_api import DAY, NOW, RELEASE_FUNCTIONS

MIDNIGHT = NOW.replace(hour=0, minute=0)
HISTORY_ROUTE = "canvas.show_student_activity"


def get_noon(days_ago):
    return MIDNIGHT - days_ago * DAY + timedelta(hours=12)


class ActivityScenario(Scenario):
    """Student 1 has never come, 2 last came 31 days ago, and the others view three pages on most days."""

    def __init__(self, site, forewarn, tmp_path):
        super().__init__(site, forewarn)
        self.lms, self.export_path = site.lms, tmp_path / "export"
        self.course.start, self.course.end = MIDNIGHT - 40 * DAY, MIDNIGHT + 40 * DAY
        for person_id in range(2, 11):
            days = [day for day in range(31 if person_id == 2 else 1, 41) if (day + person_id) % 4]
            self.course.accesses[str(person_id)] = [get_noon(day) for day in days for _ in range(3)]
        self.panel_url = site.launch("2", TEACHER).url
        connect_gradebook(self.lms.url, self.lms.api_token)
        forewarn("platform", "sync", "--course", self.course_key)
        forewarn("course", "set", self.course_key, "--start", str(self.course.start.date()), "--timezone", "UTC")
        self.settings = load_settings()
        self.database = Database(self.settings)

    def pull(self, *, is_next_night=False):
        """Returns the counts of the pull's requests."""
        if is_next_night:
            state = self.load_state()
            self.database.run_write(save_activity_pull, state.course_id, pulled_at=NOW - DAY, retry_at=None)
        self.lms.request_counts.clear()
        pull_due_activity(self.settings, self.database)
        return dict(self.lms.request_counts)

    def load_state(self):
        (state,) = self.database.run_read(load_activity_pulls).values()
        return state

    def run(self):
        self.forewarn("run", "--course", self.course_key)
        links = self.fetch_page("students").select("a[href*='/students/']")
        self.student_urls = {link.text.strip(): link["href"] for link in links}

    def fetch_text(self, path):
        return " ".join(self.fetch_page(self.student_urls.get(path, path)).main.text.split())

    def export_events(self):
        self.forewarn("export", "course", self.course_key, self.export_path)
        return pl.read_csv(self.export_path / "events.csv", infer_schema=False)


@pytest.fixture
def scenario(site, forewarn, tmp_path):
    scenario = ActivityScenario(site, forewarn, tmp_path)
    yield scenario
    scenario.database.close()


def assert_dropouts_listed(scenario):
    text = scenario.fetch_text(scenario.panel_url)
    assert "Has never been active; 40 teaching days have passed" in text
    assert "No activity for 30 days" in text
    assert [number for number in range(1, 11) if f"Student {number} " in text] == [1, 2]
    return text


@moodle_only
def test_first_poll_of_moodle_lists_dropouts_and_counts_days(scenario):
    scenario.pull()
    scenario.run()
    assert "the days on which each student opened the course" in assert_dropouts_listed(scenario)
    text = scenario.fetch_text("Student 5")
    assert "Active days each week" in text
    assert "1 or more" in text
    assert "Actions" not in text
    assert "Engagement score" not in text
    assert "This needs a week of recorded activity." in scenario.fetch_text("class")
    assert "Working hard" not in scenario.fetch_text("students")
    assert scenario.pull() == {}


@sqlite_only
@canvas_only
def test_canvas_history_is_read_once_and_then_only_for_active_students(scenario):
    assert scenario.pull()[HISTORY_ROUTE] == 9
    scenario.run()
    text = assert_dropouts_listed(scenario)
    assert "the number of pages that each student viewed" in text
    assert "not fully recorded" not in text
    assert "Working hard" in scenario.fetch_text("students")
    assert "Actions so far: 0, against a class median of 90" in scenario.fetch_text("Student 1")
    scenario.course.accesses = {
        key: [time for time in times if time < NOW - 2 * DAY] for key, times in scenario.course.accesses.items()
    }
    assert scenario.pull(is_next_night=True) == {"canvas.list_users": 1}
    scenario.course.accesses["2"].append(NOW)
    assert scenario.pull(is_next_night=True) == {"canvas.list_users": 1, HISTORY_ROUTE: 1}
    views = scenario.export_events().filter(action="LMS_PAGE_VIEWS")
    assert views["count"].cast(int).sum() == 8 * 90 + 3 * 8 + 1


@sqlite_only
@canvas_only
def test_canvas_without_analytics_is_polled_like_moodle(scenario):
    scenario.lms.has_analytics = False
    assert scenario.pull()[HISTORY_ROUTE] == 3
    scenario.run()
    assert "the days on which each student opened the course" in assert_dropouts_listed(scenario)
    assert "may lack the analytics API" in scenario.load_state().warning


@sqlite_only
def test_hidden_last_access_is_an_error_and_nobody_looks_inactive(scenario):
    scenario.lms.hides_last_access = True
    scenario.pull()
    assert ("view usage reports" if scenario.lms.is_canvas else "viewhiddenuserfields") in scenario.load_state().error
    assert scenario.export_events().is_empty()
    assert scenario.pull() == {}
    connect_gradebook(scenario.lms.url, scenario.lms.api_token)
    scenario.lms.hides_last_access = False
    scenario.pull()
    assert scenario.load_state().error is None


@sqlite_only
@moodle_only
def test_posts_are_read_incrementally_without_their_text(scenario):
    posts = [Post("3", get_noon(9), "secret"), Post("4", get_noon(8), "secret"), Post(TEACHER.id, get_noon(7))]
    scenario.course.discussions = [
        Discussion(number, [Post("5", get_noon(20) + number * DAY / 99)]) for number in range(2, 62)
    ]
    scenario.course.discussions.append(Discussion(1, posts))
    assert scenario.pull()["mod_forum_get_forum_discussions"] == 2
    posts.append(Post("3", NOW, "secret"))
    scenario.course.accesses["3"].append(NOW)
    counts = scenario.pull(is_next_night=True)
    assert (counts["mod_forum_get_forum_discussions"], counts["mod_forum_get_discussion_posts"]) == (1, 1)
    events = scenario.export_events()
    assert dict(events.filter(action="LMS_POST")["learner"].value_counts().iter_rows()) == {"3": 2, "4": 1, "5": 60}
    assert "secret" not in events.write_csv()


@sqlite_only
@moodle_only
def test_token_without_forum_functions_still_polls(scenario):
    scenario.lms.allowed_functions = RELEASE_FUNCTIONS
    scenario.pull()
    state = scenario.load_state()
    assert (state.error, "mod_forum_get_forums_by_courses" in state.warning) == (None, True)
    assert len(scenario.export_events().filter(action="LMS_ACTIVE_DAY")) == 9


@sqlite_only
def test_midnight_poll_takes_one_request(scenario):
    scenario.pull()
    scenario.database.run_write(save_activity_pull, scenario.load_state().course_id, polled_at=NOW - DAY)
    assert sum(scenario.pull().values()) == 1


@sqlite_only
@moodle_only
def test_only_a_pull_that_changes_earlier_days_makes_scoring_due(scenario):
    scenario.pull()
    assert rescore_due_courses(scenario.settings, scenario.database)
    scenario.course.accesses["3"].append(NOW)
    scenario.pull(is_next_night=True)
    assert not rescore_due_courses(scenario.settings, scenario.database)
    scenario.course.discussions = [Discussion(1, [Post("3", get_noon(5)), Post("3", NOW)])]
    scenario.pull(is_next_night=True)
    assert rescore_due_courses(scenario.settings, scenario.database)


@sqlite_only
def test_export_and_import_into_the_same_course_change_no_risk(scenario):
    def export_risks():
        scenario.run()
        return scenario.forewarn("export", "risks", "--course", scenario.course_key).stdout

    scenario.pull()
    expected = export_risks()
    scenario.export_events()
    scenario.forewarn("import", "course", scenario.export_path)
    assert export_risks() == expected


@sqlite_only
@moodle_only
def test_student_export_exclusion_and_erasure_cover_pulled_activity(scenario, tmp_path):
    scenario.pull()
    scenario.forewarn("student", "export", "3", tmp_path / "student.json")
    document = json.loads((tmp_path / "student.json").read_text())
    assert {row["action"] for row in document["events"]} == {"LMS_ACTIVE_DAY", "LMS_UNOBSERVED"}
    scenario.forewarn("student", "erase", "3", "--yes")
    scenario.forewarn("student", "exclude", "4")
    scenario.pull(is_next_night=True)
    assert set(scenario.export_events()["learner"]) == {"1", "2", *map(str, range(5, 11))}
