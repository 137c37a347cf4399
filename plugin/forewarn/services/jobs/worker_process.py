"""The state of a process in a `WorkerPool`. Must not import polars, which reads its thread count only once."""

import os
from collections.abc import Callable
from functools import cache
from typing import Any

from threadpoolctl import threadpool_limits

from forewarn.db.database import Database
from forewarn.settings import Settings

NICENESS = 10  # pages and the job that keeps them current get the CPU first

_settings: list[Settings] = []


def initialize_worker_process(settings: Settings) -> None:
    """There is one worker per core. The variables limit the libraries that a task loads later."""
    os.nice(NICENESS)
    threadpool_limits(1)
    for name in ("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(name, "1")
    _settings.append(settings)


def call_in_worker_process[T](task: Callable[..., T], *args: Any) -> T:
    return task(_open_database(), *args)


@cache
def _open_database() -> Database:
    """Once per process: a new engine would have to connect and to compile every query again."""
    return Database(_settings[0])
