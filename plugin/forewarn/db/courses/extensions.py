"""Extensions that staff record: `scores` rows with only `due` and `graded`, which is the time of record.

The panel writes one batch for each course. An exported course brings its extensions back in the course folder's batch,
so a withdrawal is stored too, as a row without `due`.
"""

from collections import defaultdict
from collections.abc import Collection
from datetime import UTC, datetime
from typing import NamedTuple

import polars as pl
import sqlalchemy as sa

from forewarn.db.courses.catalog import mark_course_changed
from forewarn.db.courses.learners import index_batch_learners
from forewarn.db.courses.origins import EXTENSION_ORIGIN, FOLDER_ORIGIN
from forewarn.db.dialects import acquire_advisory_lock
from forewarn.db.tables.courses import batches, learners, scores
from forewarn.records import SCHEMAS, conform_to_schema

_EMPTY_COLUMNS = ("submitted", "score", "is_assigned", "lms_status", "by_team", "learner_weight")
IS_EXTENSION = pl.all_horizontal(
    pl.col("due", "graded").is_not_null(), pl.col(_EMPTY_COLUMNS).is_null(), pl.col("excused").ne_missing(True)
)
_IS_STORED_EXTENSION = sa.and_(
    scores.c.due.is_not(None),
    scores.c.graded.is_not(None),
    scores.c.excused.is_not(True),
    *(scores.c[name].is_(None) for name in _EMPTY_COLUMNS),
)


class _Extension(NamedTuple):
    learner_id: int
    learner: str
    assessment: str
    due: datetime
    graded: datetime | None


def load_extensions(
    connection: sa.Connection, course_id: int, learner_ids: Collection[int]
) -> dict[int, dict[str, datetime]]:
    """Returns the due dates by learner id and assessment key."""
    extensions: dict[int, dict[str, datetime]] = {}
    for row in _list_extensions(connection, course_id, scores.c.learner_id.in_(learner_ids)):
        extensions.setdefault(row.learner_id, {})[row.assessment] = row.due
    return extensions


def load_extension_rows(connection: sa.Connection, course_id: int) -> pl.DataFrame:
    """The `scores` rows that replace the panel's batch and the course folder's `IS_EXTENSION` rows."""
    schema = {name: SCHEMAS["scores"].get(name, pl.Int64()) for name in _Extension._fields}
    rows = pl.DataFrame([tuple(row) for row in _list_extensions(connection, course_id)], schema, orient="row")
    return conform_to_schema("scores", rows)


def save_extension(
    connection: sa.Connection,
    course_id: int,
    learner_id: int,
    assessment: str,
    due: datetime | None,
    recorded_at: datetime,
) -> None:
    """`due=None` withdraws the extension. A shorter, earlier extension is kept for runs before `recorded_at`.

    Replaces the batch, because the records' revision hashes the batch ids.
    """
    acquire_advisory_lock(connection, "switching")
    is_same_work = (scores.c.learner_id == learner_id) & (scores.c.assessment == assessment)
    earlier = [
        (learner_id, assessment, row.due, row.graded)
        for row in _list_extensions(connection, course_id, is_same_work)
        if due and row.due < due and row.graded and row.graded < recorded_at
    ]
    identity = {"course_id": course_id, "part": "scores", "origin": EXTENSION_ORIGIN}
    old_batch_id = connection.scalar(sa.delete(batches).filter_by(**identity).returning(batches.c.id))
    names = ("learner_id", "assessment", "due", "graded")
    deleted = connection.execute(sa.delete(scores).filter_by(batch_id=old_batch_id).returning(*scores.c[names]))
    others = [tuple(row) for row in deleted if (row.learner_id, row.assessment) != (learner_id, assessment)]
    values = [*others, *earlier, (learner_id, assessment, due, recorded_at)]
    rows = [dict(zip(names, row, strict=True), position=index) for index, row in enumerate(values)]
    insert = sa.insert(batches).values(**identity, digest="", created_at=datetime.now(UTC))
    batch_id = connection.execute(insert.returning(batches.c.id)).scalar_one()
    connection.execute(sa.insert(scores).values(batch_id=batch_id), rows)
    index_batch_learners(connection, batch_id, {row["learner_id"] for row in rows})
    mark_course_changed(connection, course_id)


def _list_extensions(
    connection: sa.Connection, course_id: int, *conditions: sa.ColumnElement[bool]
) -> list[_Extension]:
    """Sorted by due date. The panel's rows replace the course folder's, unless those were recorded later."""
    batch_ids = sa.select(batches.c.id).filter_by(course_id=course_id, part="scores")
    columns = (scores.c.learner_id, learners.c.key, *scores.c["assessment", "due", "graded"])
    query = sa.select(*columns).join_from(scores, learners, learners.c.id == scores.c.learner_id).where(*conditions)

    def load_rows(origin: str, *filters: sa.ColumnElement[bool]) -> list[_Extension]:
        in_batch = scores.c.batch_id.in_(batch_ids.filter_by(origin=origin))
        return [_Extension(*row) for row in connection.execute(query.where(in_batch, *filters))]

    rows, record_times = load_rows(EXTENSION_ORIGIN), defaultdict(list)
    for row in rows:
        record_times[row.learner_id, row.assessment].append(row.graded)
    for row in load_rows(FOLDER_ORIGIN, _IS_STORED_EXTENSION):
        if not any(time and row.graded and row.graded <= time for time in record_times[row.learner_id, row.assessment]):
            rows.append(row)
    return sorted((row for row in rows if row.due), key=lambda row: (row.due, row.learner, row.assessment))
