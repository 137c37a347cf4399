"""`forewarn run`, compared with release 0.1.0. A simulated course has 100 students and 40,000 events.

The later night is four weeks after the first, so that it has new rows to train on.
"""

import subprocess
import sys
import sysconfig
import tarfile
import venv
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

from bench.measuring import FOREWARN_COMMAND, format_usage, list_oulad_folders, measure_command, print_table, set_home
from bench.simulated import write_course

REPOSITORY = Path(__file__).parents[1]
BASELINE_COMMIT = "0316caf"  # release 0.1.0
BASELINE_REQUIREMENTS = ["zstandard"]  # dependencies of that commit that the project no longer has
OULAD_DAY = date(2014, 1, 25)  # day 112 of the four latest courses
HEADER = ["Courses", "First night", "Later night", "0.1.0, first", "0.1.0, later", "Times faster, later"]


def install_baseline(directory):
    """Installs BASELINE_COMMIT in a virtual environment that shares this one's libraries, and returns its command."""
    archive, source, environment = directory / "baseline.tar", directory / "source", directory / "venv"
    subprocess.run(["git", "-C", REPOSITORY, "archive", "--output", archive, BASELINE_COMMIT], check=True)
    with tarfile.open(archive) as tar:
        tar.extractall(source, filter="data")
    venv.create(environment, with_pip=True, symlinks=True)
    python = environment / "bin" / "python"
    subprocess.run([python, "-m", "pip", "install", "--quiet", "--no-deps", source, *BASELINE_REQUIREMENTS], check=True)
    # A .pth file appends to sys.path, so the baseline's own `forewarn` package takes precedence over the current one.
    libraries = [path for path in sys.path if Path(path).name in ("site-packages", "dist-packages")]
    site_packages = Path(sysconfig.get_path("purelib", "venv", {"base": environment}))
    (site_packages / "libraries.pth").write_text("\n".join(libraries))
    return [python, "-m", "forewarn"]


def measure_nights(command, home, folders, day):
    """The (seconds, megabytes) of `run` four weeks before `day` and on `day`, in the new data directory `home`."""
    set_home(home)
    measure_command(*command, "import", "course", *folders)
    return [measure_command(*command, "run", "--as-of", as_of) for as_of in (day - timedelta(weeks=4), day)]


def measure_row(directory, baseline_command, label, folders, day):
    current = measure_nights(FOREWARN_COMMAND, directory / label / "current", folders, day)
    baseline = measure_nights(baseline_command, directory / label / "baseline", folders, day)
    (current_seconds, _), (baseline_seconds, _) = current[-1], baseline[-1]
    return label, *(format_usage(*usage) for usage in current + baseline), f"{baseline_seconds / current_seconds:.1f}"


def generate_workloads(directory):
    finished = [write_course(directory, index, finished=True) for index in range(60)]
    running = [write_course(directory, index) for index in range(60)]
    for finished_count, running_count in ((6, 6), (60, 6), (6, 60)):
        folders = finished[:finished_count] + running[:running_count]
        yield f"{finished_count} finished, {running_count} running", folders, datetime.now(UTC).date()
    if folders := list_oulad_folders():
        yield "OULAD: 8 finished, 4 running", folders, OULAD_DAY


def run_benchmark(directory):
    baseline_command = install_baseline(directory)
    rows = (measure_row(directory, baseline_command, *workload) for workload in generate_workloads(directory))
    print_table(HEADER, rows)
