"""Runs `forewarn serve` in a subprocess."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import requests

from tests.support.servers import find_free_port, wait_until

FOREWARN_COMMAND = [sys.executable, "-m", "forewarn"]


@dataclass
class ServerProcess:
    url: str
    process: subprocess.Popen
    log_file: Path

    @property
    def log(self):
        return self.log_file.read_text()

    def is_up(self):
        assert self.process.poll() is None, self.log
        with suppress(requests.ConnectionError):
            return requests.get(f"{self.url}/healthz", timeout=60).ok

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


@contextmanager
def run_forewarn_server(directory, **environment):
    port = find_free_port()
    log_file = directory / f"serve-{port}.log"
    with log_file.open("w") as log:
        command = [*FOREWARN_COMMAND, "serve", "--port", str(port)]
        process = subprocess.Popen(command, stderr=log, env=os.environ | environment, start_new_session=True)
    server = ServerProcess(f"http://127.0.0.1:{port}", process, log_file)
    try:
        wait_until(server.is_up)
        yield server
    finally:
        server.kill()
