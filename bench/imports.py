"""`import course`, compared with one `executemany` of the same rows from memory, omitting all-null columns."""

import sqlite3
import time
from contextlib import closing

from bench.measuring import format_usage, list_oulad_folders, print_table, run_forewarn, set_home
from bench.simulated import write_course
from forewarn.db.tables.courses import PART_TABLES


def measure_bulk_insert(source_file, target_file):
    """Returns the row count and seconds of copying `source_file` with the same tables, indexes and durability."""
    row_count = seconds = 0
    with closing(sqlite3.connect(source_file)) as source, closing(sqlite3.connect(target_file)) as target:
        target.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
        for dataset in PART_TABLES.values():
            target.execute(source.execute("SELECT sql FROM sqlite_master WHERE name = ?", [dataset.name]).fetchone()[0])
            quoted = [f'"{column.name}"' for column in dataset.columns]
            columns = [
                name for name in quoted if source.execute(f"SELECT count({name}) FROM {dataset.name}").fetchone()[0]
            ]
            if columns:
                rows = source.execute(f"SELECT {', '.join(columns)} FROM {dataset.name}").fetchall()
                start, placeholders = time.perf_counter(), ", ".join("?" * len(columns))
                target.executemany(f"INSERT INTO {dataset.name} ({', '.join(columns)}) VALUES ({placeholders})", rows)
                target.commit()
                row_count, seconds = row_count + len(rows), seconds + time.perf_counter() - start
    return row_count, seconds


def measure_rows(directory):
    inputs = {"One simulated course": [write_course(directory, 0, 1000)], "The 12 OULAD courses": list_oulad_folders()}
    for label, folders in inputs.items():
        if folders:
            home = set_home(directory / label)
            seconds, megabytes = run_forewarn("import", "course", *folders)
            row_count, baseline = measure_bulk_insert(home / "forewarn.sqlite3", home / "bare")
            yield (
                label,
                f"{row_count:,}",
                format_usage(seconds, megabytes),
                f"{baseline:.1f} s",
                f"{seconds / baseline:.1f}",
            )


def run_benchmark(directory):
    print_table(["Input", "Rows", "Forewarn", "Bare insert", "Times as long"], measure_rows(directory))
