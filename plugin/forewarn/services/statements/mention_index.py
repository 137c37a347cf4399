"""Indexes the people whom stored statements mention. New statements are indexed as they are written."""

import time
from collections.abc import Mapping

import msgspec

from forewarn.db.database import WRITE_PAUSE_SECONDS, Connection, Database
from forewarn.db.privacy.tombstones import Identity
from forewarn.db.statements import subject_index
from forewarn.integrations.xapi import mentions, nesting, redaction

BACKFILL_PAGE_SIZE = 2_000


def backfill_mentions(database: Database) -> None:
    """Indexes statements that are older than the index. Saves its progress, and is safe to run concurrently."""
    while cursors := database.run_read(subject_index.load_backfill_cursors):
        table_name, cursor = min(cursors.items())
        rows = database.run_read(subject_index.list_unindexed_rows, table_name, cursor, BACKFILL_PAGE_SIZE)
        page = {row.id: _find_people(table_name, redaction.decompress_json(row.original)) for row in rows}
        database.run_write(subject_index.save_backfill_page, table_name, cursor, page)
        time.sleep(WRITE_PAUSE_SECONDS)


def reindex_mentions(connection: Connection, table_name: str, originals: Mapping[int, bytes | None]) -> None:
    """Call first in the transaction that erases or redacts rows. `originals` has each one's new value, or None."""
    people = {
        row_id: _find_people(table_name, redaction.decompress_json(original)) if original else set()
        for row_id, original in originals.items()
    }
    subject_index.replace_mentions(connection, table_name, people)


def _find_people(table_name: str, text: bytes) -> set[Identity]:
    if table_name == "statements" and not mentions.can_mention_others(text):
        return set()
    truncated_text = nesting.truncate_to_max_depth(text)
    document = msgspec.json.decode(truncated_text)
    subject = mentions.find_subject_identity(document)
    people = set(mentions.list_mentions(document, subject))
    if subject and table_name == "set_aside":  # which has no column for the actor
        people.add(subject)
    return people if truncated_text == text else people | {subject_index.ANY_PERSON}
