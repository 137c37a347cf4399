"""Demographic groups. An import contract limits this module to the fairness report and to privacy requests."""

import sqlalchemy as sa

from forewarn.db.tables.base import UtcTimestamp, build_foreign_key, define_table

demographic_groups = define_table(
    "demographic_groups",
    build_foreign_key("learner_id", "learners", primary_key=True),
    sa.Column("attribute", sa.Text, primary_key=True),
    sa.Column("value", sa.Text, nullable=False),
    sa.Column("imported_at", UtcTimestamp, nullable=False),
    sqlite_with_rowid=False,
)
