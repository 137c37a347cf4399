"""A gunicorn worker that serves HTTP with Waitress.

Gunicorn's threaded worker gives a connection a thread from its first byte, so a few stalled clients occupy them all.
Waitress buffers each request and response in an event loop, and its threads only run the application.
"""

import os
import time

from gunicorn.workers.base import Worker
from waitress import wasyncore
from waitress.channel import HTTPChannel
from waitress.server import create_server

THREADS_PER_WORKER = 8
MAX_CONNECTIONS = 500
MAX_BUFFERED_BYTES = 512 * 2**20  # of all connections, almost all of it in temporary files
MAX_MEMORY_BODY_BYTES = 256 * 2**10  # a larger request body goes to a temporary file
MAX_MEMORY_RESPONSE_BYTES = 64 * 2**10
RECEIVE_BYTES = 2**20  # a batch of statements then needs few passes of the event loop
MAX_HEADER_BYTES = 64 * 2**10
IDLE_TIMEOUT_SECONDS = 75  # longer than a proxy's idle timeout, so that no client writes to a closing connection
POLL_TIMEOUT_SECONDS = 1.0
EVICTION_INTERVAL_SECONDS = 0.1


class WaitressWorker(Worker):  # type: ignore[misc]
    def run(self) -> None:
        socket_map: dict[int, wasyncore.dispatcher] = {}
        server = create_server(
            self.wsgi,
            socket_map,
            sockets=[listener.sock for listener in self.sockets],
            threads=THREADS_PER_WORKER,
            connection_limit=2 * MAX_CONNECTIONS,  # at this limit it stops accepting, so eviction must come first
            channel_timeout=IDLE_TIMEOUT_SECONDS,
            cleanup_interval=5,
            max_request_header_size=MAX_HEADER_BYTES,
            max_request_body_size=self.app.max_body_bytes,
            recv_bytes=RECEIVE_BYTES,
            inbuf_overflow=MAX_MEMORY_BODY_BYTES,
            outbuf_overflow=MAX_MEMORY_RESPONSE_BYTES,
            outbuf_high_watermark=MAX_BUFFERED_BYTES,  # above it, a thread would wait for the client to read
            asyncore_use_poll=True,
            log_socket_errors=False,
            ident="Forewarn",
        )
        channels, next_eviction_time = server.active_channels.values(), 0.0
        # After SIGTERM, requests in progress finish. The arbiter kills the worker at its `graceful_timeout`.
        while self.ppid == os.getppid() and (self.alive or any(map(_has_pending_work, channels))):
            server.accepting = self.alive
            wasyncore.poll2(POLL_TIMEOUT_SECONDS, socket_map)
            if time.monotonic() >= next_eviction_time or len(channels) > MAX_CONNECTIONS:
                next_eviction_time = time.monotonic() + EVICTION_INTERVAL_SECONDS
                self.notify()
                _evict_connections(list(channels))


def _evict_connections(channels: list[HTTPChannel]) -> None:
    """Closes the least recently active connections while a limit is exceeded, so that new clients are still served.

    An idle timeout is not enough: a client can send one byte a minute.
    """
    connection_count, buffered_bytes = len(channels), sum(map(_count_buffered_bytes, channels))
    for channel in sorted(channels, key=lambda channel: channel.last_activity):
        if connection_count <= MAX_CONNECTIONS and buffered_bytes <= MAX_BUFFERED_BYTES:
            return
        channel_bytes = _count_buffered_bytes(channel)
        if not channel.requests and (channel_bytes or connection_count > MAX_CONNECTIONS):
            connection_count, buffered_bytes = connection_count - 1, buffered_bytes - channel_bytes
            channel.handle_close()


def _count_buffered_bytes(channel: HTTPChannel) -> int:
    return int(channel.total_outbufs_len + (channel.request.body_bytes_received if channel.request else 0))


def _has_pending_work(channel: HTTPChannel) -> bool:
    return bool(channel.requests or channel.request or channel.total_outbufs_len)
