"""The outbound HTTP client: requires TLS, limits time and response size, and rejects redirects."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import urljoin

import msgspec
import requests
import urllib3

from forewarn.errors import ForewarnError

INTERACTIVE_TIMEOUT_SECONDS = 10.0  # for requests made while serving a page
BACKGROUND_TIMEOUT_SECONDS = 120.0  # Moodle builds a whole roster or gradebook before it responds
MAX_RESPONSE_BYTES = 50 * 2**20

LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")  # the only hosts allowed without TLS
DEFAULT_PORTS = {"http": "80", "https": "443"}
# Deliberately strict: URL parsers disagree on userinfo and backslashes, and an origin may be written to a header.
URL_PATTERN = re.compile(r"(https?)://([a-z0-9._-]+|\[[0-9a-f:]+\])(?::([0-9]{1,5}))?(?:[/?#][!-~]*)?", re.I | re.A)


class UnreachableError(ForewarnError):
    """The server did not respond, so callers can skip their other requests to it for now."""


class ResponseTooLargeError(ForewarnError):
    pass


def parse_origin(url: str) -> str | None:
    """The origin as a browser serializes it (https://lms.example:8443), or None if `url` fails URL_PATTERN."""
    match = URL_PATTERN.fullmatch(url)
    if not match:
        return None
    scheme, host, port = match[1].lower(), match[2].lower(), match[3]
    return f"{scheme}://{host}" + ("" if port in (None, DEFAULT_PORTS[scheme]) else f":{port}")


def require_secure_origin(url: str) -> str:
    """The origin of `url`. Raises ForewarnError unless it is HTTPS or loopback, and so safe for credentials."""
    origin = parse_origin(url)
    if not origin:
        redacted = re.sub(r"[^/]*@|\?.*", "", url[:200])  # strips userinfo and the query, which can hold credentials
        raise ForewarnError(f"{redacted!r} is not a valid HTTP URL: write it as https://host.example/path.")
    host = re.sub(r":\d+$", "", origin.partition("://")[2]).strip("[]")
    if origin.startswith("http:") and host not in LOOPBACK_HOSTS:
        raise ForewarnError(f"{origin} is not encrypted: give an https:// address.")
    return origin


class HttpSession(requests.Session):
    """Raises every failure as a ForewarnError that names the origin but no other part of the URL."""

    def __init__(self, timeout_seconds: float, max_response_bytes: int = MAX_RESPONSE_BYTES) -> None:
        super().__init__()
        self.timeout_seconds, self.max_response_bytes = timeout_seconds, max_response_bytes
        self.headers["User-Agent"] = "Forewarn"

    def get_redirect_target(self, resp: requests.Response) -> None:
        """Disables redirects, which could send a token or a request from the internal network to any host."""

    def prepare_request(self, request: requests.Request) -> requests.PreparedRequest:
        origin = require_secure_origin(request.url)
        with suppress(requests.RequestException):  # its message would quote the header or the URL
            prepared = super().prepare_request(request)
            if all(value.isascii() for value in prepared.headers.values()):
                return prepared
        raise ForewarnError(f"The URL or the token for {origin} is malformed: check both.")

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        origin = require_secure_origin(request.url or "")
        deadline = time.monotonic() + self.timeout_seconds
        connect_timeout = min(INTERACTIVE_TIMEOUT_SECONDS, self.timeout_seconds)
        options |= {"timeout": (connect_timeout, self.timeout_seconds), "stream": True}
        try:
            with super().send(request, **options) as response:
                response._content = self._read_body(response, origin, deadline)
        except requests.exceptions.SSLError as error:
            cause = f"The certificate of {origin} is not trusted"
            raise UnreachableError(f"{cause}: renew it, or add its issuer to REQUESTS_CA_BUNDLE.") from error
        except (requests.RequestException, urllib3.exceptions.HTTPError, TimeoutError) as error:
            cause = f"{origin} sent no complete response within {self.timeout_seconds:g} seconds"
            raise UnreachableError(f"{cause}: check that this server can reach it.") from error
        if response.is_redirect:
            raise ForewarnError(f"{origin} responded with a redirect: use the URL that it redirects to.")
        return response

    def _read_body(self, response: requests.Response, origin: str, deadline: float) -> bytes:
        body = bytearray()
        while chunk := response.raw.read1(2**16, decode_content=True):
            body += chunk
            if time.monotonic() > deadline:
                raise TimeoutError
            if len(body) > self.max_response_bytes:
                cause = f"{origin} sent over {self.max_response_bytes >> 20} MB at once"
                raise ResponseTooLargeError(f"{cause}: check its log.")
        return bytes(body)


def fetch_linked_pages(
    fetch_page: Callable[[str], requests.Response], url: str, label: str, max_pages: int
) -> Iterator[requests.Response]:
    """Follows rel="next" links within the origin of `url` only, since another server would receive the token."""
    origin = parse_origin(url)
    visited: set[str] = set()
    while url not in visited and len(visited) < max_pages:
        visited.add(url)
        yield (response := fetch_page(url))
        if "next" not in response.links:
            return
        with suppress(ValueError):  # a malformed link leaves `url` unchanged, which ends the loop
            url = urljoin(url, response.links["next"]["url"])
        if parse_origin(url) != origin:
            raise ForewarnError(f"The next page of {label} is not at {origin}: use the server's canonical URL.")
    raise ForewarnError(f"Pagination of {label} at {origin} does not terminate: check its log.")


def decode_json_response[T](response: requests.Response, body_type: type[T], label: str) -> T:
    """Decodes the JSON body of a successful response. `label` names it in errors, as in "the roster"."""
    origin = require_secure_origin(response.url)
    if not response.ok:
        raise ForewarnError(f"{origin} answered HTTP {response.status_code} instead of {label}: check its log.")
    try:
        return msgspec.json.decode(response.content, type=body_type)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ForewarnError(f"{origin} sent something other than {label} ({error}): check its log.") from error
