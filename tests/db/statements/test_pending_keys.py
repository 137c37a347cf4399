"""Statements whose keys are deferred on SQLite are still stored once."""

import random

import pytest
import sqlalchemy as sa

from forewarn.db import bulk_delete
from forewarn.db.statements import keys, pending_keys, writer
from forewarn.db.statements.sources import ensure_source
from forewarn.db.tables.statements import recent_statement_keys, statement_keys, statements
from forewarn.services.statements.ingest import StatementIngester
from tests.support.lms import sqlite_only
from tests.support.statements import build_statement

pytestmark = sqlite_only

MAX_PENDING_KEYS, MAX_BATCH_SIZE = 6, 3


def fetch_values(database, column):
    with database.begin_read() as connection:
        return connection.scalars(sa.select(column)).all()


def raise_disk_error(*_arguments):
    raise OSError("disk full")


@pytest.mark.parametrize("seed", range(4))
def test_any_sequence_of_writers_rollbacks_and_deletions_stores_each_once(settings, database, monkeypatch, seed):
    monkeypatch.setattr(pending_keys, "MAX_PENDING_KEYS", MAX_PENDING_KEYS)
    monkeypatch.setattr(keys, "MERGE_THRESHOLD", 20)
    generator, source = random.Random(seed), database.run_write(ensure_source, "lms")
    ingesters, sent, stored_ids = [StatementIngester(settings, database) for _ in range(3)], [], set()
    for _ in range(120):
        batch = [build_statement() for _ in range(generator.randint(1, MAX_BATCH_SIZE))]
        if sent and generator.random() < 0.3:
            batch[0] = generator.choice(sent[-8:])
        sent += batch
        ingester, batch_ids = generator.choice(ingesters), {statement["id"].replace("-", "") for statement in batch}
        if generator.random() < 0.2 and batch_ids - stored_ids:
            with monkeypatch.context() as patch:
                patch.setattr(writer, "add_to_statement_count", raise_disk_error)
                with pytest.raises(OSError, match="disk full"):
                    ingester.ingest(source, batch)
        else:
            assert ingester.ingest(source, batch).new_count == len(batch_ids - stored_ids)
            stored_ids |= batch_ids
        if stored_ids and generator.random() < 0.1:
            query = sa.select(*statements.c["id", "uuid"]).order_by(statements.c.id.desc()).limit(1)
            with database.begin_write() as connection:
                row_id, uuid = connection.execute(query).one()
                bulk_delete.delete_statements(connection, [row_id])
            stored_ids.remove(uuid.hex())
        keys.merge_recent_keys(database)
        key_count = sum(len(fetch_values(database, table.c.uuid)) for table in (statement_keys, recent_statement_keys))
        assert 0 <= len(stored_ids) - key_count < MAX_PENDING_KEYS + MAX_BATCH_SIZE
    assert sorted(uuid.hex() for uuid in fetch_values(database, statements.c.uuid)) == sorted(stored_ids)
