"""A running course with predictions set by the test, and an HTTP client for its panel."""

from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from email import message_from_bytes, policy
from urllib.parse import urljoin

import polars as pl
from aiosmtpd.controller import Controller
from bs4 import BeautifulSoup
from jinja2 import MemcachedBytecodeCache
from werkzeug.datastructures import MultiDict

from forewarn.analytics import summaries
from forewarn.analytics.types import Forecast, Prediction, Reason
from forewarn.common.staff import Viewer
from forewarn.course import Course
from forewarn.db.courses.catalog import get_course_by_key
from forewarn.db.courses.datasets import CourseUpdate, save_course_updates
from forewarn.db.courses.learners import find_learner_ids
from forewarn.db.courses.records import load_records
from forewarn.db.scoring.runs import save_run
from forewarn.web.sessions import SESSION_COOKIE, open_session
from tests.support.servers import find_free_port

INACTIVE_REASON = Reason("silent", {"days": 12, "class_active": 1})
MISSED_WORK_REASON = Reason("missed_work", {"count": 1, "title": "Quiz 1"})
LOW_SCORES_REASON = Reason("low_scores", {"percent": 30, "class_percent": 70})
RISK_BY_LEVEL = {"high": 0.83, "medium": 0.47, "low": 0.08, "unknown": 0.5}
STUDENT_NAMES = {"ana": "Ana Álvarez", "ben": "Ben Okafor", "chi": "千葉 愛", "dev": "Dev Rao", "eve": "Eve Lund"}


def get_relative_date(day_offset):
    """Return today's UTC date plus `day_offset` days."""
    return datetime.now(UTC).date() + timedelta(day_offset)


def get_relative_noon(day_offset):
    return datetime.combine(get_relative_date(day_offset), datetime.min.time(), UTC) + timedelta(hours=12)


def build_roster(names=STUDENT_NAMES, **columns):
    """Build a roster that alternates between sections A and B."""
    sections = ["AB"[index % 2] for index in range(len(names))]
    emails = [f"{key}@uni.example" for key in names]
    return pl.DataFrame(
        {"learner": list(names), "name": list(names.values()), "email": emails, "section": sections} | columns
    )


def build_default_datasets():
    """Ana is inactive and missed a quiz. Ben is highly active and scores zero."""
    days = {"ana": [-30, -13], "ben": range(-30, 0), "chi": range(-30, 0, 2), "dev": range(-30, 0, 3), "eve": [-2]}
    events = [
        {
            "learner": key,
            "time": get_relative_noon(day_offset) + timedelta(minutes=page),
            "action": "NEXT",
            "item": "book",
            "page": page,
        }
        for key, day_offsets in days.items()
        for day_offset in day_offsets
        for page in range(1, 3 if key == "ana" else 5)
    ]
    scores = [
        {
            "learner": key,
            "assessment": "q1",
            "submitted": get_relative_noon(-11),
            "score": score,
            "excused": key == "dev",
        }
        for key, score in {"ben": 0.0, "chi": None, "dev": None, "eve": 15.0}.items()
    ]
    assessments = {
        "assessment": ["q1", "q2"],
        "title": ["Quiz 1", "Quiz 2"],
        "due": [get_relative_noon(-10), get_relative_noon(10)],
        "max": 20,
    }
    return {
        "roster": build_roster(),
        "events": pl.DataFrame(events),
        "items": pl.DataFrame({"item": ["book"], "title": ["The Book"], "pages": [4]}),
        "assessments": pl.DataFrame(assessments),
        "scores": pl.DataFrame(scores),
    }


SESSION_COOKIE_VALUE = "test-browser"


def open_client_session(client, database, viewer):
    """Set the session cookie in the Flask test client `client`, and return the session token."""
    client.set_cookie(SESSION_COOKIE, SESSION_COOKIE_VALUE)
    return open_session(database, viewer, SESSION_COOKIE_VALUE)


def add_session_cookie(browser_context, base_url):
    """Let a Playwright context use the sessions of `open_client_session`."""
    browser_context.add_cookies([{"name": SESSION_COOKIE, "value": SESSION_COOKIE_VALUE, "url": base_url}])


class InMemoryCacheClient(dict):
    """Shares compiled templates between the apps of different tests."""

    def set(self, key, code):
        self[key] = code


BYTECODE_CACHE = MemcachedBytecodeCache(InMemoryCacheClient(), ignore_memcache_errors=False)


class CourseDriver:
    def __init__(self, app, key="stat101", **settings):
        app.jinja_env.bytecode_cache = BYTECODE_CACHE
        self.app, self.database, self.key = app, app.extensions["forewarn"].database, key
        self.course = Course(
            **{"key": key, "title": "Statistics", "start": get_relative_date(-35), "end": get_relative_date(50)}
            | settings
        )
        self.update_datasets(**build_default_datasets())

    def update_datasets(self, **datasets):
        save_course_updates(self.database, [CourseUpdate(self.course, datasets)])

    def save_nightly_run(self, on=0, basis="prior", warning=None, **levels):
        """`levels` maps learner keys to a level or a (level, *reasons) tuple. The default level is low."""
        with self.database.begin_read() as connection:
            stored_course = get_course_by_key(connection, self.key)
            records = load_records(connection, stored_course)
        keys = records.filter_enrolled(get_relative_date(on))["learner"]
        forecast = Forecast(
            day=get_relative_date(on),
            performance_basis=basis,
            engagement_basis=basis,
            warning=warning,
            data_until=records.filter_as_of(get_relative_date(on)).events["time"].max(),
            input_names=(),
            predictions=tuple(_build_prediction(key, levels.get(key, "low"), -index) for index, key in enumerate(keys)),
        )
        save_run(self.database, stored_course, forecast, {}, summaries.build_summaries(records, get_relative_date(on)))

    def get_learner_id(self, key):
        with self.database.begin_read() as connection:
            return find_learner_ids(connection, "", [key])[key]

    def open_staff_session(self, key="ida", **viewer):
        with self.database.begin_read() as connection:
            course_id = get_course_by_key(connection, self.key).id
        viewer_fields = {"name": key.title(), "email": f"{key}@staff.example"} | viewer
        return PanelClient(self, Viewer(course_id=course_id, key=key, **viewer_fields))


