"""Stores when a source was revoked, and which staff an admin has confirmed as instructors."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("sources", sa.Column("revoked_at", sa.BigInteger))
    op.add_column("colleagues", sa.Column("is_confirmed_instructor", sa.Boolean))
