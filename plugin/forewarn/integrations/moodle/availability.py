"""Evaluates an activity's "Restrict access" conditions for one student. None always means unknown."""

import time
from collections.abc import Callable, Iterable
from functools import cache

import msgspec

from forewarn.integrations.moodle import responses as api
from forewarn.integrations.moodle.client import MoodleClient, encode_list
from forewarn.integrations.moodle.enrolments import PROFILE_FIELDS, Enrolments

# The condition types that Moodle applies when it lists an assignment's participants.
_PARTICIPANT_FILTER_TYPES = ("group", "grouping", "profile")
# The completion states that satisfy each expected state: incomplete, complete, passed and failed.
_ACCEPTED_COMPLETION_STATES = {0: (0, 3), 1: (1, 2), 2: (2,), 3: (3,)}
_PROFILE_OPERATORS: dict[str, Callable[[str, str], bool]] = {
    "isequalto": lambda value, operand: value == operand,
    "contains": lambda value, operand: operand in value,
    "doesnotcontain": lambda value, operand: not operand or operand not in value,
    "startswith": str.startswith,
    "endswith": str.endswith,
    "isempty": lambda value, _: value in ("", "0"),
    "isnotempty": lambda value, _: value not in ("", "0"),
}


class Condition(msgspec.Struct):
    """A subtree if it has no `type`."""

    type: str | None = None
    operator: str = msgspec.field(name="op", default="")
    children: list[Condition] = msgspec.field(name="c", default_factory=list)
    id: int | None = None
    standard_field: str | None = msgspec.field(name="sf", default=None)
    custom_field: str | None = msgspec.field(name="cf", default=None)
    operand: str = msgspec.field(name="v", default="")
    direction: str = msgspec.field(name="d", default="")
    timestamp: int = msgspec.field(name="t", default=0)
    module_id: int | None = msgspec.field(name="cm", default=None)
    expected_state: int = msgspec.field(name="e", default=1)
    min: float | None = None
    max: float | None = None


def parse_availability(text: str) -> Condition:
    try:
        return msgspec.json.decode(text, type=Condition, strict=False)
    except msgspec.DecodeError, RecursionError:  # a plugin's condition may use the same names for other types
        return Condition(type="unknown")


def evaluate_all(results: Iterable[bool | None]) -> bool | None:
    values = set(results)
    return False if False in values else None if None in values else True


def evaluate_any(results: Iterable[bool | None]) -> bool | None:
    values = set(results)
    return True if True in values else None if None in values else False


class ConditionEvaluator:
    """Fetches groupings and completion states only if a condition refers to them."""

    def __init__(
        self, client: MoodleClient, course_id: str, enrolments: Enrolments, grades: dict[int, dict[int, api.GradeItem]]
    ) -> None:
        self._client, self._course_id, self._enrolments, self._grades = client, course_id, enrolments, grades
        self._get_grouping_groups = cache(self._fetch_grouping_groups)
        self._get_completion_states = cache(self._fetch_completion_states)
        self._get_profile_values = cache(self._collect_profile_values)

    def evaluate(self, node: Condition, user_id: int, is_participant: bool, is_negated: bool = False) -> bool | None:
        """`is_participant` means that Moodle has already applied `_PARTICIPANT_FILTER_TYPES` to this user."""
        if node.type is None:
            is_negated ^= node.operator.startswith("!")
            is_conjunction = node.operator.endswith("&") != is_negated
            # Moodle does not filter by a disjunction that has any other type of condition.
            is_participant &= is_conjunction or all(row.type in _PARTICIPANT_FILTER_TYPES for row in node.children)
            results = [self.evaluate(child, user_id, is_participant, is_negated) for child in node.children]
            return evaluate_all(results) if is_conjunction or not results else evaluate_any(results)
        if node.type == "date":  # work that has closed was still assigned
            return (node.direction == ">=") == is_negated or node.timestamp <= time.time()
        result = self._evaluate_leaf(node, user_id)
        if result is None:
            return True if is_participant and node.type in _PARTICIPANT_FILTER_TYPES else None
        return result != is_negated

    def _evaluate_leaf(self, node: Condition, user_id: int) -> bool | None:
        group_ids = self._enrolments.get_group_ids(user_id)
        match node.type:
            case "group" if group_ids is not None:
                return node.id in group_ids if node.id else bool(group_ids)
            case "grouping" if group_ids is not None and node.id:
                grouping_groups = self._get_grouping_groups(node.id)
                return None if grouping_groups is None else bool(group_ids & grouping_groups)
            case "profile" if operator := _PROFILE_OPERATORS.get(node.operator):
                values = self._get_profile_values(node.standard_field, node.custom_field)
                return operator(values[user_id], node.operand) if user_id in values else None
            case "grade" if item := self._grades[user_id].get(node.id or 0):
                if item.graderaw is None or not item.score_range:
                    return False
                percent = 100 * (item.graderaw - (item.grademin or 0)) / item.score_range
                return (node.min is None or percent >= node.min) and (node.max is None or percent < node.max)
            case "completion":
                state = self._get_completion_states(user_id).get(node.module_id or 0)
                return None if state is None else state in _ACCEPTED_COMPLETION_STATES.get(node.expected_state, ())
        return None

    def _collect_profile_values(self, standard_field: str | None, custom_field: str | None) -> dict[int, str]:
        """An omitted field is known to be empty only if the token can read that field of another student."""
        values: dict[int, str | None] = {}
        for user_id in self._enrolments.profiles.keys() & self._grades.keys():
            user = self._enrolments.profiles[user_id]
            if standard_field in PROFILE_FIELDS:
                values[user_id] = getattr(user, standard_field)
            else:
                values[user_id] = next((row.value for row in user.customfields if row.shortname == custom_field), None)
        return {user_id: value or "" for user_id, value in values.items()} if any(values.values()) else {}

    def _fetch_grouping_groups(self, grouping_id: int) -> set[int] | None:
        arguments = {**encode_list("groupingids", [grouping_id]), "returngroups": 1}
        groupings = self._client.call_if_allowed("core_group_get_groupings", list[api.Grouping], **arguments)
        return {group.id for group in groupings[0].groups} if groupings else None

    def _fetch_completion_states(self, user_id: int) -> dict[int, int]:
        function = "core_completion_get_activities_completion_status"
        arguments = {"courseid": self._course_id, "userid": user_id}
        response = self._client.call_if_allowed(function, api.CompletionResponse, **arguments)
        return {status.cmid: status.state for status in response.statuses} if response else {}
