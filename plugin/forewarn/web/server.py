"""The production web server."""

import fcntl
import gc
import logging
import os
import resource
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

from flask import Flask
from gunicorn.app.base import BaseApplication

from forewarn.common import encryption
from forewarn.common.logging import configure_logging, install_json_formatter
from forewarn.db.database import Database
from forewarn.errors import ForewarnError
from forewarn.integrations.lti.keys import create_missing_keys
from forewarn.integrations.xapi.mappings import load_mappings
from forewarn.settings import Settings
from forewarn.web.worker import WaitressWorker
lazy from forewarn.web.app import create_app  # resolved in the worker: polars' thread pool is not fork-safe

log = logging.getLogger(__name__)

MIN_BODY_LIMIT_MEGABYTES = 64  # above an upload's limit, so that the console explains the refusal
MAX_OPEN_FILES = 65_536
RESTART_DELAY_SECONDS = 10


def run_server(settings: Settings, host: str, port: int) -> None:
    # Validate before forking, so that a configuration error is reported once and not by every worker.
    Database(settings).close()
    load_mappings(settings.mappings)
    # Create all keys at startup, so that a backup or a copy to a second server is complete.
    create_missing_keys(settings)
    encryption.load_or_create_key(settings)
    listener = open_listener(host, port)
    _raise_open_file_limit()
    configure_logging()
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # warns of every request that waits for a thread
    log.info("Forewarn is listening on %s, port %d.", host, port)
    _GunicornServer(settings, listener).run()


def open_listener(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise ForewarnError(f"Cannot listen on {host}, port {port} ({error.strerror}): choose another.") from error


def _raise_open_file_limit() -> None:
    """A connection needs a socket and up to two temporary files, and the usual soft limit is 1,024."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft_limit < MAX_OPEN_FILES:
        new_limit = MAX_OPEN_FILES if hard_limit == resource.RLIM_INFINITY else min(MAX_OPEN_FILES, hard_limit)
        resource.setrlimit(resource.RLIMIT_NOFILE, (new_limit, hard_limit))


class _GunicornServer(BaseApplication):  # type: ignore[misc]
    def __init__(self, settings: Settings, listener: socket.socket) -> None:
        self._settings, self._listener = settings, listener
        self.max_body_bytes = max(MIN_BODY_LIMIT_MEGABYTES, settings.max_body_megabytes + 1) * 2**20
        super().__init__()

    def load_config(self) -> None:
        options: dict[str, Any] = {
            "bind": f"fd://{self._listener.detach()}",
            "workers": self._settings.web_workers,
            "worker_class": WaitressWorker,
            "graceful_timeout": 15,
            "loglevel": "warning",
            "control_socket_disable": True,
            "on_starting": lambda _: install_json_formatter("gunicorn.error"),
        }
        for name, value in options.items():
            self.cfg.set(name, value)

    def load(self) -> Flask:
        lock_file = self._settings.home / "scheduler.lock"
        threading.Thread(target=_supervise_scheduler, args=[lock_file], daemon=True).start()
        # Buffered requests must go to a disk, and /tmp is often in memory.
        (temporary_directory := self._settings.home / "tmp").mkdir(mode=0o700, exist_ok=True)
        tempfile.tempdir = str(temporary_directory)
        app = create_app(self._settings, parallel=(os.process_cpu_count() or 1) > 1)
        gc.freeze()  # excludes the imported libraries' objects from later full collections
        return app


def _supervise_scheduler(lock_file: Path) -> None:
    """The worker that holds `lock_file` runs the scheduler process. If it exits, another acquires the lock."""
    with lock_file.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        while True:
            command = [sys.executable, "-m", "forewarn.services.jobs.scheduler"]
            with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as scheduler:
                exit_code = scheduler.wait()
            log.error("The scheduler stopped with status %d and will be started again.", exit_code)
            time.sleep(RESTART_DELAY_SECONDS)
