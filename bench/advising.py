"""An advisor's pages among 50,000 simulated enrolments, in milliseconds over HTTP. Medians of 15.

10,000 students each take 5 of 250 courses. The caseloads have 60 nights of predictions, and a note for each student.
"""

from contextlib import closing
from datetime import UTC, datetime
from random import Random

import polars as pl
import requests
import sqlalchemy as sa

from bench.measuring import measure_latency, print_table, wait_until_idle
from forewarn.common.staff import LmsUser
from forewarn.course import Course
from forewarn.db.courses.datasets import CourseUpdate, save_course_updates
from forewarn.db.courses.learners import find_learner_ids
from forewarn.db.database import Database
from forewarn.db.dialects import build_insert
from forewarn.db.tables.courses import batches, courses, enrolments
from forewarn.db.tables.outreach import case_entries
from forewarn.db.tables.runs import predictions, runs
from forewarn.settings import load_settings
from forewarn.web.app import create_app
from forewarn.web.sessions import SESSION_COOKIE, open_session
from tests.support.advising import ADVISOR_REALM, assign_advisor, ensure_platform
from tests.support.panel import STUDENT_NAMES, CourseDriver, build_roster, get_relative_date, get_relative_noon
from tests.support.serve import run_forewarn_server

STUDENT_COUNT, COURSE_COUNT, COURSES_PER_STUDENT, NIGHT_COUNT = 10_000, 250, 5, 60
CASELOAD_SIZES = (100, 1000)
PAGES = {
    "Work list": "",
    "A search": "students?search=dent+2",
    "One student": "students/{student}",
    "Writing to one": "students/{student}/write",
    "A draft about missed work": "students/{student}/write?topic=missed_work",
    "The whole caseload as CSV": "students.csv",
    "Term counts": "term",
}


def build_university(app):
    """Only the courses of the student whose page is timed have activity, and work that only they missed."""
    random, rosters, database = Random(1), [{} for _ in range(COURSE_COUNT)], app.extensions["forewarn"].database
    for index in range(STUDENT_COUNT):
        for roster in random.sample(rosters, COURSES_PER_STUDENT):
            roster[f"s{index}" if index else "ana"] = f"Student {index}"
    dates = {"start": get_relative_date(-NIGHT_COUNT), "end": get_relative_date(50)}
    updates = [
        CourseUpdate(Course(key=f"c{index}", **dates), {"roster": build_roster(names)})
        for index, names in enumerate(rosters)
    ]
    save_course_updates(database, updates)
    for update, names in zip(updates, rosters, strict=True):
        if "ana" in names:
            driver = CourseDriver(app, update.course.key, **dates)
            classmates = [key for key in names if key != "ana"]
            scores = pl.DataFrame({"learner": classmates, "assessment": "q1", "submitted": get_relative_noon(-11)})
            driver.update_datasets(roster=build_roster(STUDENT_NAMES | names), scores=scores)
            driver.save_nightly_run(ana="high")
    keys = ["ana", *(f"s{index}" for index in range(1, max(CASELOAD_SIZES)))]
    learner_ids = list(map(database.run_read(find_learner_ids, "", keys).get, keys))
    for size in CASELOAD_SIZES:
        assign_advisor(database, str(size), learner_ids[:size])
    with database.begin_write() as connection:
        entry = {
            "once": "1",
            "at": datetime.now(UTC),
            "author": "1",
            "author_name": "A",
            "subject": "",
            "text": "A note.",
        }
        connection.execute(
            sa.insert(case_entries), [entry | {"learner_id": id_, "kind": "note"} for id_ in learner_ids]
        )
        add_runs(connection, learner_ids)


def add_runs(connection, caseload_ids):
    """Copies one run to every course and night. Only the last night has predictions outside `caseload_ids`."""
    sample_run = connection.execute(sa.select(runs)).first()._asdict()
    sample = connection.execute(sa.select(predictions).filter_by(level="high")).first()._asdict()
    del sample_run["id"], sample["run_id"], sample["learner_id"]
    rows = [
        sample_run | {"course_id": course_id, "day": get_relative_date(-days_ago)}
        for course_id in connection.scalars(sa.select(courses.c.id)).all()
        for days_ago in range(NIGHT_COUNT)
    ]
    connection.execute(build_insert(connection, runs).on_conflict_do_nothing(), rows)
    level = sa.case({0: "high", 1: "medium", 2: "medium"}, value=enrolments.c.position % 20, else_="low")
    columns = {name: sa.literal(value, predictions.c[name].type) for name, value in sample.items()}
    columns |= {"run_id": runs.c.id, "learner_id": enrolments.c.learner_id, "level": level}
    query = sa.select(*columns.values()).join_from(enrolments, batches, batches.c.id == enrolments.c.batch_id)
    query = query.join(runs, runs.c.course_id == batches.c.course_id)
    for condition in (enrolments.c.learner_id.in_(caseload_ids), runs.c.day == get_relative_date(0)):
        insert = build_insert(connection, predictions).from_select(list(columns), query.where(condition))
        connection.execute(insert.on_conflict_do_nothing())


def measure_pages(server, size):
    with closing(Database(load_settings())) as database:
        student = database.run_read(find_learner_ids, "", ["ana"])["ana"]
        user = LmsUser(platform_id=ensure_platform(database).id, realm=ADVISOR_REALM, key=str(size))
        url = f"{server.url}/panel/{open_session(database, user, 'bench')}/advising/"
    with requests.Session() as session:
        session.cookies.set(SESSION_COOKIE, "bench")
        return {name: measure_latency(session.get, url + page.format(student=student)) for name, page in PAGES.items()}


def run_benchmark(directory):
    app = create_app(load_settings())
    with closing(app.extensions["forewarn"].database):
        build_university(app)
    with run_forewarn_server(directory) as server:
        small, large = (measure_pages(wait_until_idle(server), size) for size in CASELOAD_SIZES)
    rows = [(name, f"{small[name]:.0f}", f"{large[name]:.0f}", f"{large[name] / small[name]:.1f}") for name in PAGES]
    print_table(["Page", "Caseload of 100", "Caseload of 1,000", "Times as long"], rows)
