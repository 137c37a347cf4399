"""Adds a score's `total_adjustment`."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("scores", sa.Column("total_adjustment", sa.Double))
