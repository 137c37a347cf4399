"""Scans stored statements for the data of a set of data subjects."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec

from forewarn.db.privacy import tombstones
from forewarn.db.privacy.statement_copies import StatementCopy
from forewarn.integrations.xapi import mentions, nesting, redaction


@dataclass
class StatementScanResult:
    subject_statements: list[StatementCopy] = field(default_factory=list)  # statements about a subject
    redacted: dict[int, Any] = field(default_factory=dict)  # by row id: other statements, with mentions removed
    # By row id: statements cut at MAX_DEPTH, because deeper values are not scanned and may mention a subject.
    truncated: dict[int, Any] = field(default_factory=dict)


def scan_statements(
    copies: Sequence[StatementCopy], hashes: tombstones.TombstoneSet, identity_ids: Collection[int]
) -> StatementScanResult:
    result = StatementScanResult()
    for copy in copies:
        if copy.identity_id in identity_ids:
            result.subject_statements.append(copy)
            continue
        text = redaction.decompress_json(copy.original)
        if copy.identity_id and not mentions.can_mention_others(text):
            continue
        truncated_text = nesting.truncate_to_max_depth(text)
        document = msgspec.json.decode(truncated_text)
        if hashes.has_account(mentions.find_subject_identity(document)):
            result.subject_statements.append(copy)
        elif (redacted := mentions.redact_mentions(document, hashes.has_account)) != document:
            result.redacted[copy.id] = redacted
        elif truncated_text != text:
            result.truncated[copy.id] = document
    return result
