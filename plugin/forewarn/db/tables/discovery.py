"""The courses that discovery follows at a connected LMS, with their staff and students."""

import sqlalchemy as sa

from forewarn.db.tables.base import UtcTimestamp, build_foreign_key, define_table


def _build_site_column() -> sa.Column[str]:
    return sa.Column("site", sa.ForeignKey("gradebook_sites.site", ondelete="CASCADE"), primary_key=True)


# `course_id` is NULL until a sync finds students. From then on `gradebook_pulls` has the schedule and the error.
discovered_courses = define_table(
    "discovered_courses",
    _build_site_column(),
    sa.Column("lms_id", sa.Text, primary_key=True),
    sa.Column("course_id", sa.ForeignKey("courses.id", ondelete="SET NULL"), index=True),
    sa.Column("listing", sa.JSON, nullable=False),
    sa.Column("applied_settings", sa.JSON(none_as_null=True)),  # a setting that differs from these was set by hand
    sa.Column("last_full_sync", sa.JSON(none_as_null=True)),
    sa.Column("due_at", UtcTimestamp, nullable=False),
    sa.Column("error", sa.Text),
)

lms_staff = define_table(
    "lms_staff",
    build_foreign_key("course_id", "courses", primary_key=True),
    _build_site_column(),
    sa.Column("user_id", sa.Text, primary_key=True),
    sa.Column("lti_user_id", sa.Text),  # NULL on Canvas until a launch resolves it
    sa.Column("role", sa.Text, nullable=False),
    sa.Column("name", sa.Text),
    sa.Column("email", sa.Text),
    sa.Column("sections", sa.JSON(none_as_null=True)),  # NULL allows all sections
    sa.Index(None, "site", "user_id"),
)

# What the last sync reported. A roster value that differs from `section` or `is_active` was set by hand.
lms_students = define_table(
    "lms_students",
    build_foreign_key("course_id", "courses", primary_key=True),
    build_foreign_key("learner_id", "learners", primary_key=True),
    sa.Column("user_id", sa.Text, nullable=False),
    sa.Column("number", sa.Text),
    sa.Column("section", sa.Text),
    sa.Column("is_active", sa.Boolean, nullable=False),
)
