"""Replaces the erasure's scan cursors, since statements are now redacted before they are stored."""

import sqlalchemy as sa
from alembic import op

revision = "0023"
down_revision = "0022"


def upgrade() -> None:
    op.add_column(
        "erasure_state", sa.Column("has_stale_mentions", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.execute("UPDATE erasure_state SET has_stale_mentions = EXISTS (SELECT 1 FROM erased_names)")
    op.drop_column("erasure_state", "statements")
    op.drop_column("erasure_state", "set_aside")
