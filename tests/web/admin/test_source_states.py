"""A source that cannot deliver statements never looks healthy."""

import json

from forewarn.services.operations.metrics import generate_metrics
from tests.support.console import ConsoleClient
from tests.support.lms import sqlite_only
from tests.support.statements import XapiDriver, build_statement


def get_source_states(forewarn):
    return {source["name"]: source["state"] for source in json.loads(forewarn("status", "--json").stdout)["sources"]}


def test_revoked_source_is_reported_until_it_has_new_credentials(app, client, database, forewarn, tmp_path):
    XapiDriver(client, forewarn, tmp_path).post_statements(build_statement())
    console, [(name, state)] = ConsoleClient(app), get_source_states(forewarn).items()
    assert state == "receiving"
    assert "Receiving" in console.get_page_text("/admin/health")
    forewarn("source", "revoke", name)
    for path in ("/admin/health", "/admin/sources"):
        text = console.get_page_text(path)
        assert ("Revoked" in text, "Receiving" in text, "Active" in text) == (True, False, False)
    assert "revoked" in forewarn("status").stdout
    assert f'forewarn_source_connected{{source="{name}"}} 0.0' in generate_metrics(database).decode()
    forewarn("source", "add", name)
    assert "Revoked" not in console.get_page_text("/admin/sources")
    assert f'forewarn_source_connected{{source="{name}"}} 1.0' in generate_metrics(database).decode()


@sqlite_only
def test_file_source_and_removed_feed_are_not_connected(forewarn, tmp_path, monkeypatch):
    monkeypatch.setenv("FOREWARN_PUBLIC_URL", "https://forewarn.example")
    (file := tmp_path / "statements.json").write_text(json.dumps([build_statement()]))
    forewarn("import", "statements", file, "--source", "archive")
    forewarn("feed", "add-canvas", "canvas", "https://canvas.example", "--unsigned")
    assert "feed remove" in forewarn("source", "revoke", "canvas", fails=True).stderr
    assert get_source_states(forewarn) == {"archive": "not_connected", "canvas": "nothing_yet"}
    forewarn("feed", "remove", "canvas")
    assert get_source_states(forewarn)["canvas"] == "not_connected"
