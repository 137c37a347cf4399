"""Authenticates, counts and paginates requests to Canvas's REST API."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from urllib.parse import urlencode

from flask import Blueprint, Response, abort, jsonify, request
from flask.typing import ResponseReturnValue

from forewarn.demo.lms.state import LmsCourse, get_current_lms

DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE = 10, 100

rest_api = Blueprint("canvas", __name__, url_prefix="/api/v1")


@rest_api.before_request
def authenticate_request() -> ResponseReturnValue | None:
    lms = get_current_lms()
    lms.count_request(request.endpoint or "")
    if not lms.is_canvas or request.headers.get("Authorization") != f"Bearer {lms.api_token}":
        return {"errors": [{"message": "Invalid access token."}]}, 401
    if lms.is_token_expired:
        return {"errors": [{"message": "Expired access token."}]}, 401
    return None


def get_course(course_id: str) -> LmsCourse:
    return get_current_lms().find_course(course_id) or abort(404)


def is_included(name: str) -> bool:
    return name in request.args.getlist("include[]")


def build_page[T](rows: Sequence[T], serialize: Callable[[T], object]) -> Response:
    """Serializes only the requested page of `rows`, and links to the next."""
    page = max(request.args.get("page", 1, int), 1)
    requested_size = max(request.args.get("per_page", DEFAULT_PAGE_SIZE, int), 1)
    page_size = min(requested_size, get_current_lms().page_size or MAX_PAGE_SIZE)
    response = jsonify([serialize(row) for row in rows[(page - 1) * page_size : page * page_size]])
    if page * page_size < len(rows):
        query = urlencode(request.args.to_dict(flat=False) | {"page": [page + 1]}, doseq=True)
        response.headers["Link"] = f'<{request.base_url}?{query}>; rel="next"'
    return response


def format_time(time: datetime | None) -> str | None:
    return f"{time.astimezone(UTC):%FT%TZ}" if time else None
