"""The background job that takes index work out of the ingestion path."""

from forewarn.db.database import Database
from forewarn.db.statements.keys import merge_recent_keys
from forewarn.services.statements.mention_index import backfill_mentions
from forewarn.settings import Settings


def maintain_statement_indexes(settings: Settings, database: Database) -> None:
    merge_recent_keys(database)
    backfill_mentions(database)
