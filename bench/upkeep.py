"""Backups and retention. For each finished course there are 40,000 events from files and 5,000 statements."""

import os

from bench.measuring import compare_sizes, measure_forewarn, run_forewarn
from bench.moodle_site import import_site
from bench.simulated import write_course


def measure_rows(directory, course_count):
    run_forewarn("import", "course", *(write_course(directory, index, finished=True) for index in range(course_count)))
    import_site(directory, course_count, 100, course_count * 5_000, finished=True)
    yield "`backup`", measure_forewarn("backup", directory / "backup.zip")
    os.environ["FOREWARN_HOME"] = str(directory / "restored")
    yield "`restore`", measure_forewarn("restore", directory / "backup.zip")
    for kind in ("course-records", "statements"):
        run_forewarn("retention", "set", kind, 30)
    yield "`retention purge`, of all of it", measure_forewarn("retention", "purge", "--yes")


def run_benchmark(directory):
    compare_sizes(directory, measure_rows, 2, "courses")
