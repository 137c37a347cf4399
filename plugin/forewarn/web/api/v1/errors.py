"""JSON error responses, also for routing errors and failures that no view handles."""

import logging
from http import HTTPStatus

import msgspec
from flask import Flask, Response, request
from werkzeug.exceptions import HTTPException, MethodNotAllowed

from forewarn.db.database import DatabaseUnavailableError
from forewarn.errors import ForewarnError
from forewarn.services.api.resources import UnknownCourseError, UnknownCursorError
from forewarn.services.api.schemas import ErrorDetail, ErrorResponse
from forewarn.services.api.tokens import InvalidTokenError, RateLimitError

log = logging.getLogger(__name__)

URL_PREFIX = "/api/v1"
ROUTING_MESSAGES = {
    404: f"There is no such resource: {URL_PREFIX}/openapi.json lists them.",
    405: "The API is read-only: use GET.",
    500: "Forewarn failed to answer: its log has the cause.",
}


def handle_service_error(error: ForewarnError) -> Response:
    match error:
        case InvalidTokenError():
            return build_error_response(401, str(error), {"WWW-Authenticate": "Bearer"})
        case UnknownCourseError():
            return build_error_response(404, str(error))
        case UnknownCursorError():
            return build_error_response(409, str(error))
        case RateLimitError():
            return build_error_response(429, str(error), {"Retry-After": str(error.retry_seconds)})
        case DatabaseUnavailableError():
            log.error("%s", error)
            return build_error_response(503, "Forewarn cannot reach its database: retry later.", {"Retry-After": "30"})
    raise error


def install_routing_error_handlers(app: Flask) -> None:
    """A blueprint's handlers do not see a request that matches no route."""
    for status in ROUTING_MESSAGES:
        app.register_error_handler(status, _handle_routing_error)


def build_error_response(status: int, message: str, headers: dict[str, str] | None = None) -> Response:
    body = ErrorResponse(ErrorDetail(HTTPStatus(status).name.lower(), message))
    return Response(msgspec.json.encode(body), status, headers, mimetype="application/json")


def _handle_routing_error(error: HTTPException) -> Response | HTTPException:
    if not error.code or not f"{request.path}/".startswith(f"{URL_PREFIX}/"):
        return error
    headers = {"Allow": ", ".join(error.valid_methods or ())} if isinstance(error, MethodNotAllowed) else None
    return build_error_response(error.code, ROUTING_MESSAGES[error.code], headers)
