"""Every job of the scheduled night at a simulated university on PostgreSQL, compared with release 0.1.0.

BENCH_COURSES courses of 100 students are running: 50 by default, since 500 take half an hour and 40 GB of disk. In week
11 each has 40,000 statements. A tenth of them have an earlier offering. The previous night has run, and one day of
statements has arrived since. Memory is the peak of the proportional set sizes of all of Forewarn's processes together.
"""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import psutil
import psycopg

from bench.measuring import measure_command, measure_forewarn, print_table
from bench.nightly import install_baseline
from bench.university_data import build_university, list_course_copies, write_last_day
from tests.support.postgres import PostgresServer

COURSE_COUNT = int(os.environ.get("BENCH_COURSES", "50"))
JOB_SCRIPT = Path(__file__).with_name("night_jobs.py")
MEMORY_SAMPLE_SECONDS = 0.5
MIN_LISTED_SECONDS = 0.5  # the faster jobs share one row


class Night(NamedTuple):
    job_seconds: dict[str, float]
    seconds: float  # includes starting Python
    megabytes: float


def execute_sql(command, *parameters):
    with psycopg.connect(os.environ["FOREWARN_DATABASE_URL"], autocommit=True) as connection:
        cursor = connection.execute(command, parameters or None)
        return cursor.fetchone()[0] if cursor.description else None


def measure_disk(*tables):
    size = " + ".join(f"pg_total_relation_size('{name}')" for name in tables) or "pg_database_size(current_database())"
    return f"{execute_sql(f'SELECT {size}') / 1e6:,.0f} MB"


def upgrade_database():
    """Returns the time and memory of the migrations."""
    usage = measure_forewarn("model", "list")
    # Skips the index of mentions, which would need each copy's own `original`.
    execute_sql("DELETE FROM statement_cursors WHERE name = 'statements'")
    execute_sql("ANALYZE")
    return usage


def run_previous_night(python, release, last_day_file):
    """Runs yesterday's night, imports yesterday's statements, and runs the jobs that follow them during the day."""
    command = [python, "-m", "forewarn"]
    measure_command(*command, "run", "--as-of", datetime.now(UTC).date() - timedelta(1))
    measure_command(python, JOB_SCRIPT, release, "nightly")
    measure_command(*command, "import", "statements", last_day_file, "--source", "moodle")
    measure_command(python, JOB_SCRIPT, release, "nightly", "findings", "health checks")  # the day's work
    execute_sql("DELETE FROM course_checks")  # they expire after half an hour
    execute_sql("ANALYZE")


def measure_night(python, release):
    start, peak_bytes = time.perf_counter(), 0
    with psutil.Popen([python, JOB_SCRIPT, release], stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            peak_bytes = max(peak_bytes, sum_process_memory(process))
            time.sleep(MEMORY_SAMPLE_SECONDS)
        night = Night(json.load(process.stdout), time.perf_counter() - start, peak_bytes / 1e6)
    assert not execute_sql("SELECT count(*) FROM failures"), "A course failed."
    return night


def sum_process_memory(parent):
    try:
        return sum(process.memory_full_info().pss for process in [parent, *parent.children(recursive=True)])
    except psutil.NoSuchProcess:
        return 0


def list_night_rows(nights):
    seconds = [night.job_seconds for night in nights]
    names = dict.fromkeys(name for jobs in seconds for name in jobs if jobs[name] >= MIN_LISTED_SECONDS)
    for name in names:
        yield name, *(f"{jobs.get(name, 0):.1f} s" for jobs in seconds)
    yield "The other jobs", *(f"{sum(jobs[name] for name in jobs.keys() - names):.1f} s" for jobs in seconds)
    yield "The whole night", *(f"{night.seconds:.1f} s, {night.megabytes:,.0f} MB" for night in nights)


def prepare_week(postgres, directory, baseline_command, week, *, include_baseline):
    """Leaves today's night due, on an upgraded copy of the baseline's database. Returns the baseline's night."""
    baseline, current, copies = f"baseline_{week}", f"current_{week}", list_course_copies(COURSE_COUNT, week)
    postgres.execute(f"CREATE DATABASE {baseline}")
    os.environ["FOREWARN_DATABASE_URL"] = postgres.get_database_url(baseline)
    build_university(baseline_command, os.environ["FOREWARN_DATABASE_URL"], directory, copies)
    postgres.execute(f"CREATE DATABASE {current} TEMPLATE {baseline} STRATEGY file_copy")
    last_day_file, baseline_nights = write_last_day(directory, copies), {}
    if include_baseline:
        run_previous_night(baseline_command[0], "baseline", last_day_file)
        baseline_nights[f"0.1.0, week {week}"] = measure_night(baseline_command[0], "baseline")
    postgres.execute(f"DROP DATABASE {baseline}")
    os.environ["FOREWARN_DATABASE_URL"] = postgres.get_database_url(current)
    print(f"The upgrade in week {week}: {upgrade_database()}")
    run_previous_night(sys.executable, "current", last_day_file)
    return baseline_nights


@contextmanager
def open_university(directory, week, *, include_baseline=False):
    """Points FOREWARN_DATABASE_URL at a new university, and yields the result of `prepare_week`."""
    directory.mkdir()
    baseline_command, postgres = install_baseline(directory), PostgresServer(durable=True)
    try:
        yield prepare_week(postgres, directory, baseline_command, week, include_baseline=include_baseline)
    finally:
        postgres.remove()


def run_benchmark(directory):
    nights = {}
    for week in (11, 3):
        with open_university(directory / str(week), week, include_baseline=week == 11) as baseline_nights:
            nights |= baseline_nights | {f"Week {week}": measure_night(sys.executable, "current")}
            print(f"Disk in week {week}: {measure_disk()}, of which caches {measure_disk('course_caches')}\n")
    print_table(["Job", *nights], list_night_rows(nights.values()))
