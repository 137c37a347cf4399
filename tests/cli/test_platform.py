"""The `forewarn platform` commands and the tool's signing keys."""

import json
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from werkzeug.http import http_date

from forewarn.integrations.lti import keys
from forewarn.services.lti.platforms import build_platform
from tests.support.lms import TEACHER, extract_rejection_reason, list_stored_courses, sqlite_only

ADD_COMMAND = (
    "platform",
    "add",
    "campus",
    "--lms",
    "moodle",
    "--url",
    "https://lms.example/moodle/",
    "--client-id",
    "c",
)


def test_add_list_and_remove(forewarn):
    forewarn(*ADD_COMMAND, "--deployment", "1", "--origin", "https://Learn.example:443/x")
    assert forewarn("platform", "list").stdout.splitlines() == [
        "campus: moodle at https://lms.example, https://learn.example",
        "  issuer https://lms.example/moodle, client id c",
        "  deployments: 1",
    ]
    assert "already" in forewarn(*ADD_COMMAND, "--deployment", "1", fails=True).stderr
    assert (
        "Client c is" in forewarn(*ADD_COMMAND[:2], "second", *ADD_COMMAND[3:], "--deployment", "1", fails=True).stderr
    )
    forewarn("platform", "remove", "campus")
    assert "no platform 'campus'" in forewarn("platform", "remove", "campus", fails=True).stderr


@sqlite_only
def test_invalid_options_are_reported(forewarn):
    for options, message in (
        (("--url", "http://lms.example"), "not encrypted"),
        (("--url", "lms.example"), "not a valid HTTP URL"),
        (("--url", "https://lms.example/course/view.php?id=2"), "site itself"),
        (("--origin", "https://a.example; script-src *"), "not a valid HTTP URL"),
        (("--timezone", "Dublin"), "not a time zone"),
        (("--client-id", " "), "client id"),
        (("--lms", "other"), "--issuer, --auth-url, --token-url, --jwks-url"),
    ):
        assert message in forewarn(*ADD_COMMAND, "--deployment", "1", *options, fails=True).stderr
    assert "--deployment" in forewarn(*ADD_COMMAND, fails=True).stderr
    assert "FOREWARN_PUBLIC_URL" in forewarn("platform", "invite", *ADD_COMMAND[2:7], fails=True).stderr
    assert not forewarn("platform", "list").stdout


@pytest.mark.parametrize("environment", ["", "beta.", "test."])
def test_canvas_cloud_has_one_issuer_per_environment(environment):
    platform = build_platform("c", "canvas", f"https://school.{environment}instructure.com", "1")
    assert platform.issuer == f"https://canvas.{environment}instructure.com"
    assert platform.auth_url == f"https://sso.{environment}canvaslms.com/api/lti/authorize_redirect"
    assert platform.jwks_url == f"https://sso.{environment}canvaslms.com/api/lti/security/jwks"


def test_removing_a_platform_ends_its_sessions_and_keeps_its_courses(moodle, database, forewarn):
    panel, form = moodle.launch("2", TEACHER), moodle.fetch_launch_form("2", TEACHER)
    forewarn("platform", "remove", "moodle")
    assert moodle.http.get(panel.url).status_code == 403
    assert extract_rejection_reason(moodle.post_launch_form(form)) == "unknown_platform"
    assert len(list_stored_courses(database)) == 1


@sqlite_only
def test_each_registration_has_its_own_frame_ancestors(moodle, canvas, forewarn):
    forewarn("platform", "set", "canvas", "--origin", "https://canvas.school.example")
    policies = [site.launch("2", TEACHER).headers["Content-Security-Policy"] for site in (moodle, canvas)]
    ancestors = [policy.partition("frame-ancestors ")[2] for policy in policies]
    assert ancestors == [moodle.lms.url, f"{canvas.lms.url} https://canvas.school.example"]


