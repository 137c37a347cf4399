"""Runs the demo: Forewarn, its scheduler, the test LMS and a live sender, all on loopback."""

import json
import logging
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from socket import socket

import tincan
from flask import Flask
from werkzeug.serving import make_server

from forewarn.common.logging import configure_logging
from forewarn.db.database import Database
from forewarn.db.statements.sources import add_source
from forewarn.demo.institution import SOURCE_NAME, build_institution, replay_nightly_runs
from forewarn.demo.lms import create_sample_lms
from forewarn.demo.term import StatementDict
from forewarn.services.admin_accounts import add_admin, build_invitation_url
from forewarn.services.jobs.scheduler import start_scheduler
from forewarn.settings import Settings
from forewarn.web.app import create_app
from forewarn.web.server import open_listener

ADMIN_EMAIL = "admin@sample.example"
LOOPBACK_HOST = "127.0.0.1"
SEND_INTERVAL_SECONDS = 2


@contextmanager
def run_demo(port: int, report_progress: Callable[[str], None]) -> Iterator[str]:
    """Yields the test LMS's URL. The data directory is temporary, and is deleted on exit."""
    configure_logging(app_level="WARNING")
    with ExitStack() as stack:
        lms_socket = stack.enter_context(open_listener(LOOPBACK_HOST, port))
        tool_socket = stack.enter_context(open_listener(LOOPBACK_HOST, 0))
        # Two host names make two sites, so the browser treats Forewarn as a third party, as in a real LMS.
        lms_url = f"http://{LOOPBACK_HOST}:{_get_port(lms_socket)}"
        tool_url = f"http://localhost:{_get_port(tool_socket)}"
        home = stack.enter_context(tempfile.TemporaryDirectory(prefix="forewarn-demo-", ignore_cleanup_errors=True))
        settings = Settings(home=Path(home), public_url=tool_url)
        database = Database(settings)
        with database.begin_write() as connection:
            key, _, secret = add_source(connection, SOURCE_NAME).partition(":")

        report_progress("Simulating two terms of a sample course, and storing their statements.")
        institution = build_institution(settings, database, lms_url)
        report_progress("Running the nightly job.")
        replay_nightly_runs(settings, database, institution)

        stack.enter_context(_serve_in_thread(create_app(settings), tool_socket))
        lms_app = create_sample_lms(database, lms_url, tool_url, institution.lms_courses)
        stack.enter_context(_serve_in_thread(lms_app, lms_socket))
        xapi_url = f"http://{LOOPBACK_HOST}:{_get_port(tool_socket)}/xapi/"
        lrs = tincan.RemoteLRS(endpoint=xapi_url, username=key, password=secret)
        threading.Thread(target=_send_live_statements, args=(lrs, institution.pending_statements), daemon=True).start()
        stack.callback(start_scheduler(settings, database).shutdown, wait=False)
        stack.callback(_silence_background_errors)
        invitation_url = build_invitation_url(settings, add_admin(database, ADMIN_EMAIL), "")
        report_progress(f"To see the admin console, choose a password at {invitation_url}")
        report_progress(f"For other commands, the data is in FOREWARN_HOME={home} until the demo stops.")
        yield lms_url


def _silence_background_errors() -> None:
    """The sender and any job that is still running fail once the servers stop and the data is deleted."""
    logging.disable()
    threading.excepthook = lambda _: None


def _send_live_statements(lrs: tincan.RemoteLRS, statements: list[StatementDict]) -> None:
    """Sends each statement once its timestamp has passed."""
    while statements:
        now = datetime.now(UTC).isoformat()
        due = [statement for statement in statements if statement["timestamp"] < now]
        batch = [tincan.Statement.from_json(json.dumps(statement)) for statement in due]
        if not batch or lrs.save_statements(batch).success:
            del statements[: len(due)]
        time.sleep(SEND_INTERVAL_SECONDS)


@contextmanager
def _serve_in_thread(app: Flask, listener: socket) -> Iterator[None]:
    server = make_server(LOOPBACK_HOST, _get_port(listener), app, threaded=True, fd=listener.fileno())
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield
    finally:
        server.shutdown()


def _get_port(listener: socket) -> int:
    return int(listener.getsockname()[1])
