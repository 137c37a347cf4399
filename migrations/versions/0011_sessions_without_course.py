"""Allows a session without a course, ties sessions to their platform, and indexes staff by user id."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    with op.batch_alter_table("viewer_sessions") as table:
        table.alter_column("course_id", existing_type=sa.Integer, nullable=True)
        table.add_column(sa.Column("platform_id", sa.Integer))
        table.create_foreign_key(
            "fk_viewer_sessions_platform_id", "platforms", ["platform_id"], ["id"], ondelete="CASCADE"
        )
    op.create_index("ix_colleagues_key", "colleagues", ["key"])
