"""Loads a course's records, merged from stored batches and xAPI statements."""

import hashlib
from dataclasses import dataclass
from datetime import datetime
from itertools import batched
from typing import Any

import msgspec
import polars as pl
import sqlalchemy as sa

from forewarn.course import Course
from forewarn.db.changes.log import load_statement_revisions
from forewarn.db.courses import extensions, join_times, merge, teams
from forewarn.db.courses.catalog import StoredCourse, load_staff_keys
from forewarn.db.courses.origins import (
    EXTENSION_ORIGIN,
    FOLDER_ORIGIN,
    GRADEBOOK_ORIGINS,
    MOODLE_LOG_ORIGIN,
    PULLED_GRADEBOOK_ORIGIN,
    STATEMENTS_ORIGIN,
    UPLOADED_GRADEBOOK_ORIGIN,
)
from forewarn.db.database import Database
from forewarn.db.dialects import MAX_QUERY_PARAMETERS, build_in_filter
from forewarn.db.frames import read_frame
from forewarn.db.privacy.restrictions import EXCLUDED_IDS_QUERY, load_excluded_keys
from forewarn.db.statements import datasets, memberships
from forewarn.db.statements.cache import load_cached_statement_rows
from forewarn.db.statements.rows import read_result_rows, read_rows_before, read_statement_rows
from forewarn.db.tables.courses import PART_TABLES, batches, enrolments, learners
from forewarn.db.tables.statements import identities
from forewarn.records import (
    SCHEMAS,
    Records,
    apply_adjustments,
    conform_to_schema,
    exclude_learners,
    make_records,
)


@dataclass(frozen=True)
class _MergedAssessments:
    """`copies` has each origin's assessments after `key_mapping` is applied. `assessments` coalesces them."""

    copies: dict[str, pl.DataFrame]
    key_mapping: dict[str, str]
    assessments: pl.DataFrame


class _CourseBatches:
    """A course's active batches, listed by one query."""

    def __init__(self, connection: sa.Connection, course: StoredCourse) -> None:
        query = sa.select(*batches.c["part", "origin", "id", "created_at"]).filter_by(course_id=course.id)
        self._connection = connection
        self._rows = sorted(connection.execute(query), key=lambda row: (row.origin in GRADEBOOK_ORIGINS, row.origin))

    def load_copies(self, part: str, only_origin: str | None = None) -> dict[str, pl.DataFrame]:
        """Maps origin to rows, with gradebook origins last."""
        rows = (row for row in self._rows if row.part == part and only_origin in (None, row.origin))
        return {row.origin: _load_batch(self._connection, part, row.id) for row in rows}

    def load_part(self, part: str, origin: str | None = None) -> pl.DataFrame:
        return pl.concat([conform_to_schema(part), *self.load_copies(part, origin).values()])

    def get_save_times(self, part: str) -> dict[str, datetime]:
        return {row.origin: row.created_at for row in self._rows if row.part == part}


def load_records(
    connection: sa.Connection, course: StoredCourse, until: datetime | None = None, *, with_activity: bool = True
) -> Records:
    """`until` filters only statements; `Records.filter_as_of` filters the other rows.

    Without `with_activity`, `events` has little more than the submissions, and loading takes a fraction of the time.
    """
    if with_activity:
        return build_records(connection, course, read_rows_before(connection, course.settings, until), until)
    return build_records(connection, course, read_result_rows(connection, course.settings), until, with_activity=False)


def load_cached_records(database: Database, course: StoredCourse) -> Records:
    """Equals `load_records` as of the latest `track_changes`, but reads only the days that have changed."""
    return database.run_read(build_records, course, load_cached_statement_rows(database, course.id))


def build_records(
    connection: sa.Connection,
    course: StoredCourse,
    rows: pl.DataFrame,
    until: datetime | None = None,
    *,
    with_activity: bool = True,
) -> Records:
    """Merges `rows`, from `read_statement_rows`, with the course's batches."""
    settings, parts = _merge_parts(connection, course, rows, until, infer_teams=True, with_activity=with_activity)
    return make_records(settings, **parts)


def load_parts(connection: sa.Connection, course: StoredCourse) -> tuple[Course, dict[str, pl.DataFrame]]:
    """Returns the arguments of `make_records`, with uncounted assessments included and nulls not filled."""
    rows = read_statement_rows(connection, course.settings)
    return _merge_parts(connection, course, rows, None, infer_teams=False, with_activity=True)


