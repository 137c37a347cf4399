"""API tokens, and the log of level changes that the API serves."""

import sqlalchemy as sa

from forewarn.db.tables.base import UtcTimestamp, build_foreign_key, build_id_column, define_table

api_tokens = define_table(
    "api_tokens",
    build_id_column(),
    sa.Column("name", sa.Text, nullable=False, unique=True),
    sa.Column("token_hash", sa.Text, nullable=False, unique=True),
    sa.Column("resources", sa.JSON, nullable=False),
    # Explicit, so that a token whose courses or advisor were deleted covers nothing instead of the site.
    sa.Column("scope", sa.Text, nullable=False),
    sa.Column("categories", sa.JSON, nullable=False),
    sa.Column("advisor_id", sa.ForeignKey("advisors.id", ondelete="SET NULL")),
    sa.Column("requests_per_minute", sa.Integer, nullable=False),
    sa.Column("created_at", UtcTimestamp, nullable=False),
    sa.Column("expires_at", UtcTimestamp),
    sa.Column("revoked_at", UtcTimestamp),
    sa.Column("window_started_at", UtcTimestamp),  # of the rate limit; also the last use, to within a minute
    sa.Column("window_request_count", sa.Integer, nullable=False, default=0),
    sqlite_autoincrement=True,
)

api_token_courses = define_table(
    "api_token_courses",
    build_foreign_key("token_id", "api_tokens", primary_key=True),
    build_foreign_key("course_id", "courses", primary_key=True),
)

# Append-only. A NULL level means that the course's run has no prediction for the learner.
level_changes = define_table(
    "level_changes",
    sa.Column("position", sa.BigInteger, primary_key=True, autoincrement=False),
    build_foreign_key("course_id", "courses"),
    build_foreign_key("learner_id", "learners"),
    sa.Column("day", sa.Date),
    sa.Column("recorded_at", UtcTimestamp, nullable=False),
    sa.Column("previous_level", sa.Text),
    sa.Column("level", sa.Text),
    sa.Column("is_stale", sa.Boolean, nullable=False),
    sa.Index(None, "course_id", "position"),
    sa.Index(None, "learner_id"),
    sqlite_with_rowid=False,
)

# Every position that this database has assigned. Erasure and retention leave these, so cursors stay valid.
level_change_ranges = define_table(
    "level_change_ranges",
    sa.Column("last_position", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("first_position", sa.BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

# The run whose levels `level_changes` has. No foreign key to it, since rescoring a day deletes its run.
logged_runs = define_table(
    "logged_runs",
    build_foreign_key("course_id", "courses", primary_key=True),
    sa.Column("run_id", sa.Integer),
    sa.Column("is_stale", sa.Boolean, nullable=False),
)
