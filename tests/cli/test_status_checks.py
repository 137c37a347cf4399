"""`forewarn status` reads a bounded number of statements."""

import json

from forewarn.cli import operation
from forewarn.db.courses import checks
from tests.support.courses import write_course
from tests.support.statements import build_account, build_statement


def test_only_some_courses_are_checked_unless_all_are_requested(lms, tmp_path, monkeypatch):
    monkeypatch.setattr(operation, "STATUS_CHECK_COUNT", 1)
    lms.forewarn("import", "course", write_course(tmp_path / "second", {"key": "second"}))
    assert sum(bool(course["checked_at"]) for course in lms.read_cli_status()["courses"]) == 1
    output = lms.forewarn("status").stdout
    assert (output.count("not checked"), "--check-all" in output) == (1, True)
    courses = json.loads(lms.forewarn("status", "--json", "--check-all").stdout)["courses"]
    assert sum(bool(course["checked_at"]) for course in courses) == 2


def test_a_busy_course_is_matched_on_its_latest_statements(lms, monkeypatch):
    unknown = [build_statement(actor=build_account("99"), timestamp="2025-02-01T10:00:00Z") for _ in range(3)]
    lms.post_statements(*unknown, build_statement(timestamp="2025-02-04T10:00:00Z"))
    assert lms.read_cli_status()["courses"][0]["matched_share"] == 0.25
    monkeypatch.setattr(checks, "MAX_MATCHED_STATEMENTS", 3)
    assert lms.read_cli_status()["courses"][0]["matched_share"] == 1
