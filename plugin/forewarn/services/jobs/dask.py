"""Runs long tasks in another process, optionally on a Dask cluster."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import closing, contextmanager
from typing import Any

from threadpoolctl import threadpool_limits
lazy import distributed

from forewarn.db.database import Database
from forewarn.errors import ForewarnError
from forewarn.settings import Settings

CONNECT_TIMEOUT_SECONDS = 30


def call_with_database[T](task: Callable[..., T], settings: Settings, *args: Any) -> T:
    """Calls `task` with a new `Database`."""
    with closing(Database(settings)) as database:
        return call_single_threaded(task, database, *args)


def call_single_threaded[T](task: Callable[..., T], *args: Any) -> T:
    """Native thread pools get one thread, as there is one worker per core."""
    with threadpool_limits(1):
        return task(*args)


def run_on_cluster_or_locally[T](task: Callable[..., T], settings: Settings, database: Database, *args: Any) -> T:
    if not settings.dask_scheduler:
        return task(database, *args)
    with open_cluster_executor(settings) as executor:
        return executor.submit(call_with_database, task, settings, *args).result()


@contextmanager
def open_cluster_executor(settings: Settings) -> Iterator[Executor]:
    """Dask reschedules a dead worker's tasks, so every task must be idempotent."""
    try:
        dask: Any = distributed  # resolves the lazy import
    except ImportError as error:
        raise ForewarnError("`dask_scheduler` needs Dask: install Forewarn with its `cluster` extra.") from error
    try:
        client = dask.Client(settings.dask_scheduler, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ForewarnError(f"No Dask scheduler answers at {settings.dask_scheduler}: start it.") from error
    with closing(client):
        try:
            client.wait_for_workers(1, timeout=CONNECT_TIMEOUT_SECONDS)
        except TimeoutError as error:
            raise ForewarnError(f"The Dask cluster at {settings.dask_scheduler} has no workers: start one.") from error
        yield client.get_executor(pure=False)
