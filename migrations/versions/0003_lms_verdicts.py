"""Adds the LMS's verdict on each learner's work to `scores`."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("scores", sa.Column("is_assigned", sa.Boolean))
    op.add_column("scores", sa.Column("lms_status", sa.Text))
    op.add_column("scores", sa.Column("by_team", sa.Boolean))
    op.add_column("scores", sa.Column("learner_weight", sa.Double))
