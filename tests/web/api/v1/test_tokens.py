"""API tokens: the command line, the console, authentication and rate limits."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from forewarn.db.advising.advisors import delete_advisor
from forewarn.db.database import Database, DatabaseUnavailableError
from forewarn.db.dump import iter_table_chunks
from forewarn.db.tables.api import api_tokens
from forewarn.services.api.tokens import InvalidTokenError, RateLimitError, authenticate_token
from forewarn.services.privacy.ledger_file import LEDGER_FILENAME
from forewarn.settings import load_settings
from tests.support.advising import assign_advisor
from tests.support.api import ApiClient, get_error
from tests.support.console import extract_main_text, extract_table_rows, parse_html
from tests.support.lms import sqlite_only
from tests.support.panel import CourseDriver, get_relative_date


def update_tokens(database, **values):
    with database.begin_write() as connection:
        connection.execute(sa.update(api_tokens).values(values))


def test_a_token_is_stored_hashed_and_stops_when_revoked(app, forewarn, database):
    api = ApiClient(app, forewarn)
    assert api.get("courses").status_code == 200
    with database.begin_read() as connection:
        assert api.token not in repr(list(iter_table_chunks(connection))) + forewarn("token", "list").stdout
    forewarn("token", "revoke", "crm")
    assert get_error(api.get("courses")) == (401, "The token is revoked: ask an admin for a new one.")
    assert "revoked" in forewarn("token", "list").stdout
    assert "token revoke crm" in forewarn("audit").stdout
    assert "There is no token 'erp'" in forewarn("token", "revoke", "erp", fails=True).stderr


@sqlite_only
def test_a_restore_does_not_revive_a_revoked_token(app, forewarn, settings, tmp_path, monkeypatch):
    revoked, active = ApiClient(app, forewarn), ApiClient(app, forewarn, name="portal")
    forewarn("backup", tmp_path / "backup.zip")
    forewarn("token", "revoke", "crm")
    (new_home := tmp_path / "new").mkdir()
    for name in ("vault.key", LEDGER_FILENAME):
        shutil.copy(settings.home / name, new_home)
    monkeypatch.setenv("FOREWARN_HOME", str(new_home))
    forewarn("restore", tmp_path / "backup.zip")
    with closing(Database(load_settings())) as restored:
        assert authenticate_token(restored, active.token).name == "portal"
        with pytest.raises(InvalidTokenError, match="revoked"):
            authenticate_token(restored, revoked.token)


@sqlite_only
def test_a_request_needs_a_valid_token_for_its_resource(app, client, forewarn, database):
    token = forewarn("token", "add", "portal", "--site", "--read", "courses", "--until", get_relative_date(1)).stdout
    headers = {"Authorization": f"bearer {token.strip()}"}
    assert client.get("/api/v1/courses", headers=headers).status_code == 200
    for resource in ("risks", "level-changes", "cases"):
        error = get_error(client.get(f"/api/v1/{resource}", headers=headers))
        assert error == (403, f"The token may not read {resource}, only courses.")
    update_tokens(database, expires_at=datetime.now(UTC))
    for value, cause in (("", "no token"), ("Bearer x", "unknown"), (headers["Authorization"], "expired")):
        response = client.get("/api/v1/courses", headers={"Authorization": value})
        assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer")
        assert cause in get_error(response)[1]


@sqlite_only
def test_a_token_whose_course_or_advisor_is_removed_covers_nothing(app, forewarn, room):
    forewarn("course", "add", "bio101", "--start", "2027-02-01", "--end", "2027-05-28", "--timezone", "UTC")
    advisor = assign_advisor(room.database, "ines", [room.get_learner_id("ana")])
    clients = [ApiClient(app, forewarn, "--course", "bio101"), ApiClient(app, forewarn, "--advisor", "ines", name="b")]
    forewarn("course", "remove", "bio101")
    room.database.run_write(delete_advisor, advisor.id)
    CourseDriver(app, "chem101")  # SQLite gives it the removed course's id
    assert [api.list_items(resource) for api in clients for resource in ("courses", "risks")] == [[]] * 4
    assert forewarn("token", "list").stdout.count("Nothing") == 2


@sqlite_only
def test_an_invalid_token_is_refused_and_not_stored(forewarn, room):
    forewarn("token", "add", "crm", "--site", "--read", "risks")
    for arguments, cause in (
        (["erp"], "exactly one scope"),
        (["erp", "--site", "--course", "stat101"], "exactly one scope"),
        (["erp", "--course", "stat101", "--course", "typo"], "no course 'typo'"),
        (["erp", "--advisor", "nobody"], "nobody"),
        (["erp", "--site", "--until", "2020-01-01"], "not 2020-01-01"),
        (["erp", "--site", "--until", "9999-12-31"], "not 9999-12-31"),
        (["erp", "--site", "--rate-limit", "0"], "from 1 to 10,000"),
        (["erp\n", "--site"], "printable"),
        (["crm", "--site"], "already named crm"),
    ):
        assert cause in forewarn("token", "add", *arguments, "--read", "risks", fails=True).stderr
    assert len(forewarn("token", "list").stdout.splitlines()) == 2


def test_the_rate_limit_holds_across_workers_and_resets_after_the_window(app, forewarn, settings, database):
    api = ApiClient(app, forewarn, "--site", "--rate-limit", 10)
    update_tokens(database, window_started_at=datetime.now(UTC) + timedelta(seconds=59))  # two minutes for the test

    def count_accepted_requests(_index):
        accepted_count = 0
        with closing(Database(settings)) as worker_database:
            while True:
                try:
                    authenticate_token(worker_database, api.token)
                except RateLimitError:
                    return accepted_count
                accepted_count += 1

    with ThreadPoolExecutor(4) as executor:
        assert sum(executor.map(count_accepted_requests, range(4))) == 10
    response = api.get("courses")
    assert response.status_code == 429
    assert f"is 10: retry in {int(response.headers['Retry-After'])} s" in get_error(response)[1]
    assert ApiClient(app, forewarn, name="other").get("courses").status_code == 200
    update_tokens(database, window_started_at=datetime.now(UTC) - timedelta(seconds=61))
    assert api.get("courses").status_code == 200


@sqlite_only
@pytest.mark.parametrize(("error", "expected_status"), [(DatabaseUnavailableError("secret"), 503), (KeyError(), 500)])
def test_a_server_failure_is_a_json_error(app, forewarn, monkeypatch, error, expected_status):
    def raise_error(*_arguments, **_options):
        raise error

    api, app.testing = ApiClient(app, forewarn), False
    monkeypatch.setattr(Database, "run_read", raise_error)
    response = api.get("courses")
    assert get_error(response)[0] == expected_status
    assert ("Retry-After" in response.headers) == (expected_status == 503)
    assert "secret" not in response.text


@sqlite_only
def test_the_console_shows_a_token_once_and_revokes_it(console, client, room):
    path = "/admin/api-tokens"
    page = console.submit_form(path, "Add", name="<b>crm", resource=["risks"], courses="stat101\r\ntypo")
    assert "There is no course 'typo'" in extract_main_text(page)
    page = console.submit_form(page, "Add", courses="stat101")
    token = next(word for word in parse_html(page).select_one(".fresh").get_text(" ").split() if "fwn_" in word)
    headers = {"Authorization": f"Bearer {token}"}
    assert len(client.get("/api/v1/risks", headers=headers).json["items"]) == 5
    page = console.get(path)
    assert token not in page.text
    assert extract_table_rows(page)[0].startswith("<b>crm Active risks stat101 Never")
    console.submit_form(path, "Revoke")
    assert client.get("/api/v1/risks", headers=headers).status_code == 401
