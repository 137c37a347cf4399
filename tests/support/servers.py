"""Loopback servers that run for the duration of a test."""

import socket
import threading
import time
from contextlib import contextmanager

from werkzeug.serving import make_server
from werkzeug.test import run_wsgi_app


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def serve_wsgi_app(app, port=0):
    """Serve `app` from a thread and yield its base URL."""

    def call_buffered(environ, start_response):
        # Werkzeug's server does not close a response if the client resets the connection, which leaks a static file.
        body, status, headers = run_wsgi_app(app, environ, buffered=True)
        start_response(status, headers.to_wsgi_list())
        return body

    server = make_server("127.0.0.1", port, call_buffered, threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()


def wait_until(condition, timeout_seconds=120, interval_seconds=0.1):
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"condition was still false after {timeout_seconds} s"
        time.sleep(interval_seconds)
    return result
