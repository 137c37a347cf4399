"""The subset of the xAPI LRS interface that senders need.

It is a WSGI application of its own, because Flask's dispatch would add a fifth to the time for one statement.
"""

import fcntl
import logging
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from typing import Any
from wsgiref.types import StartResponse, WSGIEnvironment

import msgspec
from werkzeug import Request
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import (
    BadRequest,
    HTTPException,
    InternalServerError,
    MethodNotAllowed,
    NotFound,
    RequestEntityTooLarge,
    ServiceUnavailable,
    Unauthorized,
)

from forewarn.db.database import DatabaseUnavailableError
from forewarn.db.statements.sources import Source, authenticate_source
from forewarn.integrations.xapi import request_parser
from forewarn.integrations.xapi.request_parser import MAX_REQUEST_STATEMENTS
from forewarn.integrations.xapi.statement import Statement
from forewarn.services.statements.ingest import StatementIngester
from forewarn.web.context import AppContext

log = logging.getLogger(__name__)

URL_PREFIX = "/xapi/"
METHODS_BY_RESOURCE = {"about": ("GET", "HEAD"), "statements": ("POST", "PUT")}
LARGE_BODY_BYTES = 2**20
VERSION_HEADER = "X-Experience-API-Version"

_COMMON_HEADERS = (("X-Content-Type-Options", "nosniff"), ("Cache-Control", "no-store"))
# One thread, because glibc keeps freed memory in a separate arena for each thread.
_large_body_executor = ThreadPoolExecutor(1)

type _Reply = tuple[HTTPStatus, list[tuple[str, str]], Any]  # the last is a JSON value, or None for no body


class XapiApp:
    def __init__(self, context: AppContext, ingester: StatementIngester) -> None:
        self._context, self._ingester = context, ingester

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        request = Request(environ, populate_request=False)
        try:
            status, headers, content = self._dispatch_request(request)
        except Exception as error:
            status, headers, content = _build_error_reply(error)
        body = b"" if content is None else msgspec.json.encode(content)
        if body:
            headers += [("Content-Type", "application/json"), ("Content-Length", str(len(body)))]
        version = "2.0.0" if request.headers.get(VERSION_HEADER, "").startswith("2.") else "1.0.3"
        start_response(f"{status.value} {status.phrase}", [*headers, *_COMMON_HEADERS, (VERSION_HEADER, version)])
        return [] if request.method == "HEAD" else [body]

    def _dispatch_request(self, request: Request) -> _Reply:
        resource = request.path.removeprefix(URL_PREFIX).strip("/")  # senders follow no redirect for an extra slash
        if not (methods := METHODS_BY_RESOURCE.get(resource)):
            raise NotFound(f"There is no such resource: send statements to {URL_PREFIX}statements.")
        if request.method == "OPTIONS":
            return HTTPStatus.OK, [("Allow", ", ".join([*methods, "OPTIONS"])), ("Content-Length", "0")], None
        if request.method not in methods:
            raise MethodNotAllowed([*methods, "OPTIONS"], f"{URL_PREFIX}{resource} takes only {' and '.join(methods)}.")
        if resource == "about":
            return HTTPStatus.OK, [], {"version": ["1.0.3", "2.0.0"]}
        ids = self._ingest_request(request)
        return (HTTPStatus.NO_CONTENT, [], None) if request.method == "PUT" else (HTTPStatus.OK, [], ids)

    def _ingest_request(self, request: Request) -> list[str]:
        """Returns the statements' ids."""
        source, settings = _authenticate_source(self._context, request), self._context.settings

        def ingest_body() -> list[str]:
            return self._ingester.ingest(source, _read_documents(request, settings.max_body_megabytes)).ids

        def ingest_large_body() -> list[str]:
            """A decoded body can take 15 times its size, so all workers together handle one large body at a time."""
            with (settings.home / "large-body.lock").open("w") as lock_file:
                fcntl.flock(lock_file, fcntl.LOCK_EX)
                return ingest_body()

        is_large = (request.content_length or 0) > LARGE_BODY_BYTES
        return _large_body_executor.submit(ingest_large_body).result() if is_large else ingest_body()


def _build_error_reply(error: Exception) -> _Reply:
    match error:
        case HTTPException():
            http_error = error
        case request_parser.InvalidBodyError():
            http_error = BadRequest(f"{error}.")
        case DatabaseUnavailableError():
            log.error("%s", error)
            http_error = ServiceUnavailable("Forewarn cannot reach its database: send the batch again.", retry_after=30)
        case _:
            log.error("A request to %sstatements failed.", URL_PREFIX, exc_info=error)
            http_error = InternalServerError("Forewarn failed to answer: its log has the cause.")
    headers = [header for header in http_error.get_headers() if header[0] != "Content-Type"]
    return HTTPStatus(http_error.code or 500), headers, {"error": http_error.description}


def _authenticate_source(context: AppContext, request: Request) -> Source:
    if credentials := request.authorization:
        key, _, secret = (credentials.token or f"{credentials.username}:{credentials.password}").partition(":")
        if source := authenticate_source(context.database, key, secret):
            return source
    message = "Send a source's KEY:SECRET, from `forewarn source add`, by Basic or Bearer authentication."
    raise Unauthorized(message, www_authenticate=WWWAuthenticate("Basic", {"realm": "Forewarn"}))


def _read_documents(request: Request, max_megabytes: int) -> Iterable[Any]:
    # A chunked body has no Content-Length and is truncated at the limit. One extra byte detects the truncation.
    request.max_content_length = max_megabytes * 2**20 + 1
    try:
        body = request.get_data(cache=False)
        if len(body) == request.max_content_length or request_parser.has_too_many_values(body):
            raise RequestEntityTooLarge
        documents = request_parser.parse_request_body(body, request.content_type or "")
        if len(documents) > MAX_REQUEST_STATEMENTS:
            raise RequestEntityTooLarge
    except RequestEntityTooLarge:
        message = f"Send at most {max_megabytes} MB and {MAX_REQUEST_STATEMENTS:,} statements at a time."
        raise RequestEntityTooLarge(message) from None
    if request.method == "PUT" and len(documents) == 1 and (statement_id := request.args.get("statementId")):
        match document := next(iter(documents)):
            case Statement():
                document.id = document.id or statement_id
            case dict():
                document["id"] = document.get("id") or statement_id
        return [document]
    return documents
