"""Finds the people that a stored statement mentions: as an agent, an email address or an LMS profile URL."""

import re
from collections.abc import Callable
from typing import Any

import msgspec

from forewarn.db.privacy.tombstones import Identity
from forewarn.db.statements.identities import normalize_account_name
from forewarn.integrations.xapi import statement as xapi

CANVAS_IDS_PER_SHARD = 10**13  # Canvas's global id is a shard's number times this, plus the local id

_AGENT_KEYS = ("account", "mbox", "mbox_sha1sum", "openid")
_IDENTITY_KEYS = frozenset(("homePage", *_AGENT_KEYS))
_EMAIL_PATTERN = re.compile(r"(?:mailto:)?([^@\s:/]+@[^@\s/]+)")
_PROFILE_URL_PATTERN = re.compile(
    r"(https?://.+?)/(?:user/(?:view|profile)\.php\?(?:.*&)?id=|(?:courses/\d+/)?users/)(\d+)(?:[&/?#].*)?"
)


def can_mention_others(text: bytes) -> bool:
    """A substring prefilter that lets most statements skip decoding. One `homePage` belongs to the actor."""
    if b"@" in text or b"/user" in text or b"mbox" in text or b"openid" in text:
        return True
    return text.count(b'"homePage"') > 1 or b'"Group"' in text  # an anonymous group has no `homePage`


def find_subject_identity(document: Any) -> Identity | None:
    """Returns the data subject of `document`, which need not be a valid statement."""
    if not isinstance(document, dict):
        return None
    if actor := extract_identity(document.get("actor")):
        return actor
    metadata = document.get("metadata")  # of a Canvas Live Event, whose body is never stored
    if isinstance(metadata, dict) and re.fullmatch("[0-9]{1,19}", str(metadata.get("user_id"))):
        account = f"https://{metadata.get('hostname')}", str(int(metadata["user_id"]) % CANVAS_IDS_PER_SHARD)
        return account if xapi.is_storable_identity(account) else None
    return None


def redact_mentions(value: Any, is_subject: Callable[[Identity | None], bool]) -> Any:
    """Returns `value` with every agent, email address and profile URL that satisfies `is_subject` redacted."""
    if isinstance(value, list):
        return [redact_mentions(child, is_subject) for child in value]
    if is_subject(extract_identity(value)):
        return xapi.REDACTED_PLACEHOLDER
    if not isinstance(value, dict):
        return value
    if is_subject(extract_identity(value.get("id"))):
        return {"id": xapi.REDACTED_PLACEHOLDER}  # the title of a profile page is the person's name
    return {key: redact_mentions(child, is_subject) for key, child in value.items()}


def list_mentions(document: Any, subject: Identity | None) -> tuple[Identity, ...]:
    """Returns everyone but `subject` whom `redact_mentions` can remove from `document`."""
    values, candidates = [document], list[Any]()
    for value in values:  # the loop appends the children of each value
        if type(value) is str:
            if "@" in value or "/user" in value:
                candidates.append(value)
        elif type(value) is dict:
            values.extend(value.values())
            if not _IDENTITY_KEYS.isdisjoint(value):
                candidates.append(value)
        elif type(value) is list:
            values.extend(value)
    people = dict.fromkeys(map(extract_identity, candidates))
    return tuple([person for person in people if person and person != subject and _is_indexable(person)])


def extract_identity(value: Any) -> Identity | None:
    if isinstance(value, str):
        return _parse_email_or_profile_url(value)
    if not isinstance(value, dict):
        return None
    if "homePage" in value:
        value = {"account": value}
    for key in filter(value.__contains__, _AGENT_KEYS):
        try:
            return xapi.parse_actor_identity(msgspec.convert({key: value[key]}, xapi.Actor))
        except msgspec.ValidationError, xapi.InvalidStatementError:
            continue
    return None


def _is_indexable(person: Identity) -> bool:
    """BookRoll's account names, such as 6@<the tenant's UUID>, only look like email addresses."""
    home, name = person
    return xapi.is_storable_identity(person) and (home != "mbox" or normalize_account_name(name) == name)


def _parse_email_or_profile_url(text: str) -> Identity | None:
    if "@" in text and (email := _EMAIL_PATTERN.fullmatch(text)):
        return "mbox", email[1].lower()
    profile = _PROFILE_URL_PATTERN.fullmatch(text) if "/user" in text else None
    return (profile[1], profile[2]) if profile else None
