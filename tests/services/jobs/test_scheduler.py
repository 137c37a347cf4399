import json
from datetime import UTC, date, datetime, timedelta

import pytest
import requests

from forewarn.db.admin.jobs import JobBusyError, hold_job_lease, list_jobs
from forewarn.db.courses.catalog import list_courses
from forewarn.db.scoring.runs import find_latest_run_day
from forewarn.services.scoring.job import score_due_courses
from tests.support.classes import RecordsBuilder
from tests.support.lms import sqlite_only
from tests.support.serve import run_forewarn_server
from tests.support.servers import wait_until
from tests.support.terms import backdate_course, export_risk_rows, import_records, shift_course_start

START = date(2026, 2, 2)


def get_latest_run_days(database):
    with database.begin_read() as connection:
        return {course.settings.key: find_latest_run_day(connection, course.id) for course in list_courses(connection)}


def test_each_course_is_scored_after_its_own_midnight_and_downtime_is_caught_up(forewarn, tmp_path, settings, database):
    zones = {"tokyo": "Asia/Tokyo", "lima": "America/Lima"}
    import_records(
        forewarn,
        tmp_path,
        *(shift_course_start(RecordsBuilder().records, START, key=key, timezone=zone) for key, zone in zones.items()),
    )
    score_due_courses(settings, database, datetime(2026, 3, 1, 14, tzinfo=UTC))
    assert get_latest_run_days(database) == {"lima": date(2026, 3, 1), "tokyo": date(2026, 3, 1)}
    score_due_courses(settings, database, datetime(2026, 3, 1, 16, tzinfo=UTC))
    assert get_latest_run_days(database) == {"lima": date(2026, 3, 1), "tokyo": date(2026, 3, 2)}
    score_due_courses(settings, database, datetime(2026, 3, 9, 12, tzinfo=UTC))
    assert get_latest_run_days(database) == {"lima": date(2026, 3, 9), "tokyo": date(2026, 3, 9)}


def test_a_course_is_scored_once_a_day_unless_it_changes(forewarn, tmp_path, settings, database, caplog):
    caplog.set_level("INFO", "forewarn.services.scoring.job")
    noon = datetime(2026, 3, 1, 12, tzinfo=UTC)
    for _ in range(2):
        import_records(forewarn, tmp_path, shift_course_start(RecordsBuilder().records, START))
        score_due_courses(settings, database, noon)
    assert len(caplog.records) == 1
    import_records(forewarn, tmp_path, shift_course_start(RecordsBuilder().add_student("newcomer").records, START))
    score_due_courses(settings, database, noon + timedelta(minutes=1))
    assert "newcomer" in export_risk_rows(forewarn)


def test_a_job_lease_is_exclusive_and_records_errors(database):
    with hold_job_lease(database, "nightly"), pytest.raises(JobBusyError), hold_job_lease(database, "nightly"):
        pass
    with pytest.raises(ZeroDivisionError), hold_job_lease(database, "nightly"):
        _ = 1 / 0
    with database.begin_read() as connection:
        (job,) = list_jobs(connection)
    assert (job.is_running, job.error.split(":")[0]) == (False, "ZeroDivisionError")


def test_serve_runs_one_scheduler_and_exposes_no_test_lms(forewarn, tmp_path):
    import_records(forewarn, tmp_path, backdate_course(RecordsBuilder().records, days_ago=20))
    with run_forewarn_server(tmp_path) as server:
        wait_until(lambda: json.loads(forewarn("status", "--json").stdout)["courses"][0]["last_run"])
        assert server.log.count("The scheduler has started") == 1
        assert "ERROR" not in server.log
        for path in ("/launch", "/course/view.php?id=2", "/mod/lti/auth.php"):
            assert requests.get(server.url + path).status_code == 404
        port = server.url.rpartition(":")[2]
        assert "Cannot listen" in forewarn("serve", "--port", port, fails=True).stderr
    assert len(export_risk_rows(forewarn)) == 20


@sqlite_only
def test_an_invalid_setting_stops_serve_and_is_named(forewarn, monkeypatch):
    monkeypatch.setenv("FOREWARN_PUBLIC_URL", "forewarn.example")
    assert "`public_url` must be" in forewarn("serve", fails=True).stderr
