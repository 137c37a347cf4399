"""A temporary PostgreSQL server on loopback."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.support.servers import find_free_port


def find_postgres_bin_directory():
    """Debian installs the server binaries outside PATH."""
    on_path = shutil.which("initdb")
    candidates = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True), *filter(None, [on_path])]
    return Path(candidates[0]).resolve().parent if candidates else None


class PostgresServer:
    def __init__(self, durable=False):
        self.durable = durable
        self.directory = Path(tempfile.mkdtemp(prefix="forewarn-postgres-"))
        self.port = find_free_port()
        self.user = "postgres" if os.geteuid() == 0 else None  # the server refuses to run as root
        if self.user:
            shutil.chown(self.directory, self.user)
        self._run_program("initdb", "--auth=trust", "--username=forewarn", "--encoding=UTF8", "--locale=C", "--no-sync")
        self.start()

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k '' -c fsync={self.durable}"
        self._run_program("pg_ctl", "start", "--wait", "--log", self.directory / "log", "--options", options)

    def stop(self):
        self._run_program("pg_ctl", "stop", "--mode=fast")

    def remove(self):
        self.stop()
        shutil.rmtree(self.directory)

    def get_database_url(self, name):
        return f"postgresql://forewarn@127.0.0.1:{self.port}/{name}"

    def execute(self, command):
        with psycopg.connect(self.get_database_url("postgres"), autocommit=True) as connection:
            connection.execute(command)

    def _run_program(self, program, *arguments):
        command = [find_postgres_bin_directory() / program, "--pgdata", self.directory / "data", *arguments]
        subprocess.run(command, user=self.user, cwd=self.directory, check=True, capture_output=True)
