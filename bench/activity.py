"""The requests of a campus's nights with activity, on the test LMS. Each course has 60 students."""

import logging
import os
import random
import time
from datetime import UTC, datetime

from bench.discovery import KINDS, change_course
from bench.measuring import print_table, set_home
from forewarn.db.courses.activity_pulls import load_activity_pulls, save_activity_pull
from forewarn.db.database import Database
from forewarn.demo.lms import Lms, create_lms_app
from forewarn.integrations.lms_types import Selection
from forewarn.services.sync import activity_schedule, connections, discovery, gradebook_sites
from forewarn.settings import load_settings
from tests.support.lms_campus import DAY, NOW, build_course
from tests.support.servers import serve_wsgi_app

COURSE_COUNT = int(os.environ.get("BENCH_COURSES", "50"))


def build_active_course(number):
    """Each student was active on half of the days."""
    course, generator = build_course(number, 60, 10, 12 * number), random.Random(number)
    for student in course.list_students():
        course.accesses[student.id] = [NOW - day * DAY for day in generator.sample(range(1, 63), 31)]
    return course


def add_accesses(course):
    for student in course.list_students()[::2]:
        course.accesses[student.id].append(datetime.now(UTC))


def measure_night(lms, settings, database, label):
    """A night is the sync, the activity pull and the poll at midnight."""
    lms.request_counts.clear()
    assert not gradebook_sites.sync_all_courses(settings, database).errors
    sync_count, began = lms.request_counts.total(), time.process_time()
    assert not activity_schedule.pull_all_activity(settings, database)
    for course_id in database.run_read(load_activity_pulls):
        database.run_write(save_activity_pull, course_id, polled_at=NOW - DAY)
    activity_schedule.pull_due_activity(settings, database)
    total, seconds = lms.request_counts.total(), time.process_time() - began
    return lms.kind, label, f"{total:,}", f"{total - sync_count:,}", f"{seconds:.1f} s"


def measure_rows(directory):
    for kind in KINDS:
        set_home(directory / kind)
        settings, courses = load_settings(), list(map(build_active_course, range(1, COURSE_COUNT + 1)))
        lms, database = Lms(kind, "", "http://127.0.0.1", courses), Database(settings)
        with serve_wsgi_app(create_lms_app(lms)) as lms.url:
            connections.connect_site(settings, database, lms.url, lms.api_token, kind)
            selection = Selection(account_ids=("1",)) if kind == "canvas" else Selection(category_ids=("1",))
            discovery.save_selection(settings, database, lms.url, selection)
            yield measure_night(lms, settings, database, f"First night of {COURSE_COUNT:,} courses")
            for course in courses[::10]:
                change_course(course)
                add_accesses(course)
            yield measure_night(
                lms, settings, database, "A tenth of them changed, and had half of their students active"
            )
            for course in courses:
                add_accesses(course)
            yield measure_night(lms, settings, database, "Half of all students were active")
        database.close()


def run_benchmark(directory):
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    header = ["LMS", "Night", "Requests", "Of those, for activity", "Activity's CPU time, with the test LMS's"]
    print_table(header, measure_rows(directory))
