"""Limits on the work that one statement can cause. Each is far above what real senders bring."""

from contextlib import suppress
from typing import Any

import msgspec

from forewarn.integrations.xapi.nesting import MAX_DEPTH, exceeds_max_depth
from forewarn.integrations.xapi.statement import InvalidStatementError, Statement

MAX_STATEMENT_VALUES = 10_000  # a statement has about 50
MAX_IDENTIFIER_LENGTH = 10_000  # verbs, types and keys are cached
MAX_CONTEXT_ACTIVITIES = 100  # each can add a row to `place_activities`

_SUMMARY_KEYS = ("id", "timestamp", "actor", "object")  # no verb, so that a retry cannot store the summary


class OversizedStatementError(InvalidStatementError):
    """The document is too large to redact, so only `summarize_document` of it is set aside."""


def check_document_limits(document: Any) -> None:
    """Covers the fields that Forewarn does not read, such as group members and attachments."""
    if _is_small(document):
        return
    _check_size(document)
    if exceeds_max_depth(document):
        raise InvalidStatementError(f"The statement is nested more than {MAX_DEPTH} levels deep")


def check_context_activity_count(statement: Statement) -> None:
    if len(statement.list_context_activities()) > MAX_CONTEXT_ACTIVITIES:
        raise InvalidStatementError(f"The statement has more than {MAX_CONTEXT_ACTIVITIES} context activities")


def summarize_document(document: Any) -> dict[str, Any]:
    """Returns the small fields that identify `document` and its data subject."""
    keys = _SUMMARY_KEYS if isinstance(document, dict) else ()
    return {key: document[key] for key in keys if key in document and _is_small(document[key])}


def is_small_text(text: bytes) -> bool:
    """A sufficient condition for every limit that `check_document_limits` applies to the JSON in `text`."""
    is_short = len(text) <= min(MAX_STATEMENT_VALUES, MAX_IDENTIFIER_LENGTH)
    # `replace` counts the opening brackets several times faster than `count`.
    return is_short and len(text) - len(text.replace(b"{", b"").replace(b"[", b"")) <= MAX_DEPTH


def _is_small(document: Any) -> bool:
    """Encoding is several times faster than a traversal in Python."""
    with suppress(RecursionError):
        return is_small_text(msgspec.json.encode(document))
    return False


def _check_size(document: Any) -> None:
    """Visits at most `MAX_STATEMENT_VALUES` values, and none below `MAX_DEPTH`."""
    value_count, values = 1, [document]
    for _ in range(MAX_DEPTH):
        containers = [value for value in values if type(value) is dict or type(value) is list]
        value_count += sum(map(len, containers))
        if value_count > MAX_STATEMENT_VALUES:
            raise OversizedStatementError(
                f"The statement has more than {MAX_STATEMENT_VALUES:,} JSON values, "
                "such as context activities, group members or attachments"
            )
        objects = [container for container in containers if type(container) is dict]
        identifiers = (text for fields in objects for text in (*fields, fields.get("id"), fields.get("type")))
        if any(type(text) is str and len(text) > MAX_IDENTIFIER_LENGTH for text in identifiers):
            raise OversizedStatementError(f"An id, type or key is longer than {MAX_IDENTIFIER_LENGTH:,} characters")
        values = [child for parent in containers for child in (parent.values() if type(parent) is dict else parent)]
        if not values:
            return
