"""Spools audit entries and drains the spool from a timer thread, so that requests never wait for the database."""

import atexit
import logging
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import closing
from datetime import datetime, timedelta

from forewarn.db.database import Database
from forewarn.db.privacy.audit import AuditEntry, insert_spooled_entries
from forewarn.errors import ForewarnError
from forewarn.services.privacy.audit_spool import SpoolFile, drain_spool, list_spool_files
from forewarn.settings import Settings

log = logging.getLogger(__name__)

FLUSH_DELAY_SECONDS = 2
MAX_BUFFERED_ENTRIES = 100_000
DEDUPLICATION_WINDOW = timedelta(minutes=5)  # some pages poll every few seconds


class AuditWriter:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._unspooled: deque[AuditEntry] = deque(maxlen=MAX_BUFFERED_ENTRIES)  # used only while the disk is full
        self._last_logged_at: dict[tuple[object, ...], datetime] = {}
        self._timer: threading.Timer | None = None
        self._is_closed = False
        self._state_lock, self._flush_lock = threading.Lock(), threading.Lock()
        atexit.register(self.close)
        if self._has_pending_entries():  # left by a killed process
            self._schedule_flush(0)

    def reserve(self, entries: Sequence[AuditEntry]) -> SpoolFile | None:
        """Spools `entries` ahead of a change. Pass the result to `add`, or discard it. Returns None on a full disk."""
        spool_file = None
        try:
            spool_file = SpoolFile(self._settings)
            spool_file.write_provisional(entries)
        except OSError:
            if spool_file:
                spool_file.discard()
            return None
        return spool_file

    def add(self, entries: Sequence[AuditEntry], reserved: SpoolFile | None = None) -> None:
        """Returns once `entries` are on disk."""
        try:
            with closing(reserved or SpoolFile(self._settings)) as spool_file:
                spool_file.write(entries)
        except OSError as error:
            log.error("Audit entries wait in memory, because the spool is not writable (%s).", error.strerror)
            self._unspooled.extend(entries)
        self._schedule_flush(FLUSH_DELAY_SECONDS)

    def add_unless_repeated(self, entries: Sequence[AuditEntry]) -> None:
        """Omits an entry that this process has logged within DEDUPLICATION_WINDOW."""
        with self._state_lock:
            new_entries = [entry for entry in entries if not self._is_repeated(entry)]
        if new_entries:
            self.add(new_entries)

    def flush(self) -> None:
        """Entries stay pending if the write fails."""
        with self._flush_lock:
            if self._is_closed or not self._has_pending_entries():
                return
            try:
                # A separate engine, so that waiting for the write lock does not hold a connection of the request pool.
                with closing(Database(self._settings)) as database:
                    if entries := list(self._unspooled.copy()):
                        database.run_write(insert_spooled_entries, entries)
                        for _ in entries:
                            self._unspooled.popleft()
                    drain_spool(self._settings, database)
            except (ForewarnError, OSError) as error:
                log.warning("The audit log has entries waiting. %s", error)

    def flush_with_timeout(self, timeout_seconds: float) -> None:
        """The flush continues in the background after the timeout."""
        if not self._flush_lock.locked():
            thread = threading.Thread(target=self.flush, daemon=True)
            thread.start()
            thread.join(timeout_seconds)

    def close(self) -> None:
        atexit.unregister(self.close)
        self.flush()
        with self._flush_lock:
            self._is_closed = True

    def _has_pending_entries(self) -> bool:
        return bool(self._unspooled or list_spool_files(self._settings))

    def _schedule_flush(self, delay_seconds: float) -> None:
        with self._state_lock:
            if not self._timer and not self._is_closed:
                self._timer = threading.Timer(delay_seconds, self._flush_and_reschedule)
                self._timer.daemon = True
                self._timer.start()

    def _flush_and_reschedule(self) -> None:
        try:
            self.flush()
        finally:
            self._timer = None
            if self._has_pending_entries():
                self._schedule_flush(FLUSH_DELAY_SECONDS)

    def _is_repeated(self, entry: AuditEntry) -> bool:
        event = (entry.route, entry.actor, entry.action, entry.what, entry.course, entry.learner_id)
        if event in self._last_logged_at and entry.at - self._last_logged_at[event] < DEDUPLICATION_WINDOW:
            return True
        if len(self._last_logged_at) > MAX_BUFFERED_ENTRIES:
            self._last_logged_at.clear()
        self._last_logged_at[event] = entry.at
        return False
