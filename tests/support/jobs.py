"""Runs background jobs as the scheduler does."""

import sqlalchemy as sa

from forewarn.db.admin.job_queue import QueuedJob
from forewarn.db.tables.jobs import job_queue
from forewarn.services.jobs.registry import JOBS
from forewarn.services.jobs.worker import run_job


def run_job_by_name(name, settings, database):
    run_job(next(job for job in JOBS if job.name == name), settings, database)


def list_queued_jobs(database):
    query = sa.select(job_queue).order_by(job_queue.c.kind, job_queue.c.subject_id)
    with database.begin_read() as connection:
        return [QueuedJob(*row) for row in connection.execute(query)]
