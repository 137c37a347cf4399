"""Reads a course's import history, and replays it."""

from collections.abc import Collection, Iterable, Sequence
from datetime import UTC, datetime

import polars as pl

from forewarn.db.courses import datasets
from forewarn.db.courses.catalog import StoredCourse
from forewarn.db.courses.origins import FOLDER_ORIGIN
from forewarn.db.courses.records import load_part
from forewarn.db.database import Connection
from forewarn.db.imports.snapshots import load_snapshot
from forewarn.db.imports.steps import StepParameters, StoredStep, list_steps
from forewarn.files.logs import Datasets
from forewarn.records import SCHEMAS, conform_to_schema
from forewarn.services.imports.roster_merge import extract_join_times, extract_sync_changes
from forewarn.services.imports.step_merge import PEOPLE_PART, Step, discards_earlier_rows, merge_step


class CourseHistory:
    """Valid for one read transaction. `course` is None for a course that does not exist yet."""

    def __init__(self, connection: Connection, course: StoredCourse | None) -> None:
        self.connection, self.course = connection, course
        self.steps = list_steps(connection, course.id) if course else []
        self.batches = datasets.load_active_batches(connection, course.id) if course else {}
        references = (item for step in self.steps for item in step.snapshots.items())
        self.snapshot_ids = {(part, snapshot.digest): snapshot.id for part, snapshot in references if snapshot.digest}

    def filter_steps(self, origin: str, parts: Collection[str]) -> list[StoredStep]:
        return [step for step in self.steps if step.parameters.origin == origin and step.snapshots.keys() & parts]

    def load_active_rows(self, part: str, origin: str) -> pl.DataFrame:
        """Prefers a snapshot with the batch's digest, which loads many times faster than the batch's rows."""
        if not self.course or not (batch := self.batches.get((part, origin))):
            return conform_to_schema(part)
        if part != "roster" and (snapshot_id := self.snapshot_ids.get((part, batch.digest))):
            return self._load_rows(part, snapshot_id)
        return load_part(self.connection, self.course, part, origin)

    def replay_steps(self, steps: Sequence[StoredStep], parts: Collection[str]) -> Datasets:
        """Returns the merged rows of `parts`. Omits a part that none of `steps` supplies."""
        state: Datasets = {}
        needed_steps, pending_parts = [], set(parts)
        for step in reversed(steps):
            if needed_parts := pending_parts & step.snapshots.keys():
                needed_steps.append((step, needed_parts))
                pending_parts -= {part for part in needed_parts if discards_earlier_rows(step.parameters, part)}
        for step, needed_parts in reversed(needed_steps):
            zones = collect_zones(other for other in steps if other.id < step.id)
            references = {part: ref for part, ref in step.snapshots.items() if part in {*needed_parts, PEOPLE_PART}}
            rows = {part: self._load_rows(part, reference.id) for part, reference in references.items()}
            state |= merge_step(state, Step(step.parameters, rows), zones)
        return {part: state[part] for part in SCHEMAS if part in state}

    def replay_roster(self) -> pl.DataFrame | None:
        """Has the derived columns too, but lacks what an LMS has changed since the last import."""
        return self.replay_steps(self.filter_steps(FOLDER_ORIGIN, ["roster"]), ["roster"]).get("roster")

    def load_join_times(self, keys: Collection[str]) -> dict[str, datetime | None]:
        """Returns `joined` of each of `keys` that an LMS or a course folder has listed, even if a file removed it."""
        if not keys:  # the usual case in a sync, and the replay reads every roster import
            return {}
        state: Datasets = {}
        join_times: dict[str, datetime | None] = {}
        for step in self.filter_steps(FOLDER_ORIGIN, ["roster"]):
            parts = step.snapshots.keys() & {"roster", PEOPLE_PART}
            rows = {part: self._load_rows(part, step.snapshots[part].id) for part in parts}
            state |= merge_step(state, Step(step.parameters, rows))
            join_times |= extract_join_times(state["roster"])
        return {key: join_times[key] for key in keys if key in join_times}

    def _load_rows(self, part: str, snapshot_id: int) -> pl.DataFrame:
        """Adds the columns that a dataset has gained since the snapshot was written."""
        rows = load_snapshot(self.connection, snapshot_id)
        return rows if part in ("roster", PEOPLE_PART) else conform_to_schema(part, rows)


def collect_zones(steps: Iterable[StoredStep]) -> set[str | None]:
    """Returns the time zones of the logs whose events remain after `steps`. None is an unknown zone."""
    zones: set[str | None] = set()
    for parameters in (step.parameters for step in steps if "events" in step.snapshots):
        zones = {parameters.zone} if parameters.replace else zones | {parameters.zone}
    return zones


def build_sync_step(expected: pl.DataFrame, active: pl.DataFrame) -> Step | None:
    """Describes what roster syncs and gradebook pulls changed since the last import, so that a replay keeps it."""
    changes = extract_sync_changes(expected, active)
    parameters = StepParameters("sync", FOLDER_ORIGIN, datetime.now(UTC))
    return Step(parameters, {"roster": changes}) if changes.height else None
