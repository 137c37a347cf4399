"""The change tracker. Its watermark is a row of `statement_cursors`."""

import sqlalchemy as sa

from forewarn.db.tables.base import UtcTimestamp, build_foreign_key, define_table

# The inverse of each course's `activities` setting, so that a statement finds its courses by index.
course_activities = define_table(
    "course_activities",
    sa.Column("activity", sa.Text, primary_key=True),
    build_foreign_key("course_id", "courses", primary_key=True),
    sa.Index(None, "course_id"),
)

course_changes = define_table(
    "course_changes",
    build_foreign_key("course_id", "courses", primary_key=True),
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("day", sa.Date, primary_key=True),  # in the course's time zone
    sa.Column("revision", sa.BigInteger, nullable=False),  # incremented by each change
    sa.Column("changed_at", UtcTimestamp, nullable=False),
    # The time of the first change that each consumer has yet to process, or NULL.
    sa.Column("facts_pending_since", UtcTimestamp, index=True),
    sa.Column("rescoring_pending_since", UtcTimestamp, index=True),
)

# How often late data has rescored a course on `day`, for the backoff.
late_rescorings = define_table(
    "late_rescorings",
    build_foreign_key("course_id", "courses", primary_key=True),
    sa.Column("day", sa.Date, nullable=False),
    sa.Column("request_count", sa.Integer, nullable=False),
    sa.Column("requested_at", UtcTimestamp, nullable=False),
)
