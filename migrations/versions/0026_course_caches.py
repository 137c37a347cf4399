"""Adds what one night's jobs keep for the next."""

import sqlalchemy as sa
from alembic import op

revision = "0026"
down_revision = "0025"


def upgrade() -> None:
    op.create_table(
        "course_caches",
        sa.Column("course_id", sa.Integer, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("revision", sa.Text, nullable=False),
        sa.Column("parquet", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("course_id", "kind", name="pk_course_caches"),
        sa.ForeignKeyConstraint(["course_id"], ["courses.id"], "fk_course_caches_course_id", ondelete="CASCADE"),
    )
    if op.get_bind().dialect.name == "postgresql":  # Parquet is compressed already
        op.execute("ALTER TABLE course_caches ALTER COLUMN parquet SET STORAGE EXTERNAL")
