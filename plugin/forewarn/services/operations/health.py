"""The status of sources, courses and background jobs."""

from forewarn.db.admin import health
from forewarn.db.admin.jobs import Job, list_jobs
from forewarn.db.courses.checks import load_cached_checks, load_recent_checks
from forewarn.db.database import Database
from forewarn.services.transactions import with_read_transaction

load_health_report = with_read_transaction(health.load_health_report)


def load_cached_health_report(database: Database, check_count: int | None = 0) -> health.HealthReport:
    """Checks `check_count` courses now, or all for None, and uses the cached checks of the others."""
    with database.begin_read() as connection:
        checks = load_cached_checks(connection) if check_count == 0 else load_recent_checks(connection, check_count)
        return health.load_health_report(connection, checks)


def load_job_status(database: Database) -> tuple[list[Job], bool]:
    """Returns the jobs, and whether a scheduler is running."""
    with database.begin_read() as connection:
        return list_jobs(connection), health.has_scheduler(connection)
