"""Prepares the second half of a batch in a subprocess. Preparation is most of a batch's time, and it holds the GIL."""

import logging
import pickle
import select
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from typing import Any

import msgspec

from forewarn.db.statements.sources import Source
from forewarn.integrations.xapi.mappings import Mappings
from forewarn.integrations.xapi.request_parser import EncodedDocuments, InvalidBodyError
from forewarn.services.statements.preparation import PreparedBatch, StatementPreparer

log = logging.getLogger(__name__)

MIN_BATCH_SIZE = 50  # a smaller batch gains less than the round trip costs
MAX_BATCH_BYTES = 4 * 2**20  # bounds the subprocess's memory
TIMEOUT_SECONDS = 5.0
RESTART_DELAY_SECONDS = 60.0


class ParallelPreparer(StatementPreparer):
    """The result is the same with or without the subprocess, which starts at the first batch that could use it."""

    def __init__(self, mapping_rules: Mappings) -> None:
        super().__init__(mapping_rules)
        self._lock = threading.Lock()
        self._worker: _Worker | None = None
        self._next_start_time = 0.0

    def prepare_batch(self, source: Source, documents: Iterable[Any], received_at: datetime) -> PreparedBatch:
        if (
            isinstance(documents, EncodedDocuments)
            and len(documents) >= MIN_BATCH_SIZE
            and documents.count_bytes() <= MAX_BATCH_BYTES
            and self._lock.acquire(blocking=False)
        ):
            try:
                if batch := self._prepare_halves(source, documents, received_at):
                    return batch
            except InvalidBodyError:
                raise
            except Exception as error:  # whatever the cause, a reply may be left unread
                log.warning("The subprocess for statements failed (%s). None is lost.", type(error).__name__)
                self.close()
            finally:
                self._lock.release()
        return super().prepare_batch(source, documents, received_at)

    def close(self) -> None:
        worker, self._worker, self._next_start_time = self._worker, None, time.monotonic() + RESTART_DELAY_SECONDS
        if worker:
            worker.close()

    def _prepare_halves(self, source: Source, documents: EncodedDocuments, now: datetime) -> PreparedBatch | None:
        """Returns None if the subprocess is not ready, or if its half has a document that cannot be decoded."""
        if not self._worker and time.monotonic() >= self._next_start_time:
            self._worker = _Worker()
        if not self._worker or not self._worker.is_ready():
            return None
        first_half, second_half = documents.split_in_half()
        self._worker.send((self._mappings, source, second_half, now))
        try:
            first = super().prepare_batch(source, first_half, now)
        finally:
            reply = self._worker.receive()  # otherwise the next batch would receive it
        if reply is None:
            return None
        last = msgspec.msgpack.decode(reply, type=PreparedBatch)
        return PreparedBatch(first.ids + last.ids, first.accepted + last.accepted, first.rejected + last.rejected, now)


class _Worker:
    """Not a ProcessPoolExecutor, whose threads would wait for the GIL while the caller prepares its own half."""

    def __init__(self) -> None:
        self._socket, child_socket = socket.socketpair()
        with child_socket:  # in a session of its own, so that Ctrl-C reaches only the server
            command = [sys.executable, "-P", "-m", __name__]
            self._process = subprocess.Popen(command, stdin=child_socket.fileno(), start_new_session=True)
        self._socket.settimeout(TIMEOUT_SECONDS)
        self._reader = self._socket.makefile("rb")
        self._has_started = False

    def is_ready(self) -> bool:
        if not self._has_started:
            (poller := select.poll()).register(self._socket, select.POLLIN)
            self._has_started = bool(poller.poll(0)) and self.receive() is None
        return self._has_started

    def send(self, task: object) -> None:
        self._socket.sendall(pickle.dumps(task))

    def receive(self) -> bytes | None:
        reply: bytes | None = pickle.load(self._reader)
        return reply

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._reader.close()
        self._socket.close()


def _serve_tasks(connection: socket.socket) -> None:
    """The first reply announces that the imports are done. Returns when the parent process exits."""
    reply = None
    with connection, connection.makefile("rb") as reader, suppress(EOFError, ConnectionError, pickle.UnpicklingError):
        while True:
            connection.sendall(pickle.dumps(reply))
            mapping_rules, *arguments = pickle.load(reader)
            try:  # MessagePack, because it is five times faster than a pickle of the statements
                reply = msgspec.msgpack.encode(StatementPreparer(mapping_rules).prepare_batch(*arguments))
            except InvalidBodyError:
                reply = None


if __name__ == "__main__":
    _serve_tasks(socket.socket(fileno=sys.stdin.fileno()))
