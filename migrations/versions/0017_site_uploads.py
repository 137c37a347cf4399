"""Lets an upload wait for confirmation without a course, as the log of a whole site does."""

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    with op.batch_alter_table("waiting_uploads") as table:
        table.alter_column("course_id", existing_type=sa.Integer, nullable=True)
