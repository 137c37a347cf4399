"""Streams the predictions of each course's run with the latest date."""

from collections.abc import Collection, Iterator
from datetime import date, datetime
from typing import Any, get_args

import msgspec
import sqlalchemy as sa

from forewarn.analytics.types import Basis, Level, Reason
from forewarn.course import Course
from forewarn.db.api.scopes import IS_VISIBLE_LEARNER
from forewarn.db.dialects import select_in_chunks
from forewarn.db.structs import convert_rows
from forewarn.db.tables.courses import courses, learners
from forewarn.db.tables.persons import persons
from forewarn.db.tables.runs import predictions, runs

FETCH_BATCH_SIZE = 2_000

_student_number = sa.select(persons.c.student_number).where(persons.c.id == learners.c.person_id).scalar_subquery()
_level_index = sa.case({level: index for index, level in enumerate(get_args(Level))}, value=predictions.c.level)
_PREDICTIONS_QUERY = (
    sa.select(learners.c.key, *predictions.c["performance_risk", "engagement_risk", "engagement_score", "level"])
    .add_columns(sa.cast(predictions.c.reasons, sa.Text), _student_number)
    .join_from(predictions, learners)
    .where(predictions.c.run_id == sa.bindparam("run_id"), IS_VISIBLE_LEARNER)
    .order_by(_level_index, predictions.c.need.desc())
    .execution_options(yield_per=FETCH_BATCH_SIZE)
)


class ExportedRun(msgspec.Struct, frozen=True):
    id: int
    course: Course
    day: date
    began_at: datetime
    performance_basis: Basis
    warning: Reason | None


def list_latest_runs(connection: sa.Connection, course_id: int | None = None) -> list[ExportedRun]:
    """Orders by course key. Includes the runs that the panel does not show."""
    other = runs.alias("other")
    latest_id = sa.select(other.c.id).where(other.c.course_id == courses.c.id).order_by(other.c.day.desc()).limit(1)
    query = sa.select(
        *runs.c["id", "day", "began_at", "performance_basis", "warning"], courses.c.settings.label("course")
    )
    query = query.join_from(courses, runs, runs.c.id == latest_id.scalar_subquery())
    if course_id is not None:
        query = query.where(courses.c.id == course_id)
    return sorted(convert_rows(ExportedRun, connection.execute(query)), key=lambda run: run.course.key)


def iter_prediction_rows(connection: sa.Connection, run_id: int) -> Iterator[Any]:
    """Yields key, both risks, engagement score, level, reasons as JSON, and student number.

    Orders by level, descending need, and the code points of the key.
    """
    key = learners.c.key if connection.dialect.name == "sqlite" else learners.c.key.collate("C")
    with connection.execute(_PREDICTIONS_QUERY.order_by(key), {"run_id": run_id}) as rows:
        yield from rows


def load_student_numbers(connection: sa.Connection, learner_ids: Collection[int]) -> dict[int, str | None]:
    return dict(select_in_chunks(connection, sa.select(learners.c.id, _student_number), learners.c.id, learner_ids))
