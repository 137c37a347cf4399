"""Saves and reads a course's daily predictions."""

import math
import struct
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime
from itertools import batched
from typing import Any

import msgspec
import sqlalchemy as sa

from forewarn.analytics.types import Forecast, Prediction, Risk
from forewarn.db.api.level_changes import record_level_changes
from forewarn.db.changes.summaries import preserve_facts
from forewarn.db.courses.catalog import StoredCourse
from forewarn.db.courses.learners import ensure_learners
from forewarn.db.database import Database
from forewarn.db.dialects import MAX_QUERY_PARAMETERS, insert_rows, upsert_row
from forewarn.db.outreach.reopening import reopen_cases
from forewarn.db.privacy.restrictions import EXCLUDED_IDS_QUERY
from forewarn.db.scoring.run_history import find_latest_run
from forewarn.db.tables.courses import courses, learners
from forewarn.db.tables.runs import class_evidence, failures, learner_evidence, predictions, runs

_PREDICTION_COLUMNS = ("run_id", "learner_id", *Prediction.__struct_fields__[1:])


def save_run(
    database: Database,
    course: StoredCourse,
    forecast: Forecast,
    model_ids: Mapping[Risk, int | None],
    evidence: tuple[bytes, Mapping[str, bytes]],
    began_at: datetime | None = None,
) -> None:
    """Replaces the run for `forecast.day` in one short transaction. `evidence` is the class and learner summaries."""
    class_body, bodies = evidence
    ids = ensure_learners(database, course.realm, {*bodies, *(row.learner for row in forecast.predictions)})
    prediction_rows = [(ids[row.learner], *_encode_prediction(row)) for row in forecast.predictions]
    evidence_rows = [(course.id, ids[key], body) for key, body in bodies.items()]
    with database.begin_write() as connection:
        run_id = _replace_run(connection, course.id, forecast, model_ids, began_at or datetime.now(UTC))
        insert_rows(connection, predictions, _PREDICTION_COLUMNS, [(run_id, *row) for row in prediction_rows])
        clear_failures(connection, [course.id])
        if (panel_run := find_latest_run(connection, course.id)) and panel_run.id == run_id:
            with preserve_facts(connection, course, run_id, forecast.day):
                upsert_row(connection, class_evidence, course_id=course.id, body=class_body)
                connection.execute(sa.delete(learner_evidence).where(learner_evidence.c.course_id == course.id))
                insert_rows(connection, learner_evidence, ("course_id", "learner_id", "body"), evidence_rows)
            reopen_cases(connection, course, run_id, forecast.day)
        record_level_changes(connection, course.id)


def clear_failures(connection: sa.Connection, course_ids: Sequence[int]) -> None:
    for chunk in batched(course_ids, MAX_QUERY_PARAMETERS):
        connection.execute(sa.delete(failures).where(failures.c.course_id.in_(chunk)))


def save_failure(connection: sa.Connection, course_id: int, message: str) -> None:
    upsert_row(connection, failures, course_id=course_id, failed_at=datetime.now(UTC), message=message)


def is_scoring_due(connection: sa.Connection, course: StoredCourse, day: date, retry_failed_before: datetime) -> bool:
    """True unless a run for `day`, or a failure since `retry_failed_before`, is later than the course's last change."""
    changed_at = sa.select(courses.c.changed_at).where(courses.c.id == course.id).scalar_subquery()
    is_fresh = sa.and_(runs.c.began_at >= course.settings.get_day_start(day), runs.c.began_at >= changed_at)
    has_run = sa.exists().where(runs.c.course_id == course.id, runs.c.day == day, is_fresh)
    is_recent = sa.and_(failures.c.failed_at >= retry_failed_before, failures.c.failed_at >= changed_at)
    has_failure = sa.exists().where(failures.c.course_id == course.id, is_recent)
    return not connection.scalar(sa.select(has_run | has_failure))


def find_latest_run_day(connection: sa.Connection, course_id: int) -> date | None:
    run = find_latest_run(connection, course_id)
    return run.day if run else None


def find_previous_forecast(
    connection: sa.Connection, course: StoredCourse, day: date, began_at: datetime
) -> Forecast | None:
    """The latest run before `day`. A run that the panel may show never builds on one that it may not."""
    is_publishable = course.settings.is_publishable_run
    query = sa.select(runs.c.id, runs.c.day, runs.c.began_at).where(runs.c.course_id == course.id, runs.c.day < day)
    for run in connection.execute(query.order_by(runs.c.day.desc())).all():
        if is_publishable(run.day, run.began_at) or not is_publishable(day, began_at):
            return _load_forecast(connection, run.id)
    return None


def _load_forecast(connection: sa.Connection, run_id: int) -> Forecast:
    run = connection.execute(sa.select(runs).filter_by(id=run_id)).mappings().one()
    query = sa.select(predictions, learners.c.key.label("learner")).join(learners)
    query = query.where(predictions.c.run_id == run["id"], learners.c.id.not_in(EXCLUDED_IDS_QUERY))
    rows = [
        {name: row[name] for name in Prediction.__struct_fields__} | {"inputs": unpack_inputs(row["inputs"])}
        for row in connection.execute(query).mappings()
    ]
    fields = {name: run[name] for name in Forecast.__struct_fields__ if name != "predictions"}
    return msgspec.convert(fields | {"predictions": rows}, Forecast)


def _replace_run(
    connection: sa.Connection,
    course_id: int,
    forecast: Forecast,
    model_ids: Mapping[Risk, int | None],
    began_at: datetime,
) -> int:
    connection.execute(sa.delete(runs).where(runs.c.course_id == course_id, runs.c.day == forecast.day))
    insert = sa.insert(runs).values(
        course_id=course_id,
        day=forecast.day,
        began_at=began_at,
        finished_at=datetime.now(UTC),
        performance_model_id=model_ids.get("performance"),
        engagement_model_id=model_ids.get("engagement"),
        performance_basis=forecast.performance_basis,
        engagement_basis=forecast.engagement_basis,
        warning=msgspec.to_builtins(forecast.warning),
        data_until=forecast.data_until,
        input_names=forecast.input_names,
    )
    return int(connection.execute(insert.returning(runs.c.id)).scalar_one())


def _encode_prediction(prediction: Prediction) -> tuple[Any, ...]:
    """The column values of the fields after `learner`."""
    _, *values, reasons, inputs = msgspec.structs.astuple(prediction)
    inputs = [math.nan if value is None else value for value in inputs]
    return *values, msgspec.json.encode(reasons).decode(), struct.pack(f"<{len(inputs)}f", *inputs)


def unpack_inputs(inputs: bytes) -> list[float | None]:
    return [None if math.isnan(value) else value for (value,) in struct.iter_unpack("<f", inputs)]
