"""Registered LMSs, their links to courses, and the sessions that launches open."""

import sqlalchemy as sa

from forewarn.db.tables.base import UtcTimestamp, build_foreign_key, build_id_column, define_table

platforms = define_table(
    "platforms",
    build_id_column(),
    sa.Column("name", sa.Text, nullable=False, unique=True),
    sa.Column("issuer", sa.Text, nullable=False),
    sa.Column("client_id", sa.Text, nullable=False),
    sa.Column("settings", sa.JSON, nullable=False),
    sa.Column("institution", sa.Text),  # the LMS's own id for the school, from the first launch
    sa.UniqueConstraint("issuer", "client_id"),
    sqlite_autoincrement=True,
)

deployments = define_table(
    "deployments",
    build_foreign_key("platform_id", "platforms", primary_key=True),
    sa.Column("deployment", sa.Text, primary_key=True),
)

course_links = define_table(
    "course_links",
    build_id_column(),
    build_foreign_key("platform_id", "platforms"),
    sa.Column("deployment", sa.Text, nullable=False),
    sa.Column("context", sa.Text, nullable=False),
    build_foreign_key("course_id", "courses"),
    sa.Column("members_url", sa.Text),
    sa.Column("used_at", UtcTimestamp, nullable=False),
    sa.UniqueConstraint("platform_id", "context", "deployment"),
    sa.Index(None, "course_id"),
)

# A row for each course whose roster comes from its LMS.
roster_syncs = define_table(
    "roster_syncs",
    build_foreign_key("course_id", "courses", primary_key=True),
    sa.Column("due_at", UtcTimestamp, nullable=False),
    sa.Column("synced_at", UtcTimestamp),
    sa.Column("error", sa.Text),
)

invitations = define_table(
    "invitations",
    sa.Column("token_hash", sa.Text, primary_key=True),
    sa.Column("settings", sa.JSON, nullable=False),
    sa.Column("expires_at", UtcTimestamp, nullable=False),
)

used_nonces = define_table(
    "used_nonces",
    sa.Column("nonce", sa.Text, primary_key=True),
    sa.Column("expires_at", UtcTimestamp, nullable=False, index=True),
)

viewer_sessions = define_table(
    "viewer_sessions",
    sa.Column("token_hash", sa.Text, primary_key=True),
    sa.Column("cookie_hash", sa.Text),
    # NULL in a session that only lists a user's courses. Its `viewer` is an LmsUser.
    sa.Column("course_id", sa.ForeignKey("courses.id", ondelete="CASCADE")),
    sa.Column("viewer", sa.JSON, nullable=False),
    sa.Column("expires_at", UtcTimestamp, nullable=False, index=True),
    sa.Column("platform_id", sa.ForeignKey("platforms.id", ondelete="CASCADE")),
)
