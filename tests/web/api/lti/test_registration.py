"""Dynamic Registration."""

import json
from datetime import timedelta

import pytest
import requests
from flask import Flask, request

from forewarn.integrations.lti.configuration import CANVAS_EXTENSION_PREFIX, TOOL_CONFIGURATION_KEY
from forewarn.services.lti import registration
from tests.support.lms import STUDENT, TEACHER, run_lms, sqlite_only
from tests.support.paths import MOODLE_SAMPLES_DIRECTORY
from tests.support.servers import serve_wsgi_app


@pytest.fixture(params=["moodle", "canvas"])
def unregistered(request, app, monkeypatch):
    with run_lms(app, request.param, register=False) as site:
        monkeypatch.setenv("FOREWARN_PUBLIC_URL", site.lms.tool_url)
        site.add_course("2", [TEACHER, STUDENT])
        yield site


def create_invitation(forewarn, site, url=None):
    arguments = ("platform", "invite", "campus", "--lms", site.lms.kind, "--url", url or site.lms.url + "/")
    return forewarn(*arguments, "--timezone", "Europe/Dublin").stdout.strip()


def accept_invitation(invitation_url, site, **changes):
    return requests.get(f"{invitation_url}?{site.build_registration_query(**changes)}")


def test_invitation_is_single_use(unregistered, forewarn):
    invitation_url = create_invitation(forewarn, unregistered)
    assert "not for a browser" in requests.get(invitation_url).text
    assert "Forewarn is registered" in accept_invitation(invitation_url, unregistered).text
    assert unregistered.launch("2", TEACHER).status_code == 200
    assert "1 students" in forewarn("platform", "sync", "--course", "campus-2").stdout
    forewarn("platform", "remove", "campus")
    assert "used or has expired" in accept_invitation(invitation_url, unregistered).text


@sqlite_only
def test_registration_requests_only_roster_scope_and_canvas_navigation_placement(unregistered, forewarn):
    accept_invitation(create_invitation(forewarn, unregistered), unregistered)
    tool = unregistered.lms.tool_registration[TOOL_CONFIGURATION_KEY]
    assert unregistered.lms.tool_registration["scope"].endswith("/contextmembership.readonly")
    assert " " not in unregistered.lms.tool_registration["scope"]
    assert {"name", "email"} <= set(tool["claims"])
    assert tool["target_link_uri"].startswith(f"http://{tool['domain']}/")
    if unregistered.lms.is_canvas:
        assert [(row["placements"], row[CANVAS_EXTENSION_PREFIX + "visibility"]) for row in tool["messages"]] == [
            (["course_navigation"], "admins"),
            (["global_navigation", "account_navigation", "user_navigation"], "admins"),
        ]
        assert tool[CANVAS_EXTENSION_PREFIX + "privacy_level"] == "public"


@sqlite_only
def test_invitation_survives_a_failed_attempt_and_is_rejected_after_expiry(unregistered, forewarn, monkeypatch):
    invitation_url = create_invitation(forewarn, unregistered)
    with monkeypatch.context() as patch:
        patch.setattr(registration, "INVITATION_TTL", timedelta(seconds=-1))
        expired_url = create_invitation(forewarn, unregistered)
    assert (
        accept_invitation(expired_url, unregistered).status_code
        == accept_invitation(invitation_url + "x", unregistered).status_code
        == 400
    )
    assert "HTTP 401" in accept_invitation(invitation_url, unregistered, registration_token="wrong").text
    for token in ("a\r\nb: c", "☃"):
        assert "is malformed" in accept_invitation(invitation_url, unregistered, registration_token=token).text
    assert accept_invitation(invitation_url, unregistered).status_code == 200


@sqlite_only
def test_registration_requests_only_the_invited_origin(unregistered, forewarn):
    invitation_url, views = create_invitation(forewarn, unregistered), unregistered.lms_app.view_functions
    original_view, other_app, requested_paths = views["services.configuration"], Flask("bystander"), []
    other_app.before_request(lambda: requested_paths.append(request.path))
    with serve_wsgi_app(other_app) as other_url:
        for url in (other_url, f"{unregistered.lms.url}@{other_url.removeprefix('http://')}/"):
            assert (
                "This invitation is for"
                in accept_invitation(invitation_url, unregistered, openid_configuration=url).text
            )
        for field in ("issuer", "authorization_endpoint", "token_endpoint", "jwks_uri", "registration_endpoint"):
            views["services.configuration"] = lambda field=field: original_view() | {field: other_url}
            assert "This invitation is for" in accept_invitation(invitation_url, unregistered).text
        views["services.configuration"] = lambda: ("", 302, {"Location": other_url})
        assert "redirect" in accept_invitation(invitation_url, unregistered).text
    assert not requested_paths
    assert not forewarn("platform", "list").stdout


@sqlite_only
@pytest.mark.parametrize("unregistered", ["moodle"], indirect=True)
def test_registration_with_captured_moodle_responses(unregistered, forewarn):
    def build_replay_view(name):
        text = (MOODLE_SAMPLES_DIRECTORY / "lti" / name).read_text()
        return lambda: json.loads(text.replace("http://127.0.0.1:58080", unregistered.lms.url))

    unregistered.lms_app.view_functions["services.configuration"] = build_replay_view("openid-configuration.json")
    unregistered.lms_app.view_functions["services.register"] = build_replay_view("registration-reply.json")
    subpath_invitation = create_invitation(forewarn, unregistered, unregistered.lms.url + "/another-moodle")
    assert "make an invitation for exactly that" in accept_invitation(subpath_invitation, unregistered).text
    accept_invitation(create_invitation(forewarn, unregistered), unregistered)
    assert "client id PygREWLbJRZkztH\n  deployments: 1\n" in forewarn("platform", "list").stdout
