"""Tests a Moodle token against each function and capability that Forewarn uses. It reads no student data."""

from msgspec import Struct

from forewarn.common.http import HttpSession
from forewarn.integrations.check_types import CheckResult, Requirement
from forewarn.integrations.moodle.client import MoodleClient, MoodleError
from forewarn.integrations.moodle.requirements import (
    CAPABILITIES,
    COURSE_CAPABILITY,
    FUNCTIONS,
    REST_CAPABILITY,
    SUPERSEDED_FUNCTIONS,
)

_WEB_SERVICES_MENU = "Site administration > Server > Web services"
GRANT_HINTS = {
    "function": f"Add them to the token's service under {_WEB_SERVICES_MENU} > External services > Functions.",
    "capability": (
        "Allow them in the role of the token's user under Site administration > Users > Permissions > Define roles."
    ),
}
_RENEWAL_HINT = (
    f"create a token for the same user and service under {_WEB_SERVICES_MENU} > Manage tokens, "
    "clear or extend its Valid until date, and give it to Forewarn"
)
_REFUSAL_HINT = (
    f"under {_WEB_SERVICES_MENU} > External services, check that its service is enabled, has functions and admits its "
    f"user. That user also needs {REST_CAPABILITY}, and the token's IP restriction must allow this server"
)
_CAPABILITY_FUNCTION = "mod_assign_get_assignments"
_ALLOWED, _DENIED = "invalidparameter", "accessexception"
_UNKNOWN_FUNCTION_CODES = ("invalidrecord", "invalidrecordunknown")


class _Category(Struct):
    id: int
    coursecount: int = 1


class _Course(Struct):
    id: int
    visible: int = 1


class _CoursesResponse(Struct):
    courses: list[_Course]


def check_token(session: HttpSession, site: str, token: str, course_id: str | None = None) -> CheckResult:
    """Tests capabilities in `course_id`, or else in the first course that the token can list."""
    client = MoodleClient(session, site, token)
    codes: dict[str, str] = {}
    for function in FUNCTIONS:
        code = _probe_function(client, function.name)
        if code not in (_ALLOWED, _DENIED, *_UNKNOWN_FUNCTION_CODES):
            return _describe_rejection(code, was_denied=_DENIED in codes.values())
        codes[function.name] = code
    if _ALLOWED not in codes.values():
        return CheckResult(token_state="refused", error=f"Moodle allows the token no call: {_REFUSAL_HINT}.")
    for name, successor in SUPERSEDED_FUNCTIONS.items():
        if codes[successor] not in _UNKNOWN_FUNCTION_CODES:
            del codes[name]
    allowed_names = {name for name, code in codes.items() if code == _ALLOWED}
    capability_states, note = _check_capabilities(client, allowed_names, course_id)
    states: dict[Requirement, bool | None] = {
        row: row.name in allowed_names for row in FUNCTIONS if codes.get(row.name) in (_ALLOWED, _DENIED)
    }
    return CheckResult.from_states(states | capability_states, note)


def _probe_function(client: MoodleClient, function: str) -> str:
    """Returns Moodle's error code. Moodle checks access first, and then rejects the undeclared parameter."""
    try:
        client.call(function, object, probe=1)
    except MoodleError as error:
        return error.code
    return _ALLOWED


def _describe_rejection(code: str, was_denied: bool) -> CheckResult:
    """An expired token answers `accessexception` only once, because Moodle then deletes it."""
    if code == "invalidtoken":
        cause = "The token has expired" if was_denied else "The token has expired, was deleted or is mistyped"
        return CheckResult(token_state="expired", error=f"{cause}: {_RENEWAL_HINT}.")
    if code == "sitemaintenance":
        return CheckResult(token_state="unreachable", error="Moodle is in maintenance mode: check again afterwards.")
    fix = "check that its user is confirmed, is not suspended, and does not have the authentication method No login"
    return CheckResult(token_state="refused", error=f"Moodle rejects the token with {code!r}: {fix}.")


def _check_capabilities(
    client: MoodleClient, allowed_functions: set[str], course_id: str | None
) -> tuple[dict[Requirement, bool | None], str]:
    """Returns whether each capability is granted, or None if it was not tested, and a note on the method."""
    by_name = {capability.name: capability for capability in CAPABILITIES}
    states: dict[Requirement, bool | None] = dict.fromkeys(CAPABILITIES) | {by_name.pop(REST_CAPABILITY): True}
    if _CAPABILITY_FUNCTION not in allowed_functions:
        return states, f"Capabilities cannot be tested until the service has {_CAPABILITY_FUNCTION}."
    if not (course_id := course_id or _find_course_id(client)):
        return states, "Capabilities cannot be tested until the token can list a course."
    if not _has_capabilities(client, course_id, []):
        note = (
            f"The token's user cannot enter Moodle's course {course_id}, so the other capabilities were not tested. "
            "It needs its role at system or category level, and must have accepted any site policy."
        )
        return states | {by_name[COURSE_CAPABILITY]: False}, note
    results = _bisect_capabilities(client, course_id, list(by_name)) | {REST_CAPABILITY: True}
    states = {capability: results[capability.name] for capability in CAPABILITIES if capability.name in results}
    return states, f"Capabilities were tested in Moodle's course {course_id}."


def _bisect_capabilities(client: MoodleClient, course_id: str, names: list[str]) -> dict[str, bool]:
    """Omits the names that this Moodle does not define."""
    if is_granted := _has_capabilities(client, course_id, names):
        return dict.fromkeys(names, True)
    if len(names) == 1:
        return {} if is_granted is None else {names[0]: False}
    first, second = names[: len(names) // 2], names[len(names) // 2 :]
    return _bisect_capabilities(client, course_id, first) | _bisect_capabilities(client, course_id, second)


def _has_capabilities(client: MoodleClient, course_id: str, names: list[str]) -> bool | None:
    """Returns None if Moodle does not define one of `names`.

    No function reports the caller's capabilities, but this one omits a course in which the caller lacks any of them.
    """
    arguments = {f"capabilities[{index}]": name for index, name in enumerate(names)}
    arguments |= {"courseids[0]": course_id, "includenotenrolledcourses": "1"}
    try:
        return bool(client.call(_CAPABILITY_FUNCTION, _CoursesResponse, **arguments).courses)
    except MoodleError as error:
        if error.code == "invalidparameter":
            return None
        raise


def _find_course_id(client: MoodleClient) -> str | None:
    for category in client.call_if_allowed("core_course_get_categories", list[_Category]) or ():
        if category.coursecount:
            arguments = {"field": "category", "value": category.id}
            response = client.call_if_allowed("core_course_get_courses_by_field", _CoursesResponse, **arguments)
            if course := next((row for row in (response.courses if response else ()) if row.visible), None):
                return str(course.id)
    return None
