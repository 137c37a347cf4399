import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from forewarn.services import admin_accounts
from forewarn.settings import load_settings
from forewarn.web.app import create_app
from tests.support.console import PASSWORD, ConsoleClient, extract_main_text, parse_html, submit_form

PUBLIC_ENDPOINTS = {"admin.accounts.sign_in", "admin.accounts.welcome"}


def sign_in(client, name="ada@example.edu", password=PASSWORD, path="/admin/sign-in"):
    return submit_form(client, path, "Sign in", name=name, password=password)


def is_signed_in(client):
    return client.get("/admin/").status_code == 200


def iter_protected_routes(app):
    for rule in app.url_map.iter_rules():
        if rule.rule.startswith("/admin") and rule.endpoint not in PUBLIC_ENDPOINTS:
            for method in rule.methods - {"HEAD", "OPTIONS"}:
                yield method, re.sub(r"<any\(['\"]?(\w+)[^>]+>|<[^>]+>", lambda match: match[1] or "1", rule.rule)


def test_first_admin_sets_password_through_single_use_link(forewarn, app, client):
    assert sign_in(client, "admin", "admin").status_code == 422
    link = forewarn("admin", "add", "Ada@Example.edu").stdout.strip().removeprefix("http://127.0.0.1:8000")
    assert app.test_client().get(link).status_code == 200  # a mail scanner's GET must not consume the link

    assert "12 to 200" in extract_main_text(submit_form(client, link, "Save", password="short", again="short"))
    assert "too easy" in extract_main_text(submit_form(client, link, "Save", password="a" * 20, again="a" * 20))
    assert "differ" in extract_main_text(submit_form(client, link, "Save", password=PASSWORD, again="another"))
    assert not is_signed_in(client)
    submit_form(client, link, "Save", password=PASSWORD, again=PASSWORD)

    assert is_signed_in(client)
    assert "used or has expired" in extract_main_text(app.test_client().get(link))
    assert "ada@example.edu" in forewarn("admin", "list").stdout
    assert "already" in forewarn("admin", "add", "ada@example.edu", fails=True).stderr


def test_links_and_sessions_expire(app, client, database, monkeypatch):
    monkeypatch.setattr(admin_accounts, "SESSION_LIFETIME", timedelta(0))
    assert not is_signed_in(ConsoleClient(app).client)
    monkeypatch.setattr(admin_accounts, "LINK_LIFETIME", timedelta(0))
    assert client.get(f"/admin/welcome/{admin_accounts.add_admin(database, 'bo')}").status_code == 404


def test_routes_require_a_session_and_writes_require_a_csrf_token(app, client, console):
    other_csrf_token = ConsoleClient(app, "bo").csrf
    for method, path in iter_protected_routes(app):
        response = client.open(path, method=method)
        assert response.location.startswith("/admin/sign-in"), path
        if method != "GET":
            for data in ({}, {"csrf": other_csrf_token}, {"csrf": "é"}):
                assert console.client.open(path, method=method, data=data).status_code == 403, path
    assert client.post("/admin/sign-in", data={"name": "bo", "password": PASSWORD}).status_code == 403


def test_sign_out_invalidates_the_server_side_session(app, client, console):
    client.set_cookie("forewarn-admin", console.client.get_cookie("forewarn-admin").value)
    assert is_signed_in(client)
    console.submit_form("/admin/", "Sign out")
    assert not is_signed_in(client)


def test_sign_in_rotates_cookie_and_redirects_only_within_console(console, client):
    sign_in_url = client.get("/admin/admins").location
    before = client.get_cookie("forewarn-admin").value
    assert sign_in(client, " ADA@example.edu ", path=sign_in_url).request.path == "/admin/admins"
    assert client.get_cookie("forewarn-admin").value != before
    for redirect_target in ("//elsewhere.example/admin/", "https://elsewhere.example/admin/", "/admin/../panel/"):
        assert sign_in(client, path=f"/admin/sign-in?next={redirect_target}").request.url == "http://localhost/admin/"


def test_failed_sign_ins_are_throttled_across_workers(app, console, settings, forewarn, monkeypatch):
    monkeypatch.setattr(admin_accounts, "MAX_ATTEMPTS_PER_NAME", 3)
    workers = [app, create_app(settings)]
    with ThreadPoolExecutor(6) as pool:
        responses = list(pool.map(lambda n: sign_in(workers[n % 2].test_client(), password="wrong"), range(6)))
    workers[1].extensions["forewarn"].database.close()
    assert sorted(response.status_code for response in responses) == [422] * 3 + [429] * 3
    assert sign_in(app.test_client()).status_code == 429

    client = app.test_client()
    link = forewarn("admin", "reset", "ada@example.edu").stdout.strip().removeprefix("http://127.0.0.1:8000")
    assert not is_signed_in(console.client)
    submit_form(client, link, "Save", password=PASSWORD, again=PASSWORD)
    assert sign_in(app.test_client()).status_code == 200


def test_sign_in_attempts_are_throttled_globally(client, monkeypatch):
    monkeypatch.setattr(admin_accounts, "MAX_GLOBAL_ATTEMPTS", 2)
    assert [sign_in(client, name).status_code for name in "abc"] == [422, 422, 429]


def test_admins_can_add_reset_and_remove_other_admins(app, console, client):
    link = parse_html(console.submit_form("/admin/admins", "Add", name="bo")).select_one(".copyable code").text
    submit_form(client, link, "Save", password=PASSWORD, again=PASSWORD)
    assert is_signed_in(client)

    link = parse_html(console.submit_form("/admin/admins", "Reset password bo")).select_one(".copyable code").text
    assert not is_signed_in(client)
    assert sign_in(client, "bo").status_code == 422
    submit_form(client, link, "Save", password=PASSWORD, again=PASSWORD)

    assert "bo is no longer an admin" in extract_main_text(console.submit_form("/admin/admins", "Remove bo"))
    assert "no longer" not in console.get_page_text("/admin/admins")
    assert not is_signed_in(client)
    assert "your own account" in extract_main_text(console.post("/admin/admins/remove", name="ADA@example.edu"))


def test_password_change_requires_current_password_and_ends_other_sessions(console, client):
    sign_in(client)
    password_fields = {"password": "caf\u00e9 by the harbour", "again": "caf\u00e9 by the harbour"}
    assert console.submit_form("/admin/password", "Change", current="wrong", **password_fields).status_code == 422
    assert "is changed" in extract_main_text(
        console.submit_form("/admin/password", "Change", current=PASSWORD, **password_fields)
    )
    assert not is_signed_in(client)
    assert sign_in(client, password="cafe\u0301 by the harbour").status_code == 200


@pytest.mark.parametrize(("public_url", "secure"), [("https://forewarn.example", True), ("", False)])
def test_cookie_is_secure_with_https_and_framing_is_denied(monkeypatch, public_url, secure):
    monkeypatch.setenv("FOREWARN_PUBLIC_URL", public_url)
    response = create_app(load_settings()).test_client().get("/admin/sign-in")
    cookie = response.headers["Set-Cookie"]
    assert ("; Secure" in cookie) == cookie.startswith("__Host-") == secure
    assert "HttpOnly" in cookie
    assert "SameSite=Lax" in cookie
    assert "frame-ancestors 'none'" in response.headers["Content-Security-Policy"]
