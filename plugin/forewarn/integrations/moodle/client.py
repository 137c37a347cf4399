"""Client for Moodle's REST web service. It records which functions and capabilities the token lacks."""

import re
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec

from forewarn.common.http import HttpSession, UnreachableError, decode_json_response
from forewarn.errors import ForewarnError
from forewarn.integrations.moodle.responses import ResponseWithWarnings

BATCH_FUNCTION = "tool_mobile_call_external_functions"
BATCH_SIZE = 50  # calls in one request, which Moodle runs in sequence within PHP's time and memory limits

_NEW_TOKEN_HINT = 'give Forewarn a new token, with a later "Valid until" than the default of 30 days'
_ERROR_HINTS = {
    # Moodle deletes an expired token on its first use, and answers `invalidtoken` from then on.
    "invalidtoken": f"the token has expired or was deleted, so {_NEW_TOKEN_HINT}",
    "accessexception": (
        f"if the token has expired, {_NEW_TOKEN_HINT}; "
        "otherwise add that function to the token's service, and check that both are enabled"
    ),
    "invalidrecord": "check that the course still exists there",
    "nopermissions": "let the token's user see all grades in that course",
    "requireloginerror": "give the token's user a role in that course, or moodle/course:view with a system role",
}
_UNKNOWN_FUNCTION_CODES = ("invalidrecord", "invalidrecordunknown")
_VERSIONED_FUNCTIONS = ("mod_assign_get_overrides", "mod_quiz_get_user_quiz_attempts")  # from Moodle 5.3 and 5.0
_DENIED_CODES = ("nopermissions", "nopermission", "requireloginerror", "accessdenied")
_UNAVAILABLE_USER_CODES = ("usernotincourse", "userisfilteredout", "suspended", "userdeleted", "usernotconfirmed")
_CAPABILITY_BY_FUNCTION = {
    "core_completion_get_activities_completion_status": "report/progress:view",
    "core_enrol_get_enrolled_users": "moodle/course:viewparticipants and moodle/course:enrolreview",
    "core_group_get_groupings": "moodle/course:managegroups",
    "mod_assign_get_assignments": "mod/assign:view",
    "mod_assign_get_overrides": "mod/assign:manageoverrides",
    "mod_assign_get_participant": "mod/assign:viewgrades",
    "mod_assign_get_submissions": "mod/assign:viewgrades",
    "mod_assign_get_user_flags": "mod/assign:grade",
    "mod_assign_list_participants": "mod/assign:viewgrades",
    "mod_quiz_get_overrides": "mod/quiz:viewoverrides",
    "mod_quiz_get_quizzes_by_courses": "mod/quiz:view",
    "mod_quiz_get_user_attempts": "mod/quiz:viewreports",
    "mod_quiz_get_user_quiz_attempts": "mod/quiz:viewreports",
}


class _ErrorResponse(msgspec.Struct):
    exception: str
    errorcode: str = ""


class _BatchEntry(msgspec.Struct):
    data: str | None = None  # JSON; None after an error, which also ends the batch


class _BatchResponse(msgspec.Struct):
    responses: list[_BatchEntry]


@dataclass(frozen=True)
class Call[T]:
    function: str
    result_type: type[T]
    arguments: Mapping[str, object]  # by form field name, such as `courseids[0]`

    @property
    def cache_key(self) -> tuple[object, ...]:
        return (self.function, self.result_type, *self.arguments.items())

    @property
    def permission_key(self) -> tuple[object, ...]:
        return (self.function, *(value for name, value in self.arguments.items() if name != "userid"))


class MoodleError(ForewarnError):
    def __init__(self, site: str, function: str, code: str) -> None:
        super().__init__(f"{site} answered {function} with {code!r}: {_ERROR_HINTS.get(code, 'check its log')}.")
        self.code = code


