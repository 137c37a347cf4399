"""Adapters for use cases that are a single query: they replace its `Connection` parameter with the `Database`."""

from collections.abc import Callable
from typing import Concatenate

from forewarn.db.database import Database, Operation

type UseCase[**P, R] = Callable[Concatenate[Database, P], R]


def with_read_transaction[**P, R](query: Operation[P, R]) -> UseCase[P, R]:
    def run_query(database: Database, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return database.run_read(query, *args, **kwargs)

    return run_query


def with_write_transaction[**P, R](query: Operation[P, R]) -> UseCase[P, R]:
    def run_query(database: Database, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return database.run_write(query, *args, **kwargs)

    return run_query
