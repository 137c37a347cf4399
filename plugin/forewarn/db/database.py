"""Connections and transactions, on SQLite or PostgreSQL."""

import fcntl
import os
import re
import sqlite3
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from importlib.resources import files
from pathlib import Path
from typing import Any, Concatenate

import sqlalchemy as sa
lazy from alembic import command, config, util  # slow to import, and only a migration needs it

from forewarn.db.dialects import acquire_advisory_lock, execute_compiled, list_lock_holders
from forewarn.errors import ForewarnError
from forewarn.settings import Settings

Connection = sa.Connection
type Operation[**P, T] = Callable[Concatenate[Connection, P], T]

DATABASE_TIMEOUT_SECONDS = 10
LOCK_POLL_SECONDS = 0.001
WRITE_PAUSE_SECONDS = 5 * LOCK_POLL_SECONDS  # between a long job's transactions, so that other writers get the lock
MIGRATIONS = files("forewarn.migrations")
# The pool retains a connection for each web thread. LIFO reuses the one whose SQLite page cache is still valid.
_POOL_OPTIONS: dict[str, Any] = {"poolclass": sa.QueuePool, "pool_size": 8, "max_overflow": 7, "pool_use_lifo": True}


class DatabaseUnavailableError(ForewarnError):
    """A transient failure: the database is unreachable, locked or out of disk space."""