def _build_prediction(key, level_spec, need):
    level, *reasons = (
        (level_spec, *([INACTIVE_REASON] if level_spec in ("high", "medium") else []))
        if isinstance(level_spec, str)
        else level_spec
    )
    return Prediction(
        learner=key,
        performance_risk=RISK_BY_LEVEL[level],
        engagement_risk=RISK_BY_LEVEL[level],
        engagement_score=0.9 if key == "ben" else 0.3,
        performance_level=level,
        engagement_level=level,
        level=level,
        need=need,
        reasons=tuple(reasons),
        inputs=(),
    )


class PanelClient:
    def __init__(self, course_driver, viewer):
        self.course_driver, self.client = course_driver, course_driver.app.test_client()
        self.token = open_client_session(self.client, course_driver.database, viewer)
        self.home = f"/panel/{self.token}/"

    def get(self, path="", status=200, **query):
        return PanelPage(self, self.client.get(urljoin(self.home, path), query_string=query or None), status)

    def get_student_page(self, key, **arguments):
        return self.get(f"students/{self.course_driver.get_learner_id(key)}", **arguments)

    def get_compose_page(self, *keys, **query):
        return self.get("write", student=[self.course_driver.get_learner_id(key) for key in keys], **query)


class PanelPage:
    def __init__(self, staff, response, status):
        assert response.status_code == status, response.text
        self.staff, self.response, self.soup = staff, response, BeautifulSoup(response.text, "html.parser")
        self.text = extract_text(self.soup)

    def select_texts(self, selector):
        return [extract_text(element) for element in self.soup.select(selector)]

    @property
    def names(self):
        return self.select_texts(".students th[scope=row] > a")

    @property
    def statuses(self):
        rows = self.soup.select(".students th[scope=row]")
        return {extract_text(row.a): _extract_row_status(row) for row in rows}

    def submit_form(self, label, changes=None, status=200, within="body"):
        """Submit the form of the button with `label`. A None in `changes` unchecks a checkbox."""
        button = next(element for element in self.soup.select(f"{within} button") if extract_text(element) == label)
        form = button.find_parent("form")
        fields = MultiDict(_iter_form_fields(form))
        if button.get("name"):
            fields.add(button["name"], button["value"])
        for name, value in (changes or {}).items():
            fields.setlist(name, [] if value is None else value if isinstance(value, list) else [value])
        action_url = form.get("action") or self.response.request.full_path
        return PanelPage(self.staff, self.staff.client.post(action_url, data=fields, follow_redirects=True), status)


def extract_text(element):
    return " ".join(element.get_text(" ").split())


def _extract_row_status(row):
    """Return the row's badge text, falling back to its group heading."""
    label = row.select_one(".badge") or row.find_parent("tbody").select_one(".group th")
    return next(label.stripped_strings) if label else ""


def _iter_form_fields(form):
    for field in form.select("input[name], select[name], textarea[name]"):
        if field.name == "select":
            yield field["name"], (field.select_one("[selected]") or field.option)["value"]
        elif field.name == "textarea":
            yield field["name"], field.text.removeprefix("\r").removeprefix("\n")
        elif field.get("type") != "checkbox" or field.has_attr("checked"):
            yield field["name"], field.get("value", "")


def populate_course(course_driver):
    """Create data for every panel page and return the page paths."""
    course_driver.save_nightly_run(-7, ana="medium", chi="high", dev="high")
    assistant = course_driver.open_staff_session("tom", role="assistant")
    assistant.get_compose_page("chi").submit_form("Record as sent by hand")
    assistant.get_student_page("dev").submit_form("Take off the work list")
    assistant.client.get(f"{assistant.home}students.csv")
    course_driver.save_nightly_run(
        ana=("high", INACTIVE_REASON, MISSED_WORK_REASON), ben=("medium", LOW_SCORES_REASON), chi="medium"
    )
    ana, chi, dev = (course_driver.get_learner_id(key) for key in ("ana", "chi", "dev"))
    students = [f"students/{ana}", f"students/{chi}", f"students/{dev}", f"students/{ana}/summary"]
    lists = ["?owner=all&done=saved", "students", "students?search=zz", "class", "insights"]
    settings = ["settings", "settings/templates", "settings/team", "settings/course", "settings/course/assessments"]
    return [*lists, *students, f"write?student={ana}&student={chi}", *settings, "track-record", "students/0"]


class MailServer:
    """An SMTP server on loopback. `queued_replies` replace the 250 reply for the next messages."""

    def __init__(self):
        self.port, self.messages, self.queued_replies = find_free_port(), [], []
        self.url = f"smtp://127.0.0.1:{self.port}"

    @contextmanager
    def serve_smtp(self, **options):
        controller = Controller(self, hostname="127.0.0.1", port=self.port, **options)
        controller.start()
        try:
            yield self
        finally:
            controller.stop()

    async def handle_DATA(self, server, session, envelope):  # noqa: N802 (aiosmtpd's name)
        reply = self.queued_replies.pop(0) if self.queued_replies else "250 OK"
        if reply in ("250 OK", "hang up"):
            message = message_from_bytes(envelope.content, policy=policy.default)
            message.recipients = envelope.rcpt_tos
            self.messages.append(message)
        if reply == "hang up":
            server.transport.abort()
        return reply
