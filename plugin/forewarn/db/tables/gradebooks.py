"""Connections to an LMS, the schedule and result of each course's pull, and uploads awaiting confirmation."""

import sqlalchemy as sa

from forewarn.db.tables.base import UtcTimestamp, build_foreign_key, define_table

# One token serves every course of its site that it may read.
gradebook_sites = define_table(
    "gradebook_sites",
    sa.Column("site", sa.Text, primary_key=True),
    sa.Column("sealed_token", sa.Text, nullable=False),
    sa.Column("kind", sa.Text),
    sa.Column("selection", sa.JSON(none_as_null=True)),  # the categories, accounts and terms that discovery lists
    sa.Column("discovery_due_at", UtcTimestamp),
    sa.Column("discovered_at", UtcTimestamp),
    sa.Column("discovery_error", sa.Text),
)

gradebook_pulls = define_table(
    "gradebook_pulls",
    build_foreign_key("course_id", "courses", primary_key=True),
    sa.Column("due_at", UtcTimestamp, nullable=False),
    sa.Column("pulled_at", UtcTimestamp),
    sa.Column("summary", sa.Text),
    sa.Column("error", sa.Text),
    sa.Column("warning", sa.Text),  # what the last successful pull could not read, and the fix
)

# The people on a roster whom the last pull reported as "staff" or "inactive", so that a later pull can reverse it.
lms_enrolments = define_table(
    "lms_enrolments",
    build_foreign_key("course_id", "courses", primary_key=True),
    build_foreign_key("learner_id", "learners", primary_key=True),
    sa.Column("status", sa.Text, nullable=False),
)

waiting_uploads = define_table(
    "waiting_uploads",
    sa.Column("token", sa.Text, primary_key=True),
    sa.Column("course_id", sa.ForeignKey("courses.id", ondelete="CASCADE")),  # null for a whole site's log
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("content", sa.LargeBinary, nullable=False),
    sa.Column("expires_at", UtcTimestamp, nullable=False),
)
