"""Reprocesses stored statements after a change to the mappings or to a source's allowed sites."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from itertools import groupby

from forewarn.db.database import Connection, Database
from forewarn.db.statements import raw_statements, writer
from forewarn.db.statements.sources import Source, list_sources
from forewarn.integrations.xapi.redaction import decompress_document
from forewarn.integrations.xapi.statement import REDACTED_PLACEHOLDER
from forewarn.services.statements.ingest import StatementIngester
from forewarn.settings import Settings

PageLoader = Callable[[Connection, int], list[raw_statements.RawStatement]]
Page = list[tuple[raw_statements.RawStatement, Source, writer.NewStatement]]


def reprocess_statements(settings: Settings, database: Database) -> int:
    """Returns the number reprocessed. A statement that would now be set aside retains its mapped columns."""
    ingester, total_count = StatementIngester(settings, database), 0
    for page in _reprocess_pages(ingester, database, raw_statements.list_stored_after):
        ingester.writer.update_mapped_columns({row.id: statement for row, _, statement in page})
        total_count += len(page)
    database.run_write(raw_statements.invalidate_derived_data)
    return total_count


def retry_set_aside(settings: Settings, database: Database) -> int:
    """Stores the set-aside statements that are now valid, and returns their number."""
    ingester, total_count = StatementIngester(settings, database), 0
    for page in _reprocess_pages(ingester, database, raw_statements.list_set_aside_after):
        for source, group in groupby(page, key=lambda entry: entry[1]):
            statements = [statement for _, _, statement in group]
            new_count, _ = ingester.writer.save(source, statements, [], datetime.now(UTC))
            total_count += new_count
        database.run_write(raw_statements.delete_set_aside, [row.id for row, _, _ in page])
    return total_count


def _reprocess_pages(ingester: StatementIngester, database: Database, load_page: PageLoader) -> Iterator[Page]:
    last_id = 0
    while True:
        with database.begin_read() as connection:
            rows, sources = load_page(connection, last_id), {source.id: source for source in list_sources(connection)}
        if not rows:
            return
        page: Page = []
        for row in rows:
            source = sources[row.source_id]
            prepared = ingester.preparer.prepare(source, decompress_document(row.original), row.received_at)
            if not isinstance(prepared, writer.NewStatement):
                continue
            if REDACTED_PLACEHOLDER not in (prepared.place.item, *(prepared.identity or ())):
                prepared.fingerprint = writer.UNKNOWN_FINGERPRINT
                page.append((row, source, prepared))
        yield page
        last_id = rows[-1].id
