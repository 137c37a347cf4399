"""Validates, redacts and maps statements. It does not use the database, so it can run in a worker process."""

from collections.abc import Iterable
from datetime import datetime
from itertools import batched, filterfalse
from typing import Any, NamedTuple

import msgspec

from forewarn.common.statement_kind import StatementKind
from forewarn.db.privacy.tombstones import Identity, TombstoneSet
from forewarn.db.statements.lookups import ActivityContext
from forewarn.db.statements.sources import Source
from forewarn.db.statements.writer import NewStatement, PreparedStatement, RejectedStatement
from forewarn.db.tables.base import to_epoch_microseconds
from forewarn.integrations.xapi import limits, mappings, mentions, redaction
from forewarn.integrations.xapi import statement as xapi
from forewarn.integrations.xapi.profiles.base import MappedStatement
from forewarn.integrations.xapi.statement import InvalidStatementError, Statement

VALID_YEAR_RANGE = range(1990, 2100)  # a device with an unset clock reports 1970 or 2149
MAX_ACTIVITY_ID_LENGTH = 500  # a course cannot list a longer activity id
CHUNK_SIZE = 100  # so that the decoded statements stay in the CPU's cache


class PreparedBatch(NamedTuple):
    ids: list[str]  # one per document, in order
    accepted: list[NewStatement]
    rejected: list[RejectedStatement]
    received_at: datetime


class _Draft(msgspec.Struct, gc=False):
    """A valid statement, with the values that are computed before its free text is redacted."""

    statement: Statement
    identity: Identity | None
    time: datetime | None
    digest: bytes
    uuid: bytes
    voided_uuid: bytes | None


type _Mapping = tuple[MappedStatement, ActivityContext]


class StatementPreparer:
    def __init__(self, mapping_rules: mappings.Mappings) -> None:
        self._mappings = mapping_rules

    def prepare_batch(self, source: Source, documents: Iterable[Any], received_at: datetime) -> PreparedBatch:
        """References only one chunk of an iterator of `documents` at a time."""
        ids, accepted, rejected = [], [], []
        for chunk in batched(documents, CHUNK_SIZE):
            sent_ids = list(map(_get_sent_id, chunk))
            for sent_id, prepared in zip(sent_ids, self._prepare_chunk(source, chunk, received_at), strict=True):
                if isinstance(prepared, RejectedStatement):
                    rejected.append(prepared)
                    uuid = prepared.digest[:16]
                else:
                    accepted.append(prepared)
                    uuid = prepared.uuid
                ids.append(sent_id if sent_id and isinstance(sent_id, str) else xapi.format_uuid(uuid))
        return PreparedBatch(ids, accepted, rejected, received_at)

    def prepare(self, source: Source, document: Any, received_at: datetime) -> PreparedStatement:
        return self._prepare_chunk(source, [document], received_at)[0]

    def _prepare_chunk(self, source: Source, documents: Iterable[Any], now: datetime) -> list[PreparedStatement]:
        """Each step has a loop of its own, which is a quarter faster: its code and tables stay in the CPU's caches."""
        validated = [_validate_document(document, now) for document in documents]
        drafts = [draft for draft in validated if isinstance(draft, _Draft)]
        for draft in drafts:
            redaction.redact_free_text(draft.statement)  # before mapping, so that reprocessing gives the same result
        results = [self._map_statement(source, draft.statement) for draft in drafts]
        encoded = [_encode_draft(draft, result, now) for draft, result in zip(drafts, results, strict=True)]
        for statement in encoded:
            if isinstance(statement, NewStatement):
                statement.original = redaction.compress_json(statement.original)
        remaining = iter(encoded)
        return [next(remaining) if isinstance(entry, _Draft) else entry for entry in validated]

    def _map_statement(self, source: Source, statement: Statement) -> _Mapping | str:
        """Returns the reason if the statement must be set aside."""
        try:
            mapped = self._mappings.map_statement(statement)
            return mapped, _build_activity_context(source, mapped)
        except InvalidStatementError as error:
            return str(error)


def _validate_document(document: Any, received_at: datetime) -> _Draft | RejectedStatement:
    try:
        if not isinstance(document, Statement):  # `decode_statements` has checked the limits of a `Statement`
            limits.check_document_limits(document)
            document = xapi.parse_statement(document)
        return _build_draft(document, received_at)
    except limits.OversizedStatementError as error:
        return reject_malformed_document(limits.summarize_document(document), str(error))
    except InvalidStatementError as error:
        return reject_malformed_document(document, str(error))


