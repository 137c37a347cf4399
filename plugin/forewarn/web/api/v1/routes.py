"""The API's views. SpecTree validates their queries and generates the OpenAPI document from them."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import spectree
from flask import Blueprint, abort, g, request
from spectree.model_adapter import get_msgspec_model_adapter

from forewarn.common.api_access import ApiResource
from forewarn.db.database import DatabaseUnavailableError
from forewarn.db.privacy.audit import AuditActor
from forewarn.errors import ForewarnError
from forewarn.services.api import resources, schemas
from forewarn.services.api.tokens import InvalidTokenError, authenticate_token
from forewarn.web.api.v1.errors import URL_PREFIX, build_error_response, handle_service_error
from forewarn.web.context import get_audit_writer, get_database

type View = Callable[..., Any]

ERROR_STATUSES = (400, 401, 403, 404, 429, 503)

blueprint = Blueprint("api", __name__, url_prefix=URL_PREFIX)
blueprint.register_error_handler(ForewarnError, handle_service_error)
blueprint.register_error_handler(DatabaseUnavailableError, handle_service_error)


def _reject_invalid_query(_request: Any, _response: Any, error: Exception | None, *_arguments: Any) -> None:
    if error:
        cause = str(error).replace("`$.", "`").replace("Object contains unknown field", "Unknown parameter")
        abort(build_error_response(400, f"The query is invalid: {cause}."))


api = spectree.SpecTree(
    "flask",
    model_adapter=get_msgspec_model_adapter(),
    before=_reject_invalid_query,
    validation_error_status=400,
    naming_strategy=lambda model: model.__name__,
    nested_naming_strategy=lambda _parent, child: child,
    mode="strict",
    title="Forewarn",
    version="1",
    description="Read-only. An admin issues tokens. Students who are excluded or erased never appear.",
    security_schemes=[{"name": "token", "data": {"type": "http", "scheme": "bearer"}}],
    security={"token": []},
)


def _register_resource(resource: ApiResource, page_type: type, *error_statuses: int) -> Callable[[View], View]:
    def register(view: View) -> View:
        errors = {f"HTTP_{status}": schemas.ErrorResponse for status in sorted((*ERROR_STATUSES, *error_statuses))}
        validate = api.validate(resp=spectree.Response(HTTP_200=page_type, **errors), operation_id=view.__name__)
        blueprint.add_url_rule(f"/{resource}", resource, validate(view))
        return view

    return register


@blueprint.before_request
def _authorize_request() -> None:
    """A view's endpoint is the name of its resource."""
    if (resource := (request.endpoint or "").removeprefix("api.")) == "openapi":
        return
    credentials = request.authorization
    if not (credentials and credentials.type == "bearer" and credentials.token):
        raise InvalidTokenError("The request has no token: send the header `Authorization: Bearer TOKEN`.")
    g.api_token = token = authenticate_token(get_database(), credentials.token)
    if resource not in token.resources:
        abort(build_error_response(403, f"The token may not read {resource}, only {', '.join(token.resources)}."))


@blueprint.get("/openapi.json", endpoint="openapi")
def get_openapi_document() -> dict[str, Any]:
    return dict(api.spec)


@_register_resource("courses", schemas.CoursePage)
def list_courses(query: schemas.PageQuery) -> schemas.CoursePage:
    """Courses, with the state of their latest run."""
    page = resources.load_course_page(get_database(), g.api_token, query)
    _record_read("courses", ())
    return page


@_register_resource("risks", schemas.RiskPage)
def list_risks(query: schemas.RiskQuery) -> schemas.RiskPage:
    """Each enrolled student's level, risks and reasons.

    Covers the courses that are running or have a run. Scoring does not change the order, so paging during it
    neither skips nor repeats a student.
    """
    page = resources.load_risk_page(get_database(), g.api_token, query)
    _record_read("risks", (item.course for item in page.items))
    return page


@_register_resource("level-changes", schemas.LevelChangePage, 409)
def list_level_changes(query: schemas.LevelChangeQuery) -> schemas.LevelChangePage:
    """Changes of level after a cursor, oldest first.

    Each change is delivered once. Without a cursor the list starts at the beginning, and applying it in order gives
    the current levels. A cursor applies to one token and one `course` filter. A student who joins the token's scope
    later has no earlier changes after it, so read their level from the risks. Status 409 means that the database was
    restored to a time before the cursor: start again without one.
    """
    page = resources.load_level_change_page(get_database(), g.api_token, query)
    _record_read("level changes", (item.course for item in page.items))
    return page


@_register_resource("cases", schemas.CasePage)
def list_cases(query: schemas.PageQuery) -> schemas.CasePage:
    """The state of each enrolled student's follow-up, where staff have begun one."""
    page = resources.load_case_page(get_database(), g.api_token, query)
    _record_read("case states", (item.course for item in page.items))
    return page


def _record_read(description: str, course_keys: Iterable[str]) -> None:
    """`course_keys` has one key per student row. A page without any is logged at most once in five minutes."""
    actor, writer = AuditActor("api", g.api_token.name), get_audit_writer()
    entries = [
        entry
        for course_key, row_count in Counter(course_keys).items()
        for entry in actor.build_entries("exported", f"{description}, rows: {row_count}", course_key)
    ]
    if entries:
        writer.add(entries)
    else:
        writer.add_unless_repeated(actor.build_entries("viewed", description))
