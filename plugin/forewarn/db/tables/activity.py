"""The state of each course's activity pull. The pulled rows are a batch of `events`."""

import sqlalchemy as sa

from forewarn.db.tables.base import UtcTimestamp, build_foreign_key, define_table

activity_pulls = define_table(
    "activity_pulls",
    build_foreign_key("course_id", "courses", primary_key=True),
    sa.Column("retry_at", UtcTimestamp),
    sa.Column("polled_at", UtcTimestamp),  # the last successful read of last access times
    sa.Column("pulled_at", UtcTimestamp),  # the last one that also read page views or posts
    sa.Column("error", sa.Text),
    sa.Column("warning", sa.Text),  # what the pull at `pulled_at` could not read, and the fix
)
