"""Client for Canvas's REST API. It paginates, and stays within the token's rate limit."""

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from urllib.parse import urlencode

import requests

from forewarn.common.http import HttpSession, decode_json_response, fetch_linked_pages
from forewarn.errors import ForewarnError

MAX_PAGES = 20_000  # of 100 rows: 5,000 students with 400 assignments
RETRY_DELAYS_SECONDS: tuple[float, ...] = (2, 5, 15, 60)
# Canvas's quota is a leaky bucket of 600 units by default. Each request in progress reserves 50.
QUOTA_RESERVE = 200
QUOTA_UNITS_PER_SECOND = 10


class CanvasError(ForewarnError):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class CanvasClient:
    """A `path` is relative to /api/v1. A `label` names the resource in errors, as in "the users of course 5"."""

    def __init__(self, session: HttpSession, site: str, token: str) -> None:
        self._session, self._site, self._headers = session, site, {"Authorization": f"Bearer {token}"}
        self._paused_until = 0.0

    def fetch[T](self, path: str, result_type: type[T], label: str, query: Mapping[str, object] = {}) -> T:
        return self._decode_response(self._send_request(self._build_url(path, query)), result_type, label)

    def fetch_rows[T](
        self, path: str, page_type: type[list[T]], label: str, query: Mapping[str, object] = {}
    ) -> Iterator[T]:
        for page in self.fetch_pages(path, page_type, label, query):
            yield from page

    def fetch_pages[T](
        self, path: str, page_type: type[T], label: str, query: Mapping[str, object] = {}
    ) -> Iterator[T]:
        url = self._build_url(path, {**query, "per_page": 100})
        for response in fetch_linked_pages(self._send_request, url, path.rpartition("/")[2], MAX_PAGES):
            yield self._decode_response(response, page_type, label)

    def _build_url(self, path: str, query: Mapping[str, object]) -> str:
        return f"{self._site}/api/v1/{path}?{urlencode(query, doseq=True)}".removesuffix("?")

    def _send_request(self, url: str) -> requests.Response:
        if (pause_seconds := self._paused_until - time.monotonic()) > 0:
            time.sleep(pause_seconds)
        response = self._session.get(url, headers=self._headers)
        for delay in RETRY_DELAYS_SECONDS:
            if not _is_throttled(response):
                break
            time.sleep(delay)
            response = self._session.get(url, headers=self._headers)
        with suppress(KeyError, ValueError):
            deficit = QUOTA_RESERVE - max(float(response.headers["X-Rate-Limit-Remaining"]), 0)
            self._paused_until = time.monotonic() + deficit / QUOTA_UNITS_PER_SECOND
        return response

    def _decode_response[T](self, response: requests.Response, result_type: type[T], label: str) -> T:
        if response.status_code in (401, 403, 404, 429):
            status, fix = (
                response.status_code,
                "check that the token is valid, and that its user may see the course and all its grades",
            )
            if _is_throttled(response):
                status, fix = 429, "its rate limit is exceeded, so try again later"
            raise CanvasError(f"{self._site} would not list {label}: {fix}.", status)
        return decode_json_response(response, result_type, label)


def _is_throttled(response: requests.Response) -> bool:
    """Canvas answers 403 unless it is configured to answer 429."""
    return response.status_code == 429 or (response.status_code == 403 and "Rate Limit Exceeded" in response.text)
