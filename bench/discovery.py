"""A campus synced with one token from the test LMS on loopback. Each course has 60 students and 10 assessments."""

import logging
import os
import subprocess
import sys
from dataclasses import replace

from bench.measuring import format_usage, measure_command, print_table, run_forewarn, set_home
from forewarn.demo.lms import Lms, create_lms_app
from forewarn.demo.lms.coursework import Submission
from tests.support.lms_campus import NOW, build_course, list_selection_options
from tests.support.serve import FOREWARN_COMMAND
from tests.support.servers import serve_wsgi_app

COURSE_COUNT = int(os.environ.get("BENCH_COURSES", "800"))
KINDS = os.environ.get("BENCH_LMS", "moodle canvas").split()
# `forewarn lms sync` without its activity pull and scoring, which are separate jobs on a server.
SYNC_SCRIPT = """
from forewarn.db.database import Database
from forewarn.services.sync.gradebook_sites import sync_all_courses
from forewarn.settings import load_settings
assert not sync_all_courses(load_settings(), Database(load_settings())).errors
"""


def change_course(course):
    """A submission, an extension, or a suspended enrolment, depending on the course."""
    student = course.list_students()[int(course.id) % 3 + 1]
    if int(course.id) % 3 == 0:
        course.assessments[-1].submissions[student.id] = Submission(NOW)
    elif int(course.id) % 3 == 1:
        course.assessments[1].extensions[student.id] = course.end
    else:
        course.people[course.people.index(student)] = replace(student, status="inactive")


def measure_sync(lms, label):
    lms.request_counts.clear()
    lms.batched_call_counts.clear()
    initial_cpu_seconds = sum(os.times()[2:4])  # of child processes
    usage = format_usage(*measure_command(sys.executable, "-c", SYNC_SCRIPT))
    usage += f", {sum(os.times()[2:4]) - initial_cpu_seconds:.0f} s of CPU"
    call_count = lms.batched_call_counts.total()
    return lms.kind, label, f"{lms.request_counts.total():,}", f"{call_count:,}" if call_count else "", usage


def measure_rows(directory):
    for kind in KINDS:
        set_home(directory / kind)
        courses = [build_course(number, 60, 10, 12 * number) for number in range(1, COURSE_COUNT + 1)]
        lms = Lms(kind, "", "http://127.0.0.1", courses)
        with serve_wsgi_app(create_lms_app(lms)) as lms.url:
            command = [*FOREWARN_COMMAND, "lms", "connect", lms.url, "--kind", kind]
            subprocess.run(command, input=lms.api_token, text=True, capture_output=True, check=True)
            run_forewarn("lms", "select", lms.url, *list_selection_options(kind))
            yield measure_sync(lms, f"First sync of {COURSE_COUNT:,} courses")
            for course in courses[::10]:
                change_course(course)
            yield measure_sync(lms, "A tenth of them changed")


def run_benchmark(directory):
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    print_table(["LMS", "Sync", "Requests", "Function calls in batches", "Time and memory"], measure_rows(directory))
