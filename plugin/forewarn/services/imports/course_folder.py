"""Imports course folders into the database, and exports a course's stored records as one."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import polars as pl

from forewarn.db.courses.catalog import find_course, get_course_by_key
from forewarn.db.courses.origins import FOLDER_ORIGIN
from forewarn.db.courses.records import load_part, load_parts
from forewarn.db.database import Connection, Database
from forewarn.db.imports.entries import ImportSource
from forewarn.db.imports.steps import StepParameters
from forewarn.errors import ForewarnError
from forewarn.files.datetimes import DateHints
from forewarn.files.encoding import DEFAULT_ENCODING
from forewarn.files.folder import CourseFolder, read_course_folder, write_course_folder
from forewarn.records import COLUMN_DEFAULTS, conform_to_schema, make_records
from forewarn.services.imports.history import CourseHistory
from forewarn.services.imports.plan import ImportPlan, build_import_plan, encode_settings, save_import_plans
from forewarn.services.imports.step_merge import Step


def import_course_folders(
    database: Database,
    paths: Sequence[Path],
    hints: DateHints,
    actor: str,
    encoding: str = DEFAULT_ENCODING,
    *,
    dry_run: bool = False,
) -> list[str]:
    """Imports all `paths` atomically, each as one import, and returns the messages for the user."""
    messages: list[str] = []
    paths_by_key: dict[str, Path] = {}

    def iter_plans() -> Iterator[tuple[ImportPlan, ImportSource]]:
        for path, course_folder in zip(paths, _read_with_prefetch(paths, hints, encoding), strict=True):
            key = course_folder.course.key
            if paths_by_key.setdefault(key, path) != path:
                raise ForewarnError(f"{paths_by_key[key]} and {path} both have the key {key!r}: change one.")
            plan = database.run_read(_build_plan, course_folder)
            messages.extend([*_describe_import(database, course_folder), *plan.notes])
            messages.extend(f"{key}: {line}" for line in plan.difference.format_lines())
            yield plan, ImportSource("course", path.resolve().name, actor)

    if dry_run:
        deque(iter_plans(), maxlen=0)
        return [*messages, "Nothing was changed."]
    import_ids = save_import_plans(database, iter_plans())
    return [
        *messages,
        *(f"{key}: recorded as import {id_}." for key, id_ in zip(paths_by_key, import_ids, strict=True)),
    ]


def _build_plan(connection: Connection, course_folder: CourseFolder) -> ImportPlan:
    stored = find_course(connection, course_folder.course.key)
    parameters = StepParameters(
        "replace",
        FOLDER_ORIGIN,
        datetime.now(UTC),
        settings_before=encode_settings(stored.settings) if stored else None,
        settings_after=encode_settings(course_folder.course),
    )
    step = Step(parameters, course_folder.datasets)
    return build_import_plan(CourseHistory(connection, stored), course_folder.course, step)


def _read_with_prefetch(paths: Sequence[Path], hints: DateHints, encoding: str) -> Iterator[CourseFolder]:
    """Parses the next course folder in a thread while the caller stores the current one."""
    with ThreadPoolExecutor(1) as executor:
        futures: deque[Future[CourseFolder]] = deque()
        for path in paths:
            futures.append(executor.submit(read_course_folder, path, hints, encoding))
            if len(futures) > 1:
                yield futures.popleft().result()
        yield from (future.result() for future in futures)


def _describe_import(database: Database, course_folder: CourseFolder) -> Iterator[str]:
    sizes = ", ".join(f"{dataset} {rows.height:,}" for dataset, rows in course_folder.datasets.items())
    yield f"{course_folder.course.key}: {sizes or 'settings only'}."
    yield from course_folder.notes
    is_enrolled = pl.col("learner").is_in(_load_roster_keys(database, course_folder))
    learner_datasets = (rows for rows in course_folder.datasets.values() if "learner" in rows.columns)
    if unlinked_count := sum(rows.select(~is_enrolled).sum().item() for rows in learner_datasets):
        subject = "1 row waits" if unlinked_count == 1 else f"{unlinked_count:,} rows wait"
        yield f"{course_folder.course.key}: {subject} unlinked, for learners who are not on the roster."


def _load_roster_keys(database: Database, course_folder: CourseFolder) -> list[str]:
    if "roster" in course_folder.datasets:
        return course_folder.datasets["roster"]["learner"].to_list()
    with database.begin_read() as connection:
        course = find_course(connection, course_folder.course.key)
        return load_part(connection, course, "roster")["learner"].to_list() if course else []


def export_course(database: Database, key: str, path: Path) -> None:
    """Includes the assessments that an adjustment excludes, and their scores."""
    with database.begin_read() as connection:
        course, datasets = load_parts(connection, get_course_by_key(connection, key))
    records = make_records(msgspec.structs.replace(course, adjustments=()), **datasets)
    # Leave an unknown `max` empty: on reimport, the default would grade statements whose maximum score is unknown.
    without_max = datasets["assessments"].filter(pl.col("max").is_null())
    ungraded = without_max.join(records.scores.drop_nulls("score"), "assessment", "anti")
    known_max = pl.when(~pl.col("assessment").is_in(ungraded["assessment"].implode())).then("max")
    assessments = records.assessments.with_columns(max=known_max)
    # Pulled activity is written as stored, since loading it deduplicates it again.
    events = conform_to_schema("events", datasets["events"]).sort("time", maintain_order=True)
    events = events.with_columns(pl.col(name).fill_null(value) for name, value in COLUMN_DEFAULTS["events"].items())
    write_course_folder(replace(records, course=course, assessments=assessments, events=events), path)
