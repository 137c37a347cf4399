"""Imports files of statements."""

import gc
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import chain
from pathlib import Path

import msgspec

from forewarn.db.courses.checks import refresh_checks
from forewarn.db.database import Database
from forewarn.db.statements.keys import merge_recent_keys
from forewarn.db.statements.sources import Source, ensure_source
from forewarn.errors import ForewarnError
from forewarn.files.encoding import DEFAULT_ENCODING
from forewarn.integrations.xapi.file_reader import count_file_statements, read_json_texts
from forewarn.integrations.xapi.request_parser import decode_statements
from forewarn.services.statements.ingest import StatementIngester
from forewarn.services.statements.preparation import PreparedBatch, StatementPreparer
from forewarn.settings import Settings

BATCH_BYTES = 2 * 2**20
BATCH_TEXT_COUNT = 2_000
LARGE_IMPORT_BYTES = 20 * 2**20  # below it, starting the processes takes longer than they save
WORKER_COUNT = 2  # enough to keep the one writer busy
READ_AHEAD_BATCH_COUNT = 24  # keeps the workers busy while the writer merges keys
MERGE_INTERVAL = 50  # batches
CHECK_TIME_FRACTION = 0.02  # of the import's duration

type BatchMapper = Callable[[Callable[[list[bytes]], bytes], Iterable[list[bytes]]], Iterator[bytes]]


def import_statements(
    settings: Settings, database: Database, source_name: str, paths: Sequence[Path], encoding: str = DEFAULT_ENCODING
) -> str:
    """Returns a summary message. A first pass validates all `paths`, so that a malformed file stores nothing."""
    start, new_count, set_aside_count = time.monotonic(), 0, 0
    is_large = sum(path.stat().st_size for path in paths) >= LARGE_IMPORT_BYTES
    with _open_process_pool() if is_large else nullcontext(map) as map_batches:
        total = sum(count_file_statements(path, encoding) for path in paths)
        source, ingester = database.run_write(ensure_source, source_name), StatementIngester(settings, database)
        batches = _split_into_batches(chain.from_iterable(read_json_texts(path, encoding) for path in paths))
        for number, batch in enumerate(map_batches(partial(_prepare_texts, ingester.preparer, source), batches), 1):
            result = ingester.save(source, msgspec.msgpack.decode(batch, type=PreparedBatch))
            new_count, set_aside_count = new_count + result.new_count, set_aside_count + result.set_aside_count
            if number % MERGE_INTERVAL == 0:
                merge_recent_keys(database)
    if is_large:  # so that `forewarn status` shows the result without a scheduler
        refresh_checks(database, timedelta(0), CHECK_TIME_FRACTION * (time.monotonic() - start))
    duplicates = total - new_count - set_aside_count
    return f"{total:,} statements: {new_count:,} new, {duplicates:,} already stored, {set_aside_count:,} set aside."


def _split_into_batches(texts: Iterable[bytes]) -> Iterator[list[bytes]]:
    batch, byte_count = [], 0
    for text in texts:
        batch.append(text)
        if (byte_count := byte_count + len(text)) >= BATCH_BYTES or len(batch) == BATCH_TEXT_COUNT:
            yield batch
            batch, byte_count = [], 0
    if batch:
        yield batch


def _prepare_texts(preparer: StatementPreparer, source: Source, texts: list[bytes]) -> bytes:
    """Returns a PreparedBatch as MessagePack, which crosses processes five times faster than a pickle."""
    documents = chain.from_iterable(map(decode_statements, texts))
    return msgspec.msgpack.encode(preparer.prepare_batch(source, documents, datetime.now(UTC)))


@contextmanager
def _open_process_pool() -> Iterator[BatchMapper]:
    """Yields a `map` that retains the order of the batches, and reads a bounded number of them ahead."""
    pool = ProcessPoolExecutor(WORKER_COUNT, multiprocessing.get_context("spawn"), _init_worker)
    try:
        for _ in range(WORKER_COUNT):
            pool.submit(os.getpid)  # starts the workers during the first pass
        yield partial(pool.map, buffersize=READ_AHEAD_BATCH_COUNT)
    except BrokenExecutor as error:
        raise ForewarnError("A worker process was killed: check the free memory, and repeat the import.") from error
    finally:
        pool.shutdown(cancel_futures=True)


def _init_worker() -> None:
    """A worker leaves Ctrl-C to its parent, and exits if the parent is killed."""

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
    gc.freeze()
