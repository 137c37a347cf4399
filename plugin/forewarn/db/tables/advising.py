"""Advisors, their caseloads, and the baselines of their cases."""

import sqlalchemy as sa

from forewarn.db.tables.base import UtcTimestamp, build_foreign_key, build_id_column, define_table

advisors = define_table(
    "advisors",
    build_id_column(),
    sa.Column("realm", sa.Text, nullable=False),
    sa.Column("user_id", sa.Text, nullable=False),  # the LMS's own id, as an admin entered it
    sa.Column("lti_user_id", sa.Text),  # NULL for a numeric Canvas id until a launch resolves it
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("email", sa.Text, nullable=False),  # set only by an admin, because caseload files are matched on it
    sa.Column("launch_email", sa.Text, nullable=False, default=""),
    sa.Column("locale", sa.Text, nullable=False, default="en"),
    sa.Column("signed_in_at", UtcTimestamp),
    sa.UniqueConstraint("realm", "user_id"),
    sqlite_autoincrement=True,
)

# Each import holds the complete file-based assignment. The one with the highest id is in force.
caseload_imports = define_table(
    "caseload_imports",
    build_id_column(),
    sa.Column("at", UtcTimestamp, nullable=False),
    sa.Column("author", sa.Text, nullable=False),
    sa.Column("file_name", sa.Text, nullable=False),
    sqlite_autoincrement=True,
)

caseloads = define_table(
    "caseloads",
    build_foreign_key("import_id", "caseload_imports", primary_key=True),
    build_foreign_key("advisor_id", "advisors", primary_key=True),
    build_foreign_key("learner_id", "learners", primary_key=True),
    sa.Index(None, "learner_id"),
    sqlite_with_rowid=False,
)

# The members are read from the course's current roster, so every sync updates the caseload.
caseload_groups = define_table(
    "caseload_groups",
    build_id_column(),
    build_foreign_key("advisor_id", "advisors"),
    build_foreign_key("course_id", "courses"),
    sa.Column("section", sa.Text, nullable=False),  # empty for the whole course
    sa.Column("hides_course", sa.Boolean, nullable=False),  # the course exists only to hold the groups
    sa.UniqueConstraint("advisor_id", "course_id", "section"),
    sqlite_autoincrement=True,
)

# The rest of an advising case is derived from the `case_entries` that have no course.
advising_cases = define_table(
    "advising_cases",
    build_foreign_key("learner_id", "learners", primary_key=True),
    sa.Column("baseline_levels", sa.JSON, nullable=False),  # by course key, when an advisor last acted
    sa.Column("baseline_at", UtcTimestamp, nullable=False),
)
