"""Clients that stall cannot stop `forewarn serve` from answering others."""

import json
import socket
from contextlib import ExitStack
from urllib.parse import urlsplit

import requests

from forewarn.web.worker import MAX_CONNECTIONS
from tests.support.lms import sqlite_only
from tests.support.serve import run_forewarn_server
from tests.support.servers import wait_until
from tests.support.statements import build_basic_auth_header, build_statement

pytestmark = sqlite_only

POST_HEADERS = "POST /xapi/statements HTTP/1.1\r\nHost: a\r\nAuthorization: {authorization}\r\n"
STALLED_REQUESTS = [
    "",
    "GET /healthz HTTP/1.1\r\nHost: a\r\nX-Incomplete: ",
    POST_HEADERS + "Content-Length: 1000\r\n\r\n[",
    POST_HEADERS + "Transfer-Encoding: chunked\r\n\r\n10\r\n[",
]
UNREAD_REQUESTS = "GET /static/panel.css HTTP/1.1\r\nHost: a\r\n\r\n" * 500  # 5 MB of responses


def open_connection(server, text):
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2048)
    connection.settimeout(60)
    connection.connect(("127.0.0.1", urlsplit(server.url).port))
    connection.sendall(text.encode())
    return connection


def test_server_answers_while_more_clients_stall_than_it_keeps(lms, tmp_path):
    headers = build_basic_auth_header(lms.credentials)
    texts = [text.format(authorization=headers["Authorization"]) for text in STALLED_REQUESTS]
    with run_forewarn_server(tmp_path, FOREWARN_WEB_WORKERS="1") as server, ExitStack() as stack:
        oldest = stack.enter_context(open_connection(server, texts[1]))
        for text in texts * (MAX_CONNECTIONS // len(texts)) + [UNREAD_REQUESTS] * 10:
            stack.enter_context(open_connection(server, text))
        assert requests.get(f"{server.url}/healthz", timeout=30).ok
        assert requests.post(f"{server.url}/xapi/statements", json=build_statement(), headers=headers, timeout=30).ok
        assert oldest.recv(1) == b""
    assert lms.get_statement_counts() == (1, 0)


def test_request_in_progress_completes_after_sigterm(lms, tmp_path):
    body, authorization = json.dumps(build_statement()), build_basic_auth_header(lms.credentials)["Authorization"]
    head = (
        POST_HEADERS.format(authorization=authorization)
        + f"Content-Length: {len(body)}\r\nExpect: 100-continue\r\n\r\n"
    )
    with run_forewarn_server(tmp_path, FOREWARN_WEB_WORKERS="1") as server, open_connection(server, head) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
        server.process.terminate()
        wait_until(lambda: is_unresponsive(server))
        connection.sendall(body.encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 200")
        assert server.process.wait(30) == 0
    assert lms.get_statement_counts() == (1, 0)


def is_unresponsive(server):
    try:
        return not requests.get(f"{server.url}/healthz", timeout=1).ok
    except requests.ConnectionError, requests.Timeout:
        return True
