"""Extracts statements from a request body: JSON, multipart or form-encoded."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from email.parser import BytesFeedParser
from typing import Any
from urllib.parse import parse_qs

import msgspec

from forewarn.common.text import NUL_REPLACEMENT
from forewarn.errors import ForewarnError
from forewarn.integrations.xapi.limits import is_small_text
from forewarn.integrations.xapi.nesting import MAX_DEPTH
from forewarn.integrations.xapi.statement import Statement

MAX_REQUEST_STATEMENTS = 20_000
MAX_JSON_VALUES = 150 * MAX_REQUEST_STATEMENTS  # bounds memory use after decoding; a statement has about 50 values
MULTIPART_CHUNK_BYTES = 8_192
MAX_SKIPPED_BYTES = 10_000  # a longer text may be nested too deeply to decode, although its syntax is valid
MAX_DIGITS = 4_300  # `int` and msgspec reject a longer integer

# Escaped backslashes and surrogate pairs match first, so that their second half is not read as an escape.
_ESCAPE_PATTERN = re.compile(
    r"\\(?:\\|u(?i:d[89ab]..\\ud[c-f]..|(?P<nul>0000)|(?P<lone_surrogate>d[89a-f][0-9a-f]{2})))"
)
_UNSTORABLE_ESCAPE_PATTERN = re.compile(r"\\u(?:0000|[dD][89a-fA-F])")  # a prefilter, which may match too much
_JSON_DECODER = json.JSONDecoder(parse_int=lambda digits: int(digits) if len(digits) <= MAX_DIGITS else float(digits))
_ARRAY_DECODER = msgspec.json.Decoder(list[msgspec.Raw])
_SYNTAX_CHECKER = msgspec.json.Decoder(msgspec.Raw)
_STATEMENT_DECODER = msgspec.json.Decoder(Statement, strict=False)


class InvalidBodyError(ForewarnError):
    pass


@dataclass(frozen=True)
class EncodedDocuments:
    """The items of a JSON array. Iteration decodes them, so it too can raise InvalidBodyError."""

    texts: Sequence[msgspec.Raw | bytes]

    def __len__(self) -> int:
        return len(self.texts)

    def __iter__(self) -> Iterator[Any]:
        return map(_decode_item, map(bytes, self.texts))

    def count_bytes(self) -> int:
        return sum(map(len, self.texts))

    def split_in_half(self) -> tuple[EncodedDocuments, EncodedDocuments]:
        """The halves have `bytes`, which pickle faster than `Raw`."""
        texts, middle = list(map(bytes, self.texts)), len(self) // 2
        return EncodedDocuments(texts[:middle]), EncodedDocuments(texts[middle:])


type Documents = EncodedDocuments | list[Any]


def has_too_many_values(body: bytes) -> bool:
    return len(body) > MAX_JSON_VALUES and sum(map(body.count, (b",", b"[", b"{"))) > MAX_JSON_VALUES


def parse_request_body(body: bytes, content_type: str) -> Documents:
    if content_type.lower().startswith("multipart/"):
        body = _extract_first_part(body, content_type)
    elif body.startswith(b"payload={"):  # ADL's hooks declare a form but do not percent-encode & and +
        body = body.removeprefix(b"payload=")
    elif body.startswith(b"payload="):
        body = parse_qs(body.decode(errors="replace")).get("payload", [""])[0].encode()
    return decode_statements(body)


def decode_statements(body: bytes) -> Documents:
    """Has a `Statement` for each item that is valid and within the limits, and a JSON value for any other.

    Decoding straight into `Statement` takes a third of the time. The result is the same as through `decode_json`.
    """
    with suppress(ValueError, RecursionError):
        if not _UNSTORABLE_ESCAPE_PATTERN.search(body.decode()):
            if body.startswith(b"["):
                return EncodedDocuments(_ARRAY_DECODER.decode(body))
            if b'"statements"' not in body and (statement := _try_decode_statement(body)):
                return [statement]
    return unwrap_statements(decode_json(body))


def count_statements(body: bytes) -> int:
    """Counts and raises as `decode_statements` does, but only checks the syntax of a single object."""
    if len(body) <= MAX_SKIPPED_BYTES and body.startswith(b"{") and b'"statements"' not in body:
        with suppress(ValueError, RecursionError):
            _SYNTAX_CHECKER.decode(body.decode())
            return 1
    return sum(1 for _ in decode_statements(body))


def _decode_item(text: bytes) -> Any:
    return _try_decode_statement(text) or _unwrap_record(decode_json(text))


def _try_decode_statement(text: bytes) -> Statement | None:
    try:
        return _STATEMENT_DECODER.decode(text) if is_small_text(text) else None
    except ValueError:
        return None


def decode_json(body: bytes) -> Any:
    """Accepts NaN, which Python senders emit, so that one such value does not fail the whole batch."""
    try:
        text = body.decode("utf-8-sig")
        if _UNSTORABLE_ESCAPE_PATTERN.search(text):
            text = _ESCAPE_PATTERN.sub(_replace_unstorable_escape, text)
        return _JSON_DECODER.decode(text)
    except RecursionError as error:
        raise InvalidBodyError(f"The JSON is nested more than {MAX_DEPTH} levels deep") from error
    except ValueError as error:
        raise InvalidBodyError(f"This is not JSON in UTF-8 ({error})") from error


def _replace_unstorable_escape(escape: re.Match[str]) -> str:
    """PostgreSQL cannot store NUL, and UTF-8 cannot encode the lone surrogate of a truncated emoji."""
    return NUL_REPLACEMENT if escape["nul"] else "?" if escape["lone_surrogate"] else escape[0]


def unwrap_statements(document: Any) -> list[Any]:
    """ADL's hooks and an LRS's pages wrap a list; Learning Locker wraps each statement in a record."""
    if isinstance(document, dict) and isinstance(document.get("statements"), list):
        document = document["statements"]
    return list(map(_unwrap_record, document if isinstance(document, list) else [document]))


def _unwrap_record(item: Any) -> Any:
    return item.get("statement", item) if isinstance(item, dict) and "actor" not in item else item


def _extract_first_part(body: bytes, content_type: str) -> bytes:
    """The first part holds the statements. Parsing stops at the second, because attachments are not stored."""
    messages: list[Message] = []  # the multipart container, then each part as the parser reaches it

    def create_message() -> Message:
        messages.append(Message())
        return messages[-1]

    parser = BytesFeedParser(create_message)
    try:
        parser.feed(f"Content-Type: {content_type}\r\n\r\n".encode("latin-1", "replace"))
        for offset in range(0, len(body), MULTIPART_CHUNK_BYTES):
            if len(messages) > 2:
                break
            parser.feed(body[offset : offset + MULTIPART_CHUNK_BYTES])
        parser.close()
    except (TypeError, ValueError) as error:  # raised by `email` for a malformed RFC 2231 parameter
        raise InvalidBodyError("The multipart body has a malformed Content-Type header") from error
    if len(messages) < 2 or not isinstance(payload := messages[1].get_payload(decode=True), bytes):
        raise InvalidBodyError("The multipart body has no JSON part delimited by the boundary in Content-Type")
    return payload
