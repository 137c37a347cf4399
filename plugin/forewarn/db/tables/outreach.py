"""Follow-up cases and their history, outgoing mail, and staff preferences."""

import sqlalchemy as sa

from forewarn.db.tables.base import UtcTimestamp, build_foreign_key, build_id_column, define_table

DEFAULT_CAPACITY = 15  # students a week
_HAS_NO_COURSE = sa.text("course_id IS NULL")

# One student's follow-up state. The baseline is their prediction and coursework when staff last acted on it.
cases = define_table(
    "cases",
    build_foreign_key("course_id", "courses", primary_key=True),
    build_foreign_key("learner_id", "learners", primary_key=True),
    sa.Column("state", sa.Text),
    sa.Column("owner", sa.Text),
    sa.Column("due", sa.Date),
    sa.Column("contacted_at", UtcTimestamp),
    sa.Column("undelivered", sa.Boolean, nullable=False, default=False),
    sa.Column("baseline_day", sa.Date),
    sa.Column("baseline_level", sa.Text),
    sa.Column("baseline_reasons", sa.JSON),
    sa.Column("pause", sa.Text),
    sa.Column("pause_until", sa.Date),
    sa.Column("no_contact", sa.Boolean, nullable=False, default=False),
    sa.Column("baseline_work", sa.JSON(none_as_null=True)),
    sa.Column("reopened_on", sa.Date),
    sa.Column("help_requested_at", UtcTimestamp),  # set by the student, and cleared when staff respond
)

# A case's history. `once` is the form's idempotency key, so that a repeated submission creates one entry.
# An advisor's entry has no course, so no query for a course's staff can return it.
case_entries = define_table(
    "case_entries",
    build_id_column(),
    sa.Column("course_id", sa.ForeignKey("courses.id", ondelete="CASCADE")),
    build_foreign_key("learner_id", "learners"),
    sa.Column("once", sa.Text, nullable=False),
    sa.Column("at", UtcTimestamp, nullable=False),
    sa.Column("author", sa.Text, nullable=False),
    sa.Column("author_name", sa.Text, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("until", sa.Date),
    sa.Column("subject", sa.Text, nullable=False),
    sa.Column("text", sa.Text, nullable=False),
    sa.UniqueConstraint("course_id", "learner_id", "once"),
    sa.Index(None, "course_id", "at"),
    sa.Index(None, "learner_id", "once", unique=True, sqlite_where=_HAS_NO_COURSE, postgresql_where=_HAS_NO_COURSE),
    sqlite_autoincrement=True,
)

# Mail to students, and digests, whose `entry_id` is NULL. `job_queue` schedules the delivery attempts.
outbox = define_table(
    "outbox",
    build_id_column(),
    sa.Column("course_id", sa.ForeignKey("courses.id", ondelete="CASCADE")),  # NULL for an advisor's message
    sa.Column("entry_id", sa.ForeignKey("case_entries.id", ondelete="CASCADE"), unique=True),
    sa.Column("recipient", sa.Text, nullable=False),
    sa.Column("reply_to", sa.Text, nullable=False),
    sa.Column("sender_name", sa.Text, nullable=False),
    sa.Column("subject", sa.Text, nullable=False),
    sa.Column("body", sa.Text, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("tries", sa.Integer, nullable=False),
    sa.Index(None, "status"),
)

# A course's overrides of the default mail templates.
mail_templates = define_table(
    "mail_templates",
    build_foreign_key("course_id", "courses", primary_key=True),
    sa.Column("topic", sa.Text, primary_key=True),
    sa.Column("language", sa.Text, primary_key=True),
    sa.Column("subject", sa.Text, nullable=False),
    sa.Column("body", sa.Text, nullable=False),
)

# Everyone who has opened a course's panel, with the claims of their latest launch.
colleagues = define_table(
    "colleagues",
    build_foreign_key("course_id", "courses", primary_key=True),
    sa.Column("key", sa.Text, primary_key=True, index=True),
    sa.Column("viewer", sa.JSON, nullable=False),
    sa.Column("limited_to", sa.JSON(none_as_null=True)),
    sa.Column("capacity", sa.Integer, nullable=False, default=DEFAULT_CAPACITY),
    sa.Column("reply_to", sa.Text, nullable=False, default=""),
    sa.Column("digest", sa.Boolean, nullable=False, default=False),
    sa.Column("digest_week", sa.Date),
    sa.Column("is_confirmed_instructor", sa.Boolean),  # by an admin, for when Moodle does not report the role
)
