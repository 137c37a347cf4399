"""Model versions, pauses, and the cached training rows of finished courses."""

from collections.abc import Collection
from datetime import UTC, date, datetime
from typing import Literal

import msgspec
import sqlalchemy as sa

from forewarn.analytics.types import Risk
from forewarn.db.dialects import build_insert, upsert_row
from forewarn.db.tables.courses import batches, courses
from forewarn.db.tables.imports import imports
from forewarn.db.tables.models import models, pauses, trained_days, training_rows
from forewarn.errors import ForewarnError

PauseTarget = Literal["training", "predictions"]

# "replaced": superseded by a later training run for the same day.
# "retired": worse than the prior on the latest term, or trained on outcomes that have been removed.
ModelState = Literal["promoted", "rejected", "rolled back", "replaced", "retired"]


class ModelSummary(msgspec.Struct, frozen=True):
    """A model's training data, and its held-out metrics beside those of the incumbent model."""

    basis: str
    courses: tuple[str, ...]
    students: int
    auc: float | None
    log_loss: float | None
    incumbent_auc: float | None = msgspec.field(name="rival_auc")
    incumbent_log_loss: float | None = msgspec.field(name="rival_log_loss")


class ModelVersion(msgspec.Struct, frozen=True):
    id: int
    risk: Risk
    day: date
    state: ModelState
    why: str
    summary: ModelSummary


def list_model_versions(connection: sa.Connection) -> list[ModelVersion]:
    """The newest first."""
    query = sa.select(*models.c[ModelVersion.__struct_fields__]).order_by(models.c.day.desc(), models.c.id.desc())
    return msgspec.convert(connection.execute(query).all(), list[ModelVersion], from_attributes=True)


def find_active_model(connection: sa.Connection, risk: Risk, day: date = date.max) -> tuple[int, str] | None:
    """The id and JSON of the newest promoted model that was trained only on data from before `day`."""
    query = sa.select(models.c.id, models.c.body).filter_by(risk=risk, state="promoted").where(models.c.day <= day)
    row = connection.execute(query.order_by(models.c.day.desc(), models.c.id.desc()).limit(1)).first()
    return (row.id, row.body) if row else None


def is_candidate_evaluated(connection: sa.Connection, risk: Risk, day: date, digest: str) -> bool:
    """Whether the latest candidate up to `day` had training inputs with this `digest`."""
    query = sa.select(models.c.digest).where(models.c.risk == risk, models.c.day <= day, models.c.state != "replaced")
    return bool(connection.scalar(query.order_by(models.c.day.desc(), models.c.id.desc()).limit(1)) == digest)


def mark_models_replaced(connection: sa.Connection, risk: Risk, day: date) -> None:
    connection.execute(sa.update(models).filter_by(risk=risk, day=day, state="promoted").values(state="replaced"))


def retire_models(connection: sa.Connection, risk: Risk, day: date) -> None:
    """Makes the prior active on `day`."""
    update = sa.update(models).filter_by(risk=risk, state="promoted").where(models.c.day <= day)
    connection.execute(update.values(state="retired"))


def save_model_version(
    connection: sa.Connection, risk: Risk, day: date, digest: str, body: str | None, reason: str, summary: ModelSummary
) -> None:
    """`body` is None for a rejected candidate."""
    mark_models_replaced(connection, risk, day)
    insert = sa.insert(models).values(risk=risk, day=day, created_at=datetime.now(UTC), digest=digest, body=body)
    state = "promoted" if body else "rejected"
    connection.execute(insert.values(state=state, why=reason, summary=msgspec.to_builtins(summary)))


def rollback_model(connection: sa.Connection, risk: Risk) -> int | None:
    """Returns the id of the model that becomes active, or None for the prior.

    Also pauses training, or the next nightly run would promote an equivalent model.
    """
    if not (current := find_active_model(connection, risk)):
        raise ForewarnError(f"The {risk} risk rests on the prior alone, so there is nothing to roll back.")
    connection.execute(sa.update(models).filter_by(id=current[0]).values(state="rolled back"))
    set_paused(connection, "training", paused=True)
    previous = find_active_model(connection, risk)
    return previous[0] if previous else None


def load_paused_targets(connection: sa.Connection) -> set[PauseTarget]:
    return set(connection.scalars(sa.select(pauses.c.what)))


def set_paused(connection: sa.Connection, target: PauseTarget, *, paused: bool) -> None:
    insert = build_insert(connection, pauses).values(what=target).on_conflict_do_nothing()
    connection.execute(insert if paused else sa.delete(pauses).filter_by(what=target))


def is_trained(connection: sa.Connection, day: date) -> bool:
    has_run = sa.exists().where(trained_days.c.day == day, trained_days.c.has_failed.is_not(True))
    return bool(connection.scalar(sa.select(has_run)))


def is_training_due(
    connection: sa.Connection, day: date, finished_course_ids: Collection[int], retry_failed_before: datetime
) -> bool:
    """True if `day` has no training run, or if a finished course's imported outcomes may have changed since then."""
    run = connection.execute(sa.select(trained_days).filter_by(day=day)).first()
    if not run or not run.began_at or (run.has_failed and run.began_at < retry_failed_before):
        return True
    query = sa.select(courses.c.id).join(batches)
    query = query.where(batches.c.part == "outcomes", courses.c.changed_at > run.began_at)
    # Undoing a course's only import of outcomes leaves no batch.
    undone = sa.select(imports.c.course_id).where(imports.c.undone_at > run.began_at)
    return not set(connection.scalars(query.union(undone))).isdisjoint(finished_course_ids)


def save_training_run(connection: sa.Connection, day: date, began_at: datetime, *, has_failed: bool) -> None:
    upsert_row(connection, trained_days, day=day, began_at=began_at, has_failed=has_failed)


def find_cached_training_rows(connection: sa.Connection, course_id: int, revision: str) -> bytes | None:
    query = sa.select(training_rows.c.parquet).filter_by(course_id=course_id, revision=revision)
    parquet: bytes | None = connection.scalar(query)
    return parquet


def cache_training_rows(connection: sa.Connection, course_id: int, revision: str, parquet: bytes) -> None:
    upsert_row(connection, training_rows, course_id=course_id, revision=revision, parquet=parquet)
