"""Input that would need gigabytes of memory is rejected with a peak RSS under MAX_PEAK_MEGABYTES."""

import os
import stat
import subprocess
import sys
import zipfile

import pytest
import xlsxwriter

from tests.support.courses import write_course
from tests.support.lms import sqlite_only

MAX_PEAK_MEGABYTES = 600

# RLIMIT_DATA protects the host from exhaustion. It also counts reserved memory, so peak RSS is checked separately.
MEMORY_LIMIT_PRELUDE = """
import atexit, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))
atexit.register(lambda: print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]))
"""
POST_STATEMENTS_SCRIPT = """
from forewarn.web.app import create_app
from forewarn.settings import load_settings
client = create_app(load_settings()).test_client()
for body in (b"[" + b"{}," * 6_000_000 + b"{}]", b"[" * 2_000_000, b" " * 30_000_000):
    print(client.post("/xapi/statements", data=body, auth=tuple(sys.argv[1].split(":"))).status_code)
"""

pytestmark = [sqlite_only, pytest.mark.skipif(sys.platform != "linux", reason="Memory is measured as Linux does it")]


def run_with_memory_limit(script, *arguments):
    process = subprocess.run(
        [sys.executable, "-c", MEMORY_LIMIT_PRELUDE + script, *map(str, arguments)], capture_output=True, text=True
    )
    *lines, peak_kilobytes = process.stdout.split()
    assert int(peak_kilobytes) < MAX_PEAK_MEGABYTES * 1024
    return lines, process.stderr


def write_sparse_workbook(file):
    with xlsxwriter.Workbook(file) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_column("A1", ["learner", "ada"])
        sheet.write("XFD1048576", "stray")


def write_oversized_archive(file):
    with (
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("sheet.xml", "w") as xml,
    ):
        for _ in range(101):
            xml.write(bytes(2**20))


def write_oversized_file(file):
    file.touch()
    os.truncate(file, 2**31)


def write_wide_sparse_csv(file):
    file.write_text("learner" + ",x" * 1_500 + "\na" * 300_000)


@pytest.mark.parametrize(
    ("name", "write_file", "cause"),
    [
        ("roster.xlsx", write_sparse_workbook, "stray cell"),
        ("roster.xlsx", write_oversized_archive, "unpacks to over 100 MB"),
        ("roster.csv", write_oversized_file, "larger than 1024 MB"),
        ("roster.csv", write_wide_sparse_csv, "cells, the limit for a file of its size"),
    ],
)
def test_oversized_files_are_rejected_within_memory_limit(backend, tmp_path, name, write_file, cause):
    write_file(write_course(tmp_path / "course") / name)
    _, message = run_with_memory_limit(
        "from forewarn.cli.main import main; main()", "import", "course", tmp_path / "course"
    )
    assert cause in message


def test_oversized_requests_are_rejected_within_memory_limit(forewarn):
    statuses, _ = run_with_memory_limit(POST_STATEMENTS_SCRIPT, forewarn("source", "add", "lms").stdout.strip())
    assert statuses == ["413", "400", "413"]


def test_database_file_has_mode_0600_and_corruption_is_reported(forewarn, tmp_path):
    file = tmp_path / "home" / "forewarn.sqlite3"
    file.unlink()
    forewarn("status")
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    file.write_text("no database" * 100)
    assert "restore a backup" in forewarn("status", fails=True).stderr
