"""Moves one-off background work into `job_queue`."""

import time

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

MANUAL_PULL_DUE_AT = 946_684_800_000_000  # 2000-01-01, which marked a gradebook pull requested by an admin

# Each selects kind, subject_id, course_id, state, requested_at, run_after, attempts and outcome.
JOB_QUERIES = (
    """SELECT name, 0, NULL, CASE WHEN outcome IS NULL THEN 'queued' WHEN has_failed THEN 'failed' ELSE 'done' END,
        asked_at, asked_at, CASE WHEN outcome IS NULL THEN 0 ELSE 1 END, outcome FROM job_requests""",
    "SELECT 'track records', course_id, course_id, 'queued', :now, :now, 0, NULL FROM track_records WHERE is_wanted",
    """SELECT 'studies', id, NULL, 'queued', changed_at, changed_at, 0, NULL FROM studies
        WHERE state IN ('queued', 'running')""",
    "SELECT 'mail', id, NULL, 'queued', :now, next_at, 0, NULL FROM outbox WHERE status IN ('queued', 'sending')",
    """SELECT 'erasures', 0, NULL, 'queued', :now, :now, 0, NULL
        WHERE EXISTS (SELECT 1 FROM erasures WHERE step <> 'done')""",
    f"""SELECT 'gradebooks', course_id, course_id, 'queued', :now, :now, 0, NULL FROM gradebook_pulls
        WHERE due_at = {MANUAL_PULL_DUE_AT}""",
)


def upgrade() -> None:
    op.create_table(
        "job_queue",
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("subject_id", sa.Integer(), nullable=False),
        sa.Column("course_id", sa.Integer(), nullable=True),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("requested_at", sa.BigInteger(), nullable=False),
        sa.Column("run_after", sa.BigInteger(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["course_id"], ["courses.id"], name="fk_job_queue_course_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("kind", "subject_id", name="pk_job_queue"),
    )
    parameters = {"now": time.time_ns() // 1000}
    for query in JOB_QUERIES:
        op.get_bind().execute(sa.text(f"INSERT INTO job_queue {query}"), parameters)
    op.execute(f"UPDATE gradebook_pulls SET due_at = {parameters['now']} WHERE due_at = {MANUAL_PULL_DUE_AT}")
    op.drop_table("job_requests")
    op.drop_column("track_records", "is_wanted")
    op.drop_index("ix_outbox_status_next_at", "outbox")
    op.drop_column("outbox", "next_at")
    op.create_index("ix_outbox_status", "outbox", ["status"])
