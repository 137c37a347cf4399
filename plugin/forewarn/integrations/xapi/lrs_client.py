"""Pages through all statements of an LRS, oldest first."""

import re
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import urlencode, urljoin, urlsplit

from requests.auth import HTTPBasicAuth

from forewarn.common import http
from forewarn.errors import ForewarnError
from forewarn.integrations.xapi.request_parser import (
    MAX_JSON_VALUES,
    InvalidBodyError,
    decode_json,
    has_too_many_values,
)
from forewarn.integrations.xapi.statement import InvalidStatementError, parse_timestamp

STATEMENT_PAGE_SIZE = 200

_VERSION_HEADER = "X-Experience-API-Version"
_DEFAULT_VERSION, _FALLBACK_VERSION = "1.0.3", "2.0.0"
_VALID_SINCE_PATTERN = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:[0-5]\d(\.\d+)?(Z|[+-]\d\d:?\d\d)?", re.ASCII)
_MILLISECOND_PREFIX_LENGTH = len("2027-01-01T00:00:00.000")


@dataclass(frozen=True)
class StatementPage:
    statements: list[Any]
    more_url: str
    consistent_through: datetime | None
    resume_since: str | None = None  # a `since` value that skips no statement after this page

    def list_strings(self, field: str) -> list[str]:
        values = (statement.get(field) for statement in self.statements if isinstance(statement, dict))
        return [text for text in values if isinstance(text, str)]

    def list_timestamps(self, field: str) -> list[datetime]:
        return [time for text in self.list_strings(field) if (time := _parse_timestamp_or_none(text))]


class LrsClient:
    def __init__(self, session: http.HttpSession, url: str, login: str) -> None:
        """`login` is USER:PASSWORD."""
        self._session, self._url, self._origin = session, url, http.require_secure_origin(url)
        self._page_size = STATEMENT_PAGE_SIZE
        user, _, password = login.encode().partition(b":")  # as bytes, or requests would use Latin-1
        session.auth = HTTPBasicAuth(user, password)
        session.headers[_VERSION_HEADER] = _DEFAULT_VERSION

    def check_connection(self) -> None:
        self._fetch_page(f"{self._url}?limit=1", set())

    def iter_pages(self, since: str | None) -> Iterator[StatementPage]:
        """After a page that is too large to decode, resumes with smaller pages. That may repeat statements."""
        while True:
            try:
                for page in self._iter_pages_of_fixed_size(since):
                    since = page.resume_since or since
                    yield page
                return
            except http.ResponseTooLargeError:
                if self._page_size == 1:
                    raise
                self._page_size = max(1, self._page_size // 8)

    def _iter_pages_of_fixed_size(self, since: str | None) -> Iterator[StatementPage]:
        visited_urls: set[str] = set()
        url = self._build_query_url(since)
        while (page := self._fetch_page(url, visited_urls)).more_url:
            if "search_after=" not in page.more_url:
                yield replace(page, resume_since=_compute_resume_since(page))
                url = self._build_same_origin_url(page.more_url)
            else:
                since = yield from self._paginate_by_timestamp(page, since, visited_urls)
                url = self._build_query_url(since)
        yield page

    def _paginate_by_timestamp(
        self, page: StatementPage, since: str | None, visited_urls: set[str]
    ) -> Generator[StatementPage, None, str]:
        """Ralph sorts by timestamp, but its cursor skips rows unless their timestamps are all the same.

        Restart the query from the second-to-last timestamp, verbatim: on MongoDB, Ralph compares timestamps as strings.
        """
        timestamps = page.list_strings("timestamp")
        if not timestamps:
            raise ForewarnError(f"{self._origin} links to a next page but returned no timestamps: check its log.")
        boundary = timestamps[-1]
        if earlier := [text for text in timestamps if text != boundary and _VALID_SINCE_PATTERN.fullmatch(text)]:
            # Elasticsearch, another Ralph backend, has millisecond resolution.
            distinct = [text for text in earlier if not text.startswith(boundary[:_MILLISECOND_PREFIX_LENGTH])]
            boundary = (distinct or earlier)[-1]
            yield replace(page, resume_since=boundary)
            return boundary
        url = self._build_query_url(since, until=boundary)
        while (page := self._fetch_page(url, visited_urls)).more_url:
            yield page
            url = f"{self._url}?{page.more_url.partition('?')[2]}"
        yield replace(page, resume_since=boundary)
        return boundary

    def _build_query_url(self, since: str | None, until: str | None = None) -> str:
        query = {"ascending": "true", "limit": self._page_size, "since": since, "until": until}
        return f"{self._url}?{urlencode({name: value for name, value in query.items() if value})}"

    def _build_same_origin_url(self, more_url: str) -> str:
        """Ignores the host in `more_url`, so that credentials are sent only to the configured origin."""
        try:
            parts = urlsplit(urljoin(self._url, more_url))
        except ValueError as error:
            raise ForewarnError(f"{self._origin} returned a malformed `more` URL: check its log.") from error
        return f"{self._origin}/{parts.path.lstrip('/')}?{parts.query}"

    def _fetch_page(self, url: str, visited_urls: set[str]) -> StatementPage:
        if url in visited_urls:
            raise ForewarnError(f"The `more` links of {self._origin} form a cycle: check its log.")
        visited_urls.add(url)
        response = self._session.get(url)
        if response.status_code == 400 and self._session.headers[_VERSION_HEADER] == _DEFAULT_VERSION:
            # An LRS rejects a version that it does not implement with status 400.
            self._session.headers[_VERSION_HEADER] = _FALLBACK_VERSION
            response = self._session.get(url)
        if response.status_code in (401, 403):
            raise ForewarnError(f"{self._origin} refused the credentials: give ones that may read all statements.")
        if has_too_many_values(response.content):
            cause = f"{self._origin} sent over {MAX_JSON_VALUES:,} JSON values at once"
            raise http.ResponseTooLargeError(f"{cause}: remove the oversized statement there.")
        try:
            body = decode_json(response.content) if response.ok else None
        except InvalidBodyError:
            body = None
        if not isinstance(body, dict) or not isinstance(body.get("statements"), list):
            raise ForewarnError(
                f"{self._origin} answered HTTP {response.status_code} with no list of statements: "
                "check the URL of its xAPI endpoint, and its log."
            )
        watermark = _parse_timestamp_or_none(response.headers.get("X-Experience-API-Consistent-Through", ""))
        return StatementPage(body["statements"], str(body.get("more") or ""), watermark)


def _compute_resume_since(page: StatementPage) -> str | None:
    """`since` is exclusive, and the next page may begin with the same time."""
    times = page.list_timestamps("stored")
    return (times[-1] - timedelta(seconds=1)).astimezone(UTC).isoformat() if times and times == sorted(times) else None


def _parse_timestamp_or_none(text: str) -> datetime | None:
    try:
        return parse_timestamp(text)
    except InvalidStatementError:
        return None
