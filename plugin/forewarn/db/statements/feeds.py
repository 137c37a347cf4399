"""Feeds, and the progress of each LRS pull."""

from datetime import UTC, date, datetime
from typing import Any

import msgspec
import sqlalchemy as sa

from forewarn.db.dialects import upsert_row
from forewarn.db.statements.sources import SOURCE_COLUMNS, Source, build_source
from forewarn.db.tables.feeds import canvas_feeds, lrs_feeds
from forewarn.db.tables.jobs import jobs
from forewarn.db.tables.statements import sources
from forewarn.errors import ForewarnError


class Sweep(msgspec.Struct):
    """One pass over an LRS's statements, oldest first."""

    since: str | None = None  # the resume cursor, in the exact format that the LRS compares
    reached: datetime | None = None  # the watermark: once the sweep ends, it is complete up to this time
    due_at: datetime | None = None  # None while in progress


class LrsFeed(msgspec.Struct):
    source: Source
    url: str
    login: str
    since: date | None
    backfill_from: date | None
    sweeps: dict[str, Sweep]
    due_at: datetime
    caught_up_at: datetime | None
    problem: str | None

    @property
    def is_due(self) -> bool:
        return self.due_at <= datetime.now(UTC) or self.backfill_from is not None

    @property
    def state(self) -> str:
        if self.problem:
            return self.problem
        if any(sweep.due_at is None for sweep in self.sweeps.values()):
            return "Part-way through a pull"
        return "Waiting for a pull" if self.is_due else "Up to date"


class CanvasFeed(msgspec.Struct):
    source: Source
    url: str
    keys_url: str | None
    problem: str | None

    @property
    def state(self) -> str:
        return self.problem or ("Listening" if self.source.last_statement_at else "Waiting for the first event")


_FEED_TABLES = {LrsFeed: lrs_feeds, CanvasFeed: canvas_feeds}


def list_feeds[Feed: (LrsFeed, CanvasFeed)](
    connection: sa.Connection, feed_type: type[Feed], *conditions: sa.ColumnElement[bool]
) -> list[Feed]:
    table = _FEED_TABLES[feed_type]
    query = sa.select(table, *SOURCE_COLUMNS).join_from(table, sources).where(*conditions)
    rows = connection.execute(query.order_by(sources.c.name))
    return [msgspec.convert({**_convert_row_to_dict(row), "source": build_source(row)}, feed_type) for row in rows]


def find_lrs_feed(connection: sa.Connection, name: str) -> LrsFeed | None:
    return next(iter(list_feeds(connection, LrsFeed, sources.c.name == name)), None)


def get_lrs_feed(connection: sa.Connection, name: str) -> LrsFeed:
    if feed := find_lrs_feed(connection, name):
        return feed
    raise ForewarnError(f"No LRS is called {name!r}: `forewarn feed list` shows the names.")


def find_canvas_feed(connection: sa.Connection, token_hash: bytes) -> CanvasFeed | None:
    return next(iter(list_feeds(connection, CanvasFeed, canvas_feeds.c.token_hash == token_hash)), None)


def save_feed[Feed: (LrsFeed, CanvasFeed)](
    connection: sa.Connection, feed_type: type[Feed], source: Source, **values: Any
) -> None:
    upsert_row(connection, _FEED_TABLES[feed_type], source_id=source.id, problem=None, **values)


def update_feed(connection: sa.Connection, /, feed: LrsFeed | CanvasFeed, **values: Any) -> bool:
    """False if the feed has been removed, or its URL has changed, since `feed` was read."""
    table = _FEED_TABLES[type(feed)]
    query = sa.update(table).filter_by(source_id=feed.source.id, url=feed.url).values(values)
    return bool(connection.execute(query).rowcount)


def format_pull_job_name(name: str) -> str:
    return f"pull from {name}"


def remove_feed(connection: sa.Connection, name: str) -> None:
    """Keeps the feed's source and statements."""
    source_ids = sa.select(sources.c.id).filter_by(name=name)
    deletes = (sa.delete(table).where(table.c.source_id.in_(source_ids)) for table in _FEED_TABLES.values())
    if not sum(connection.execute(delete).rowcount for delete in deletes):
        raise ForewarnError(f"No feed is called {name!r}: `forewarn feed list` shows the names.")
    connection.execute(sa.delete(jobs).filter_by(name=format_pull_job_name(name)))


def _convert_row_to_dict(row: sa.Row[Any]) -> dict[str, Any]:
    """msgspec rejects SQLAlchemy's `str` subclass as a key."""
    return {str(name): value for name, value in row._mapping.items()}
