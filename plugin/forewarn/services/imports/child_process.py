"""Runs a large import in a short-lived process, because polars and Python keep freed memory in their own."""

import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from forewarn.db.database import Database
from forewarn.errors import ForewarnError
from forewarn.files.sheet import WORKBOOK_SUFFIXES
from forewarn.services.jobs.dask import call_with_database
from forewarn.settings import Settings

MAX_IN_PROCESS_BYTES = 256 * 1024  # starting a process takes longer than importing a file of this size

_child_lock = threading.Lock()  # one child at a time bounds a web worker's total memory


def run_import_task[T](task: Callable[..., T], settings: Settings, database: Database, path: Path, *args: Any) -> T:
    """Returns `task(database, *args)`, which reads `path`. The arguments and the result must be picklable."""
    # A workbook is compressed, so its size says little about its cells.
    if path.suffix not in WORKBOOK_SUFFIXES and path.stat().st_size <= MAX_IN_PROCESS_BYTES:
        return task(database, *args)
    with _child_lock, ProcessPoolExecutor(1, get_context("spawn")) as executor:
        try:
            return executor.submit(call_with_database, task, settings, *args).result()
        except (BrokenExecutor, MemoryError) as error:
            raise ForewarnError(
                f"The process that read {path} ran out of memory or was stopped: "
                "split the file, or use `forewarn import` on the server."
            ) from error
