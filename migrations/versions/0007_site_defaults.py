"""Stores the site's defaults for course settings, and when each day's training began."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "course_defaults",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("value", sa.JSON, nullable=False),
    )
    op.add_column("trained_days", sa.Column("began_at", sa.BigInteger))
    op.add_column("trained_days", sa.Column("has_failed", sa.Boolean))
