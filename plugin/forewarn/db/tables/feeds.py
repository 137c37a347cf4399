"""Sources that Forewarn pulls from, and sources that send Canvas's Live Events."""

import sqlalchemy as sa

from forewarn.db.tables.base import UtcTimestamp, build_foreign_key, define_table

lrs_feeds = define_table(
    "lrs_feeds",
    build_foreign_key("source_id", "sources", primary_key=True),
    sa.Column("url", sa.Text, nullable=False),
    sa.Column("login", sa.Text, nullable=False),  # encrypted
    sa.Column("since", sa.Date),  # older statements are not fetched
    sa.Column("backfill_from", sa.Date),  # a requested backfill that has not started
    sa.Column("sweeps", sa.JSON, nullable=False),
    sa.Column("due_at", UtcTimestamp, nullable=False),
    sa.Column("caught_up_at", UtcTimestamp),
    sa.Column("problem", sa.Text),
)

canvas_feeds = define_table(
    "canvas_feeds",
    build_foreign_key("source_id", "sources", primary_key=True),
    sa.Column("url", sa.Text, nullable=False),
    sa.Column("token_hash", sa.LargeBinary, nullable=False, unique=True),
    sa.Column("keys_url", sa.Text),  # NULL if unsigned events are accepted
    sa.Column("problem", sa.Text),
)
