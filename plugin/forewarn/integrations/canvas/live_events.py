"""Parses Canvas Live Events, in the Canvas and Caliper formats, into `LiveEvent`."""

import re
from datetime import datetime
from typing import Any

import msgspec

from forewarn.integrations.xapi.statement import BoundedFloat

_CANVAS_EXTENSION_KEY = "com.instructure.canvas"
_CALIPER_EVENT_NAMES = {
    ("NavigationEvent", "NavigatedTo"): "asset_accessed",
    ("AssignableEvent", "Submitted"): "submission_created",
    ("AssessmentEvent", "Submitted"): "quiz_submitted",
    ("MessageEvent", "Posted"): "discussion_entry_created",
    ("GradeEvent", "Graded"): "grade_change",
}
_SUPPORTED_EVENT_NAMES = (*_CALIPER_EVENT_NAMES.values(), "submission_updated")


class LiveEventMetadata(msgspec.Struct):
    event_name: str
    event_time: datetime
    user_id: int | None = None
    real_user_id: int | None = None  # the user who is masquerading as `user_id`
    context_type: str | None = None
    context_id: int | None = None
    root_account_id: int | None = None
    url: str | None = None

    @property
    def course_id(self) -> int | None:
        if self.context_type:
            return self.context_id if self.context_type == "Course" else None
        match = re.search(r"/courses/([0-9]{1,19})(?:/|$)", self.url or "")
        return int(match[1]) if match else None


class LiveEventBody(msgspec.Struct):
    """Declares no free-text field, so free text is never read."""

    user_id: int | None = None
    student_id: int | None = None
    asset_type: str | None = None
    asset_subtype: str | None = None
    asset_id: int | None = None
    asset_name: str | None = None
    assignment_id: int | None = None
    assignment_name: str | None = None
    quiz_id: int | None = None
    discussion_topic_id: int | None = None
    submitted_at: datetime | None = None
    score: BoundedFloat | None = None
    points_possible: BoundedFloat | None = None
    grading_complete: bool | None = None
    muted: bool | None = None  # the score is not posted to the student
    old_score: BoundedFloat | None = None
    group_id: int | None = None


class LiveEvent(msgspec.Struct):
    metadata: LiveEventMetadata
    body: LiveEventBody


def unwrap_event_payloads(document: Any) -> list[Any]:
    """Caliper wraps its events in an envelope."""
    events = _get_nested(document, "data")
    return events if isinstance(events, list) else [document]


def parse_live_event(payload: Any) -> LiveEvent | None:
    """Returns None for an unsupported event name. Raises msgspec.ValidationError."""
    if _get_nested(payload, "eventTime"):
        payload = _convert_caliper_event(payload)
    name = _get_nested(payload, "metadata", "event_name")
    return None if name and name not in _SUPPORTED_EVENT_NAMES else msgspec.convert(payload, LiveEvent, strict=False)


def _convert_caliper_event(event: dict[str, Any]) -> dict[str, Any]:
    target, actor = event.get("object"), _get_nested(event, "actor", "extensions", _CANVAS_EXTENSION_KEY)
    asset = _get_nested(target, "extensions", _CANVAS_EXTENSION_KEY)
    group = _get_nested(event, "group", "extensions", _CANVAS_EXTENSION_KEY)
    metadata = {
        "event_name": _CALIPER_EVENT_NAMES.get((str(event.get("type")), str(event.get("action"))), "other"),
        "event_time": event["eventTime"],
        "user_id": _parse_entity_id(event.get("actor"), "user"),
        "real_user_id": _get_nested(actor, "real_user_id"),
        "root_account_id": _get_nested(actor, "root_account_id"),
        "context_type": _get_nested(group, "context_type"),
        "context_id": _get_nested(group, "entity_id"),
        "url": _get_nested(event, "extensions", _CANVAS_EXTENSION_KEY, "request_url"),
    }
    body = {
        **{name: _get_nested(asset, name) for name in ("asset_type", "asset_subtype", "asset_name")},
        "asset_id": _get_nested(asset, "entity_id"),
        "user_id": _parse_entity_id(_get_nested(target, "assignee"), "user"),
        "assignment_id": _parse_entity_id(_get_nested(target, "assignable"), "assignment"),
        "quiz_id": _parse_entity_id(_get_nested(target, "assignable"), "quiz"),
        "discussion_topic_id": _parse_entity_id(_get_nested(target, "isPartOf"), "discussion"),
        "submitted_at": _get_nested(target, "dateCreated"),
        "score": _get_nested(event, "generated", "scoreGiven"),
        "points_possible": _get_nested(event, "generated", "maxScore"),
    }
    return {"metadata": metadata, "body": body}


def _parse_entity_id(entity: Any, kind: str) -> str | None:
    match = re.fullmatch(rf"urn:instructure:canvas:{kind}:([0-9]+)", str(_get_nested(entity, "id")))
    return match[1] if match else None


def _get_nested(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
