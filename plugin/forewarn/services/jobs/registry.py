"""Every background job. The names appear in /admin/jobs and as `job_name` metric labels."""

from collections.abc import Callable
from typing import NamedTuple

from forewarn.db.admin import health, job_queue
from forewarn.db.database import Database
from forewarn.services.courses.next_term import continue_due_courses
from forewarn.services.jobs import changes, maintenance
from forewarn.services.outreach import digest, mailer, referral_routing
from forewarn.services.privacy import erasure, retention
from forewarn.services.privacy.ledger_sync import run_periodic_privacy_tasks
from forewarn.services.reporting.builder import run_site_report_job
from forewarn.services.scoring import backtests, job
from forewarn.services.statements.index_maintenance import maintain_statement_indexes
from forewarn.services.studies.jobs import refresh_findings, run_study_job
from forewarn.services.studies.scheduling import queue_scheduled_study
from forewarn.services.sync import activity_schedule, connection_checks, gradebook_sites, lrs, roster
from forewarn.settings import Settings


class JobDefinition(NamedTuple):
    name: str
    interval_seconds: int
    # Runs one queued job, given its `subject_id`. May return an outcome to store. Must be safe to repeat after a kill.
    handler: Callable[[Settings, Database, int], str | None] | None = None
    # Runs at every interval, after the queue. It reads what is due from the database, so downtime loses nothing.
    periodic: Callable[[Settings, Database], object] | None = None
    retry_on_error: bool = False  # if False, an exception from `handler` marks the queued job as failed


JOBS = [
    JobDefinition(job_queue.TRACK_RECORD_JOB, 10, backtests.run_track_record_job),
    JobDefinition(job_queue.STUDY_JOB, 5, run_study_job, queue_scheduled_study, retry_on_error=True),
    JobDefinition(job_queue.SITE_REPORT_JOB, 5, run_site_report_job),
    JobDefinition(job_queue.MAIL_JOB, 15, mailer.run_mail_job, retry_on_error=True),
    JobDefinition(job_queue.ERASURE_JOB, 10, erasure.run_erasure_job, run_periodic_privacy_tasks, retry_on_error=True),
    JobDefinition(job_queue.GRADEBOOK_JOB, 30, gradebook_sites.run_pull_job, gradebook_sites.pull_due_gradebooks),
    JobDefinition(maintenance.RETRY_JOB_NAME, 15, maintenance.run_set_aside_retry_job),
    JobDefinition(maintenance.REPROCESS_JOB_NAME, 15, maintenance.run_reprocessing_job),
    JobDefinition(job_queue.NIGHTLY_JOB, 30, job.run_training_job, job.score_due_courses),
    JobDefinition(changes.CHANGES_JOB, 10, periodic=changes.process_changes),
    JobDefinition("findings", 15, periodic=refresh_findings),
    JobDefinition("next term", 30, periodic=continue_due_courses),
    JobDefinition("rosters", 15, periodic=roster.sync_due_rosters),
    JobDefinition(activity_schedule.ACTIVITY_JOB, 15, periodic=activity_schedule.pull_due_activity),
    JobDefinition("connection checks", 60, periodic=connection_checks.check_due_connections),
    JobDefinition("LRS pulls", 15, periodic=lrs.pull_due_feeds),
    JobDefinition(health.HEALTH_CHECK_JOB, 60, periodic=maintenance.check_courses),
    JobDefinition("statement indexes", 60, periodic=maintain_statement_indexes),
    JobDefinition("referrals", 60, periodic=referral_routing.route_open_referrals),
    JobDefinition("digests", 300, periodic=digest.queue_due_digests),
    JobDefinition("retention", 300, periodic=retention.run_due_purges),
]
