"""Audit entries that wait on disk for the database, so that neither its write lock nor a killed process loses them.

Each request has one file, which it locks until it ends. The file's last complete line holds the request's entries.
"""

import fcntl
import os
import time
import uuid
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from itertools import batched
from pathlib import Path

import msgspec
from msgspec.structs import replace

from forewarn.common.durable_files import split_complete_lines, sync_directory
from forewarn.db.database import Database
from forewarn.db.privacy.audit import AuditEntry, insert_spooled_entries
from forewarn.settings import Settings

SPOOL_DIRECTORY_NAME = "audit-spool"
FILES_PER_TRANSACTION = 100
MAX_EMPTY_FILE_AGE_SECONDS = 3600  # a younger one may be between its creation and its lock


class SpoolFile:
    """Its constructor and `write` raise OSError if the disk is full."""

    def __init__(self, settings: Settings) -> None:
        directory = settings.home / SPOOL_DIRECTORY_NAME
        directory.mkdir(mode=0o700, exist_ok=True)
        self._path = directory / f"{time.time_ns()}-{uuid.uuid4().hex}.jsonl"
        self._file = os.fdopen(os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb")
        fcntl.flock(self._file, fcntl.LOCK_EX)

    def write(self, entries: Sequence[AuditEntry]) -> None:
        """Durably replaces the entries written so far."""
        self._file.write(msgspec.json.encode(entries) + b"\n")
        self._file.flush()
        os.fsync(self._file.fileno())
        sync_directory(self._path.parent)

    def write_provisional(self, entries: Sequence[AuditEntry]) -> None:
        """Call this before a change. It is what the log gets if the process dies before `write` or `discard`."""
        suffix = " (interrupted: it may not have taken effect)"
        self.write([replace(entry, action="requested", what=entry.what + suffix) for entry in entries])

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)
        self.close()

    def close(self) -> None:
        with suppress(OSError):  # a failed `write` has already raised it
            self._file.close()


def list_spool_files(settings: Settings) -> list[Path]:
    return sorted((settings.home / SPOOL_DIRECTORY_NAME).glob("*.jsonl"))


def drain_spool(settings: Settings, database: Database) -> None:
    """Moves the entries of all finished requests to the database. Safe to interrupt and to run concurrently."""
    for paths in batched(list_spool_files(settings), FILES_PER_TRANSACTION):
        with ExitStack() as locks:
            claimed = {path: entries for path in paths if (entries := _claim_file(path, locks))}
            if claimed:
                database.run_write(insert_spooled_entries, [entry for path in claimed for entry in claimed[path]])
            for path in claimed:
                path.unlink(missing_ok=True)


def _claim_file(path: Path, locks: ExitStack) -> list[AuditEntry]:
    """Returns no entries if another process or request holds the file."""
    try:
        file = locks.enter_context(path.open("rb"))
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except FileNotFoundError, BlockingIOError:
        return []
    for line in reversed(split_complete_lines(file.read())):
        with suppress(msgspec.DecodeError, UnicodeDecodeError):  # a power failure can leave a corrupt last line
            return msgspec.json.decode(line, type=list[AuditEntry])
    if time.time() - os.fstat(file.fileno()).st_mtime > MAX_EMPTY_FILE_AGE_SECONDS:
        path.unlink(missing_ok=True)
    return []
