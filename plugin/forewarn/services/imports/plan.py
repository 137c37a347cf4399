"""Plans an import, and saves plans. A preview shows the same plan that is then saved."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from forewarn.course import Course
from forewarn.db.courses.catalog import DEFAULT_REALM
from forewarn.db.courses.datasets import CourseUpdate, compute_digest, find_erased_keys, save_course_updates
from forewarn.db.database import Connection, Database
from forewarn.db.imports import steps
from forewarn.db.imports.entries import ImportSource, insert_import
from forewarn.db.imports.snapshots import SnapshotStager, stage_snapshots
from forewarn.db.imports.steps import StepParameters
from forewarn.files.logs import Datasets
from forewarn.records import conform_to_schema, exclude_learners
from forewarn.services.imports.compaction import compact_history
from forewarn.services.imports.difference import Difference
from forewarn.services.imports.history import CourseHistory, build_sync_step, collect_zones
from forewarn.services.imports.step_merge import Step, merge_step


@dataclass
class ImportPlan:
    update: CourseUpdate
    difference: Difference
    new_steps: list[tuple[Step, dict[str, str]]]  # each with its digests by part; the import's own step is last
    realm: str
    base_step_ids: list[int]  # optimistic lock: the history that the plan derives from
    snapshot_ids: dict[tuple[str, str], int]  # the course's snapshots by part and digest
    notes: list[str] = field(default_factory=list)


class _StagedImport(NamedTuple):
    course_key: str
    source: ImportSource
    summary: str
    base_step_ids: list[int]
    steps: list[tuple[StepParameters, list[int]]]  # each with its snapshot ids


def build_import_plan(history: CourseHistory, settings: Course, step: Step) -> ImportPlan:
    """Saves `settings` too if `step` has `settings_after`."""
    origin, stored = step.parameters.origin, history.course
    erased_keys = find_erased_keys(history.connection, CourseUpdate(settings, step.datasets))
    step = Step(step.parameters, {part: exclude_learners(rows, erased_keys) for part, rows in step.datasets.items()})
    digests = _compute_digests(step.datasets)
    active: Datasets = {}
    for part in step.parts:
        is_repeated = (
            part != "roster" and (batch := history.batches.get((part, origin))) and batch.digest == digests[part]
        )
        active[part] = step.datasets[part] if is_repeated else history.load_active_rows(part, origin)
    unrecorded_steps, state = _build_unrecorded_steps(history, settings, origin, active)
    merged = merge_step(state, step, collect_zones(history.filter_steps(origin, step.parts)))
    difference = Difference()
    difference.compare_user_ids(state.get("roster"), merged.get("roster"))
    # For these parts, the batch and the snapshot have the same rows, and so share a digest.
    unmerged_digests = {part: digests[part] for part in step.parts if merged[part] is step.datasets[part]}
    for part, rows in merged.items():
        merged[part] = rows if part in unmerged_digests else conform_to_schema(part, rows)
        difference.compare_rows(part, active[part], merged[part])
    if has_settings := step.parameters.settings_after is not None:
        difference.compare_settings(stored.settings if stored else None, settings)
    base_batch_ids = frozenset(batch.id for batch in history.batches.values())
    return ImportPlan(
        CourseUpdate(settings, merged, origin, not has_settings, base_batch_ids, unmerged_digests),
        difference,
        [*((other, _compute_digests(other.datasets)) for other in unrecorded_steps), (step, digests)],
        stored.realm if stored else DEFAULT_REALM,
        [stored_step.id for stored_step in history.steps],
        history.snapshot_ids,
        [f"{settings.key}: erased students, whose rows are left out: {len(erased_keys):,}."] if erased_keys else [],
    )


def _build_unrecorded_steps(
    history: CourseHistory, settings: Course, origin: str, active: Datasets
) -> tuple[list[Step], Datasets]:
    """Returns steps for the `active` rows that no recorded import supplied, and the state to merge an import into.

    Such rows come from an LMS, or were stored before imports were recorded.
    """
    new_steps, state = [], dict(active)
    for part, rows in active.items():
        if (batch := history.batches.get((part, origin))) and not history.filter_steps(origin, [part]):
            # An erasure that is under way may not have deleted its rows yet.
            rows = exclude_learners(rows, find_erased_keys(history.connection, CourseUpdate(settings, {part: rows})))
            new_steps.append(Step(StepParameters("replace", origin, batch.created_at), {part: rows}))
    if "roster" in active and (expected := history.replay_roster()) is not None:
        state["roster"] = expected
        if sync_step := build_sync_step(expected, active["roster"]):
            new_steps.append(sync_step)
            state |= merge_step(state, sync_step)
    return new_steps, state


def _compute_digests(datasets: Datasets) -> dict[str, str]:
    return {part: compute_digest(rows) for part, rows in datasets.items()}


def save_import_plans(database: Database, plans: Iterable[tuple[ImportPlan, ImportSource]]) -> list[int]:
    """Saves and records all `plans` atomically, and returns their import ids. `plans` may be lazy, and may raise."""
    staged_imports: list[_StagedImport] = []
    import_ids: list[int] = []

    def iter_updates(stager: SnapshotStager) -> Iterator[CourseUpdate]:
        for plan, source in plans:
            staged_steps = [
                (step.parameters, stager.stage_datasets(plan.realm, step.datasets, digests, plan.snapshot_ids))
                for step, digests in plan.new_steps
            ]
            key, summary = plan.update.course.key, plan.difference.format_summary()
            staged_imports.append(_StagedImport(key, source, summary, plan.base_step_ids, staged_steps))
            yield plan.update

    def record_imports(connection: Connection) -> None:
        import_ids.extend(_record_import(connection, staged) for staged in staged_imports)

    with stage_snapshots(database) as stager:
        save_course_updates(database, iter_updates(stager), record_imports)
    for staged in staged_imports:
        compact_history(database, staged.course_key)
    return import_ids


def _record_import(connection: Connection, staged: _StagedImport) -> int:
    course_id = steps.require_unchanged_history(connection, staged.course_key, staged.base_step_ids)
    import_id = insert_import(connection, course_id, staged.source, staged.summary)
    for index, (parameters, snapshot_ids) in enumerate(staged.steps, 1):
        steps.insert_step(
            connection, course_id, import_id if index == len(staged.steps) else None, parameters, snapshot_ids
        )
    return import_id


def encode_settings(settings: Course) -> dict[str, object]:
    """Has every setting, including those at their default, in the form in which JSON returns it."""
    encoded: dict[str, object] = msgspec.json.decode(msgspec.json.encode(msgspec.structs.asdict(settings)))
    return encoded
