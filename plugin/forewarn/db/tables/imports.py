"""The record of each import, and the history from which an undo rebuilds a course's datasets."""

import sqlalchemy as sa

from forewarn.db.tables.base import UtcTimestamp, build_foreign_key, build_id_column, define_table

# Has counts, but no data of any student.
imports = define_table(
    "imports",
    build_id_column(),
    sa.Column("course_id", sa.ForeignKey("courses.id", ondelete="CASCADE"), index=True),  # null: several courses
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("file_name", sa.Text, nullable=False),
    sa.Column("actor", sa.Text, nullable=False),
    sa.Column("created_at", UtcTimestamp, nullable=False),
    sa.Column("summary", sa.Text, nullable=False),
    sa.Column("undone_at", UtcTimestamp),
    sa.Column("undone_by", sa.Text),
    sqlite_autoincrement=True,
)

# Merging a course's steps in id order gives its active batches. `import_id` is null for data that no import supplied.
import_steps = define_table(
    "import_steps",
    build_id_column(),
    build_foreign_key("course_id", "courses"),
    sa.Column("import_id", sa.ForeignKey("imports.id", ondelete="CASCADE"), index=True),
    sa.Column("parameters", sa.JSON, nullable=False),
    sa.Index(None, "course_id"),
    sqlite_autoincrement=True,
)

# An immutable copy of one dataset, which steps with equal rows share. Only an erasure rewrites it.
import_snapshots = define_table(
    "import_snapshots",
    build_id_column(),
    sa.Column("part", sa.Text, nullable=False),
    sa.Column("digest", sa.Text, nullable=False),
    sa.Column("created_at", UtcTimestamp, nullable=False),
    sqlite_autoincrement=True,
)

import_step_snapshots = define_table(
    "import_step_snapshots",
    build_foreign_key("step_id", "import_steps", primary_key=True),
    build_foreign_key("snapshot_id", "import_snapshots", primary_key=True),
    sa.Index(None, "snapshot_id"),
)

# Parquet, because a second copy as table rows would double the database. It has learner ids, never keys.
import_snapshot_chunks = define_table(
    "import_snapshot_chunks",
    build_foreign_key("snapshot_id", "import_snapshots", primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("body", sa.LargeBinary, nullable=False),
)

# The learners in each snapshot, so that an erasure or an export reads only the snapshots that have the student.
import_snapshot_learners = define_table(
    "import_snapshot_learners",
    build_foreign_key("snapshot_id", "import_snapshots", primary_key=True),
    sa.Column("learner_id", sa.Integer, primary_key=True),
    sqlite_with_rowid=False,
)
