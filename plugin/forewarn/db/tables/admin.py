"""Admins and their sessions, shared calendars, and cached course checks."""

import sqlalchemy as sa

from forewarn.db.tables.base import UtcTimestamp, build_foreign_key, build_id_column, define_table

admins = define_table(
    "admins",
    build_id_column(),
    sa.Column("name", sa.Text, nullable=False, unique=True),
    sa.Column("password_hash", sa.Text),  # NULL until a password link has been used
    sa.Column("link_hash", sa.Text, unique=True),
    sa.Column("link_expires_at", UtcTimestamp),
    sa.Column("signed_in_at", UtcTimestamp),
    sqlite_autoincrement=True,
)

admin_sessions = define_table(
    "admin_sessions",
    sa.Column("token_hash", sa.Text, primary_key=True),
    build_foreign_key("admin_id", "admins"),
    sa.Column("expires_at", UtcTimestamp, nullable=False),
    sa.Column("notices", sa.JSON, nullable=False),  # for the page after a redirect
)

# Recent unsuccessful attempts. The name is hashed, since users sometimes type a password into that field.
sign_in_tries = define_table(
    "sign_in_tries",
    build_id_column(),
    sa.Column("name_hash", sa.Text, nullable=False),
    sa.Column("tried_at", UtcTimestamp, nullable=False),
)

calendars = define_table(
    "calendars",
    build_id_column(),
    sa.Column("name", sa.Text, nullable=False, unique=True),
    sa.Column("settings", sa.JSON, nullable=False),
    sqlite_autoincrement=True,
)

calendar_courses = define_table(
    "calendar_courses",
    build_foreign_key("course_id", "courses", primary_key=True),
    build_foreign_key("calendar_id", "calendars"),
)

# Cached figures on each course's latest statements, so that the course list queries no statements.
course_checks = define_table(
    "course_checks",
    build_foreign_key("course_id", "courses", primary_key=True),
    sa.Column("checked_at", UtcTimestamp, nullable=False),
    sa.Column("last_statement_at", UtcTimestamp),
    sa.Column("matched_share", sa.Double),
)
