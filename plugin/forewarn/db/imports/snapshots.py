"""Snapshots: compressed copies of the datasets that an import supplied."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

import polars as pl
import sqlalchemy as sa

from forewarn.db.courses.datasets import MAX_STAGED_AGE, add_learner_ids
from forewarn.db.database import Database, DatabaseUnavailableError
from forewarn.db.dialects import insert_rows, select_in_chunks
from forewarn.db.frames import decode_frame, encode_frame
from forewarn.db.privacy.tombstones import ERASED_REALM
from forewarn.db.tables.courses import courses, learners
from forewarn.db.tables.imports import import_snapshot_chunks as chunks
from forewarn.db.tables.imports import import_snapshot_learners as snapshot_learners
from forewarn.db.tables.imports import import_snapshots, import_step_snapshots, import_steps

CHUNK_ROW_COUNT = 200_000

_IS_UNUSED = ~sa.exists().where(import_step_snapshots.c.snapshot_id == import_snapshots.c.id)


class SnapshotStager:
    """Writes snapshots in short transactions. They are unused until a later transaction inserts their steps."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.created_ids: list[int] = []

    def stage_datasets(
        self,
        realm: str,
        datasets: Mapping[str, pl.DataFrame],
        digests: Mapping[str, str],
        known_ids: dict[tuple[str, str], int],
    ) -> list[int]:
        """Returns a snapshot id for each dataset. Reuses and extends `known_ids`, whose keys are (part, digest)."""
        for key in digests.items():
            if key not in known_ids:
                known_ids[key] = self.database.run_write(_create_snapshot, *key)
                self.created_ids.append(known_ids[key])
                _write_snapshot_rows(self.database, known_ids[key], realm, datasets[key[0]])
        return [known_ids[key] for key in digests.items()]


@contextmanager
def stage_snapshots(database: Database) -> Iterator[SnapshotStager]:
    """Deletes the staged snapshots if the block raises."""
    stager = SnapshotStager(database)
    try:
        yield stager
    except BaseException:
        with suppress(DatabaseUnavailableError):  # the nightly job deletes abandoned snapshots
            discard_snapshots(database, stager.created_ids)
        raise


def _create_snapshot(connection: sa.Connection, part: str, digest: str) -> int:
    insert = sa.insert(import_snapshots).values(part=part, digest=digest, created_at=datetime.now(UTC))
    return int(connection.execute(insert.returning(import_snapshots.c.id)).scalar_one())


def _write_snapshot_rows(database: Database, snapshot_id: int, realm: str, rows: pl.DataFrame) -> None:
    """Writes the learner index first, so that an erasure also finds the chunks that a killed import leaves."""
    if "learner" in rows.columns:
        rows = add_learner_ids(database, realm, rows).drop("learner")
        index_rows = [(snapshot_id, learner_id) for learner_id in rows["learner_id"].unique().sort()]
        database.run_write(insert_rows, snapshot_learners, ["snapshot_id", "learner_id"], index_rows)
    for position, offset in enumerate(range(0, max(rows.height, 1), CHUNK_ROW_COUNT)):
        body = encode_frame(rows.slice(offset, CHUNK_ROW_COUNT))
        with database.begin_write() as connection:
            connection.execute(sa.insert(chunks).values(snapshot_id=snapshot_id, position=position, body=body))


def load_snapshot(connection: sa.Connection, snapshot_id: int) -> pl.DataFrame:
    """Omits the rows of learners whose key has been erased."""
    query = sa.select(chunks.c.body).filter_by(snapshot_id=snapshot_id).order_by(chunks.c.position)
    rows = pl.concat(map(decode_frame, connection.scalars(query)))
    if "learner_id" not in rows.columns:
        return rows
    key_query = sa.select(learners.c.id, learners.c.key).where(learners.c.realm != ERASED_REALM)
    keys = dict(select_in_chunks(connection, key_query, learners.c.id, rows["learner_id"].unique()))
    learner = pl.col("learner_id").replace_strict(keys, default=None, return_dtype=pl.String)
    return rows.select(learner.alias("learner"), pl.exclude("learner_id")).drop_nulls("learner")


def discard_snapshots(database: Database, snapshot_ids: Iterable[int]) -> None:
    """Deletes those of `snapshot_ids` that no step refers to."""
    for snapshot_id in snapshot_ids:
        with database.begin_write() as connection:
            connection.execute(sa.delete(import_snapshots).filter_by(id=snapshot_id).where(_IS_UNUSED))


def discard_abandoned_snapshots(database: Database) -> None:
    """Deletes the unused snapshots older than MAX_STAGED_AGE, which killed imports and removed courses leave."""
    is_expired = import_snapshots.c.created_at < datetime.now(UTC) - MAX_STAGED_AGE
    with database.begin_read() as connection:
        snapshot_ids = connection.scalars(sa.select(import_snapshots.c.id).where(is_expired, _IS_UNUSED)).all()
    discard_snapshots(database, snapshot_ids)


def erase_from_snapshots(database: Database, learner_ids: Collection[int]) -> None:
    """Rewrites each chunk without `learner_ids`. Must run before their rows in the learner index are deleted."""
    query = sa.select(chunks.c.snapshot_id, chunks.c.position).where(_build_learner_filter(learner_ids))
    with database.begin_read() as connection:
        chunk_keys = connection.execute(query).mappings().all()
    for key in chunk_keys:
        with database.begin_write() as connection:
            if body := connection.scalar(sa.select(chunks.c.body).filter_by(**key).with_for_update()):
                rows = decode_frame(body).filter(~pl.col("learner_id").is_in(list(learner_ids)))
                connection.execute(sa.update(chunks).filter_by(**key).values(body=encode_frame(rows)))
                # The digest no longer describes the rows, so no later step may share this snapshot.
                connection.execute(sa.update(import_snapshots).filter_by(id=key["snapshot_id"]).values(digest=""))


def list_snapshot_rows(connection: sa.Connection, learner_ids: Collection[int]) -> list[dict[str, Any]]:
    """Returns the distinct rows of `learner_ids` for the student export. `course` is None for a staged snapshot."""
    course_key = sa.select(courses.c.key).select_from(courses.join(import_steps).join(import_step_snapshots))
    course_key = course_key.where(import_step_snapshots.c.snapshot_id == import_snapshots.c.id).limit(1)
    query = sa.select(course_key.scalar_subquery(), import_snapshots.c.part, chunks.c.body)
    query = query.join_from(import_snapshots, chunks).where(_build_learner_filter(learner_ids))
    distinct_rows: dict[tuple[tuple[str, Any], ...], None] = {}
    for course, part, body in connection.execute(query.order_by(*chunks.primary_key).execution_options(yield_per=1)):
        rows = decode_frame(body).filter(pl.col("learner_id").is_in(list(learner_ids))).drop("learner_id")
        for row in rows.iter_rows(named=True):
            distinct_rows[("course", course), ("dataset", part), *row.items()] = None
    return [
        {**dict(row[:2]), "values": {name: value for name, value in row[2:] if value is not None}}
        for row in distinct_rows
    ]


def _build_learner_filter(learner_ids: Collection[int]) -> sa.ColumnElement[bool]:
    snapshot_ids = sa.select(snapshot_learners.c.snapshot_id).where(snapshot_learners.c.learner_id.in_(learner_ids))
    return chunks.c.snapshot_id.in_(snapshot_ids)
