"""Adds `activity_pulls`: when each course's activity was last read from its LMS, and the result."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.create_table(
        "activity_pulls",
        sa.Column("course_id", sa.Integer(), nullable=False),
        sa.Column("retry_at", sa.BigInteger()),
        sa.Column("polled_at", sa.BigInteger()),
        sa.Column("pulled_at", sa.BigInteger()),
        sa.Column("error", sa.Text()),
        sa.Column("warning", sa.Text()),
        sa.ForeignKeyConstraint(["course_id"], ["courses.id"], name="fk_activity_pulls_course_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("course_id", name="pk_activity_pulls"),
    )
