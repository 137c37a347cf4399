"""The time from a statement to the instructor's page, at the simulated university of `university`.

`forewarn serve` runs with its scheduler, while statements arrive for random courses at ten times the term's mean rate.
Submissions are timed first while the night's jobs run, and then on the idle server. Finally one course receives a
backfill of 40 days, which is timed from its last request to the course's next run.
"""

import random
import statistics
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import polars as pl
import requests

from bench import university, university_data
from bench.measuring import print_table
from bench.moodle_site import FIRST_USER_ID
from bench.university import execute_sql
from bench.university_data import DAY_SECONDS, STUDENT_COUNT
from forewarn.common.staff import Viewer
from forewarn.db.database import Database
from forewarn.settings import load_settings
from forewarn.web.sessions import SESSION_COOKIE, open_session
from tests.support.serve import FOREWARN_COMMAND, run_forewarn_server
from tests.support.servers import wait_until
from tests.support.statements import build_basic_auth_header

STATEMENTS_PER_COURSE_SECOND = 10 * university_data.VIEW_COUNT / university_data.DURATION_DAYS / DAY_SECONDS
SUBMISSION_INTERVAL_SECONDS = 7
IDLE_SUBMISSION_COUNT = 12
TIMEOUT_SECONDS = 900
ASSIGNMENT_MODULE, PAGE_MODULE, QUIZ_MODULE = 5, 100, 6


class LiveSite:
    def __init__(self, url):
        self.url, self.database = url, Database(load_settings())
        credentials = subprocess.check_output([*FOREWARN_COMMAND, "source", "add", f"live {time.time()}"], text=True)
        self.headers = build_basic_auth_header(credentials.strip())
        self.course_count = execute_sql("SELECT count(DISTINCT course_id) FROM runs")

    def post_statements(self, events):
        """Each event is (course index, student index, form, module, age in seconds)."""
        now, lines = datetime.now(UTC), []
        now_seconds = now.hour * 3600 + now.minute * 60 + now.second
        for index, student, form, module, age in events:
            row = {"position": 0, "student": student, "second": now_seconds - age, "form": form, "module": module}
            lines += university_data.format_statements(pl.DataFrame(row | {"score": 12}), index + 1, index, now.date())
        url = f"{self.url}/xapi/statements"
        requests.post(url, f"[{','.join(lines)}]", headers=self.headers, timeout=60).raise_for_status()

    def send_traffic(self, stop_event):
        """One statement in a hundred is a quiz result, which costs more to show than a view."""
        event_count = round(STATEMENTS_PER_COURSE_SECOND * self.course_count)
        forms = [("view", PAGE_MODULE)] * 99 + [("quiz", QUIZ_MODULE)]
        while not stop_event.wait(1):
            indexes = random.choices(range(1, self.course_count), k=event_count)
            self.post_statements((i, random.randrange(STUDENT_COUNT), *random.choice(forms), 0) for i in indexes)

    def is_night_finished(self):
        query = "SELECT count(DISTINCT course_id) FROM runs WHERE day = %s"
        return execute_sql(query, datetime.now(UTC).date()) == self.course_count

    def measure_submission(self):
        """Returns the seconds until a random student's page shows their submission."""
        index, student = random.randrange(1, self.course_count), random.randrange(STUDENT_COUNT)
        course_id = execute_sql("SELECT id FROM courses WHERE key = %s", f"c{index}")
        key = str(FIRST_USER_ID + index * STUDENT_COUNT + student)
        learner_id = execute_sql("SELECT id FROM learners WHERE key = %s", key)
        token = open_session(self.database, Viewer(course_id=course_id, key="ida", name="Ida", email=""), "cookie")

        def is_shown():
            url = f"{self.url}/panel/{token}/students/{learner_id}"
            response = requests.get(url, cookies={SESSION_COOKIE: "cookie"}, timeout=60)
            response.raise_for_status()
            return "Submitted today" in response.text

        if is_shown():
            return self.measure_submission()
        self.post_statements([(index, student, "submission", ASSIGNMENT_MODULE, 0)])
        return measure_wait(is_shown)

    def measure_submissions(self, is_finished):
        with ThreadPoolExecutor(TIMEOUT_SECONDS // SUBMISSION_INTERVAL_SECONDS) as pool:
            futures = []
            while not is_finished(len(futures)):
                futures.append(pool.submit(self.measure_submission))
                time.sleep(SUBMISSION_INTERVAL_SECONDS)
        seconds = [future.result() for future in futures]
        return len(seconds), f"{statistics.median(seconds):.0f} s", f"{max(seconds):.0f} s"

    def measure_backfill(self):
        query = "SELECT max(runs.id) FROM runs JOIN courses ON courses.id = course_id WHERE key = 'c0'"
        for day in range(40, 0, -1):
            age = day * DAY_SECONDS
            self.post_statements((0, student, "view", PAGE_MODULE, age) for student in range(STUDENT_COUNT))
        run_id = execute_sql(query)
        return measure_wait(lambda: execute_sql(query) != run_id)


def measure_wait(is_finished):
    start = time.monotonic()
    wait_until(is_finished, TIMEOUT_SECONDS, interval_seconds=2)
    return time.monotonic() - start


def measure_freshness(directory):
    """Yields table rows. The database must be as `university.run_previous_night` leaves it."""
    with run_forewarn_server(directory) as server, ThreadPoolExecutor(1) as pool:
        site, stop_event = LiveSite(server.url), threading.Event()
        traffic = pool.submit(site.send_traffic, stop_event)
        try:
            yield "A submission, during the night", *site.measure_submissions(lambda _: site.is_night_finished())
            yield "A submission, after it", *site.measure_submissions(lambda count: count == IDLE_SUBMISSION_COUNT)
            yield "A backfill of 40 days", 1, f"{site.measure_backfill():.0f} s", ""
        finally:
            stop_event.set()
        traffic.result()


def run_benchmark(directory):
    with university.open_university(directory / "university", week=11):
        print_table(["From", "Trials", "Median", "Longest"], measure_freshness(directory))
