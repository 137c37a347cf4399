"""Job leases, which let one process at a time run each job and record how it last ended."""

import logging
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import sqlalchemy as sa

from forewarn.db.database import Database, DatabaseUnavailableError
from forewarn.db.dialects import build_insert
from forewarn.db.tables.jobs import jobs
from forewarn.errors import ForewarnError, describe_failure

log = logging.getLogger(__name__)

LEASE_DURATION = timedelta(seconds=30)
LEASE_RENEWAL_SECONDS = 5


class JobBusyError(ForewarnError):
    pass


class Job(NamedTuple):
    name: str
    is_running: bool
    began_at: datetime
    ended_at: datetime | None
    error: str | None


def list_jobs(connection: sa.Connection) -> list[Job]:
    is_running = jobs.c.leased_until > datetime.now(UTC)
    query = sa.select(jobs.c.name, is_running, jobs.c.began_at, jobs.c.ended_at, jobs.c.error)
    return [Job(*row) for row in connection.execute(query.order_by(jobs.c.name))]


@contextmanager
def hold_job_lease(database: Database, name: str) -> Iterator[None]:
    """Holds and renews the lease `name` during the block. Raises JobBusyError if another process holds it."""
    holder, is_finished = _acquire_lease(database, name), threading.Event()

    def update_lease(**values: Any) -> None:
        try:
            with database.begin_write() as connection:
                connection.execute(sa.update(jobs).filter_by(name=name, holder=holder).values(values))
        except DatabaseUnavailableError as error:
            log.warning("%s", error)

    def renew_lease() -> None:
        while not is_finished.wait(LEASE_RENEWAL_SECONDS):
            update_lease(leased_until=datetime.now(UTC) + LEASE_DURATION)

    renewal_thread = threading.Thread(target=renew_lease, daemon=True)
    renewal_thread.start()
    failure = None
    try:
        yield
    except BaseException as error:
        failure = describe_failure(error)
        raise
    finally:
        is_finished.set()
        renewal_thread.join()
        update_lease(leased_until=datetime.now(UTC), ended_at=datetime.now(UTC), error=failure)


def _acquire_lease(database: Database, name: str) -> str:
    now, holder = datetime.now(UTC), uuid.uuid4().hex
    lease = {"holder": holder, "leased_until": now + LEASE_DURATION, "began_at": now}
    with database.begin_write() as connection:
        insert = build_insert(connection, jobs).values(name=name, **lease)
        upsert = insert.on_conflict_do_update(index_elements=["name"], set_=lease, where=jobs.c.leased_until <= now)
        if connection.scalar(upsert.returning(jobs.c.holder)) != holder:
            raise JobBusyError(f"Another process is doing the {name} job: try again when it has finished.")
    return holder
