"""Referrals from a course's staff to a student's advisor."""

import sqlalchemy as sa

from forewarn.db.tables.base import UtcTimestamp, build_foreign_key, build_id_column, define_table

_IS_OPEN = sa.text("closed_at IS NULL")

# An open referral belongs to the student's current advisors, so a caseload change cannot orphan it.
referrals = define_table(
    "referrals",
    build_id_column(),
    build_foreign_key("course_id", "courses"),
    build_foreign_key("learner_id", "learners"),
    sa.Column("at", UtcTimestamp, nullable=False),
    sa.Column("author", sa.Text, nullable=False),
    sa.Column("author_name", sa.Text, nullable=False),
    sa.Column("note", sa.Text, nullable=False),
    sa.Column("routed_to", sa.JSON, nullable=False),  # advisor id -> whether mail was queued, as of the last routing
    sa.Column("taken_up_at", UtcTimestamp),
    sa.Column("taken_up_by", sa.Integer),  # an advisor id; no foreign key, because the history outlives the advisor
    sa.Column("advisor_name", sa.Text),  # of the advisor who acted last
    sa.Column("closed_at", UtcTimestamp),
    sa.Column("reply", sa.Text, nullable=False, default=""),
    sa.Index(None, "learner_id"),
    sa.Index(
        "ix_referrals_open", "course_id", "learner_id", unique=True, sqlite_where=_IS_OPEN, postgresql_where=_IS_OPEN
    ),
    sqlite_autoincrement=True,
)
