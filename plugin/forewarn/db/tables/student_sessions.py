"""The sessions of the student's own page. They are not in `viewer_sessions`, so no staff page can accept one."""

import sqlalchemy as sa

from forewarn.db.tables.base import UtcTimestamp, build_foreign_key, define_table

student_sessions = define_table(
    "student_sessions",
    sa.Column("token_hash", sa.Text, primary_key=True),
    sa.Column("cookie_hash", sa.Text, nullable=False),
    build_foreign_key("platform_id", "platforms"),
    build_foreign_key("course_id", "courses"),
    build_foreign_key("learner_id", "learners"),
    sa.Column("locale", sa.Text, nullable=False),
    sa.Column("frame_ancestors", sa.JSON, nullable=False),
    sa.Column("expires_at", UtcTimestamp, nullable=False, index=True),
    sa.Index(None, "learner_id"),
)
