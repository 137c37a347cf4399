"""The latest test of each connection's token."""

import sqlalchemy as sa

from forewarn.db.tables.base import UtcTimestamp, define_table

connection_checks = define_table(
    "connection_checks",
    sa.Column("site", sa.Text, sa.ForeignKey("gradebook_sites.site", ondelete="CASCADE"), primary_key=True),
    sa.Column("token_hash", sa.Text, nullable=False),  # of the encrypted token, so that a new token voids the result
    sa.Column("checked_at", UtcTimestamp, nullable=False),
    sa.Column("result", sa.JSON, nullable=False),
)
