"""Installation checks. A failing check raises a ForewarnError that names the cause and the fix."""

import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial

from forewarn.analytics.risk.prior import load_prior
from forewarn.common import encryption
from forewarn.db.admin.jobs import list_jobs
from forewarn.db.courses.discovery import StoredConnection
from forewarn.db.courses.gradebooks import load_encrypted_tokens
from forewarn.db.database import Database
from forewarn.db.lti.platforms import list_platforms
from forewarn.db.statements.feeds import LrsFeed, list_feeds
from forewarn.errors import ForewarnError
from forewarn.integrations.lti.keys import build_jwks
from forewarn.integrations.lti.urls import require_public_url
from forewarn.integrations.xapi.mappings import load_mappings
from forewarn.services.jobs.dask import run_on_cluster_or_locally
from forewarn.services.lti.diagnostics import diagnose_platform
from forewarn.services.operations.health import load_health_report, load_job_status
from forewarn.services.outreach.mailer import connect_smtp
from forewarn.services.privacy.ledger_sync import sync_ledger
from forewarn.services.sync.connection_checks import check_connection, describe_problem, list_used_features
from forewarn.services.sync.connections import list_connections
from forewarn.settings import Settings

MIN_FREE_DISK_BYTES = 2**30

Check = Callable[[], object]


def run_checks(settings: Settings) -> Iterator[tuple[str, str | None]]:
    """Yields each check's name and its error message, or None if it passed."""
    try:
        database = Database(settings)
    except ForewarnError as error:
        yield "Database", str(error)
        return
    yield "Database", None
    with closing(database):
        for name, check in _build_checks(settings, database):
            try:
                check()
                yield name, None
            except ForewarnError as error:
                yield name, str(error)


def _build_checks(settings: Settings, database: Database) -> Iterator[tuple[str, Check]]:
    yield "Data folder", partial(_check_data_directory, settings)
    yield "Public address", partial(require_public_url, settings)
    yield "Signing keys", partial(build_jwks, settings)
    yield "Stored secrets", partial(_check_stored_secrets, settings, database)
    yield "Privacy ledger", partial(sync_ledger, settings, database)
    yield "Prior", partial(load_prior, settings.prior)
    yield "Mappings", partial(load_mappings, settings.mappings)
    yield "Scheduler and jobs", partial(_check_jobs, database)
    yield "Courses", partial(_check_courses, database)
    if settings.smtp_url:
        yield "Mail server", partial(_check_mail_server, settings)
    if settings.dask_scheduler:
        yield "Dask cluster", partial(run_on_cluster_or_locally, _check_database_access, settings, database)
    with database.begin_read() as connection:
        names = [platform.settings.name for platform in list_platforms(connection)]
    for name in names:
        yield f"Platform {name}", partial(_check_platform, settings, database, name)
    for stored in list_connections(database):
        if stored.kind:
            yield f"Connection {stored.site}", partial(_check_connection, settings, database, stored)


def _check_data_directory(settings: Settings) -> None:
    if settings.home.stat().st_mode & stat.S_IRWXO:
        raise ForewarnError(f"Every user of this machine can open {settings.home}: run `chmod 700` on it.")
    if (free_bytes := shutil.disk_usage(settings.home).free) < MIN_FREE_DISK_BYTES:
        raise ForewarnError(f"Its disk has only {free_bytes >> 20} MB free: free some disk space.")


def _check_stored_secrets(settings: Settings, database: Database) -> None:
    with database.begin_read() as connection:
        tokens, feeds = load_encrypted_tokens(connection), list_feeds(connection, LrsFeed)
    for ciphertext in (*tokens.values(), *(feed.login for feed in feeds)):
        encryption.decrypt_secret(settings, ciphertext)


def _check_jobs(database: Database) -> None:
    jobs, has_scheduler = load_job_status(database)
    if not has_scheduler:
        raise ForewarnError("No scheduler has run lately: start `forewarn serve`.")
    if errors := [f"{job.name}: {job.error}" for job in jobs if job.error]:
        raise ForewarnError(" ".join(errors))


def _check_courses(database: Database) -> None:
    if keys := [course.key for course in load_health_report(database, checks={}).courses if course.problem][:10]:
        raise ForewarnError(f"These have no predictions for today, and `forewarn status` says why: {', '.join(keys)}.")


def _check_mail_server(settings: Settings) -> None:
    try:
        connect_smtp(settings.smtp_url).quit()
    except OSError as error:
        raise ForewarnError(f"It cannot be used ({error}): check `smtp_url`.") from error


def _check_platform(settings: Settings, database: Database, name: str) -> None:
    if errors := [result.message for result in diagnose_platform(settings, database, name) if not result.is_ok]:
        raise ForewarnError(" ".join(errors))


def _check_connection(settings: Settings, database: Database, stored: StoredConnection) -> None:
    if problem := describe_problem(check_connection(settings, database, stored.site), list_used_features(stored)):
        raise ForewarnError(problem)


def _check_database_access(database: Database) -> None:
    """Runs on a Dask worker, to verify that it can import Forewarn and reach the database."""
    with database.begin_read() as connection:
        list_jobs(connection)
