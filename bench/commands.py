"""Short commands, compared with starting Python and importing SQLAlchemy. Medians of seven runs."""

import statistics
import sys

from bench.measuring import FOREWARN_COMMAND, compare_sizes, measure_command, run_forewarn
from bench.simulated import write_course


def measure_median_seconds(*command):
    return statistics.median(measure_command(*command)[0] for _ in range(7))


def measure_rows(directory, students):
    run_forewarn("import", "course", write_course(directory, 0, students, 100))
    run_forewarn("run")
    baseline = measure_median_seconds(sys.executable, "-c", "import sqlalchemy")
    yield "Python and SQLAlchemy", f"{baseline:.2f} s"
    for arguments in (["--help"], ["status"], ["export", "risks", "--course", "now-0"]):
        seconds = measure_median_seconds(*FOREWARN_COMMAND, *arguments)
        yield f"`forewarn {' '.join(arguments[:2])}`", f"{seconds:.2f} s ({seconds / baseline:.1f} times)"


def run_benchmark(directory):
    compare_sizes(directory, measure_rows, 300, "students")
