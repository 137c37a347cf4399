"""One student's export and erasure on PostgreSQL, at a simulated site and at one with ten times the courses.

A course has 100 students, each with 100 statements and 100 file events. The large site has BENCH_COURSES courses: 50
by default. Times are the medians of three students, and include starting Python.

To measure existing databases instead, such as the simulated university's, put their URLs in BENCH_DATABASE_URLS,
smallest first and separated by spaces. Three of their students are erased, and readmitted without their data.
"""

import os
import statistics
from datetime import timedelta

import psycopg

from bench.measuring import print_table, run_forewarn, set_home
from bench.moodle_site import FIRST_USER_ID, get_start_time, write_rosters, write_statements
from tests.support.postgres import PostgresServer

COURSE_COUNT = int(os.environ.get("BENCH_COURSES", "50"))
STUDENT_COUNT, ROWS_PER_STUDENT, SAMPLE_SIZE = 100, 100, 3


def fetch_rows(query):
    with psycopg.connect(os.environ["FOREWARN_DATABASE_URL"], autocommit=True) as connection:
        cursor = connection.execute(query)
        return cursor.fetchall() if cursor.description else []


def count_page_reads():
    """Table and index pages that PostgreSQL has accessed. Unlike time, this does not depend on the machine's load."""
    columns = "heap_blks_read + heap_blks_hit + coalesce(idx_blks_read + idx_blks_hit, 0)"
    return int(fetch_rows(f"SELECT sum({columns}) FROM pg_statio_user_tables")[0][0])


def build_site(directory, course_count):
    directory.mkdir()
    course_directories, start = list(write_rosters(directory, course_count, STUDENT_COUNT)), get_start_time(False)
    for index, course_directory in enumerate(course_directories):
        first_key = FIRST_USER_ID + index * STUDENT_COUNT
        events = "".join(
            f"{first_key + row % STUDENT_COUNT},{(start + timedelta(minutes=row)).isoformat()},viewed\n"
            for row in range(STUDENT_COUNT * ROWS_PER_STUDENT)
        )
        (course_directory / "events.csv").write_text(f"learner,time,action\n{events}")
    run_forewarn("import", "course", *course_directories)
    file = write_statements(directory, course_count, STUDENT_COUNT, course_count * STUDENT_COUNT * ROWS_PER_STUDENT)
    run_forewarn("import", "statements", file, "--source", "moodle")
    fetch_rows("VACUUM ANALYZE")


def measure_requests(directory):
    """Returns a column heading, and the median of each measure."""
    ((statement_count,),) = fetch_rows("SELECT sum(statement_count) FROM statement_counts")
    seconds = {"show": [], "export": [], "erase": []}
    page_counts = {name: [] for name in seconds}
    for (key,) in fetch_rows(f"SELECT key FROM learners WHERE realm = '' ORDER BY key LIMIT {SAMPLE_SIZE}"):
        for name, *options in (["show"], ["export", directory / "student.json"], ["erase", "--yes"]):
            initial_page_count = count_page_reads()
            seconds[name].append(run_forewarn("student", name, key, *options)[0])
            page_counts[name].append(count_page_reads() - initial_page_count)
        assert not fetch_rows(f"SELECT 1 FROM identities WHERE name = '{key}'"), f"The account {key} was not erased."
        run_forewarn("student", "readmit", key)
    samples = {f"`student {name}`, seconds": values for name, values in seconds.items()}
    samples |= {f"`student {name}`, pages read": values for name, values in page_counts.items()}
    return f"{statement_count:,} statements", {label: statistics.median(values) for label, values in samples.items()}


def measure_new_sites(directory):
    postgres = PostgresServer(durable=True)
    try:
        for course_count in (COURSE_COUNT // 10, COURSE_COUNT):
            name = f"site_{course_count}"
            postgres.execute(f"CREATE DATABASE {name}")
            os.environ["FOREWARN_DATABASE_URL"] = postgres.get_database_url(name)
            set_home(directory / f"{name}_home")
            build_site(directory / name, course_count)
            yield measure_requests(directory)
    finally:
        postgres.remove()


def measure_existing_sites(directory, database_urls):
    for index, database_url in enumerate(database_urls):
        os.environ["FOREWARN_DATABASE_URL"] = database_url
        set_home(directory / f"home_{index}")
        has_ledger = fetch_rows("SELECT 1 FROM erasure_state WHERE key_id IS NOT NULL")
        assert not has_ledger, "The database has a privacy ledger, so it may have real students: use a simulated one."
        try:
            yield measure_requests(directory)
        finally:  # the key of the ledger is deleted with `directory`, and the database would not open without it
            fetch_rows("DELETE FROM ledger_entries; DELETE FROM erased_names; UPDATE erasure_state SET key_id = NULL")


def run_benchmark(directory):
    database_urls = os.environ.get("BENCH_DATABASE_URLS", "").split()
    columns = dict(measure_existing_sites(directory, database_urls) if database_urls else measure_new_sites(directory))
    results = list(columns.values())
    rows = [
        (label, *(f"{round(result[label], 2):,}" for result in results), f"{results[-1][label] / smallest:.2f}")
        for label, smallest in results[0].items()
    ]
    print_table(["Work", *columns, "Ratio"], rows)
