"""Saved site reports, and what they need to know of courses and purges."""

import sqlalchemy as sa

from forewarn.db.tables.base import UtcTimestamp, build_foreign_key, build_id_column, define_table

# `body` has only aggregates, so it outlives the retention of its inputs. It is NULL until the job has run.
site_reports = define_table(
    "site_reports",
    build_id_column(),
    sa.Column("requested_at", UtcTimestamp, nullable=False),
    sa.Column("scope", sa.JSON, nullable=False),
    sa.Column("body", sa.JSON(none_as_null=True)),
    sqlite_autoincrement=True,
)

# As discovery last listed the course. Unlike `discovered_courses`, this stays when the LMS course is reused.
course_categories = define_table(
    "course_categories",
    build_foreign_key("course_id", "courses", primary_key=True),
    sa.Column("category", sa.Text, nullable=False),
    sa.Column("term", sa.Text, nullable=False),
)

# The latest cutoff that a purge has used for each kind of data, so that deleted rows are not read as absent events.
purge_cutoffs = define_table(
    "purge_cutoffs",
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("cutoff", UtcTimestamp, nullable=False),
)
