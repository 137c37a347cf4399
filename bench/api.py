"""`forewarn export risks --all` and the JSON API, on stored predictions of simulated students in courses of 100.

Pages have the default 500 rows and are timed over HTTP: medians of 15.
"""

import os
import random
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta

import msgspec
import requests
import sqlalchemy as sa

from bench.measuring import measure_forewarn, measure_latency, print_table, set_home, wait_until_idle
from forewarn.common.api_access import API_RESOURCES, MAX_REQUESTS_PER_MINUTE
from forewarn.course import Course
from forewarn.db.courses.catalog import save_course
from forewarn.db.database import Database
from forewarn.db.dialects import insert_rows
from forewarn.db.scoring.models import set_paused
from forewarn.db.tables.courses import batches, enrolments, learners
from forewarn.db.tables.outreach import cases
from forewarn.db.tables.persons import batch_learners, persons
from forewarn.db.tables.runs import predictions, runs
from forewarn.services.api.tokens import TokenRequest, issue_token
from forewarn.settings import load_settings
from tests.support.advising import assign_advisor
from tests.support.panel import INACTIVE_REASON, MISSED_WORK_REASON
from tests.support.postgres import PostgresServer, find_postgres_bin_directory
from tests.support.serve import run_forewarn_server

CLASS_SIZE, COURSES_PER_STUDENT, CASELOAD_SIZE = 100, 5, 1_000
EXPORT_SIZES, API_SIZES = (5_000, 50_000, 500_000), (5_000, 50_000)
PREDICTION_COLUMNS = (
    *("run_id", "learner_id", "performance_risk", "engagement_risk", "engagement_score", "need"),
    *("performance_level", "engagement_level", "level", "reasons", "inputs"),
)


def fill_database(connection, row_count):
    """A fifth of the enrolments are flagged, with two reasons and a case."""
    generator, ids = random.Random(0), range(1, row_count // COURSES_PER_STUDENT + 1)
    insert_rows(connection, learners, ("id", "realm", "key", "person_id"), [(id_, "", f"s{id_}", id_) for id_ in ids])
    insert_rows(connection, persons, ("id", "student_number"), [(id_, f"{id_:08}") for id_ in ids])
    set_paused(connection, "predictions", paused=True)  # or the server's scheduler would replace the runs
    for index in range(row_count // CLASS_SIZE):
        fill_course(connection, f"course{index}", generator.sample(ids, CLASS_SIZE), generator)


def fill_course(connection, key, learner_ids, generator):
    now = datetime.now(UTC)
    course = Course(key=key, start=now.date() - timedelta(weeks=6), end=now.date() + timedelta(weeks=6))
    course_id = save_course(connection, course).id
    insert = sa.insert(batches).values(course_id=course_id, part="roster", origin="", digest="", created_at=now)
    batch_id = connection.scalar(insert.returning(batches.c.id))
    rows = [(batch_id, *row) for row in enumerate(learner_ids)]
    insert_rows(connection, enrolments, ("batch_id", "position", "learner_id"), rows)
    insert_rows(connection, batch_learners, ("batch_id", "learner_id"), [(batch_id, id_) for id_ in learner_ids])
    insert = sa.insert(runs).values(course_id=course_id, day=now.date(), began_at=now, finished_at=now, input_names=[])
    insert = insert.values(performance_basis="prior", engagement_basis="prior")
    run_id, flagged_ids = connection.scalar(insert.returning(runs.c.id)), learner_ids[::5]
    flagged = ("high", "high", "high", msgspec.json.encode([INACTIVE_REASON, MISSED_WORK_REASON]).decode())
    rows = [
        (run_id, id_, *[generator.random()] * 4, *(flagged if id_ in flagged_ids else [*["low"] * 3, "[]"]), bytes(200))
        for id_ in learner_ids
    ]
    insert_rows(connection, predictions, PREDICTION_COLUMNS, rows)
    connection.execute(
        sa.insert(cases).values(course_id=course_id, state="met"), [{"learner_id": id_} for id_ in flagged_ids]
    )


@contextmanager
def open_filled_database(directory, postgres, row_count):
    """Uses SQLite if `postgres` is None."""
    set_home(directory / f"{bool(postgres)}-{row_count}")
    os.environ["FOREWARN_DATABASE_URL"] = postgres.get_database_url(f"rows{row_count}") if postgres else ""
    if postgres:
        postgres.execute(f"CREATE DATABASE rows{row_count}")
    with closing(Database(load_settings())) as database:
        database.run_write(fill_database, row_count)
        if postgres:  # as autovacuum would within a minute
            database.run_write(lambda connection: connection.exec_driver_sql("ANALYZE"))
        yield database


def issue_tokens(database):
    assign_advisor(database, "advisor", range(1, CASELOAD_SIZE + 1))
    options = {"resources": API_RESOURCES, "requests_per_minute": MAX_REQUESTS_PER_MINUTE}
    return {
        "site": issue_token(database, TokenRequest(name="site", is_site_wide=True, **options)),
        "caseload": issue_token(database, TokenRequest(name="caseload", advisor="advisor", **options)),
    }


def measure_pages(session, url):
    """Reads all pages once, which also finds the last page's cursor."""
    query = {}
    while (page := session.get(url, params=query).json()).get("has_more", page["next_cursor"]):
        query = {"cursor": page["next_cursor"]}
    first, last = (measure_latency(lambda query: session.get(url, params=query), each) for each in ({}, query))
    return f"{first:.0f} ms, {last:.0f} ms"


def measure_api(directory, database):
    tokens = issue_tokens(database)
    with run_forewarn_server(directory) as server, requests.Session() as session:
        wait_until_idle(server)
        for scope, token in tokens.items():
            session.headers["Authorization"] = f"Bearer {token}"
            for resource in API_RESOURCES:
                yield (
                    f"{resource} of the {scope}: first, last page",
                    measure_pages(session, f"{server.url}/api/v1/{resource}"),
                )


def measure_backend(directory, postgres):
    columns = {}
    for size in EXPORT_SIZES:
        with open_filled_database(directory, postgres, size) as database:
            columns[size] = {"`export risks --all`": measure_forewarn("export", "risks", "--all")}
            columns[size] |= measure_api(directory, database) if size in API_SIZES else {}
    rows = [(label, *(column.get(label, "") for column in columns.values())) for label in columns[API_SIZES[0]]]
    print_table(["PostgreSQL" if postgres else "SQLite", *(f"{size:,} enrolments" for size in columns)], rows)


def run_benchmark(directory):
    measure_backend(directory, None)
    if find_postgres_bin_directory():
        postgres = PostgresServer()
        try:
            measure_backend(directory, postgres)
        finally:
            postgres.remove()
