"""Canvas's rate limit."""

from types import SimpleNamespace

import pytest
from flask import Flask

from forewarn.common.http import HttpSession
from forewarn.integrations.canvas import client
from tests.support.servers import serve_wsgi_app

THROTTLED = ("403 Forbidden (Rate Limit Exceeded)", 403)


@pytest.fixture
def delays(monkeypatch):
    recorded = []
    monkeypatch.setattr(client, "time", SimpleNamespace(sleep=recorded.append, monotonic=lambda: 0))
    return recorded


def fetch_from(responses, call_count=1):
    app = Flask(__name__)
    app.get("/api/v1/rows")(lambda: responses.pop(0))
    with serve_wsgi_app(app) as url, HttpSession(30) as session:
        canvas = client.CanvasClient(session, url, "token")
        return [canvas.fetch("rows", list[int], "the rows") for _ in range(call_count)]


def test_a_throttled_request_is_retried_with_backoff(delays):
    assert (fetch_from([THROTTLED, ("", 429), [1]]), delays) == ([[1]], [2, 5])


def test_the_client_pauses_before_the_quota_is_exhausted(delays):
    fetch_from([([1], {"X-Rate-Limit-Remaining": remaining}) for remaining in ("590.5", "150.0", "600")], 3)
    assert delays == [5]


@pytest.mark.parametrize(("response", "status", "delay_count"), [(THROTTLED, 429, 4), (("", 403), 403, 0)])
def test_only_throttling_is_retried(delays, response, status, delay_count):
    with pytest.raises(client.CanvasError) as error:
        fetch_from([response] * 5)
    assert (error.value.status, len(delays)) == (status, delay_count)
