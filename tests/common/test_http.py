import gzip
import itertools
import time
from urllib.parse import urlsplit

import pytest
import requests
from flask import Flask, Response
from hypothesis import given
from hypothesis import strategies as st

from forewarn.common import http
from forewarn.errors import ForewarnError
from tests.support.servers import serve_wsgi_app

URL_FRAGMENTS = ["a.example", "B.example", ":443", ":8080", "@", "\\", "/", "?", "#", "%2f", " ", "\n", ";", "[::1]"]


@given(st.lists(st.sampled_from(URL_FRAGMENTS), max_size=6).map(lambda fragments: "https://" + "".join(fragments)))
def test_parse_origin_matches_the_request_host_and_port(url):
    if origin := http.parse_origin(url):
        request_url, origin_url = urlsplit(requests.Request("GET", url).prepare().url), urlsplit(origin)
        assert (request_url.hostname, request_url.port or 443) == (origin_url.hostname, origin_url.port or 443)


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1:8000", "[::1]", "[::1]:8000"])
def test_loopback_may_be_unencrypted(host):
    assert http.require_secure_origin(f"http://{host}/x") == f"http://{host}"


@pytest.mark.parametrize("host", ["localhost.example", "127.0.0.1.example:8000", "[::12]", "[:]"])
def test_other_hosts_require_https(host):
    with pytest.raises(ForewarnError, match="not encrypted"):
        http.require_secure_origin(f"http://{host}")


def test_a_rejected_url_is_reported_without_credentials_or_query():
    with pytest.raises(ForewarnError, match=r"'https://a\.example/x' is not"):
        http.require_secure_origin("https://user:password@a.example/x?token=1")


@pytest.mark.parametrize(
    ("view_function", "message"),
    [
        (lambda: Response(gzip.compress(b" " * 2**22), headers={"Content-Encoding": "gzip"}), "over 1 MB"),
        (lambda: Response(time.sleep(0.01) or b" " for _ in itertools.count()), "no complete response"),
        (lambda: "[" * 100_000, "something other than a list"),
    ],
)
def test_oversized_slow_or_deeply_nested_responses_are_rejected(view_function, message):
    app = Flask("server")
    app.add_url_rule("/", "answer", view_function)
    timeout_seconds = 0.2 if message == "no complete response" else 60
    with serve_wsgi_app(app) as url, pytest.raises(ForewarnError, match=message):
        http.decode_json_response(http.HttpSession(timeout_seconds, 2**20).get(url), list, "a list")
