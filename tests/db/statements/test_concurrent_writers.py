"""Writers whose transactions overlap on PostgreSQL."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import sqlalchemy as sa

from forewarn.db import database as database_module
from forewarn.db.database import DatabaseUnavailableError
from forewarn.db.statements import keys, writer
from forewarn.db.statements.row_ids import get_settled_statement_id
from forewarn.db.statements.sources import get_source
from forewarn.db.tables.statements import statements
from forewarn.services.statements.ingest import StatementIngester
from tests.support.courses import LMS_URL
from tests.support.servers import wait_until
from tests.support.statements import build_account, build_statement, build_voiding_statement

pytestmark = pytest.mark.parametrize("backend", ["postgresql"], indirect=True)


@pytest.fixture
def ingest(lms, settings, database):
    source = database.run_read(get_source, "lms")
    return lambda *documents: StatementIngester(settings, database).ingest(source, documents)


@pytest.fixture
def hold_open(ingest, monkeypatch):
    """Ingest in another thread, and delay the commit until the block ends. Yields that thread's pool."""

    @contextmanager
    def hold_transaction(*documents):
        is_written, may_commit, add_count = threading.Event(), threading.Event(), writer.add_to_statement_count

        def add_count_and_wait(*arguments):
            add_count(*arguments)
            if not is_written.is_set():
                is_written.set()
                may_commit.wait()

        monkeypatch.setattr(writer, "add_to_statement_count", add_count_and_wait)
        with ThreadPoolExecutor(2) as pool:
            result = pool.submit(ingest, *documents)
            try:
                assert is_written.wait(60)
                yield pool
            finally:
                may_commit.set()
            result.result()

    return hold_transaction


def wait_for_blocked_transaction(database):
    query = sa.text("SELECT count(*) FROM pg_locks WHERE NOT granted")
    wait_until(lambda: database.run_read(sa.Connection.scalar, query))


def test_a_writer_does_not_wait_for_another_of_the_same_source(lms, ingest, hold_open):
    ingest(build_statement())
    with hold_open(build_statement()) as pool:
        assert pool.submit(ingest, build_statement()).result(60).new_count == 1
        assert lms.get_statement_counts() == (2, 0)
    assert lms.get_statement_counts() == (3, 0)


def test_the_settled_id_never_passes_an_uncommitted_statement(database, ingest, hold_open, monkeypatch):
    ingest(build_statement())
    with hold_open(build_statement()), monkeypatch.context() as patch:
        ingest(build_statement())
        patch.setattr(database_module, "DATABASE_TIMEOUT_SECONDS", 0)
        with pytest.raises(DatabaseUnavailableError, match="has held the lock 'statements'"):
            get_settled_statement_id(database)
    assert get_settled_statement_id(database) == 3


def test_a_conflict_with_an_uncommitted_statement_is_set_aside(lms, database, ingest, hold_open):
    first, second = build_statement(), build_statement()
    with hold_open(first, second) as pool:
        result = pool.submit(ingest, second, first | {"actor": build_account("7")})
        wait_for_blocked_transaction(database)
    assert (result.result().new_count, lms.get_statement_counts()) == (0, (2, 1))


def test_an_erasure_includes_a_statement_that_was_being_written(lms, database, hold_open):
    with hold_open(build_statement(), build_statement(actor=build_account("7"))) as pool:
        erasure = pool.submit(lms.forewarn, "student", "erase", "6", "--yes")
        wait_for_blocked_transaction(database)
    erasure.result()
    assert lms.get_statement_counts() == (1, 0)


def test_overlapping_batches_in_any_order_are_stored_once(lms, database, ingest, monkeypatch):
    monkeypatch.setattr(keys, "MERGE_THRESHOLD", 1)
    documents = [
        build_statement(target=f"{LMS_URL}/page/{n % 40}", actor=build_account(str(n % 50))) for n in range(200)
    ]
    documents += [build_voiding_statement(document) for document in documents[:10] * 2]
    documents += [build_statement(timestamp="never") for _ in range(10)]

    def send_shuffled(seed):
        shuffled, new_count = random.Random(seed).sample(documents, len(documents)), 0
        for start in range(0, len(shuffled), 50):
            new_count += ingest(*shuffled[start : start + 50]).new_count
            keys.merge_recent_keys(database)
        return new_count

    with ThreadPoolExecutor(6) as pool:
        assert sum(pool.map(send_shuffled, range(6))) == 220
    assert lms.get_statement_counts() == (220, 10)
    assert database.run_read(sa.Connection.scalar, sa.select(sa.func.count()).select_from(statements)) == 220
