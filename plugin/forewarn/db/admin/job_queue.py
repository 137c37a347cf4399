"""The queue of one-off background jobs. `services.jobs.worker` runs them."""

from datetime import UTC, datetime
from typing import Literal, NamedTuple

import sqlalchemy as sa

from forewarn.db.dialects import upsert_row
from forewarn.db.tables.jobs import job_queue

# Job kinds. Each is also a lease name and a `job_name` metric label. The comments say what `subject_id` refers to.
TRACK_RECORD_JOB = "track records"  # courses.id
GRADEBOOK_JOB = "gradebooks"  # courses.id
STUDY_JOB = "studies"  # studies.id
SITE_REPORT_JOB = "site reports"  # site_reports.id
MAIL_JOB = "mail"  # outbox.id
ERASURE_JOB = "erasures"  # NO_SUBJECT, since pending erasures share one scan of the statements
NIGHTLY_JOB = "nightly"  # NO_SUBJECT: a request to train now
NO_SUBJECT = 0

IS_PENDING = job_queue.c.state.in_(("queued", "running"))


class QueuedJob(NamedTuple):
    kind: str
    subject_id: int
    course_id: int | None
    state: Literal["queued", "running", "done", "failed"]
    requested_at: datetime
    run_after: datetime
    attempts: int
    outcome: str | None


def enqueue_job(
    connection: sa.Connection, kind: str, subject_id: int = NO_SUBJECT, run_after: datetime | None = None
) -> None:
    """Queues a job in the caller's transaction, replacing any with the same `kind` and `subject_id`.

    A job that is running therefore runs once more, which is also how a handler schedules a retry.
    """
    now = datetime.now(UTC)
    course_id = subject_id if kind in (TRACK_RECORD_JOB, GRADEBOOK_JOB) else None  # SQLite reuses a deleted course's id
    job = QueuedJob(kind, subject_id, course_id, "queued", now, run_after or now, attempts=0, outcome=None)
    upsert_row(connection, job_queue, **job._asdict())


def list_due_subject_ids(connection: sa.Connection, kind: str) -> list[int]:
    """In request order."""
    query = sa.select(job_queue.c.subject_id).where(_build_due_filter(kind))
    return list(connection.scalars(query.order_by(job_queue.c.requested_at, job_queue.c.subject_id)))


def claim_job(connection: sa.Connection, kind: str, subject_id: int) -> QueuedJob | None:
    """Marks the job as running, or returns None if it is no longer due. The caller must hold the lease of `kind`."""
    claim = sa.update(job_queue).where(_build_due_filter(kind), job_queue.c.subject_id == subject_id)
    claim = claim.values(state="running", attempts=job_queue.c.attempts + 1)
    row = connection.execute(claim.returning(*job_queue.c)).first()
    return QueuedJob(*row) if row else None


def finish_job(connection: sa.Connection, job: QueuedJob, outcome: str | None, *, failed: bool = False) -> None:
    """Stores `outcome`, or deletes the job if there is none. Has no effect if it was enqueued again since its claim."""
    finish = sa.update(job_queue).values(state="failed" if failed else "done", outcome=outcome)
    claimed = {"kind": job.kind, "subject_id": job.subject_id, "requested_at": job.requested_at, "state": "running"}
    connection.execute((sa.delete(job_queue) if outcome is None else finish).filter_by(**claimed))


def _build_due_filter(kind: str) -> sa.ColumnElement[bool]:
    """Includes running jobs: to the holder of the lease, those were interrupted."""
    return sa.and_(job_queue.c.kind == kind, IS_PENDING, job_queue.c.run_after <= datetime.now(UTC))


class JobRequest(NamedTuple):
    asked_at: datetime
    outcome: str | None  # None while pending
    has_failed: bool


def load_job_requests(connection: sa.Connection) -> dict[str, JobRequest]:
    rows = connection.execute(sa.select(job_queue).filter_by(subject_id=NO_SUBJECT))
    return {row.kind: JobRequest(row.requested_at, row.outcome, row.state == "failed") for row in rows}