def _merge_parts(
    connection: sa.Connection,
    course: StoredCourse,
    rows: pl.DataFrame,
    until: datetime | None,
    *,
    infer_teams: bool,
    with_activity: bool,
) -> tuple[Course, dict[str, pl.DataFrame]]:
    """Omits learners who are excluded from analysis. `infer_teams` adds rows that no source supplied."""
    stored, excluded = _CourseBatches(connection, course), load_excluded_keys(connection, course.realm)
    roster = exclude_learners(stored.load_part("roster"), load_staff_keys(connection, course.id))
    statement_rows = datasets.resolve_statement_rows(connection, course, roster, rows)
    membership_rows = memberships.filter_membership_rows(statement_rows)
    statement_rows = (
        statement_rows.head(statement_rows["time"].search_sorted(until, "left")) if until else statement_rows
    )
    statement_rows = exclude_learners(statement_rows, excluded)
    result_rows = datasets.filter_result_rows(statement_rows)
    merged = _merge_assessments(stored, datasets.extract_assessments(result_rows))
    statement_rows = _rename_keys(statement_rows, merged.key_mapping, "item")
    result_rows = _rename_keys(result_rows, merged.key_mapping, "item")
    settings = _rename_settings_keys(course.settings, merged.key_mapping)
    assessments = apply_adjustments(settings, merged.assessments)
    scores = datasets.extract_scores(result_rows, assessments)
    outcomes = stored.load_part("outcomes")
    new_outcomes = datasets.extract_outcomes(result_rows).join(outcomes, "learner", "anti", maintain_order="left")
    item_copies = stored.load_copies("items")
    folder_items = item_copies.pop(FOLDER_ORIGIN, conform_to_schema("items"))
    items = [folder_items, datasets.extract_items(statement_rows), *item_copies.values()]
    events = datasets.extract_events(statement_rows)
    events = _merge_events(stored, events, merged.key_mapping) if with_activity else events
    events, logged_enrolments = join_times.split_enrolment_events(events)
    enrolment_times = pl.concat([memberships.extract_enrolments(membership_rows), logged_enrolments])
    scores = _merge_scores(stored, scores, merged, assessments)
    if stored.get_save_times("scores"):
        # Extensions come last, because a gradebook's verdict on their row would void their time of record.
        extension_rows = extensions.load_extension_rows(connection, course.id)
        scores = pl.concat([scores, _rename_keys(extension_rows, merged.key_mapping)])
    if infer_teams:
        group_members = memberships.extract_group_members(membership_rows, until)
        scores = teams.mark_possible_team_work(scores, roster, group_members, merged.key_mapping)
    parts = {
        "roster": join_times.fill_join_times(settings, roster, enrolment_times, events),
        "events": events,
        "items": merge.coalesce_copies(_rename_keys(rows, merged.key_mapping, "item") for rows in items),
        "assessments": assessments,
        "scores": scores,
        "outcomes": pl.concat([outcomes, new_outcomes]),
    }
    return settings, {part: exclude_learners(rows, excluded) for part, rows in parts.items()}


def load_roster(connection: sa.Connection, course: StoredCourse) -> pl.DataFrame:
    """Omits keys that are marked as staff of the course."""
    return exclude_learners(load_part(connection, course, "roster"), load_staff_keys(connection, course.id))


def load_part(connection: sa.Connection, course: StoredCourse, part: str, origin: str | None = None) -> pl.DataFrame:
    """Returns the stored batches of `part`, without rows derived from statements and with nulls not filled."""
    return _CourseBatches(connection, course).load_part(part, origin)


def load_merged_assessments(connection: sa.Connection, course: StoredCourse, discovered: pl.DataFrame) -> pl.DataFrame:
    """Merges `discovered` (from statements) with the stored assessments, before the course's adjustments."""
    return _merge_assessments(_CourseBatches(connection, course), discovered).assessments


def compute_records_revision(connection: sa.Connection, course: StoredCourse, until: datetime) -> str:
    """Returns a hash that changes whenever the result of `load_records` would. `until` must be a local midnight."""
    batch_ids = sa.select(batches.c.id).where(batches.c.course_id == course.id)
    revisions, last_day = load_statement_revisions(connection, course.id), course.settings.to_local_date(until)
    days = sorted((day, revision) for day, revision in revisions.items() if day < last_day)
    enrolled = sa.select(enrolments.c.learner_id).where(enrolments.c.batch_id.in_(batch_ids))
    links = sa.select(identities.c.id, identities.c.learner_id).where(identities.c.learner_id.in_(enrolled))
    excluded = enrolled.where(enrolments.c.learner_id.in_(EXCLUDED_IDS_QUERY))
    state = [sorted(map(tuple, connection.execute(query))) for query in (batch_ids, links, excluded)]
    staff = sorted(load_staff_keys(connection, course.id))
    return hashlib.sha256(msgspec.json.encode([course.settings, staff, days, state])).hexdigest()