@sqlite_only
def test_canvas_json_matches_the_served_configuration(forewarn, client, monkeypatch):
    monkeypatch.setenv("FOREWARN_PUBLIC_URL", "https://forewarn.example/")
    key = json.loads(forewarn("platform", "canvas-json").stdout)
    assert key == client.get("/lti/canvas.json", base_url="https://forewarn.example").json
    placements = key["extensions"][0]["settings"]["placements"]
    expected = [(f"{name}_navigation", "admins") for name in ("course", "global", "account", "user")]
    assert [(placement["placement"], placement["visibility"]) for placement in placements] == expected
    assert key["public_jwk_url"] == "https://forewarn.example/lti/jwks"
    assert key["custom_fields"]["section_restricted"] == "$Canvas.course.sectionRestricted"


@sqlite_only
def test_workers_share_keys_stored_with_mode_0600(settings, client):
    with ThreadPoolExecutor(4) as pool:
        key_sets = list(pool.map(keys.build_jwks, [settings] * 4))
    assert key_sets == [client.get("/lti/jwks").json] * 4
    assert all(key.keys() == {"kty", "kid", "n", "e", "alg", "use"} for key in key_sets[0]["keys"])
    assert [stat.S_IMODE(file.stat().st_mode) for file in settings.home.glob("*.pem")] == [0o600] * 2


@sqlite_only
def test_rotation_removes_the_old_key_and_activates_the_prepublished_key(moodle, client, settings, forewarn):
    (old_key, next_key), pem = client.get("/lti/jwks").json["keys"], forewarn("platform", "public-key").stdout
    assert next_key["kid"] in forewarn("platform", "rotate-key").stderr
    published = client.get("/lti/jwks").json["keys"]
    assert (published[0], old_key in published) == (next_key, False)
    assert pem != forewarn("platform", "public-key").stdout
    moodle.launch("2", TEACHER)
    forewarn("platform", "sync", "--course", "moodle-2")
    (settings.home / keys.CURRENT_KEY_FILENAME).write_text("damaged")
    assert "restore it" in forewarn("platform", "public-key", fails=True).stderr


@sqlite_only
def test_check_passes_and_explains_each_failure(site, forewarn, monkeypatch):
    def run_check(fails=True):
        return forewarn("platform", "check", site.lms.kind, fails=fails).stdout

    monkeypatch.setenv("FOREWARN_PUBLIC_URL", site.lms.tool_url)
    site.launch("2", TEACHER)
    assert "ok     Token: granted\nok     Roster: " in run_check(fails=False)
    site.lms.shares_names = False
    assert "no names" in run_check()
    site.lms.tool_registration["scope"] = ""
    assert "allow the tool to use Names and Roles" in run_check()
    site.lms.client_id = "deleted"
    assert "switched on" in run_check()


@sqlite_only
def test_check_diagnoses_moodle_404_on_token_request(moodle, forewarn, monkeypatch):
    monkeypatch.setenv("FOREWARN_PUBLIC_URL", moodle.lms.tool_url)
    moodle.lms.tool_registration["jwks_uri"] += "/blocked"
    report = forewarn("platform", "check", "moodle", fails=True).stdout
    assert f"cannot fetch {moodle.lms.tool_url}/lti/jwks" in report
    assert "HTTP security" in report


@sqlite_only
def test_check_diagnoses_canvas_token_url_mismatch(canvas, forewarn):
    forewarn("platform", "set", "canvas", "--token-url", f"{canvas.lms.url}/login/oauth2/token?")
    assert "--token-url" in forewarn("platform", "check", "canvas", fails=True).stdout


@sqlite_only
def test_check_detects_clock_skew(moodle, forewarn, monkeypatch):
    monkeypatch.setattr("werkzeug.serving.WSGIRequestHandler.date_time_string", lambda _: http_date(0))
    assert "set both by NTP" in forewarn("platform", "check", "moodle", fails=True).stdout
