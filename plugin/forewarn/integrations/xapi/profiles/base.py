"""The result type of the profiles, and their shared helpers."""

import re
from functools import lru_cache
from typing import Any

import msgspec

from forewarn.analytics.reading_actions import normalize_action_name
from forewarn.common.statement_kind import StatementKind
from forewarn.integrations.xapi.statement import REDACTED_PLACEHOLDER, InvalidStatementError, Statement

MAX_LABEL_LENGTH = 100
PAGE_NUMBER_LIMIT = 1_000_000
SCORE_DECIMALS = 6  # so that 0.57 is 57%, not 56.99999999999999%


class MappedStatement(msgspec.Struct, kw_only=True, gc=False):
    meaning: StatementKind
    action: str
    activities: tuple[str, ...]  # the statement is linked to a course that lists any of these
    item: str | None = None
    title: str | None = None
    kind: str = "other"
    page: int | None = None
    attempt: str | None = None
    detail: str | None = None
    score: tuple[float | None, float | None] | None = None  # (raw - min, max - min); the first is None if ungraded


@lru_cache(maxsize=4096)
def extract_short_name(iri: str) -> str:
    """Returns the last segment of `iri` in lowercase, such as "viewed"."""
    return re.split(r"[/#]", iri.rstrip("/#"))[-1].lower()


_VERBS_BY_ACTION = {
    "VIEW": ("viewed", "view", "experienced", "accessed", "access"),
    "SUBMIT": ("submit", "submitted"),
    "ANSWER": ("answered", "evaluated"),
    "START": ("start", "started", "initialized"),
    "END": ("terminated",),
    "COMPLETE": ("completed", "complete"),
    "PASS": ("passed",),
    "FAIL": ("failed",),
    "GRADE": ("scored", "graded", "assessed", "earned"),
    "POST": ("posted", "replied", "commented"),
    "PLAY": ("played",),
    "PAUSE": ("paused",),
    "SEEK": ("seeked",),
}
_ACTION_BY_VERB = {verb: action for action, verbs in _VERBS_BY_ACTION.items() for verb in verbs}


@lru_cache(maxsize=4096)
def map_verb_to_action(verb: str) -> str:
    return _ACTION_BY_VERB.get(extract_short_name(verb)) or coerce_action(extract_short_name(verb))


def coerce_action(name: str) -> str:
    return normalize_action_name(name)[:MAX_LABEL_LENGTH] or "OTHER"


def list_activity_ids(statement: Statement) -> tuple[str, ...]:
    return tuple([activity.id for activity in (statement.object, *statement.list_context_activities()) if activity.id])


def collect_extensions(statement: Statement) -> dict[str, Any]:
    """Returns extensions by short name. A key may be a bare name, an IRI, or a member of an object under an IRI."""
    extensions: dict[str, Any] = {}
    for part in (statement.context, statement.result, statement.object.definition):
        if part and isinstance(part.extensions, dict):
            for key, value in part.extensions.items():
                for name, member in value.items() if isinstance(value, dict) else [(key, value)]:
                    if member not in (None, "", REDACTED_PLACEHOLDER):
                        extensions[extract_short_name(name)] = member
    return extensions


def extract_score(statement: Statement) -> tuple[float, float | None] | None:
    """Prefers `raw`, `min` and `max`, because emitters disagree about the meaning of `scaled`."""
    score = statement.result.score if statement.result else None
    if not score:
        return None
    minimum = score.min or 0
    if score.raw is not None and score.max is not None:
        if score.max < minimum:
            raise InvalidStatementError("The score's max is below its min")
        score_range = round(score.max - minimum, SCORE_DECIMALS)
        return (round(score.raw - minimum, SCORE_DECIMALS), score_range) if score_range else None
    if score.scaled is not None:
        if not -1 <= score.scaled <= 1:
            raise InvalidStatementError("The scaled score is not between -1 and 1")
        return round(score.scaled * 100, SCORE_DECIMALS), 100
    return None if score.raw is None else (round(score.raw, SCORE_DECIMALS), None)


def coerce_page_number(value: Any) -> int | None:
    text = str(value).removesuffix(".0")
    return int(text) if text.isascii() and text.isdigit() and len(text) < len(str(PAGE_NUMBER_LIMIT)) else None


def coerce_label(value: Any) -> str | None:
    return (str(value).strip()[:MAX_LABEL_LENGTH] or None) if isinstance(value, str | int | float) else None