def _build_draft(statement: Statement, received_at: datetime) -> _Draft:
    xapi.validate_object(statement.object)
    limits.check_context_activity_count(statement)
    identity, time = xapi.parse_actor_identity(statement.actor), xapi.parse_statement_time(statement)
    # Without an id or a timestamp, only the date of receipt distinguishes a repeated action from a resend.
    time_key = to_epoch_microseconds(time) // 1000 if time else None if statement.id else received_at.date()
    digest = xapi.compute_content_hash(xapi.get_fingerprint_fields(statement, identity, time_key))
    uuid = xapi.parse_uuid(statement.id, "The id") if statement.id else digest
    is_voiding = statement.verb.id == xapi.VOIDED_VERB
    voided_uuid = xapi.parse_uuid(statement.object.id, "The id to void") if is_voiding else None
    return _Draft(statement, identity, time, digest, uuid, voided_uuid)


def _encode_draft(draft: _Draft, mapping: _Mapping | str, received_at: datetime) -> PreparedStatement:
    """The `original` of a `NewStatement` is not yet compressed."""
    if isinstance(mapping, str):
        draft.statement.id = xapi.format_uuid(draft.uuid)  # a retry cannot derive it from the redacted statement
    try:
        text = redaction.encode_statement(draft.statement)
    except InvalidStatementError as error:
        return reject_malformed_document(draft.statement, str(error))
    people = _list_mentions(text, draft.identity)
    if isinstance(mapping, str):
        compressed = redaction.compress_json(text)
        return RejectedStatement(draft.uuid + draft.digest, mapping, compressed, draft.identity, people)
    mapped, activity_context = mapping
    time = draft.time or received_at
    is_time_valid = time.year in VALID_YEAR_RANGE
    score, score_max = mapped.score or (None, None)
    return NewStatement(
        uuid=draft.uuid,
        fingerprint=int.from_bytes(draft.digest[:8], signed=True),
        time=to_epoch_microseconds(time if is_time_valid else received_at),
        identity=draft.identity,
        place=activity_context,
        meaning=mapped.meaning if is_time_valid else StatementKind.NOTHING,
        action=mapped.action,
        page=mapped.page,
        attempt=mapped.attempt,
        detail=mapped.detail,
        score=score,
        score_max=score_max,
        voided_uuid=draft.voided_uuid,
        original=text,
        mentions=people,
    )


def _get_sent_id(document: Any) -> Any:
    return document.id if isinstance(document, Statement) else isinstance(document, dict) and document.get("id")


def reject_malformed_document(document: Any, reason: str) -> RejectedStatement:
    compressed = redaction.compress_redacted_document(document)
    stored_document = redaction.decompress_document(compressed)
    identity, digest = mentions.find_subject_identity(stored_document), xapi.compute_content_hash([reason, compressed])
    return RejectedStatement(digest, reason, compressed, identity, mentions.list_mentions(stored_document, identity))


def _list_mentions(text: bytes, actor: Identity | None) -> tuple[Identity, ...]:
    return mentions.list_mentions(msgspec.json.decode(text), actor) if mentions.can_mention_others(text) else ()


def redact_erased_people(statement: PreparedStatement, tombstones: TombstoneSet) -> None:
    def is_erased(url: str | None) -> bool:
        return tombstones.has_account(mentions.extract_identity(url))

    document = mentions.redact_mentions(redaction.decompress_document(statement.original), tombstones.has_account)
    statement.original = redaction.compress_document(document)
    statement.mentions = mentions.list_mentions(document, statement.identity)
    if isinstance(statement, NewStatement):
        place = statement.place._replace(activities=tuple(filterfalse(is_erased, statement.place.activities)))
        statement.place = place._replace(item=None, title=None) if is_erased(place.item) else place


def _build_activity_context(source: Source, mapped: MappedStatement) -> ActivityContext:
    activities = tuple([activity for activity in mapped.activities if len(activity) <= MAX_ACTIVITY_ID_LENGTH])
    if source.sites:
        activities = tuple([activity for activity in activities if source.is_activity_allowed(activity)])
        if mapped.activities and not activities and mapped.meaning != StatementKind.NOTHING:
            raise InvalidStatementError("It names no activity of the sites that its source is limited to")
    return ActivityContext((mapped.item and mapped.item.strip()) or None, mapped.title, mapped.kind, activities)
