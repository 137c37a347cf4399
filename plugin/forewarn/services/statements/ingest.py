"""Stores statements from every path: the endpoint, files, an LRS and Canvas."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from forewarn.db.database import Database
from forewarn.db.statements.sources import Source
from forewarn.db.statements.writer import StatementWriter
from forewarn.integrations.xapi.mappings import load_mappings
from forewarn.services.statements.parallel_preparation import ParallelPreparer
from forewarn.services.statements.preparation import (
    PreparedBatch,
    StatementPreparer,
    redact_erased_people,
    reject_malformed_document,
)
from forewarn.settings import Settings


@dataclass(frozen=True)
class IngestResult:
    ids: list[str]  # one per document, in order, including duplicates and rejected documents
    new_count: int
    set_aside_count: int


class StatementIngester:
    def __init__(self, settings: Settings, database: Database, *, parallel: bool = False) -> None:
        self.preparer = (ParallelPreparer if parallel else StatementPreparer)(load_mappings(settings.mappings))
        self.writer = StatementWriter(database, redact_erased_people)

    def ingest(self, source: Source, documents: Iterable[Any]) -> IngestResult:
        """Reads all `documents`, then stores the valid ones and sets aside the others. Commits before it returns."""
        return self.save(source, self.preparer.prepare_batch(source, documents, datetime.now(UTC)))

    def save(self, source: Source, batch: PreparedBatch) -> IngestResult:
        return IngestResult(batch.ids, *self.writer.save(source, batch.accepted, batch.rejected, batch.received_at))

    def set_aside(self, source: Source, documents: Sequence[tuple[Any, str]]) -> None:
        """Stores (document, reason) pairs for documents that could not be converted to statements."""
        rejected = [reject_malformed_document(document, reason) for document, reason in documents]
        self.writer.save(source, [], rejected, datetime.now(UTC))
