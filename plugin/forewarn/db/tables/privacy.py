"""Restrictions, erasures, the privacy ledger, retention periods and the audit log."""

import sqlalchemy as sa

from forewarn.db.tables.base import BigId, UtcTimestamp, build_foreign_key, build_id_column, define_table

# These apply to all of a learner's courses, and only an admin changes them.
restrictions = define_table(
    "restrictions",
    build_foreign_key("learner_id", "learners", primary_key=True),
    sa.Column("excluded", sa.Boolean, nullable=False, default=False),
    sa.Column("no_contact", sa.Boolean, nullable=False, default=False),
)

erasures = define_table(
    "erasures",
    build_id_column(),
    sa.Column("asked_at", UtcTimestamp, nullable=False),
    sa.Column("step", sa.Text, nullable=False),  # the next step: rows, file or models; or done
    sa.Column("learner_ids", sa.JSON, nullable=False),  # this and `course_ids` are cleared at step done
    sa.Column("course_ids", sa.JSON, nullable=False),
    # Cleared once the rows are deleted. NULL from the start if only the hashes of the accounts are known.
    sa.Column("accounts", sa.JSON(none_as_null=True)),
    sqlite_autoincrement=True,
)

# Tombstones: a keyed hash of each erased key, account and email address. Incoming data that matches is dropped.
erased_names = define_table(
    "erased_names",
    sa.Column("digest", sa.LargeBinary, primary_key=True),
    build_foreign_key("erasure_id", "erasures", primary_key=True),
)

# One row at most. `version` increases when the hashes change or identities are deleted, so that writers may cache both.
erasure_state = define_table(
    "erasure_state",
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("version", sa.Integer, nullable=False),
    # Release 0.1.0 stored mentions of erased people and removed them later, so an upgraded database may have some.
    sa.Column("has_stale_mentions", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("key_id", sa.Text),  # identifies the key of the hashes; if null, they are the unkeyed ones of 0.1.0
)

# The entries of the privacy ledger that this database has applied.
ledger_entries = define_table(
    "ledger_entries",
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("at", UtcTimestamp, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
)

# A key that left a roster, with the lower-case address that it alone had there. It links the key to its successor.
former_enrolments = define_table(
    "former_enrolments",
    build_foreign_key("learner_id", "learners", primary_key=True),
    build_foreign_key("course_id", "courses", primary_key=True),
    sa.Column("email", sa.Text, nullable=False),  # empty if there was none
    sa.Column("name", sa.Text),
    sa.Index(None, "course_id"),
)

# A kind of data that has no row here is retained indefinitely.
retention_periods = define_table(
    "retention_periods",
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("days", sa.Integer, nullable=False),
    sa.Column("due_at", UtcTimestamp, nullable=False),
    sa.Column("purged_at", UtcTimestamp),
    sa.Column("purged_rows", sa.BigInteger),
)

# No foreign keys: an entry outlives its course, and may be written some time after the action.
audit_log = define_table(
    "audit_log",
    sa.Column("id", BigId, primary_key=True),
    sa.Column("at", UtcTimestamp, nullable=False, index=True),
    sa.Column("route", sa.Text, nullable=False),
    sa.Column("actor", sa.Text, nullable=False),
    sa.Column("actor_name", sa.Text, nullable=False),
    sa.Column("action", sa.Text, nullable=False),
    sa.Column("what", sa.Text, nullable=False),
    sa.Column("course", sa.Text),
    sa.Column("learner_id", sa.Integer, index=True),
    sa.Column("students", sa.Integer),  # the number of students in a download
    sa.Index(None, "course", "action", "at"),
)
