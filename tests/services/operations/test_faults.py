"""Fault tolerance: acknowledged data is durable, and failures are isolated."""

import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import count

import pytest
import requests
import sqlalchemy as sa

from forewarn.common import encryption
from forewarn.common.staff import Viewer
from forewarn.db.courses.catalog import get_course_by_key
from forewarn.db.outreach.outbox import Mail, queue_mail
from forewarn.db.scoring.runs import find_latest_run_day
from forewarn.db.statements.feeds import LrsFeed, save_feed
from forewarn.db.statements.sources import ensure_source
from forewarn.db.tables.jobs import jobs
from forewarn.db.tables.statements import statements
from forewarn.services.scoring.job import score_due_courses
from forewarn.settings import load_settings
from forewarn.web.app import create_app
from tests.support.classes import RecordsBuilder, simulate_class
from tests.support.courses import write_course
from tests.support.panel import open_client_session
from tests.support.postgres import PostgresServer
from tests.support.serve import FOREWARN_COMMAND, run_forewarn_server
from tests.support.servers import wait_until
from tests.support.statements import XapiDriver, build_basic_auth_header, build_statement
from tests.support.terms import backdate_course, export_risk_rows, import_records


def get_course_id(database):
    with database.begin_read() as connection:
        return get_course_by_key(connection, "stat101").id


def find_last_run_day(database):
    with database.begin_read() as connection:
        return find_latest_run_day(connection, get_course_by_key(connection, "stat101").id)


def test_a_server_killed_under_load_has_every_statement_that_it_acknowledged(forewarn, database, tmp_path):
    headers, acknowledged = build_basic_auth_header(forewarn("source", "add", "lms").stdout.strip()), []

    def send_until_disconnected(url):
        with requests.Session() as session, suppress(requests.RequestException):
            for _ in range(2_000):
                response = session.post(
                    f"{url}/xapi/statements", json=[build_statement() for _ in range(50)], headers=headers
                )
                response.raise_for_status()
                acknowledged.extend(response.json())

    with run_forewarn_server(tmp_path) as server, ThreadPoolExecutor(4) as senders:
        for _ in range(4):
            senders.submit(send_until_disconnected, server.url)
        wait_until(lambda: len(acknowledged) > 2_000)
        server.kill()
    with database.begin_read() as connection:
        stored = {uuid.hex() for uuid in connection.scalars(sa.select(statements.c.uuid))}
    assert stored >= {statement_id.replace("-", "") for statement_id in acknowledged}
    assert json.loads(forewarn("status", "--json").stdout)["statements"] == len(stored)


def test_a_full_disk_gives_503_and_then_recovers(app, client, forewarn, tmp_path, backend):
    receiver, database = XapiDriver(client, forewarn, tmp_path), app.extensions["forewarn"].database
    receiver.add_course()
    batch = [build_statement(target=f"https://lms.example/page/{number}") for number in range(300)]

    def limit_page_count(connection, _):
        connection.execute("PRAGMA max_page_count = 1")  # SQLite then fails as it does on a full disk

    def execute_sql(command):
        with database.begin_write() as connection:
            connection.exec_driver_sql(command)

    if backend == "sqlite":
        sa.event.listen(database.engine, "connect", limit_page_count)
        database.close()
    else:
        execute_sql(
            "CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';"
            "CREATE TRIGGER no_room BEFORE INSERT ON statements EXECUTE FUNCTION no_room()"
        )
    response = receiver.send_xapi_request(json=batch)
    assert (response.status_code, "Retry-After" in response.headers, receiver.get_statement_counts()) == (
        503,
        True,
        (0, 0),
    )

    if backend == "sqlite":
        sa.event.remove(database.engine, "connect", limit_page_count)
        database.close()
    else:
        execute_sql("DROP FUNCTION no_room CASCADE")
    receiver.post_statements(*batch)
    assert len(receiver.export_event_rows("item")) == 300


@pytest.mark.parametrize("backend", ["postgresql"], indirect=True)
def test_a_database_restart_gives_503_and_then_recovers(forewarn, tmp_path, monkeypatch):
    postgres_server = PostgresServer()
    try:
        monkeypatch.setenv("FOREWARN_DATABASE_URL", postgres_server.get_database_url("postgres"))
        receiver = XapiDriver(create_app(load_settings()).test_client(), forewarn, tmp_path)
        receiver.post_statements(build_statement())
        postgres_server.stop()
        assert receiver.send_xapi_request(json=[build_statement()]).status_code == 503
        assert receiver.client.get("/healthz").status_code == 503
        assert "The database cannot be used" in forewarn("status", fails=True).stderr
        postgres_server.start()
        receiver.post_statements(build_statement())
        assert receiver.get_statement_counts() == (2, 0)
    finally:
        postgres_server.remove()