class Database:
    def __init__(self, settings: Settings) -> None:
        """Opens the database, and creates or migrates its schema if it is not at the head revision."""
        settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.engine = _create_engine(settings.effective_database_url)
        self.engine.update_execution_options(forewarn_settings=settings)
        weakref.finalize(self, self.engine.dispose)  # a Flask app has no shutdown hook that could call close()
        self.is_sqlite = self.engine.dialect.name == "sqlite"
        try:
            with self.begin_read() as connection:
                is_current = find_schema_revision(connection) == _get_head_revision()
        except sa.exc.DatabaseError as error:
            raise ForewarnError(f"The database cannot be read ({error.orig}): restore a backup.") from error
        if not is_current:
            with self.begin_write() as connection:
                migrate_schema(connection, "head")

    @contextmanager
    def begin_read(self) -> Iterator[Connection]:
        """Opens a read transaction with snapshot isolation."""
        with self._translate_errors(), self.engine.begin() as connection:
            begin = "BEGIN" if self.is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
            connection.connection.cursor().execute(begin)
            yield connection

    @contextmanager
    def begin_write(self) -> Iterator[Connection]:
        """Opens a write transaction that commits on exit. Keep it short: on SQLite it blocks ingestion."""
        with self._translate_errors(), self.hold_write_lock(), self.engine.begin() as connection:
            if self.is_sqlite:
                connection.connection.cursor().execute("BEGIN IMMEDIATE")
            yield connection

    def run_read[**P, T](self, operation: Operation[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        with self.begin_read() as connection:
            return operation(connection, *args, **kwargs)

    def run_write[**P, T](self, operation: Operation[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        with self.begin_write() as connection:
            return operation(connection, *args, **kwargs)

    def execute_raw_query(self, statement: sa.ClauseElement, values: Sequence[Any]) -> list[Any]:
        """Calls `execute_compiled` on a pooled connection, in a third of the time that `begin_read` takes."""
        with self._translate_errors(), closing(self.engine.raw_connection()) as connection:
            return execute_compiled(connection, statement, values)

    def hold_write_lock(self, timeout_seconds: float | None = None) -> AbstractContextManager[None]:
        """SQLite checkpoints after releasing its write lock. Before 3.51.3, a concurrent write could be lost."""
        if not self.is_sqlite:
            return nullcontext()
        return _hold_file_lock(f"{self.engine.url.database}-lock", timeout_seconds or DATABASE_TIMEOUT_SECONDS)

    def is_writable(self, timeout_seconds: float) -> bool:
        """Returns False if another writer holds SQLite's write lock for all of `timeout_seconds`."""
        with suppress(DatabaseUnavailableError), self.hold_write_lock(timeout_seconds):
            return True
        return False

    def wait_for_lock_holders(self, name: str) -> None:
        """Waits for the transactions that now hold the advisory lock `name` to end. A no-op on SQLite."""
        deadline = time.monotonic() + DATABASE_TIMEOUT_SECONDS
        holders = set() if self.is_sqlite else self.run_read(list_lock_holders, name)
        while holders:
            if time.monotonic() > deadline:
                raise _build_unavailable_error(f"a transaction has held the lock {name!r} for too long")
            time.sleep(WRITE_PAUSE_SECONDS)
            holders &= self.run_read(list_lock_holders, name)

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        driver = self.engine.dialect.loaded_dbapi
        try:
            yield
        except (sa.exc.OperationalError, sa.exc.TimeoutError, driver.OperationalError) as error:
            raise _build_unavailable_error(str(getattr(error, "orig", error)).partition("\n")[0]) from error


def _build_unavailable_error(cause: str) -> DatabaseUnavailableError:
    return DatabaseUnavailableError(f"The database cannot be used ({cause}): check it and retry.")


@contextmanager
def _hold_file_lock(path: str, timeout_seconds: float) -> Iterator[None]:
    deadline = time.monotonic() + timeout_seconds
    descriptor = os.open(path, os.O_RDONLY | os.O_CREAT, 0o644)
    try:
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            if time.monotonic() > deadline:
                raise _build_unavailable_error("database is locked")
            time.sleep(LOCK_POLL_SECONDS)
        yield
    finally:
        os.close(descriptor)


def get_connection_settings(connection: Connection) -> Settings:
    """Returns the settings that the database was opened with, which locate the key files that belong to it."""
    settings: Settings = connection.get_execution_options()["forewarn_settings"]
    return settings


def find_schema_revision(connection: Connection) -> str | None:
    if not sa.inspect(connection).has_table("alembic_version"):
        return None
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


def migrate_schema(connection: Connection, revision: str) -> None:
    acquire_advisory_lock(connection, "migrating")
    alembic_config = config.Config(attributes={"connection": connection})
    alembic_config.set_main_option("script_location", "forewarn.migrations:")
    try:
        command.upgrade(alembic_config, revision)
    except util.CommandError as error:
        raise ForewarnError("A newer Forewarn wrote this data: upgrade Forewarn.") from error


def _get_head_revision() -> str:
    return max(file.name[:4] for file in (MIGRATIONS / "versions").iterdir() if re.match(r"\d{4}_", file.name))


def _create_engine(database_url: str) -> sa.Engine:
    try:
        url = sa.make_url(database_url)
    except (sa.exc.ArgumentError, ValueError) as error:
        raise ForewarnError("The database URL is malformed: write postgresql://user:password@host/name.") from error
    if url.get_backend_name() in ("postgres", "postgresql"):
        url, connect_args = url.set(drivername="postgresql+psycopg"), {"connect_timeout": DATABASE_TIMEOUT_SECONDS}
        return sa.create_engine(
            url, connect_args=connect_args, pool_pre_ping=True, hide_parameters=True, **_POOL_OPTIONS
        )
    if url.get_backend_name() != "sqlite":
        raise ForewarnError(f"Forewarn cannot use {url.get_backend_name()}: give a sqlite: or postgresql: URL.")
    if url.database and url.database != ":memory:" and not Path(url.database).exists():
        Path(url.database).touch(0o600)  # SQLite would create it world-readable
    engine = sa.create_engine(
        url, connect_args={"timeout": DATABASE_TIMEOUT_SECONDS}, hide_parameters=True, **_POOL_OPTIONS
    )
    sa.event.listen(engine, "connect", _configure_sqlite)
    return engine


def _configure_sqlite(connection: sqlite3.Connection, _: Any) -> None:
    connection.isolation_level = None  # Database begins each transaction itself
    for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON", "cache_size = -65536"):
        connection.execute(f"PRAGMA {pragma}")
    # A batch of statements dirties hundreds of index pages. With a larger WAL, fewer are checkpointed twice.
    connection.execute("PRAGMA wal_autocheckpoint = 8000")
    connection.execute("PRAGMA secure_delete = ON")  # otherwise deleted rows stay readable in free pages
