"""Trained models, site defaults, track records, and the cached training rows of finished courses."""

import sqlalchemy as sa

from forewarn.db.tables.base import UtcTimestamp, build_foreign_key, build_id_column, define_table

models = define_table(
    "models",
    build_id_column(),
    sa.Column("risk", sa.Text, nullable=False),
    sa.Column("day", sa.Date, nullable=False),  # trained only on data from before this day
    sa.Column("created_at", UtcTimestamp, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("why", sa.Text, nullable=False),
    sa.Column("summary", sa.JSON, nullable=False),
    sa.Column("digest", sa.Text, nullable=False),  # hash of the training inputs
    sa.Column("body", sa.Text),  # NULL unless the model was promoted
)

# One row for each paused activity: "training" or "predictions".
pauses = define_table("pauses", sa.Column("what", sa.Text, primary_key=True))

# The latest training run for each day. Rows from release 0.1.0 have only `day`.
trained_days = define_table(
    "trained_days",
    sa.Column("day", sa.Date, primary_key=True),
    sa.Column("began_at", UtcTimestamp),
    sa.Column("has_failed", sa.Boolean),
)

# The site's value for each `Course` field that a course may leave unset.
course_defaults = define_table(
    "course_defaults", sa.Column("name", sa.Text, primary_key=True), sa.Column("value", sa.JSON, nullable=False)
)

track_records = define_table(
    "track_records",
    build_foreign_key("course_id", "courses", primary_key=True),
    sa.Column("body", sa.JSON(none_as_null=True)),
    sa.Column("error", sa.Text),
)

training_rows = define_table(
    "training_rows",
    build_foreign_key("course_id", "courses", primary_key=True),
    sa.Column("revision", sa.Text, nullable=False),
    sa.Column("parquet", sa.LargeBinary, nullable=False),
)

# Derived data that the next night reuses. Deleting a row is always safe.
course_caches = define_table(
    "course_caches",
    build_foreign_key("course_id", "courses", primary_key=True),
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("revision", sa.Text, nullable=False),  # identifies the inputs, in a format that depends on `kind`
    sa.Column("parquet", sa.LargeBinary, nullable=False),
)
