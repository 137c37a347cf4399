"""Measurement and reporting helpers for the benchmarks."""

import os
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

from tests.support.serve import FOREWARN_COMMAND

# Linux reports a parent's peak RSS as its child's, so a small intermediate process starts the command.
TIMER_SCRIPT = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss / 1024)
sys.exit(status != 0)
"""


def measure_command(*command):
    """Runs `command` and returns its seconds and the peak RSS of its largest process, in megabytes."""
    process = subprocess.run([sys.executable, "-c", TIMER_SCRIPT, *map(str, command)], capture_output=True, text=True)
    assert process.returncode == 0, f"{command[:6]} failed: {process.stderr[-2000:]}"
    seconds, megabytes = map(float, process.stdout.split())
    return seconds, megabytes


def run_forewarn(*arguments):
    return measure_command(*FOREWARN_COMMAND, *arguments)


def format_usage(seconds, megabytes):
    return f"{seconds:.1f} s, {megabytes:,.0f} MB"


def measure_forewarn(*arguments):
    """Runs `forewarn` and formats its time and memory as a table cell."""
    return format_usage(*run_forewarn(*arguments))


def set_home(home):
    os.environ["FOREWARN_HOME"] = str(home)
    return home


def list_oulad_folders():
    directory = os.environ.get("BENCH_OULAD")
    return sorted(Path(directory).iterdir()) if directory else []


def wait_until_idle(server):
    """Waits for the scheduler's start-up jobs to finish, and returns `server`."""
    time.sleep(20)
    return server


def read_peak_megabytes(server):
    """The peak RSS of the largest web worker."""
    pid = server.process.pid
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    statuses = (Path(f"/proc/{child}/status").read_text() for child in children)
    return max(int(re.search(r"VmHWM:\s*(\d+)", status)[1]) for status in statuses) / 1024


def measure_latency(request, *arguments, repeat_count=15):
    """The median latency of `request(*arguments)`, in milliseconds."""

    def time_request():
        start = time.perf_counter()
        request(*arguments).raise_for_status()
        return 1000 * (time.perf_counter() - start)

    return statistics.median(time_request() for _ in range(repeat_count))


def print_table(header, rows):
    """Prints a Markdown table, flushing each row as `rows` yields it."""
    print("|", " | ".join(header), "|")
    print("|---" * len(header) + "|")
    for row in rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)
    print()


def compare_sizes(directory, measure, base_size, unit):
    """Prints the (label, cell) pairs of `measure(directory, size)` at 1 and 10 times `base_size`, on new databases."""
    columns = {}
    for size in (base_size, 10 * base_size):
        (size_directory := directory / str(size)).mkdir()
        set_home(size_directory / "home")
        columns[f"{size:,} {unit}"] = dict(measure(size_directory, size))
    small, large = columns.values()
    print_table(["Work", *columns], [(label, small[label], large[label]) for label in small])
