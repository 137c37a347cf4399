"""Adds `imports`, the record of each import, and the tables of the history that an undo replays."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.create_table(
        "imports",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("course_id", sa.Integer()),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("file_name", sa.Text(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("summary", sa.Text(), nullable=False),
        sa.Column("undone_at", sa.BigInteger()),
        sa.Column("undone_by", sa.Text()),
        _build_foreign_key("imports", "course_id", "courses"),
        sa.PrimaryKeyConstraint("id", name="pk_imports"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "import_steps",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("course_id", sa.Integer(), nullable=False),
        sa.Column("import_id", sa.Integer()),
        sa.Column("parameters", sa.JSON(), nullable=False),
        _build_foreign_key("import_steps", "course_id", "courses"),
        _build_foreign_key("import_steps", "import_id", "imports"),
        sa.PrimaryKeyConstraint("id", name="pk_import_steps"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "import_snapshots",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("part", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_import_snapshots"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "import_step_snapshots",
        sa.Column("step_id", sa.Integer(), nullable=False),
        sa.Column("snapshot_id", sa.Integer(), nullable=False),
        _build_foreign_key("import_step_snapshots", "step_id", "import_steps"),
        _build_foreign_key("import_step_snapshots", "snapshot_id", "import_snapshots"),
        sa.PrimaryKeyConstraint("step_id", "snapshot_id", name="pk_import_step_snapshots"),
    )
    op.create_table(
        "import_snapshot_chunks",
        sa.Column("snapshot_id", sa.Integer(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        _build_foreign_key("import_snapshot_chunks", "snapshot_id", "import_snapshots"),
        sa.PrimaryKeyConstraint("snapshot_id", "position", name="pk_import_snapshot_chunks"),
    )
    op.create_table(
        "import_snapshot_learners",
        sa.Column("snapshot_id", sa.Integer(), nullable=False),
        sa.Column("learner_id", sa.Integer(), nullable=False),
        _build_foreign_key("import_snapshot_learners", "snapshot_id", "import_snapshots"),
        sa.PrimaryKeyConstraint("snapshot_id", "learner_id", name="pk_import_snapshot_learners"),
        sqlite_with_rowid=False,
    )
    for table, column in (
        ("imports", "course_id"),
        ("import_steps", "course_id"),
        ("import_steps", "import_id"),
        ("import_step_snapshots", "snapshot_id"),
    ):
        op.create_index(f"ix_{table}_{column}", table, [column])


def _build_foreign_key(table: str, column: str, target: str) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint([column], [f"{target}.id"], name=f"fk_{table}_{column}", ondelete="CASCADE")
