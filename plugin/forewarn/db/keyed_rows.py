"""Gets or creates rows by a unique key. On PostgreSQL, each step is one query for any number of rows."""

from collections.abc import Collection, Mapping
from functools import cache
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from forewarn.db.dialects import PLACEHOLDER, execute_compiled

type Row = tuple[Any, ...]


def ensure_rows[Key: Row](
    connection: sa.Connection, table: sa.Table, columns: tuple[str, ...], rows: Mapping[Key, Row]
) -> tuple[dict[Key, int], list[Key]]:
    """Returns the id of each key, and the keys inserted. Inserts in key order, so that writers cannot deadlock.

    `rows` maps the values of the first `columns`, which are a unique key, to those of the others.
    """
    if not rows:
        return {}, []
    is_sqlite = connection.dialect.name == "sqlite"
    select, insert = _build_statements(table, columns, len(next(iter(rows))), is_sqlite)

    def load_ids(statement: sa.ClauseElement, values: Collection[Row]) -> dict[Any, int]:
        parameter_sets = values if is_sqlite or not values else [tuple(map(list, zip(*values, strict=True)))]
        results = (execute_compiled(connection.connection, statement, parameters) for parameters in parameter_sets)
        return {row[1:]: row[0] for result in results for row in result if row[0] is not None}

    ids = load_ids(select, rows)
    inserted_ids = load_ids(insert, [key + rows[key] for key in sorted(rows.keys() - ids.keys())])
    ids |= inserted_ids
    ids |= load_ids(select, rows.keys() - ids.keys())  # another writer inserted them first
    return ids, list(inserted_ids)


@cache
def _build_statements(
    table: sa.Table, columns: tuple[str, ...], key_length: int, is_sqlite: bool
) -> tuple[sa.ClauseElement, sa.ClauseElement]:
    """Both return the id and the key. They take one row on SQLite, and an array for each column on PostgreSQL."""
    key_columns = columns[:key_length]
    returned = table.c["id", *key_columns]
    if is_sqlite:
        select = sa.select(*returned).filter_by(**dict.fromkeys(key_columns, PLACEHOLDER))
        reordered = sa.table(table.name, *map(sa.column, ("id", *columns)))  # VALUES binds in the table's column order
        insert = sqlite.insert(reordered).values(dict.fromkeys(columns, PLACEHOLDER))
        return select, insert.on_conflict_do_nothing().returning(*reordered.c["id", *key_columns])
    keys = _unnest_arrays(table, key_columns)
    # A scalar subquery, because the planner may turn a join into a scan of the whole table.
    row_id = sa.select(table.c.id).where(*(table.c[name] == keys.c[name] for name in key_columns)).scalar_subquery()
    insert_all = postgresql.insert(table).from_select(columns, sa.select(_unnest_arrays(table, columns)))
    return sa.select(row_id, keys), insert_all.on_conflict_do_nothing().returning(*returned)


def _unnest_arrays(table: sa.Table, columns: tuple[str, ...]) -> sa.TableValuedAlias:
    # The storage type, because the values bypass SQLAlchemy's conversion.
    types = (getattr(table.c[name].type, "impl", table.c[name].type) for name in columns)
    arrays = (sa.cast(PLACEHOLDER, postgresql.ARRAY(type_)) for type_ in types)
    return sa.func.unnest(*arrays).table_valued(*columns).render_derived()
