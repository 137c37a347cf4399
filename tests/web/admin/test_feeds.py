import pytest

from forewarn.services.sync.lrs import pull_due_feeds
from tests.services.sync.test_lrs import populate_lrs_history
from tests.support.console import ConsoleClient, extract_main_text, parse_html
from tests.support.lrs import PASSWORD, USER, FakeLrs
from tests.support.servers import serve_wsgi_app
from tests.web.api.test_canvas import CANVAS_URL, build_view_event

FEEDS_PATH = "/admin/feeds/"


@pytest.fixture
def public_url(monkeypatch):
    monkeypatch.setenv("FOREWARN_PUBLIC_URL", "http://localhost")


def test_an_lrs_is_added_backfilled_and_removed(app, settings, database):
    console, lrs = ConsoleClient(app), FakeLrs(is_ralph=False)
    populate_lrs_history(lrs, 12)
    with serve_wsgi_app(lrs.app) as url:
        fields = {"name": "store", "endpoint": f"{url}/xapi", "user": USER, "since": "2199-01-01"}
        error_page = console.submit_form(FEEDS_PATH, "Test and add", **fields, password="mistyped")
        assert ("refused the credentials" in extract_main_text(error_page), "mistyped" in error_page.text) == (
            True,
            False,
        )
        assert "Waiting for a pull" in extract_main_text(
            console.submit_form(error_page, "Test and add", password=PASSWORD)
        )
        pull_due_feeds(settings, database)
        assert "Up to date" in console.get_page_text(FEEDS_PATH)
        console.submit_form(FEEDS_PATH, "Backfill")
        pull_due_feeds(settings, database)
        assert parse_html(console.get(FEEDS_PATH)).select_one("td.numeric").text == "12"
    console.submit_form(FEEDS_PATH, "Pull now")
    pull_due_feeds(settings, database)
    assert "Failing" in console.get_page_text(FEEDS_PATH)
    assert not parse_html(console.submit_form(FEEDS_PATH, "Remove")).table


def test_canvas_feed_url_is_shown_once_and_requires_signatures(public_url, app, client):
    console = ConsoleClient(app)
    page = console.submit_form(FEEDS_PATH, "Make an address", name="canvas", url=CANVAS_URL)
    url = parse_html(page).select_one(".copyable code").text
    assert client.post(url, json=build_view_event()).status_code == 401
    assert "tick Sign Payload" in console.get_page_text(FEEDS_PATH)
    assert url not in console.get_page_text(FEEDS_PATH)
