"""The panel's pages after four weekly runs, in milliseconds over HTTP. Medians of 15."""

from contextlib import closing
from datetime import UTC, datetime, timedelta

import requests

from bench.measuring import measure_latency, print_table, run_forewarn, wait_until_idle
from bench.simulated import write_course
from forewarn.common.staff import Viewer
from forewarn.db.courses.catalog import get_course_by_key
from forewarn.db.courses.learners import find_learner_ids
from forewarn.db.database import Database
from forewarn.settings import load_settings
from forewarn.web.sessions import SESSION_COOKIE, open_session
from tests.support.serve import run_forewarn_server

PAGES = {
    "Work list": "",
    "Students": "students",
    "A search": "students?search=dent+2",
    "Class": "class",
    "One student": "students/{student}",
    "Insights": "insights",
    "The studies' outlook": "insights/students",
    "Writing to one": "write?student={student}",
    "The whole class as CSV": "students.csv",
}


def measure_pages(server, key):
    with closing(Database(load_settings())) as database:
        with database.begin_read() as connection:
            course = get_course_by_key(connection, key)
            student = find_learner_ids(connection, course.realm, [f"{key}-5"])[f"{key}-5"]
        token = open_session(database, Viewer(course_id=course.id, key="bench"), "bench")
    panel_url = f"{server.url}/panel/{token}/"
    with requests.Session() as session:
        session.cookies.set(SESSION_COOKIE, "bench")
        return {
            name: measure_latency(session.get, panel_url + page.format(student=student)) for name, page in PAGES.items()
        }


def run_benchmark(directory):
    run_forewarn("import", "course", *(write_course(directory, size, size, 100) for size in (300, 3000)))
    for weeks in (3, 2, 1, 0):
        run_forewarn("run", "--as-of", datetime.now(UTC).date() - timedelta(weeks=weeks))
    with run_forewarn_server(directory) as server:
        small, large = measure_pages(wait_until_idle(server), "now-300"), measure_pages(server, "now-3000")
    rows = [(name, f"{small[name]:.0f}", f"{large[name]:.0f}", f"{large[name] / small[name]:.1f}") for name in PAGES]
    print_table(["Page", "300 students", "3,000 students", "Times as long"], rows)
