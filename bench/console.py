"""The console's pages. A course has 100 students and 200 statements, and one course in eleven is not set up."""

import subprocess

import requests

from bench.measuring import (
    FOREWARN_COMMAND,
    compare_sizes,
    measure_forewarn,
    measure_latency,
    read_peak_megabytes,
    run_forewarn,
    wait_until_idle,
)
from bench.moodle_site import import_site
from tests.support.console import PASSWORD, extract_form_data, parse_html
from tests.support.serve import run_forewarn_server

PAGES = (
    "", "health", "health/activities", "courses", "courses/new", "courses/7", "courses/7/settings",
    "courses/7/assessments", "courses/7/people", "courses/7/people?show=all", "sources", "models", "jobs", "audit",
)  # fmt: skip


def sign_in(session, server):
    output = subprocess.run(
        [*FOREWARN_COMMAND, "admin", "add", "bench"], capture_output=True, text=True, check=True
    ).stdout
    setup_url = server.url + output[output.index("/admin/") :].strip()
    session.post(
        setup_url,
        extract_form_data(parse_html(session.get(setup_url)).form) | {"password": PASSWORD, "again": PASSWORD},
    )
    assert session.get(f"{server.url}/admin/health", allow_redirects=False).status_code == 200


def measure_rows(directory, courses):
    import_site(directory, courses, 100, 220 * courses, unconfigured_count=courses // 10)
    run_forewarn("model", "pause", "predictions")  # or the server would score every course while it is timed
    yield "`forewarn status`", measure_forewarn("status")
    with run_forewarn_server(directory) as server, requests.Session() as session:
        sign_in(session, wait_until_idle(server))
        for page in PAGES:
            yield (
                f"`/admin/{page}`",
                f"{measure_latency(session.get, f'{server.url}/admin/{page}', repeat_count=5):.0f} ms",
            )
        yield "The largest web worker", f"{read_peak_megabytes(server):.0f} MB"


def run_benchmark(directory):
    compare_sizes(directory, measure_rows, 50, "courses")
