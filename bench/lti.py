"""Roster syncs and launches, against the test LMS behaving as Canvas. A sync's time includes the LMS's own."""

import logging
import statistics

from bench.measuring import measure_forewarn, measure_latency, print_table, read_peak_megabytes, wait_until_idle
from forewarn.demo.lms import Person
from forewarn.settings import load_settings
from forewarn.web.app import create_app
from tests.support.lms import TEACHER, run_lms
from tests.support.serve import run_forewarn_server

SIZES = (500, 5_000)


def measure_launch(site, size):
    """Times the LMS's signed launch form through to the work list. Each form is valid only once."""
    latencies = (
        measure_latency(site.post_launch_form, site.fetch_launch_form(str(size), TEACHER), repeat_count=1)
        for _ in range(15)
    )
    return f"{statistics.median(latencies):.0f} ms"


def measure_rows(directory, site):
    for size in SIZES:
        students = (
            Person(f"1{index:06}", f"Student {index}", sections=(f"Lab {index % 20}",)) for index in range(size)
        )
        site.add_course(str(size), [TEACHER, *students])
        site.launch(str(size), TEACHER).raise_for_status()
    for label in ("`platform sync`, the first", "The next, with no changes"):
        yield label, *(measure_forewarn("platform", "sync", "--course", f"canvas-{size}") for size in SIZES)
    # Started after the syncs above, which its scheduler would otherwise have run first.
    with run_forewarn_server(directory) as server:
        site.lms.tool_url = wait_until_idle(server).url
        site.lms.tool_registration["redirect_uris"] = [f"{server.url}/lti/launch"]
        yield "A launch", *(measure_launch(site, size) for size in SIZES)
        yield "The largest web worker", "", f"{read_peak_megabytes(server):.0f} MB"


def run_benchmark(directory):
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    with run_lms(create_app(load_settings()), "canvas") as site:
        print_table(["Work", *(f"{size:,} students" for size in SIZES)], measure_rows(directory, site))
