"""Undoes an import by replaying the course's history without it."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import msgspec

from forewarn.course import Course
from forewarn.db.admin.job_queue import NIGHTLY_JOB
from forewarn.db.admin.jobs import JobBusyError, hold_job_lease
from forewarn.db.courses import catalog
from forewarn.db.courses.datasets import CourseUpdate, find_erased_keys, save_course_updates
from forewarn.db.database import Connection, Database
from forewarn.db.imports import entries, snapshots, steps
from forewarn.db.imports.entries import ImportEntry
from forewarn.db.imports.steps import StoredStep
from forewarn.db.scoring.models import load_paused_targets
from forewarn.db.scoring.runs import find_latest_run_day
from forewarn.errors import ForewarnError
from forewarn.records import SCHEMAS, conform_to_schema, exclude_learners
from forewarn.services.imports.difference import Difference
from forewarn.services.imports.history import CourseHistory, build_sync_step
from forewarn.services.imports.plan import encode_settings
from forewarn.services.imports.step_merge import merge_step
from forewarn.services.scoring.job import run_scoring_for_days
from forewarn.settings import Settings


@dataclass(frozen=True)
class UndoPlan:
    entry: ImportEntry
    update: CourseUpdate
    difference: Difference
    step: StoredStep
    next_folder_step: StoredStep | None  # the next course folder's step, which takes over `settings_before`
    base_step_ids: list[int]


def require_reversible(database: Database, import_ids: Iterable[int]) -> None:
    """Raises ForewarnError before the first of several undos, if any would be refused."""
    with database.begin_read() as connection:
        for import_id in import_ids:
            _get_reversible_import(connection, import_id)


def _get_reversible_import(connection: Connection, import_id: int) -> tuple[ImportEntry, int]:
    """Also returns the id of its course."""
    entry = entries.get_import(connection, import_id)
    if not entry.is_reversible or entry.course_id is None:
        raise ForewarnError(f"Import {import_id} cannot be undone: {_explain_irreversibility(entry)}.")
    return entry, entry.course_id


def preview_undo(database: Database, import_id: int) -> UndoPlan:
    with database.begin_read() as connection:
        entry, course_id = _get_reversible_import(connection, import_id)
        course = catalog.get_course_by_id(connection, course_id)
        history = CourseHistory(connection, course)
        step = next(step for step in history.steps if step.import_id == import_id)
        origin, parts = step.parameters.origin, [part for part in SCHEMAS if part in step.snapshots]
        remaining_steps = [other for other in history.filter_steps(origin, parts) if other is not step]
        active = {part: history.load_active_rows(part, origin) for part in parts}
        restored, difference = history.replay_steps(remaining_steps, parts), Difference()
        if "roster" in parts and (expected := history.replay_roster()) is not None:
            difference.compare_user_ids(expected, restored.get("roster"))
            if sync_step := build_sync_step(expected, active["roster"]):
                restored |= merge_step(restored, sync_step)
        erased_keys = find_erased_keys(connection, CourseUpdate(course.settings, restored))
    restored = {part: exclude_learners(conform_to_schema(part, rows), erased_keys) for part, rows in restored.items()}
    settings, next_folder_step = _restore_settings(course.settings, step, history.steps)
    difference.compare_settings(course.settings, settings)
    for part in parts:
        difference.compare_rows(part, active[part], restored.get(part, conform_to_schema(part)))
    update = CourseUpdate(
        settings,
        restored,
        origin,
        keep_settings=settings == course.settings,
        base_batch_ids=frozenset(batch.id for batch in history.batches.values()),
        removed_parts=[part for part in parts if part not in restored],
        saved_at=max((other.parameters.created_at for other in remaining_steps), default=None),
    )
    return UndoPlan(entry, update, difference, step, next_folder_step, [other.id for other in history.steps])


def commit_undo(database: Database, plan: UndoPlan, actor: str) -> None:
    """Also deletes the import's own rows, so an undo cannot be undone."""

    def record_undo(connection: Connection) -> None:
        steps.require_unchanged_history(connection, plan.update.course.key, plan.base_step_ids)
        steps.delete_step(connection, plan.step.id)
        if plan.next_folder_step:
            steps.update_step(connection, plan.next_folder_step.id, plan.next_folder_step.parameters)
        entries.mark_import_undone(connection, plan.entry.id, actor)

    save_course_updates(database, [plan.update], record_undo)
    snapshots.discard_snapshots(database, [snapshot.id for snapshot in plan.step.snapshots.values()])


def rescore_course(settings: Settings, database: Database, course_key: str) -> list[str]:
    """Repeats the latest run of an unfinished course, since no scheduler may be running. Returns the messages."""
    with database.begin_read() as connection:
        course = catalog.get_course_by_key(connection, course_key)
        day, is_paused = find_latest_run_day(connection, course.id), "predictions" in load_paused_targets(connection)
    if not day or is_paused or course.settings.is_finished(course.settings.to_local_date(datetime.now(UTC))):
        return []
    try:
        with hold_job_lease(database, NIGHTLY_JOB):
            report = run_scoring_for_days(settings, database, {course: day}, train=False)
    except JobBusyError:
        return [f"A run is under way. {course_key} is scored again by the next one."]
    return [*report.lines, *(f"Scoring failed for {failure}" for failure in report.failures)]


def _explain_irreversibility(entry: ImportEntry) -> str:
    if entry.undone_at:
        return "it has been undone already; import the file again to restore it"
    if entry.kind == "statements":
        return "statements are shared by all courses and senders; void them, or unlink their activities"
    if entry.course_id is None:
        return "it changed only settings; upload a corrected file, or remove the empty courses"
    return "it is too old, or the course's records have passed their retention period; import a corrected file"


def _restore_settings(
    current: Course, step: StoredStep, all_steps: list[StoredStep]
) -> tuple[Course, StoredStep | None]:
    """A later course folder replaced all settings, so they stay, and that folder's undo reverts this one's too."""
    before, after = step.parameters.settings_before, step.parameters.settings_after
    if after is None:
        return current, None
    for later in all_steps:
        if later.id > step.id and later.parameters.settings_after is not None:
            reverted = _revert_settings(later.parameters.settings_before or after, before, after) if before else None
            return current, later._replace(
                parameters=msgspec.structs.replace(later.parameters, settings_before=reverted)
            )
    try:
        return msgspec.convert(_revert_settings(encode_settings(current), before or after, after), Course), None
    except msgspec.ValidationError as error:
        raise ForewarnError(f"The earlier settings conflict with a later edit ({error}): revert that first.") from error


def _revert_settings(values: dict[str, Any], before: dict[str, Any], after: dict[str, Any]) -> dict[str, Any]:
    """Keeps each setting that staff have edited since the import."""
    return {name: before.get(name, value) if value == after.get(name) else value for name, value in values.items()}