def test_a_killed_nightly_run_keeps_the_earlier_risks_and_is_retried(forewarn, settings, database, tmp_path):
    records = backdate_course(RecordsBuilder().add_student("absent").records, days_ago=20)
    import_records(forewarn, tmp_path, records)
    forewarn("run", "--as-of", earlier := records.course.start + timedelta(days=10))
    before = export_risk_rows(forewarn)
    crash_script = (
        "import os; from forewarn.db.scoring import runs; from forewarn.cli.main import main;"
        "runs.upsert_row = lambda *_, **__: os.kill(os.getpid(), 9); main(['run'])"
    )
    assert subprocess.run([sys.executable, "-c", crash_script]).returncode == -9
    assert (export_risk_rows(forewarn), find_last_run_day(database)) == (before, earlier)

    with database.begin_write() as connection:  # the lease would expire within 30 seconds
        connection.execute(sa.update(jobs).values(leased_until=datetime.now(UTC)))
    score_due_courses(settings, database)
    assert find_last_run_day(database) > earlier


def test_ingest_and_the_panel_respond_during_a_large_import_and_the_nightly_run(client, forewarn, database, tmp_path):
    receiver = XapiDriver(client, forewarn, tmp_path)
    import_records(forewarn, tmp_path, backdate_course(simulate_class(60).records, days_ago=40))
    token = open_client_session(client, database, Viewer(course_id=get_course_id(database), key="ida", name="Ida"))
    panel_url = f"/panel/{token}/"
    rows = "".join(f"s{number % 500},2027-02-{number % 28 + 1:02} 10:00,VIEW\n" for number in range(150_000))
    large_directory = write_course(tmp_path / "large", {"key": "large"}, events=f"learner,time,action\n{rows}")
    request_counter = count()
    for command in (["import", "course", large_directory], ["run"]):
        with subprocess.Popen([*FOREWARN_COMMAND, *command]) as process:
            while process.poll() is None:
                receiver.post_statements(build_statement())
                assert client.get(panel_url).status_code == 200
                next(request_counter)
        assert process.returncode == 0
    assert receiver.get_statement_counts() == (next(request_counter), 0)


def test_an_unresponsive_mail_server_and_lrs_block_no_other_work(forewarn, settings, database, tmp_path):
    import_records(forewarn, tmp_path, backdate_course(RecordsBuilder().records, days_ago=20))
    headers = build_basic_auth_header(forewarn("source", "add", "lms").stdout.strip())
    mail = Mail(course_id=get_course_id(database), recipient="ada@uni.example", subject="Hi", body="Hello")
    with socket.create_server(("127.0.0.1", 0)) as unresponsive_socket:
        unresponsive_socket.settimeout(120)
        host_port = f"127.0.0.1:{unresponsive_socket.getsockname()[1]}"
        lrs = {
            "url": f"http://{host_port}/statements",
            "login": encryption.encrypt_secret(settings, "a:b"),
            "sweeps": {},
        }
        with database.begin_write() as connection:
            queue_mail(connection, mail)
            save_feed(connection, LrsFeed, ensure_source(connection, "lrs"), due_at=datetime.now(UTC), **lrs)
        smtp = {"FOREWARN_SMTP_URL": f"smtp://{host_port}", "FOREWARN_MAIL_FROM": "forewarn@uni.example"}
        with (
            run_forewarn_server(tmp_path, **smtp) as server,
            unresponsive_socket.accept()[0],
            unresponsive_socket.accept()[0],
        ):
            wait_until(lambda: find_last_run_day(database))
            assert requests.post(f"{server.url}/xapi/statements", json=build_statement(), headers=headers).ok
    assert len(export_risk_rows(forewarn)) == 20


def test_two_servers_on_one_database_score_a_course_once(forewarn, settings, database, tmp_path):
    import_records(forewarn, tmp_path, backdate_course(RecordsBuilder().records, days_ago=20))
    second_environment = {
        "FOREWARN_HOME": os.fspath(tmp_path / "second"),
        "FOREWARN_DATABASE_URL": settings.effective_database_url,
    }
    with run_forewarn_server(tmp_path) as first, run_forewarn_server(tmp_path, **second_environment) as second:
        wait_until(lambda: all("The scheduler has started" in server.log for server in (first, second)))
        wait_until(lambda: "20 enrolled" in first.log + second.log)
    assert (first.log + second.log).count("20 enrolled") == 1


def test_out_of_range_timestamps_and_daylight_saving_do_not_change_risks(forewarn, tmp_path):
    """Daylight saving starts in Dublin on 28 March 2027, and every event is at 23:30 local time."""
    days = [f"2027-03-{number:02}" for number in range(1, 32)]
    base_events = "learner,time,action\n" + "".join(
        f"{learner},{day} 23:30,VIEW\n" for day in days for learner in ("ada", "ben")
    )
    roster = "learner\nada\nben\nabsent\n"
    risk_exports = []
    for zone, events in (
        ("Europe/Dublin", base_events),
        ("UTC", base_events),
        ("UTC", f"{base_events}absent,1970-01-01,VIEW\nabsent,2149-06-06,VIEW\n"),
    ):
        forewarn(
            "import",
            "course",
            write_course(tmp_path / "in", {"timezone": zone, "start": days[0]}, roster=roster, events=events),
        )
        forewarn("run", "--as-of", "2027-03-31")
        risk_exports.append(export_risk_rows(forewarn))
    assert risk_exports[0] == risk_exports[1] == risk_exports[2]
