"""The statement fields that Forewarn reads or stores. Senders are not strict, so other fields are not validated."""

import hashlib
import re
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec

VOIDED_VERB = "http://adlnet.gov/expapi/verbs/voided"
MAX_IDENTITY_BYTES = 2_000  # limit of a PostgreSQL index entry
MAX_TITLE_LENGTH = 500
REDACTED_PLACEHOLDER = "[removed]"  # replaces free text

_UUID_PATTERN = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_DETERMINISTIC_ENCODER = msgspec.json.Encoder(order="deterministic")

EmptyObject = tuple[()] | None  # PHP writes an empty object as []
Extensions = dict[str, Any] | list[Any] | None
BoundedFloat = Annotated[float, msgspec.Meta(ge=-1e9, le=1e9)]


class InvalidStatementError(Exception):
    """The message is stored as the set-aside reason, and is part of the hash that deduplicates rejected statements."""


class _XapiStruct(msgspec.Struct, rename="camel", omit_defaults=True, gc=False):
    pass


class Account(_XapiStruct):
    home_page: str
    name: str | int


class Actor(_XapiStruct):
    object_type: str | None = None
    account: Account | None = None
    mbox: str | None = None
    mbox_sha1sum: str | None = msgspec.field(default=None, name="mbox_sha1sum")
    openid: str | None = None


class Verb(_XapiStruct):
    id: Annotated[str, msgspec.Meta(min_length=1)]


class ActivityDefinition(_XapiStruct):
    type: str | None = None
    name: Any = None
    interaction_type: Any = None
    extensions: Extensions = None


class Activity(_XapiStruct):
    """Also represents other object types, such as Agent and StatementRef."""

    id: str | None = None
    object_type: str | None = None
    definition: ActivityDefinition | EmptyObject = None

    @property
    def type(self) -> str:
        return (self.definition and self.definition.type) or ""

    @property
    def title(self) -> str | None:
        name = self.definition and self.definition.name
        text = next(iter(name.values()), None) if isinstance(name, dict) else name
        return (text.strip()[:MAX_TITLE_LENGTH] or None) if isinstance(text, str) else None


class Score(_XapiStruct):
    raw: BoundedFloat | None = None
    min: BoundedFloat | None = None
    max: BoundedFloat | None = None
    scaled: BoundedFloat | None = None


class Result(_XapiStruct):
    score: Score | EmptyObject = None
    success: bool | None = None
    completion: Any = None
    duration: Any = None
    response: Any = None
    extensions: Extensions = None


class StatementContext(_XapiStruct):
    platform: Any = None
    registration: Any = None
    context_activities: dict[str, list[Activity] | Activity | None] | EmptyObject = None
    instructor: Any = None
    extensions: Extensions = None


class Statement(_XapiStruct):
    actor: Actor
    verb: Verb
    object: Activity
    id: str | None = None
    result: Result | EmptyObject = None
    context: StatementContext | EmptyObject = None
    timestamp: str | None = None
    stored: str | None = None

    def list_context_activities(self, *relations: str) -> list[Activity]:
        """Returns the context activities under `relations`, such as "parent"; by default, all of them."""
        selected: list[Activity] = []
        if self.context and (related := self.context.context_activities):
            for relation in relations or related:
                if activities := related.get(relation):
                    selected += activities if isinstance(activities, list) else [activities]
        return selected


def parse_statement(document: Any) -> Statement:
    try:
        return msgspec.convert(document, Statement, strict=False)
    except msgspec.ValidationError as error:
        raise InvalidStatementError(str(error)) from error


def validate_object(target: Activity) -> None:
    if not target.id and target.object_type not in ("Agent", "Group", "SubStatement"):
        raise InvalidStatementError("The object has no id")


def parse_actor_identity(actor: Actor) -> tuple[str, str] | None:
    """Returns (home page, account name), or None for an anonymous group."""
    if actor.account and (name := str(actor.account.name).strip()):
        identity = actor.account.home_page.rstrip("/"), name
    elif actor.mbox:
        identity = "mbox", actor.mbox.strip().lower().removeprefix("mailto:")
    elif actor.mbox_sha1sum:
        identity = "mbox_sha1sum", actor.mbox_sha1sum.lower()
    elif actor.openid:
        identity = "openid", actor.openid
    elif actor.object_type == "Group":
        return None
    else:
        raise InvalidStatementError("The actor has no account, mbox or openid")
    if not is_storable_identity(identity):
        raise InvalidStatementError(f"The actor's identifier is longer than {MAX_IDENTITY_BYTES} bytes")
    return identity


def is_storable_identity(identity: tuple[str, str]) -> bool:
    return len("".join(identity).encode()) <= MAX_IDENTITY_BYTES


def parse_statement_time(statement: Statement) -> datetime | None:
    text = statement.timestamp or statement.stored
    return parse_timestamp(text) if text else None


def parse_timestamp(text: str) -> datetime:
    """A timestamp without an offset is read as UTC."""
    try:
        timestamp = datetime.fromisoformat(text.upper().replace(":59:60", ":59:59"))
    except ValueError as error:
        raise InvalidStatementError("The timestamp is not an ISO 8601 time") from error
    return timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)


def parse_uuid(text: str | None, field_label: str) -> bytes:
    if not text or not _UUID_PATTERN.fullmatch(text):
        raise InvalidStatementError(f"{field_label} is not a UUID")
    return bytes.fromhex(text.replace("-", ""))


def format_uuid(uuid: bytes) -> str:
    digits = uuid.hex()
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


def compute_content_hash(content: Any) -> bytes:
    """Returns 16 bytes of SHA-256 with the version bits of a version 5 UUID, which every client accepts."""
    digest = bytearray(hashlib.sha256(_DETERMINISTIC_ENCODER.encode(content)).digest()[:16])
    digest[6], digest[8] = digest[6] & 0x0F | 0x50, digest[8] & 0x3F | 0x80
    return bytes(digest)


def get_fingerprint_fields(statement: Statement, identity: Any, time_key: Any) -> list[Any]:
    """Returns the values that identify a statement for deduplication.

    Omits fields that an LRS may add or normalize, and `registration`, which Moodle changes on a resend.
    """
    target, result, context = statement.object, statement.result, statement.context
    return [
        identity,
        statement.verb.id,
        target.id,
        (target.definition and target.definition.extensions) or None,
        result and (result.score, result.success, result.completion, result.response, result.extensions or None),
        (context and context.extensions) or None,
        [activity.id for activity in statement.list_context_activities("parent", "grouping", "other")],
        time_key,
    ]
