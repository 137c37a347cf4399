"""Moodle statements per second, committed before the response. Servers are interleaved; medians of five rounds."""

import os
import statistics
import subprocess
from contextlib import ExitStack, closing

import sqlalchemy as sa

from bench import ingest
from bench.measuring import FOREWARN_COMMAND, print_table, wait_until_idle
from forewarn.db.changes.statements import WATERMARK_NAME
from forewarn.db.database import Database
from forewarn.db.dialects import upsert_row
from forewarn.db.statements.counts import add_to_statement_count
from forewarn.db.statements.pending_keys import insert_pending_keys
from forewarn.db.statements.row_ids import get_max_statement_id, reset_statement_id_sequence
from forewarn.db.tables import statements as tables
from forewarn.settings import Settings
from tests.support.postgres import PostgresServer
from tests.support.serve import run_forewarn_server

STORED_COUNT = 10_000_000
ROUND_COUNT = 5
DAY_MICROSECONDS = 86_400 * 10**6


def run_benchmark(directory):
    with ExitStack() as stack:
        stack.callback((postgres := PostgresServer(durable=True)).remove)
        for name in ("empty", "full"):
            postgres.execute(f'CREATE DATABASE "{name}"')
        for title, get_url in (("SQLite", lambda _: ""), ("PostgreSQL", postgres.get_database_url)):
            empty, full = (
                Settings(home=directory / title / name, database_url=get_url(name)) for name in ("empty", "full")
            )
            with ExitStack() as servers:
                url = start_server(servers, directory, full, "history")
                for _ in range(ROUND_COUNT):
                    ingest.measure_throughput(url, 500, ingest.load_templates())
            fill_database(full)
            compare_servers(directory, title, empty, full)


def start_server(stack, directory, settings, source_name):
    """Returns the endpoint's URL, with the credentials of a new source."""
    environment = {"FOREWARN_HOME": str(settings.home), "FOREWARN_DATABASE_URL": settings.database_url}
    command = [*FOREWARN_COMMAND, "source", "add", source_name]
    credentials = subprocess.check_output(command, text=True, env=os.environ | environment).strip()
    server = stack.enter_context(run_forewarn_server(directory, **environment))
    return server.url.replace("//", f"//{credentials}@") + "/xapi/statements"


def compare_servers(directory, title, empty, full, source_name="bench"):
    templates = ingest.load_templates()
    with ExitStack() as stack:
        empty_url, full_url = (start_server(stack, directory, settings, source_name) for settings in (empty, full))
        scenarios = {
            "One sender": (wait_until_idle(empty_url), 1),
            "Eight senders, in all": (empty_url, 8),
            f"One sender, with {STORED_COUNT:,} stored": (full_url, 1),
        }
        for url in (empty_url, full_url):  # every worker of both servers then has its cache and its subprocess
            ingest.measure_throughput(url, 100, templates, 8)
        if ralph := os.environ.get("BENCH_RALPH_URL"):
            scenarios["Ralph, one sender"] = (ralph, 1)
        columns = [measure_rates(scenarios.values(), size, templates) for size in ingest.STATEMENTS_PER_ROUND]
    print_table([title, "Batches of 1", "100", "500"], zip(scenarios, *columns, strict=True))


def measure_rates(scenarios, batch_size, templates):
    rounds = [
        [ingest.measure_throughput(url, batch_size, templates, senders) for url, senders in scenarios]
        for _ in range(ROUND_COUNT)
    ]
    first, *others = (statistics.median(samples) for samples in zip(*rounds, strict=True))
    return [f"{first:,.0f}", *(f"{rate:,.0f} ({rate / first:.0%})" for rate in others)]


def fill_database(settings):
    """Copies the statements under new uuids, one day earlier per round, and leaves no background work pending."""
    statements = tables.statements
    with closing(Database(settings)) as database:
        database.run_write(insert_pending_keys)
        count = database.run_read(get_max_statement_id)
        random_uuid = sa.func.randomblob(16) if database.is_sqlite else sa.func.uuid_send(sa.func.gen_random_uuid())
        for index in statements.indexes:
            database.run_write(index.drop)
        for day in range(1, STORED_COUNT // count + 1):
            row_id = statements.c.id + day * count
            time = sa.type_coerce(statements.c.time, sa.BigInteger) - day * DAY_MICROSECONDS
            changed = {"id": row_id, "segment": row_id // tables.SEGMENT_SIZE, "uuid": random_uuid, "time": time}
            rows = sa.select(*(changed.get(column.name, column) for column in statements.c))
            insert = sa.insert(statements).from_select(statements.c.keys(), rows.where(statements.c.id <= count))
            database.run_write(sa.Connection.execute, insert)
        for index in statements.indexes:
            database.run_write(index.create)
        database.run_write(register_copies, count)
        with database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            commands = ["PRAGMA wal_checkpoint(TRUNCATE)"] if database.is_sqlite else ["VACUUM ANALYZE", "CHECKPOINT"]
            for command in commands:
                connection.exec_driver_sql(command)
    os.sync()


def register_copies(connection, original_count):
    """Updates what the writer and the background jobs maintain beside `statements`."""
    for table in (tables.recent_statement_keys, tables.statement_keys):
        connection.execute(sa.delete(table))
    keys = sa.select(*tables.statements.c["uuid", "id"]).order_by(tables.statements.c.uuid)
    connection.execute(sa.insert(tables.statement_keys).from_select(["uuid", "statement_id"], keys))
    max_id = get_max_statement_id(connection)
    add_to_statement_count(connection, connection.scalar(sa.select(tables.sources.c.id)), max_id - original_count, None)
    upsert_row(connection, tables.statement_cursors, name=WATERMARK_NAME, row_id=max_id)
    if connection.dialect.name == "postgresql":
        reset_statement_id_sequence(connection)
