"""Study results, and the findings shown in the panel."""

import sqlalchemy as sa

from forewarn.db.tables.base import UtcTimestamp, build_foreign_key, build_id_column, define_table

studies = define_table(
    "studies",
    build_id_column(),
    build_foreign_key("course_id", "courses"),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("subject", sa.Text, nullable=False),  # an assessment's or an item's key, or empty
    sa.Column("state", sa.Text, nullable=False),  # scheduled, queued, running, done, no_data or failed
    sa.Column("changed_at", UtcTimestamp, nullable=False),
    sa.Column("percent", sa.Integer, nullable=False),
    sa.Column("message", sa.Text, nullable=False),  # why there is no report, in English
    sa.Column("result", sa.JSON(none_as_null=True)),  # contains no student identifiers
    sa.Column("inputs", sa.JSON(none_as_null=True)),  # a fingerprint of the data and the settings
    sa.Column("is_outdated", sa.Boolean),
    sa.UniqueConstraint("course_id", "name", "subject"),
)

class_findings = define_table(
    "class_findings",
    build_foreign_key("course_id", "courses", primary_key=True),
    sa.Column("made_at", UtcTimestamp, nullable=False),
    sa.Column("body", sa.JSON, nullable=False),
    sa.Column("task_models", sa.JSON, nullable=False),
)

learner_findings = define_table(
    "learner_findings",
    build_foreign_key("course_id", "courses", primary_key=True),
    build_foreign_key("learner_id", "learners", primary_key=True),
    sa.Column("body", sa.JSON, nullable=False),
)