class MoodleClient:
    """Caches every response for its lifetime."""

    def __init__(self, session: HttpSession, site: str, token: str, unknown_functions: set[str] | None = None) -> None:
        self._session, self._site, self._token = session, site, token
        self.missing_functions: set[str] = set()  # not in the token's service
        self.unknown_functions = set() if unknown_functions is None else unknown_functions  # not in this version
        self.missing_capabilities: set[str] = set()
        self._denied_calls: set[tuple[object, ...]] = set()
        self._responses: dict[tuple[object, ...], Any] = {}
        self._has_batch_failed = False

    @property
    def can_batch(self) -> bool:
        return not self._has_batch_failed and BATCH_FUNCTION not in self.unknown_functions

    def call[T](self, function: str, result_type: type[T], /, **arguments: object) -> T:
        return self.fetch(Call(function, result_type, arguments))

    def call_if_allowed[T](self, function: str, result_type: type[T], /, **arguments: object) -> T | None:
        return self.fetch_if_allowed(Call(function, result_type, arguments))

    def fetch[T](self, call: Call[T]) -> T:
        if call.cache_key not in self._responses:
            self._responses[call.cache_key] = self._send_call(call)
        response: T = self._responses[call.cache_key]
        return response

    def fetch_if_allowed[T](self, call: Call[T]) -> T | None:
        """Returns None if Moodle withholds the answer. A denied call is not repeated for another `userid`."""
        if self._is_withheld(call):
            return None
        try:
            response = self.fetch(call)
        except MoodleError as error:
            if error.code == "accessexception":
                self.missing_functions.add(call.function)
            elif error.code in _UNKNOWN_FUNCTION_CODES and call.function in _VERSIONED_FUNCTIONS:
                self.unknown_functions.add(call.function)
            elif error.code in _UNKNOWN_FUNCTION_CODES:  # also the code for a deleted course or activity
                self._denied_calls.add(call.permission_key)
            elif error.code in _DENIED_CODES:
                self._denied_calls.add(call.permission_key)
                self._record_missing_capability(call.function)
            elif error.code in _UNAVAILABLE_USER_CODES:
                self._denied_calls.add(call.cache_key)
            else:
                raise
            return None
        if isinstance(response, ResponseWithWarnings) and response.is_denied:
            self._record_missing_capability(call.function)
        return response

    def prefetch(self, calls: Iterable[Call[Any]]) -> None:
        """Fills the cache with `BATCH_SIZE` calls per request. Has no effect if the service lacks `BATCH_FUNCTION`."""
        queue = deque(calls)
        while queue and self.can_batch:
            batch: list[Call[Any]] = []
            while queue and len(batch) < BATCH_SIZE:
                if (call := queue.popleft()).cache_key not in self._responses and not self._is_withheld(call):
                    batch.append(call)
            if len(batch) > 1 and (unanswered := self._send_batch(batch)):
                # A batch reports a function that Moodle lacks as missing from the service, so ask for the exact error.
                if not self._has_batch_failed:
                    self._classify_failure(unanswered[0])
                queue.extendleft(reversed(unanswered[1:]))

    def _classify_failure(self, call: Call[Any]) -> None:
        with suppress(MoodleError):  # raised again when the caller fetches `call`
            self.fetch_if_allowed(call)

    def _is_withheld(self, call: Call[Any]) -> bool:
        is_unavailable = call.function in self.missing_functions or call.function in self.unknown_functions
        return is_unavailable or not self._denied_calls.isdisjoint((call.permission_key, call.cache_key))

    def _send_call[T](self, call: Call[T]) -> T:
        form = {"wstoken": self._token, "wsfunction": call.function, "moodlewsrestformat": "json", **call.arguments}
        response = self._session.post(f"{self._site}/webservice/rest/server.php", form)
        if response.status_code == 403:
            raise ForewarnError(f"{self._site} refused the call: turn on web services and the REST protocol there.")
        if response.status_code == 404:
            raise ForewarnError(f"{self._site} has no Moodle web service (HTTP 404): check the address and the LMS.")
        if response.content.lstrip().startswith(b'{"exception"'):  # with HTTP 200
            code = decode_json_response(response, _ErrorResponse, "an error").errorcode[:80]
            raise MoodleError(self._site, call.function, code)
        return decode_json_response(response, call.result_type, f"the answer to {call.function}")

    def _send_batch(self, calls: list[Call[Any]]) -> list[Call[Any]]:
        """Returns the calls from the first that failed."""
        arguments = {}
        for index, call in enumerate(calls):
            arguments[f"requests[{index}][function]"] = call.function
            arguments[f"requests[{index}][arguments]"] = _encode_json_arguments(call.arguments)
        try:
            entries = self._send_call(Call(BATCH_FUNCTION, _BatchResponse, arguments)).responses
        except UnreachableError:
            raise
        except ForewarnError as error:  # such as PHP's memory limit in a large course; single calls may still succeed
            self._has_batch_failed = True
            if isinstance(error, MoodleError) and error.code in ("accessexception", *_UNKNOWN_FUNCTION_CODES):
                self.unknown_functions.add(BATCH_FUNCTION)
            return calls
        for call, entry in zip(calls, entries, strict=False):
            with suppress(msgspec.DecodeError):
                self._responses[call.cache_key] = msgspec.json.decode(entry.data or "", type=call.result_type)
        return [call for call in calls if call.cache_key not in self._responses]

    def list_warnings(self) -> list[str]:
        fixes = []
        if self.missing_functions:
            fixes.append(f"add {', '.join(sorted(self.missing_functions))} to the token's service")
        if self.missing_capabilities:
            fixes.append(f"give the token's user {', '.join(sorted(self.missing_capabilities))} in the course")
        problem = "Moodle withheld some data, and work that depends on it is not reported as missing or late"
        return [f"{problem}: {'; and '.join(fixes)}."] if fixes else []

    def _record_missing_capability(self, function: str) -> None:
        self.missing_capabilities.add(_CAPABILITY_BY_FUNCTION.get(function, "moodle/course:view"))


def _encode_json_arguments(fields: Mapping[str, object]) -> str:
    """Nests form fields such as `options[0][name]`. PHP decodes an object with numeric keys as a list."""
    arguments: dict[str, Any] = {}
    for field, value in fields.items():
        *parent_names, name = re.findall(r"\w+", field)
        parent = arguments
        for parent_name in parent_names:
            parent = parent.setdefault(parent_name, {})
        parent[name] = value
    return msgspec.json.encode(arguments).decode()


def encode_list(name: str, values: list[int]) -> dict[str, int]:
    return {f"{name}[{index}]": value for index, value in enumerate(values)}


def encode_options(**options: object) -> dict[str, object]:
    return {
        f"options[{index}][{field}]": text
        for index, option in enumerate(options.items())
        for field, text in zip(("name", "value"), option, strict=True)
    }
