"""Runs one kind of job under its lease: first its queued jobs, then its periodic function."""

import logging
from contextlib import suppress

from forewarn.db.admin import job_queue, jobs
from forewarn.db.database import Database, DatabaseUnavailableError
from forewarn.errors import ForewarnError, describe_failure
from forewarn.services.jobs.registry import JobDefinition
from forewarn.settings import Settings

log = logging.getLogger("forewarn.scheduler")


def run_job(definition: JobDefinition, settings: Settings, database: Database) -> None:
    """Does nothing while another process holds the lease, since several servers may share a database."""
    try:
        with suppress(jobs.JobBusyError), jobs.hold_job_lease(database, definition.name):
            _run_queued_jobs(definition, settings, database)
            if definition.periodic:
                definition.periodic(settings, database)
    except ForewarnError as error:
        log.error("The %s job: %s", definition.name, error)


def _run_queued_jobs(definition: JobDefinition, settings: Settings, database: Database) -> None:
    """A job that is killed, or that loses the database, stays in state `running` and is claimed by the next call."""
    if not definition.handler:
        return
    subject_ids = database.run_read(job_queue.list_due_subject_ids, definition.name)
    retryable_errors = []
    for subject_id in subject_ids:
        job = database.run_write(job_queue.claim_job, definition.name, subject_id)
        if not job:
            continue
        try:
            outcome, failed = definition.handler(settings, database, subject_id), False
        except DatabaseUnavailableError:
            raise
        except Exception as error:
            outcome, failed = describe_failure(error), True
            is_unexpected = not isinstance(error, ForewarnError)
            message = "The %s job failed (subject_id %d, attempt %d). %s"
            log.error(message, job.kind, subject_id, job.attempts, outcome, exc_info=is_unexpected)
            if definition.retry_on_error:
                retryable_errors.append(error)
                continue
        database.run_write(job_queue.finish_job, job, outcome, failed=failed)
    if retryable_errors:
        raise retryable_errors[0]  # recorded on the lease, so that /admin/jobs and the metrics show it
