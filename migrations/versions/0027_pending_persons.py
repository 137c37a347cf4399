"""Lets a large import regroup persons after its commit."""

import sqlalchemy as sa
from alembic import op

revision = "0027"
down_revision = "0026"


def upgrade() -> None:
    op.create_table(
        "pending_person_refreshes",
        sa.Column("course_id", sa.Integer, nullable=False, autoincrement=False),
        sa.PrimaryKeyConstraint("course_id", name="pk_pending_person_refreshes"),
        sa.ForeignKeyConstraint(
            ["course_id"], ["courses.id"], "fk_pending_person_refreshes_course_id", ondelete="CASCADE"
        ),
    )
