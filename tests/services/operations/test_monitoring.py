import json
import logging
import sys

import pytest
from prometheus_client.parser import text_string_to_metric_families

from forewarn.common.logging import JsonLinesFormatter
from forewarn.integrations.lti.keys import generate_key_pair
from forewarn.settings import load_settings
from forewarn.web.app import create_app
from tests.support.classes import RecordsBuilder
from tests.support.lms import sqlite_only
from tests.support.panel import MailServer
from tests.support.serve import run_forewarn_server
from tests.support.servers import wait_until
from tests.support.statements import XapiDriver, build_statement
from tests.support.terms import backdate_course, import_records

TOKEN = "AtCsPd8rZn1M43vsSQyjsZZl2cnCmzfA"


def test_metrics_need_their_token(client, forewarn, tmp_path, monkeypatch):
    XapiDriver(client, forewarn, tmp_path).post_statements(build_statement(), build_statement(), {})
    import_records(forewarn, tmp_path, backdate_course(RecordsBuilder().records, 10))
    assert client.get("/metrics").status_code == 404
    monkeypatch.setenv("FOREWARN_METRICS_TOKEN", TOKEN)
    client = create_app(load_settings()).test_client()
    assert client.get("/metrics", headers={"Authorization": "Bearer wrong"}).status_code == 401
    text = client.get("/metrics", headers={"Authorization": f"Bearer {TOKEN}"}).text
    metric_values = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert metric_values["forewarn_statements_total", "lms"] == 2
    assert metric_values["forewarn_set_aside", "lms"] == 1
    assert metric_values["forewarn_running_courses", "not_scored"] == 1


def test_a_log_line_holds_no_token_and_no_data_from_an_error():
    try:
        float("Ada Byron")
    except ValueError:
        message = f"Error handling request /panel/{TOKEN}/students?search=Ada"
        line = JsonLinesFormatter().format(
            logging.LogRecord("gunicorn.error", logging.ERROR, "", 0, message, (), sys.exc_info())
        )
    assert TOKEN not in line
    assert "Ada" not in line
    assert json.loads(line)["error"] == "ValueError"
    assert __file__ in json.loads(line)["at"][0]


@sqlite_only
@pytest.mark.parametrize("request_headers", [{}, {"Host": "evil.example", "X-Forwarded-Host": "evil.example"}])
def test_urls_and_cookies_follow_public_url_behind_a_tls_proxy(backend, monkeypatch, request_headers):
    monkeypatch.setenv("FOREWARN_PUBLIC_URL", "https://forewarn.example")
    client = create_app(load_settings()).test_client()
    assert client.get("/admin", headers=request_headers).location == "https://forewarn.example/admin/"
    assert "Secure" in client.get("/admin/sign-in", headers=request_headers).headers["Set-Cookie"]
    assert (
        client.get("/lti/canvas.json", headers=request_headers)
        .json["target_link_uri"]
        .startswith("https://forewarn.example/")
    )


@sqlite_only
def test_doctor_reports_each_fault_and_passes_once_they_are_fixed(forewarn, tmp_path, monkeypatch):
    mail_server = MailServer()
    monkeypatch.setenv("FOREWARN_SMTP_URL", mail_server.url)
    monkeypatch.setenv("FOREWARN_MAIL_FROM", "forewarn@uni.example")
    import_records(forewarn, tmp_path, backdate_course(RecordsBuilder().records, 10))
    (tmp_path / "home").chmod(0o755)
    faults = [line.split(":")[0] for line in forewarn("doctor", fails=True).stdout.splitlines() if "FAULT" in line]
    assert faults == [
        f"FAULT  {name}" for name in ("Data folder", "Public address", "Scheduler and jobs", "Courses", "Mail server")
    ]

    (tmp_path / "home").chmod(0o700)
    monkeypatch.setenv("FOREWARN_PUBLIC_URL", "https://forewarn.example")
    with mail_server.serve_smtp(), run_forewarn_server(tmp_path) as server:
        wait_until(lambda: "20 enrolled" in server.log)
        assert "FAULT" not in forewarn("doctor").stdout
    assert all(json.loads(line)["level"] == "INFO" for line in server.log.splitlines())


@sqlite_only
def test_serve_generates_missing_keys_at_startup_and_keeps_existing_ones(backend, tmp_path):
    home = load_settings().home
    home.mkdir(exist_ok=True)
    (home / "lti-key.pem").write_text(existing_pem := generate_key_pair().private_pem)
    with run_forewarn_server(tmp_path):
        assert sorted(file.name for file in home.glob("*key*")) == ["lti-key-next.pem", "lti-key.pem", "vault.key"]
    assert (home / "lti-key.pem").read_text() == existing_pem
