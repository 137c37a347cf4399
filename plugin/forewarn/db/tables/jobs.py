"""Job leases and the job queue."""

import sqlalchemy as sa

from forewarn.db.tables.base import UtcTimestamp, define_table

# Each job's lease and latest run. The lease excludes other processes, and expires if its holder dies.
jobs = define_table(
    "jobs",
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("holder", sa.Text, nullable=False),
    sa.Column("leased_until", UtcTimestamp, nullable=False),
    sa.Column("began_at", UtcTimestamp, nullable=False),
    sa.Column("ended_at", UtcTimestamp),
    sa.Column("error", sa.Text),
)

# One-off jobs. There is no payload: a job's input stays in its subject's row, where erasure and retention reach it.
job_queue = define_table(
    "job_queue",
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("subject_id", sa.Integer, primary_key=True),  # a row id, in a table that depends on `kind`
    sa.Column("course_id", sa.ForeignKey("courses.id", ondelete="CASCADE")),  # set if the subject is a course
    sa.Column("state", sa.Text, nullable=False),  # queued, running, done or failed
    sa.Column("requested_at", UtcTimestamp, nullable=False),
    sa.Column("run_after", UtcTimestamp, nullable=False),
    sa.Column("attempts", sa.Integer, nullable=False),  # claims since `requested_at`
    sa.Column("outcome", sa.Text),
)
