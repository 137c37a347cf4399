"""The steps of a course's import history. Merging them in order gives the course's active batches."""

from collections.abc import Collection, Iterable
from datetime import datetime
from typing import Any, Literal, NamedTuple

import msgspec
import sqlalchemy as sa

from forewarn.db.courses.catalog import get_course_by_key
from forewarn.db.database import Database
from forewarn.db.imports.snapshots import discard_snapshots
from forewarn.db.tables.imports import import_snapshots, import_step_snapshots, import_steps
from forewarn.errors import ForewarnError

type MergeRule = Literal["replace", "roster", "participants", "sync", "gradebook", "log", "outcomes", "checkpoint"]


class StepParameters(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a merge needs besides the rows, so that a replay has the same result at any later time."""

    rule: MergeRule
    origin: str
    created_at: datetime
    replace: bool = False  # discard the rows of earlier steps
    zone: str | None = None  # the time zone in which a log was read
    exported_at: datetime | None = None  # when a gradebook was downloaded
    # Set for a course folder. `settings_before` is None if the folder created the course.
    settings_before: dict[str, Any] | None = None
    settings_after: dict[str, Any] | None = None


class SnapshotReference(NamedTuple):
    id: int
    digest: str


class StoredStep(NamedTuple):
    id: int
    import_id: int | None
    parameters: StepParameters
    snapshots: dict[str, SnapshotReference]  # by part


def list_steps(connection: sa.Connection, course_id: int) -> list[StoredStep]:
    """The oldest first."""
    query = sa.select(import_steps).filter_by(course_id=course_id).order_by(import_steps.c.id)
    steps = {
        row.id: StoredStep(row.id, row.import_id, msgspec.convert(row.parameters, StepParameters), {})
        for row in connection.execute(query)
    }
    snapshot_query = sa.select(import_step_snapshots.c.step_id, *import_snapshots.c["part", "id", "digest"])
    snapshot_query = snapshot_query.join_from(import_step_snapshots, import_snapshots).join(import_steps)
    for step_id, part, *reference in connection.execute(snapshot_query.where(import_steps.c.course_id == course_id)):
        if step_id in steps:  # a write transaction on PostgreSQL may see a step that was added between the queries
            steps[step_id].snapshots[part] = SnapshotReference(*reference)
    return list(steps.values())


def require_unchanged_history(connection: sa.Connection, course_key: str, base_step_ids: list[int]) -> int:
    """Returns the course's id. Raises ForewarnError unless its steps are still `base_step_ids`."""
    course_id = get_course_by_key(connection, course_key).id
    if [step.id for step in list_steps(connection, course_id)] != base_step_ids:
        raise ForewarnError(f"A concurrent import or undo changed {course_key}, so nothing was saved: try again.")
    return course_id


def insert_step(
    connection: sa.Connection,
    course_id: int,
    import_id: int | None,
    parameters: StepParameters,
    snapshot_ids: Iterable[int],
    step_id: int | None = None,
) -> None:
    """`step_id` puts the step at the position of a deleted one. By default it goes last."""
    values = {"course_id": course_id, "import_id": import_id, "parameters": msgspec.to_builtins(parameters)}
    values |= {"id": step_id} if step_id else {}
    step_id = connection.execute(sa.insert(import_steps).values(values).returning(import_steps.c.id)).scalar_one()
    if rows := [{"step_id": step_id, "snapshot_id": snapshot_id} for snapshot_id in snapshot_ids]:
        connection.execute(sa.insert(import_step_snapshots), rows)


def update_step(connection: sa.Connection, step_id: int, parameters: StepParameters) -> None:
    connection.execute(sa.update(import_steps).filter_by(id=step_id).values(parameters=msgspec.to_builtins(parameters)))


def delete_step(connection: sa.Connection, step_id: int) -> None:
    connection.execute(sa.delete(import_steps).filter_by(id=step_id))


def purge_import_history(database: Database, course_ids: Collection[int]) -> None:
    """Deletes the steps and snapshots of `course_ids`. Their imports stay listed, but can no longer be undone."""
    for course_id in course_ids:
        with database.begin_write() as connection:
            steps = list_steps(connection, course_id)
            connection.execute(sa.delete(import_steps).filter_by(course_id=course_id))
        discard_snapshots(database, {snapshot.id for step in steps for snapshot in step.snapshots.values()})
