"""Authenticates, counts and dispatches calls to Moodle's web service."""

import json
import secrets
from collections.abc import Callable, Iterator
from datetime import datetime

from flask import Blueprint, Response, request
from werkzeug.datastructures import MultiDict

from forewarn.demo.lms.coursework import Assessment
from forewarn.demo.lms.state import Lms, LmsCourse, get_current_lms

type Arguments = MultiDict[str, str]
type Function = Callable[[Lms, Arguments], object]

BATCH_FUNCTION = "tool_mobile_call_external_functions"

web_service = Blueprint("moodle", __name__)
_FUNCTIONS: dict[str, tuple[Function, tuple[int, int]]] = {}


class ServiceError(Exception):
    """Its argument is Moodle's error code."""


def register_function(name: str, min_version: tuple[int, int] = (0, 0)) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        _FUNCTIONS[name] = function, min_version
        return function

    return register


@web_service.post("/webservice/rest/server.php")
def dispatch_function() -> Response:
    """As in Moodle, an error has HTTP status 200."""
    lms, name = get_current_lms(), request.form.get("wsfunction", "")
    lms.count_request(name)
    try:
        body = _get_function(lms, name)(lms, request.form)
    except ServiceError as error:
        body = {"exception": "moodle_exception", "errorcode": str(error)}
    return Response(json.dumps(body), mimetype="application/json")


@register_function(BATCH_FUNCTION)
def run_batch(lms: Lms, arguments: Arguments) -> object:
    """Stops at the first error."""
    responses: list[dict[str, object]] = []
    while name := arguments.get(f"requests[{len(responses)}][function]"):
        lms.count_request(name, is_batched=True)
        fields = MultiDict(_flatten_arguments(json.loads(arguments[f"requests[{len(responses)}][arguments]"])))
        try:
            responses.append({"error": False, "data": json.dumps(_get_function(lms, name)(lms, fields))})
        except ServiceError as error:
            return {"responses": [*responses, {"error": True, "exception": json.dumps({"errorcode": str(error)})}]}
    return {"responses": responses}


def _flatten_arguments(values: dict[str, object], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in values.items():
        name = f"{prefix}[{key}]" if prefix else key
        yield from _flatten_arguments(value, name) if isinstance(value, dict) else [(name, str(value))]


def _get_function(lms: Lms, name: str) -> Function:
    if lms.is_canvas or request.form.get("wstoken") != lms.api_token:
        raise ServiceError("invalidtoken")
    if lms.is_token_expired:  # Moodle deletes it on its first use
        lms.api_token, lms.is_token_expired = secrets.token_hex(), False
        raise ServiceError("accessexception")
    if name not in _FUNCTIONS or lms.moodle_version < _FUNCTIONS[name][1]:
        raise ServiceError("invalidrecordunknown")
    is_allowed = lms.allowed_functions is None or name in lms.allowed_functions
    if not is_allowed or (name == BATCH_FUNCTION and not lms.offers_batches):
        raise ServiceError("accessexception")
    if "probe" in request.form:  # as for any parameter that a function does not declare
        raise ServiceError("invalidparameter")
    return _FUNCTIONS[name][0]


def get_course(lms: Lms, course_id: str) -> LmsCourse:
    if not (course := lms.find_course(course_id)):
        raise ServiceError("invalidrecord")
    return course


def get_assessment(lms: Lms, assessment_id: str) -> tuple[LmsCourse, Assessment]:
    if not (match := lms.find_assessment(int(assessment_id))):
        raise ServiceError("invalidrecord")
    return match


def parse_list(arguments: Arguments, name: str) -> list[str]:
    return [value for key, value in arguments.items() if key.startswith(f"{name}[")]


def parse_options(arguments: Arguments) -> dict[str, str]:
    return {
        name: arguments[key.removesuffix("[name]") + "[value]"]
        for key, name in arguments.items()
        if key.startswith("options[") and key.endswith("[name]")
    }


def to_unix_time(time: datetime | None) -> int:
    return int(time.timestamp()) if time else 0
