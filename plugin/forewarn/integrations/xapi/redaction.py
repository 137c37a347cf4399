"""The stored form of a statement: JSON with free text redacted, compressed with zstd."""

import re
from compression import zstd
from functools import lru_cache
from importlib.resources import files
from typing import Any

import msgspec

from forewarn.integrations.xapi.nesting import truncate_to_max_depth
from forewarn.integrations.xapi.statement import REDACTED_PLACEHOLDER, InvalidStatementError, Statement

MAX_VALUE_DEPTH = 20
MAX_TEXT_LENGTH = 500
MAX_STATEMENT_BYTES = 200_000

# The first byte of a stored statement identifies its dictionary. A released dictionary must never change.
_DICTIONARY_VERSION = b"\x01"
# One statement is too short to compress well, but consists mostly of phrases that all statements share.
_PHRASES = (files("forewarn.integrations.xapi") / "phrases-1.txt").read_text(encoding="ascii")
_ZSTD_DICTIONARY = zstd.ZstdDict(_PHRASES.replace("\n", "").encode(), is_raw=True).as_digested_dict
_COMPRESSOR = zstd.ZstdCompressor(level=3, zstd_dict=_ZSTD_DICTIONARY)  # thread-safe: each call writes a whole frame

_FREE_TEXT_KEY_PATTERN = re.compile(
    r"(memo|note|(?<!con)text|comment|feedback|answer|response|message|body|description|query|keyword|search|essay"
    r"|attachments|ip-address)(?!.*id$)"
)
_LABEL_KEY_PATTERN = re.compile(r"(name|title|label|action|operation|color)$")
_NUMBER_PATTERN = re.compile(r"[-+]?\d{1,9}([.,]\d+)?")
_USER_TITLED_TYPE_PATTERN = re.compile(r"(discussion|topic|reply|post|comment|message|note|entry|wiki-page)/?$")


def redact_free_text(statement: Statement) -> None:
    """Redacts in place. `parse_statement` has already dropped descriptions, attachments and the actor's name."""
    if result := statement.result:
        result.response = _redact_value(result.response, "response")
        result.extensions = _redact_value(result.extensions)
    if context := statement.context:
        context.extensions = _redact_value(context.extensions)
    for activity in (statement.object, *statement.list_context_activities()):
        if activity.object_type == "Activity":
            activity.object_type = None  # the xAPI default
        if definition := activity.definition:
            if _has_user_written_title(definition.type):
                definition.name = None
            if definition.extensions:
                definition.extensions = _redact_value(definition.extensions)


def encode_statement(statement: Statement) -> bytes:
    text = msgspec.json.encode(statement)
    if len(text) > MAX_STATEMENT_BYTES:
        raise InvalidStatementError(f"The statement is larger than {MAX_STATEMENT_BYTES:,} bytes without its free text")
    return text


def compress_redacted_document(document: Any) -> bytes:
    """Redacts every field of a malformed `document`, because any of them may hold free text."""
    if isinstance(document, Statement):
        redact_free_text(document)
        document = msgspec.to_builtins(document)
    text = msgspec.json.encode(_redact_value(document) if isinstance(document, dict) else None)
    return compress_json(text if len(text) <= MAX_STATEMENT_BYTES else b"null")


def decompress_document(compressed: bytes) -> Any:
    return msgspec.json.decode(truncate_to_max_depth(decompress_json(compressed)))


def decompress_json(compressed: bytes) -> bytes:
    return zstd.decompress(compressed[1:], _ZSTD_DICTIONARY)


def compress_document(document: Any) -> bytes:
    return compress_json(msgspec.json.encode(document))


def compress_json(text: bytes) -> bytes:
    return _DICTIONARY_VERSION + _COMPRESSOR.compress(text, _COMPRESSOR.FLUSH_FRAME)


def _redact_value(value: Any, key: str = "", depth: int = 0) -> Any:
    """An extension can hold anything, so a string is retained only if it is a number, an identifier or a label."""
    if isinstance(value, str):
        is_free_text, is_label = _classify_key(key)
        if is_free_text:
            return value if _NUMBER_PATTERN.fullmatch(value) else REDACTED_PLACEHOLDER
        is_identifier = value.isascii() and " " not in value
        return value if len(value) <= MAX_TEXT_LENGTH and (is_identifier or is_label) else REDACTED_PLACEHOLDER
    if not isinstance(value, (dict, list)):
        return value
    if depth > MAX_VALUE_DEPTH or _classify_key(key)[0]:
        return REDACTED_PLACEHOLDER
    if isinstance(value, list):
        return [_redact_value(child, key, depth + 1) for child in value]
    return {name: _redact_value(child, name, depth + 1) for name, child in value.items()}


@lru_cache(maxsize=1024)
def _classify_key(key: str) -> tuple[bool, bool]:
    name = key.rpartition("/")[2][-MAX_TEXT_LENGTH:].lower()
    return bool(_FREE_TEXT_KEY_PATTERN.search(name)), bool(_LABEL_KEY_PATTERN.search(name))


@lru_cache(maxsize=1024)
def _has_user_written_title(activity_type: str | None) -> bool:
    return bool(activity_type and _USER_TITLED_TYPE_PATTERN.search(activity_type))