def _merge_assessments(stored: _CourseBatches, discovered: pl.DataFrame) -> _MergedAssessments:
    """Matches keys at read time, not at import time, because origins can be imported in any order."""
    copies = stored.load_copies("assessments")
    merged = copies.pop(FOLDER_ORIGIN, conform_to_schema("assessments"))
    copies = {STATEMENTS_ORIGIN: discovered} | copies
    key_mapping: dict[str, str] = {}
    for origin, rows in copies.items():
        key_mapping |= merge.match_assessment_keys(rows, merged)
        copies[origin] = _rename_keys(rows, key_mapping)
        merged = merge.coalesce_copies([_rename_keys(merged, key_mapping), copies[origin]])
    return _MergedAssessments(copies, key_mapping, merged)


def _merge_events(stored: _CourseBatches, statement_events: pl.DataFrame, keys: dict[str, str]) -> pl.DataFrame:
    events = statement_events
    for origin, rows in stored.load_copies("events").items():
        if origin == MOODLE_LOG_ORIGIN:
            rows = merge.drop_duplicate_log_rows("events", statement_events, rows)
        events = merge.merge_rows("events", events, _rename_keys(rows, keys, "item"))
    return events


def _merge_scores(
    stored: _CourseBatches, scores: pl.DataFrame, merged: _MergedAssessments, maxima: pl.DataFrame
) -> pl.DataFrame:
    saved_at, pulled = stored.get_save_times("scores"), conform_to_schema("scores")
    for origin, copy in stored.load_copies("scores").items():
        if origin == EXTENSION_ORIGIN:
            continue
        rows = _rename_keys(copy, merged.key_mapping)
        if origin == FOLDER_ORIGIN:
            rows = rows.filter(~extensions.IS_EXTENSION)
        if origin in merged.copies:
            rows = merge.rescale_scores(rows, merged.copies[origin], maxima)
        if origin == MOODLE_LOG_ORIGIN:
            rows = merge.drop_duplicate_log_rows("scores", scores, rows)
        if origin == PULLED_GRADEBOOK_ORIGIN:
            pulled, scores = rows, merge.merge_gradebook_scores(scores, rows, saved_at[origin])
        elif origin == UPLOADED_GRADEBOOK_ORIGIN:
            is_stale = saved_at[origin] < saved_at.get(PULLED_GRADEBOOK_ORIGIN, saved_at[origin])
            rows = merge.drop_overruled_uploads(rows, pulled, is_stale=is_stale)
            read_at = merge.build_upload_time(pl.concat([maxima, *merged.copies.values()]), saved_at[origin])
            scores = merge.merge_gradebook_scores(scores, rows, saved_at[origin], read_at)
        else:
            scores = merge.merge_rows("scores", scores, rows)
    return scores


def _rename_keys(rows: pl.DataFrame, keys: dict[str, str], column: str = "assessment") -> pl.DataFrame:
    return rows.with_columns(pl.col(column).replace(keys)) if keys else rows


def _rename_settings_keys(course: Course, keys: dict[str, str]) -> Course:
    """Applies `keys` to the assessment keys in the course's `target` and `adjustments`."""

    def rename_key(setting: Any) -> Any:
        return setting and msgspec.structs.replace(setting, assessment=keys.get(setting.assessment, setting.assessment))

    adjustments = {adjustment.assessment: adjustment for adjustment in map(rename_key, course.adjustments)}
    return msgspec.structs.replace(course, target=rename_key(course.target), adjustments=tuple(adjustments.values()))


def _load_batch(connection: sa.Connection, part: str, batch_id: int) -> pl.DataFrame:
    table = PART_TABLES[part]
    query = sa.select(*table.columns[2:]).where(table.c.batch_id == batch_id).order_by(table.c.position)
    rows = read_frame(connection, query)
    if "learner" in SCHEMAS[part]:
        key_query = sa.select(learners.c.id.label("learner_id"), learners.c.key.label("learner"))
        id_chunks = batched(rows["learner_id"].unique().to_list() or [0], MAX_QUERY_PARAMETERS)
        filters = (build_in_filter(connection, learners.c.id, chunk) for chunk in id_chunks)
        keys = pl.concat(read_frame(connection, key_query.where(condition)) for condition in filters)
        rows = rows.join(keys, "learner_id", maintain_order="left")
    return conform_to_schema(part, rows)
