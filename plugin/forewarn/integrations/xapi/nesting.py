"""The limit on the nesting depth of a statement. Neither function recurses, so any depth is safe to pass."""

import re
from typing import Any

from forewarn.integrations.xapi.statement import REDACTED_PLACEHOLDER

MAX_DEPTH = 100  # objects and arrays, counting the statement itself; real statements reach about 10

_STRING_OR_BRACKET_PATTERN = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"|[\[\]{}]')


def exceeds_max_depth(document: Any) -> bool:
    containers = [document] if type(document) in (dict, list) else []
    for _ in range(MAX_DEPTH):
        containers = [
            child
            for parent in containers
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
        if not containers:
            return False
    return True


def truncate_to_max_depth(text: bytes) -> bytes:
    """Replaces each container below `MAX_DEPTH` in valid JSON `text` with `REDACTED_PLACEHOLDER`.

    Version 0.1.0 stored statements of any depth, which can overflow the stack of a JSON decoder.
    """
    if text.count(b"[") + text.count(b"{") <= MAX_DEPTH:
        return text
    segments, segment_start, depth = [], 0, 0
    for token in _STRING_OR_BRACKET_PATTERN.finditer(text):
        if token[0] in (b"[", b"{"):
            depth += 1
            if depth == MAX_DEPTH + 1:
                segments.append(text[segment_start : token.start()])
        elif token[0] in (b"]", b"}"):
            depth -= 1
            if depth == MAX_DEPTH:
                segment_start = token.end()
    return f'"{REDACTED_PLACEHOLDER}"'.encode().join([*segments, text[segment_start:]])
