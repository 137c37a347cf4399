import sqlite3

import pytest
import sqlalchemy as sa

from forewarn.db import dialects
from forewarn.db.dialects import PLACEHOLDER, execute_compiled, insert_rows, select_in_chunks
from tests.support.lms import sqlite_only

# The column names are reserved words, and must be quoted.
samples = sa.Table("samples", sa.MetaData(), sa.Column("order", sa.Integer), sa.Column("left", sa.Text))


@pytest.fixture
def connection(database):
    with database.begin_write() as connection:
        samples.create(connection)
        yield connection


def test_execute_compiled_preserves_placeholder_characters_in_literals(connection):
    insert_rows(connection, samples, ["order", "left"], [(1, "?"), (2, "%s")])
    query = sa.select(sa.literal_column("'100%?'"), samples.c.order).where(samples.c.left == PLACEHOLDER)
    assert execute_compiled(connection.connection, query, ["%s"]) == [("100%?", 2)]
    assert execute_compiled(connection.connection, query, ["?"]) == [("100%?", 1)]


@pytest.mark.parametrize("row_count", [0, 1, 2 * sum(dialects.SQLITE_INSERT_SIZES) + 1])
def test_insert_rows_binds_values_in_the_order_of_columns(connection, row_count):
    expected = [(f"row {index}", index) for index in range(row_count)]
    insert_rows(connection, samples, ["left", "order"], expected)
    assert connection.execute(sa.select(samples.c.left, samples.c.order).order_by(samples.c.order)).all() == expected


def test_insert_rows_rejects_an_incomplete_row(connection):
    with pytest.raises((sqlite3.ProgrammingError, ValueError)), connection.begin_nested():
        insert_rows(connection, samples, ["order", "left"], [(1, "a"), (2,)])


@sqlite_only
def test_insert_rows_stays_within_the_default_parameter_limit_of_sqlite(connection):
    connection.connection.driver_connection.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 32_766)
    wide = sa.Table("wide", sa.MetaData(), *(sa.Column(f"c{index}", sa.Integer) for index in range(17)))
    wide.create(connection)
    expected = [(index,) * 17 for index in range(max(dialects.SQLITE_INSERT_SIZES))]
    insert_rows(connection, wide, wide.c.keys(), expected)
    assert connection.execute(sa.select(wide).order_by(wide.c.c0)).all() == expected


def test_select_in_chunks_returns_the_rows_of_every_chunk(connection, monkeypatch):
    monkeypatch.setattr(dialects, "MAX_QUERY_PARAMETERS", 2)
    insert_rows(connection, samples, ["order"], [(index,) for index in range(9)])
    rows = select_in_chunks(connection, sa.select(samples.c.order), samples.c.order, range(5))
    assert sorted(row.order for row in rows) == [0, 1, 2, 3, 4]
