"""Stores which earlier course each course continues."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.create_table(
        "course_lineages",
        sa.Column("course_id", sa.Integer, nullable=False),
        sa.Column("copied_from", sa.JSON),
        sa.Column("previous_id", sa.Integer),
        sa.Column("is_guess", sa.Boolean, nullable=False),
        sa.Column("is_undone", sa.Boolean, nullable=False),
        sa.Column("choices", sa.JSON, nullable=False),
        sa.Column("checked_at", sa.BigInteger),
        sa.PrimaryKeyConstraint("course_id", name="pk_course_lineages"),
        sa.ForeignKeyConstraint(["course_id"], ["courses.id"], "fk_course_lineages_course_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["previous_id"], ["courses.id"], "fk_course_lineages_previous_id", ondelete="SET NULL"),
    )
