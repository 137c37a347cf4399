"""`forewarn report` and `forewarn groups import`, on finished courses of 100 students with a run for each of 98 days.

Every course has 20 contacts, and 50 events per student. The predictions are synthetic rows of the real size.
"""

import resource

import polars as pl
import sqlalchemy as sa

from bench.measuring import compare_sizes, run_forewarn
from forewarn.analytics.features.names import FEATURE_NAMES
from forewarn.db.courses.catalog import build_roster_filter
from forewarn.db.database import Database
from forewarn.db.tables.courses import enrolments
from forewarn.db.tables.runs import predictions, runs
from forewarn.settings import load_settings
from tests.support import site_report

CLASS_SIZE, DAY_COUNT = 100, 98


def insert_runs(connection, course):
    times = map(site_report.get_course_time, range(DAY_COUNT))
    constants = {"course_id": course.id, "performance_basis": "prior", "engagement_basis": "prior", "input_names": []}
    connection.execute(sa.insert(runs), [constants | {"day": t.date(), "began_at": t, "finished_at": t} for t in times])
    learner_id = enrolments.c.learner_id
    risk, level = 0.8 - learner_id % 100 * 0.007, sa.case((learner_id % 100 < 35, "high"), else_="low")
    columns = runs.c.id, learner_id, risk, risk, risk, level, level, level, risk, sa.literal("[]")
    rows = sa.select(*columns, sa.literal(bytes(4 * len(FEATURE_NAMES))))
    rows = rows.join_from(runs, enrolments, build_roster_filter(course.id)).where(runs.c.course_id == course.id)
    connection.execute(sa.insert(predictions).from_select(predictions.columns.keys(), rows))


def measure_cpu_seconds(*arguments):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds, megabytes = run_forewarn(*arguments)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return f"{seconds:.1f} s ({cpu_seconds:.1f} s of CPU), {megabytes:,.0f} MB"


def measure_rows(directory, enrolment_count):
    database, keys = Database(load_settings()), [str(index) for index in range(enrolment_count)]
    for first in range(0, enrolment_count, CLASS_SIZE):
        learners = keys[first : first + CLASS_SIZE]
        course = site_report.create_course(
            database, f"c{first}", learners, lambda key: range(int(key) % 2, DAY_COUNT, 2), learners[::3], DAY_COUNT
        )
        database.run_write(insert_runs, course)
        site_report.record_contacts(database, course, {key: 14.5 + int(key) % 40 for key in learners[:40:2]})
    database.close()
    groups = pl.DataFrame({"learner": keys}).with_columns(
        (pl.col("learner").cast(pl.Int64) // 7 % count).alias(f"attribute {count}") for count in (2, 3, 5, 10)
    )
    groups.write_csv(directory / "groups.csv")
    yield "`forewarn groups import`", measure_cpu_seconds("groups", "import", directory / "groups.csv")
    yield "`forewarn report`", measure_cpu_seconds("report", "--out", directory / "report")


def run_benchmark(directory):
    compare_sizes(directory, measure_rows, 5_000, "enrolments")
