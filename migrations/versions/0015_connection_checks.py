"""Stores the latest test of each connection's token."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.create_table(
        "connection_checks",
        sa.Column("site", sa.Text, sa.ForeignKey("gradebook_sites.site", ondelete="CASCADE"), primary_key=True),
        sa.Column("token_hash", sa.Text, nullable=False),
        sa.Column("checked_at", sa.BigInteger, nullable=False),
        sa.Column("result", sa.JSON, nullable=False),
    )
