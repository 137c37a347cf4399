"""Scoring runs, with their predictions, chart data and failures."""

import sqlalchemy as sa

from forewarn.db.tables.base import UtcTimestamp, build_foreign_key, build_id_column, define_table

runs = define_table(
    "runs",
    build_id_column(),
    build_foreign_key("course_id", "courses"),
    sa.Column("day", sa.Date, nullable=False),
    sa.Column("began_at", UtcTimestamp, nullable=False),
    sa.Column("finished_at", UtcTimestamp, nullable=False),
    sa.Column("performance_model_id", sa.ForeignKey("models.id")),
    sa.Column("engagement_model_id", sa.ForeignKey("models.id")),
    sa.Column("performance_basis", sa.Text, nullable=False),
    sa.Column("engagement_basis", sa.Text, nullable=False),
    sa.Column("warning", sa.JSON(none_as_null=True)),
    sa.Column("data_until", UtcTimestamp),
    sa.Column("input_names", sa.JSON, nullable=False),
    sa.UniqueConstraint("course_id", "day"),
    sqlite_autoincrement=True,
)

predictions = define_table(
    "predictions",
    build_foreign_key("run_id", "runs", primary_key=True),
    build_foreign_key("learner_id", "learners", primary_key=True),
    sa.Column("performance_risk", sa.Double, nullable=False),
    sa.Column("engagement_risk", sa.Double, nullable=False),
    sa.Column("engagement_score", sa.Double, nullable=False),
    sa.Column("performance_level", sa.Text, nullable=False),
    sa.Column("engagement_level", sa.Text, nullable=False),
    sa.Column("level", sa.Text, nullable=False),
    sa.Column("need", sa.Double, nullable=False),
    sa.Column("reasons", sa.JSON, nullable=False),
    sa.Column("inputs", sa.LargeBinary, nullable=False),  # little-endian 32-bit floats; NaN is missing
    sqlite_with_rowid=False,
)

# Has literal values, because a database uses a partial index only for a query that repeats its condition.
IS_FLAGGED = predictions.c.level.in_([sa.literal_column("'high'"), sa.literal_column("'medium'")])
sa.Index(
    "ix_predictions_flagged",
    *predictions.c["learner_id", "run_id", "level"],
    sqlite_where=IS_FLAGGED,
    postgresql_where=IS_FLAGGED,
)

# The panel's chart data, precomputed in a course's latest run so that no page reads events.
class_evidence = define_table(
    "class_evidence",
    build_foreign_key("course_id", "courses", primary_key=True),
    sa.Column("body", sa.LargeBinary, nullable=False),
)

learner_evidence = define_table(
    "learner_evidence",
    build_foreign_key("course_id", "courses", primary_key=True),
    build_foreign_key("learner_id", "learners", primary_key=True),
    sa.Column("body", sa.LargeBinary, nullable=False),
)

# A course's latest scoring attempt, if it failed.
failures = define_table(
    "failures",
    build_foreign_key("course_id", "courses", primary_key=True),
    sa.Column("failed_at", UtcTimestamp, nullable=False),
    sa.Column("message", sa.Text, nullable=False),
)
