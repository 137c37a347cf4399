"""Launches that must be rejected."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import jwt
import requests

from forewarn.common import http
from forewarn.demo.lms.messages import sign_claims
from forewarn.integrations.lti import jwks
from forewarn.integrations.lti.claims import CLAIM_PREFIX
from forewarn.web.app import create_app
from tests.support.lms import (
    TEACHER,
    decode_form_claims,
    extract_input_values,
    extract_rejection_reason,
    find_session_viewer,
    get_cached_key,
    list_stored_courses,
    sqlite_only,
)
from tests.support.servers import serve_wsgi_app


@sqlite_only
def test_invalid_claims_are_rejected_with_a_reason(moodle, database):
    now, client_id = int(time.time()), moodle.lms.client_id
    for claims, reason in (
        ({"exp": now - 600}, "expired"),
        ({"iat": now + 600}, "expired"),
        ({"exp": None}, "unverified"),
        ({"exp": 1e30}, "unverified"),
        ({"iss": "https://other.example"}, "unknown_platform"),
        ({"aud": "another-client"}, "unknown_platform"),
        ({"aud": None}, "unknown_platform"),
        ({"aud": [client_id, "another-client"]}, "unknown_platform"),
        ({"aud": [client_id, "another-client"], "azp": "another-client"}, "unknown_platform"),
        ({"aud": "another-client", "azp": client_id}, "unverified"),
        ({"nonce": "made-up"}, "unverified"),
        ({"nonce": None}, "unverified"),
        ({"sub": None}, "not_signed_in"),
        ({"sub": 3}, "unverified"),
        ({"sub": "3\0"}, "unverified"),
        ({CLAIM_PREFIX + "deployment_id": "2"}, "unknown_deployment"),
        ({CLAIM_PREFIX + "deployment_id": None}, "unverified"),
        ({CLAIM_PREFIX + "version": "1.1"}, "unverified"),
        ({CLAIM_PREFIX + "roles": None}, "unverified"),
        ({CLAIM_PREFIX + "roles": "Instructor"}, "unverified"),
        ({CLAIM_PREFIX + "resource_link": "1"}, "unverified"),
        ({CLAIM_PREFIX + "message_type": "LtiDeepLinkingRequest"}, "no_course"),
    ):
        assert extract_rejection_reason(moodle.launch("2", TEACHER, claims)) == reason, claims
    assert not list_stored_courses(database)


@sqlite_only
def test_small_clock_skew_and_audience_lists_are_accepted(moodle, database):
    now, client_id = int(time.time()), moodle.lms.client_id
    for claims in (
        {"iat": now + 45},
        {"exp": now - 30},
        {"aud": [client_id]},
        {"aud": ["other", client_id], "azp": client_id},
    ):
        assert find_session_viewer(database, moodle.launch("2", TEACHER, claims)), claims


@sqlite_only
def test_unsigned_and_incorrectly_signed_launches_are_rejected(moodle):
    header = {"kid": moodle.lms.key.jwk["kid"]}
    for encode_token in (
        lambda claims: jwt.encode(claims, None, "none", header),
        lambda claims: jwt.encode(claims, jwt.Key.load(moodle.lms.key.jwk["n"], "HS256"), "HS256", header),
        lambda claims: jwt.encode(claims, get_cached_key("stranger").private_key, "RS256", header),
        lambda claims: jwt.encode(claims, moodle.lms.key.private_key, "RS256"),
        lambda claims: sign_claims(replace(moodle.lms, key=get_cached_key("stranger")), claims),
        lambda claims: "a.b.c",
    ):
        form = moodle.fetch_launch_form("2", TEACHER)
        assert (
            extract_rejection_reason(
                moodle.post_launch_form(form | {"id_token": encode_token(decode_form_claims(form))})
            )
            == "unverified"
        )


def test_launch_is_single_use_across_workers(moodle, settings):
    form = moodle.fetch_launch_form("2", TEACHER)
    cookies = moodle.http.cookies.get_dict()
    other_app = create_app(settings)
    with serve_wsgi_app(other_app) as other_url, ThreadPoolExecutor(6) as pool:

        def post_launch(worker_url):
            return requests.post(f"{worker_url}/lti/launch", form, cookies=cookies, allow_redirects=False)

        responses = sorted(
            pool.map(post_launch, [moodle.lms.tool_url, other_url] * 3), key=lambda response: response.status_code
        )
    other_app.extensions["forewarn"].database.close()
    assert responses[0].status_code == 303
    assert [extract_rejection_reason(response) for response in responses[1:]] == ["used"] * 5


@sqlite_only
def test_launch_is_bound_to_the_browser_that_started_the_login(moodle):
    form, other_form = moodle.fetch_launch_form("2", TEACHER), moodle.fetch_launch_form("2", TEACHER)
    assert extract_rejection_reason(requests.post(f"{moodle.lms.tool_url}/lti/launch", form)) == "other_browser"
    assert extract_rejection_reason(moodle.post_launch_form(form | {"state": other_form["state"]})) == "unverified"
    assert moodle.post_launch_form(form).status_code == 200


@sqlite_only
def test_launch_without_the_login_cookie_is_rejected_even_with_the_secret(moodle):
    form = moodle.fetch_launch_form("2", TEACHER)
    form["secret"] = moodle.http.cookies[form["state"]]
    moodle.http.cookies.clear()
    for headers in ({}, {"Origin": "null"}, {"Origin": moodle.lms.url}, {"Origin": moodle.lms.tool_url}):
        assert extract_rejection_reason(moodle.post_launch_form(form, headers=headers)) == "other_browser"


@sqlite_only
def test_lms_error_is_html_escaped(moodle):
    login = extract_input_values(moodle.http.get(f"{moodle.lms.url}/launch?id=2"))
    moodle.http.post(f"{moodle.lms.tool_url}/lti/login", login)
    repeated_login = extract_input_values(moodle.http.post(f"{moodle.lms.tool_url}/lti/login", login))
    response = moodle.post_launch_form(repeated_login | {"error": "<b>invalid</b>"})
    assert extract_rejection_reason(response) == "lms_error"
    assert "&lt;b&gt;invalid&lt;/b&gt; The launch is malformed or was used already." in response.text
    assert response.headers["Content-Security-Policy"].endswith("frame-ancestors *")


def test_non_launch_requests_are_rejected(client):
    assert (
        extract_rejection_reason(client.get("/lti/launch"))
        == extract_rejection_reason(client.post("/lti/login"))
        == "not_a_launch"
    )
    assert extract_rejection_reason(client.get("/lti/login?iss=%00&login_hint=1")) == "unknown_platform"
    assert client.post("/lti/launch", data={"id_token": "x" * 300_000}).status_code == 413


@sqlite_only
def test_lms_key_rotation_refetches_the_jwks(moodle, database, monkeypatch):
    fetched_urls = []
    original_fetch = jwks.fetch_jwks
    monkeypatch.setattr(jwks, "fetch_jwks", lambda url: fetched_urls.append(url) or original_fetch(url))
    monkeypatch.setattr(jwks, "REFETCH_INTERVAL_SECONDS", 1000)
    lms_with_old_key = replace(moodle.lms)
    assert find_session_viewer(database, moodle.launch("2", TEACHER))
    assert find_session_viewer(database, moodle.launch("2", TEACHER))
    assert len(fetched_urls) == 1
    moodle.lms.key = get_cached_key("second")
    assert find_session_viewer(database, moodle.launch("2", TEACHER))
    form = moodle.fetch_launch_form("2", TEACHER)
    assert (
        extract_rejection_reason(
            moodle.post_launch_form(form | {"id_token": sign_claims(lms_with_old_key, decode_form_claims(form))})
        )
        == "unverified"
    )
    assert len(fetched_urls) == 2


@sqlite_only
def test_jwks_timeout_or_invalid_response_is_reported_as_unreachable(moodle, forewarn, monkeypatch):
    forewarn("platform", "set", "moodle", "--jwks-url", f"{moodle.lms.url}/storage")
    assert extract_rejection_reason(moodle.launch("2", TEACHER)) == "lms_unreachable"
    monkeypatch.setattr(http, "INTERACTIVE_TIMEOUT_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as unresponsive_server:
        forewarn("platform", "set", "moodle", "--jwks-url", f"http://127.0.0.1:{unresponsive_server.getsockname()[1]}/")
        assert extract_rejection_reason(moodle.launch("2", TEACHER)) == "lms_unreachable"


@sqlite_only
def test_rejection_log_contains_no_claims(moodle, caplog):
    moodle.launch("2", TEACHER, {CLAIM_PREFIX + "deployment_id": "secret-looking"})
    log_messages = [record.getMessage() for record in caplog.records if record.name.startswith("forewarn")]
    assert log_messages == ["A launch was refused: unknown_deployment."]
