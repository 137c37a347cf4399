"""Imports a gradebook export. Only the cells in the file are replaced, so a partial export removes nothing."""

import re
from collections.abc import Container, Mapping
from datetime import UTC, date, datetime, time
from typing import Any

import polars as pl

from forewarn.db.courses import merge
from forewarn.db.courses.origins import UPLOADED_GRADEBOOK_ORIGIN
from forewarn.db.courses.setup import load_known_assessments
from forewarn.errors import ForewarnError
from forewarn.files.gradebook import GradebookColumn, find_download_time, read_gradebook_columns
from forewarn.files.moodle_headings import list_english_grade_items
from forewarn.files.person_columns import extract_people, is_canvas_export
from forewarn.files.sheet import ROW_NUMBER, Sheet, normalize_heading
from forewarn.integrations.course_urls import list_lms_courses
from forewarn.records import SCHEMAS, UTC_DATETIME, apply_adjustments, conform_to_schema
from forewarn.services.imports.difference import format_count
from forewarn.services.imports.preview import ColumnPlan, ImportPreview, UploadContext
from forewarn.services.imports.step_merge import PEOPLE_PART


def preview_gradebook(upload: UploadContext) -> ImportPreview:
    people = upload.match_distinct_learners(extract_people(upload.sheet))
    if not (columns := read_gradebook_columns(upload.sheet)):
        raise ForewarnError(f"{upload.sheet.file} has no column of marks: keep the headings as they were exported.")
    planner, exported_at = ColumnPlanner(upload, columns), find_download_time(upload.sheet) or datetime.now(UTC)
    plans, assessment_rows, score_frames = [], [], [conform_to_schema("scores")]
    previous_scores, withheld_titles = upload.history.load_active_rows("scores", UPLOADED_GRADEBOOK_ORIGIN), []
    for column in columns:
        cells = join_learners(column.cells, people)
        plan, assessment = planner.build_plan(column, cells["score"].count())
        plans.append(plan)
        if assessment:
            column.validate_scores(upload.sheet, plan.max)
            if column.unverified_scores is not None:
                cells = _restore_posted_scores(
                    cells, column, previous_scores.filter(assessment=assessment["assessment"])
                )
                withheld_titles += [column.title] if cells["lms_status"].count() else []
            if cells["score"].count():
                cells = _append_blank_cells(cells, people)
            known_at = pl.lit(min(plan.due or planner.graded_at or exported_at, exported_at), UTC_DATETIME)
            graded = pl.when(~pl.col("excused"), pl.col("is_assigned").is_null()).then(known_at)
            cells = cells.with_columns(assessment=pl.lit(assessment["assessment"]), graded=graded)
            score_frames.append(conform_to_schema("scores", cells))
            assessment_rows.append(assessment)
    assessments, scores = pl.DataFrame(assessment_rows, SCHEMAS["assessments"]), pl.concat(score_frames)
    summary = f"{format_count(scores['score'].count(), 'mark')} in {format_count(len(assessment_rows), 'column')}"
    datasets = {"assessments": assessments, "scores": scores, PEOPLE_PART: people.select("learner").drop_nulls()}
    previous = upload.history.load_active_rows("assessments", UPLOADED_GRADEBOOK_ORIGIN)
    retained_titles = previous.join(assessments, "assessment", "anti", maintain_order="left")["title"]
    note = f"Kept from earlier files: {'; '.join(retained_titles)}. Replace those files if a column was renamed."
    format_name, notes = (
        get_format_name(upload.sheet),
        [note] if len(retained_titles) and not upload.options.replace else [],
    )
    if withheld_titles:
        notes.append(
            f"Scores that may be unposted count as not graded yet in: {'; '.join(withheld_titles)}. "
            'If a column is posted to everyone, clear its "Manual Posting" cell and import the file again.'
        )
    step = upload.build_step("gradebook", UPLOADED_GRADEBOOK_ORIGIN, datasets, exported_at)
    return ImportPreview(format_name, people, step, summary, notes, plans)


def join_learners(cells: pl.DataFrame, people: pl.DataFrame) -> pl.DataFrame:
    return cells.join(people.select(ROW_NUMBER, "learner").drop_nulls(), ROW_NUMBER, maintain_order="left")


def _append_blank_cells(cells: pl.DataFrame, people: pl.DataFrame) -> pl.DataFrame:
    """A blank cell becomes a row with `graded` and no score, which clears the scores of other origins."""
    blank = people.select(ROW_NUMBER, "learner").drop_nulls().join(cells, ROW_NUMBER, "anti")
    return pl.concat([cells, blank.with_columns(excused=False)], how="diagonal")


def _restore_posted_scores(cells: pl.DataFrame, column: GradebookColumn, previous: pl.DataFrame) -> pl.DataFrame:
    """A score that a previous upload showed to be posted stays posted while it is unchanged."""
    assert column.unverified_scores is not None
    unverified = column.unverified_scores.join(cells.select(ROW_NUMBER, "learner"), ROW_NUMBER)
    posted = unverified.join(previous, ["learner", "score"], "semi").select(
        ROW_NUMBER, "score", lms_status=pl.lit(None, pl.String)
    )
    return cells.update(posted, on=ROW_NUMBER, include_nulls=True)


def get_format_name(sheet: Sheet) -> str:
    return "Canvas gradebook" if is_canvas_export(sheet.headings) else "Moodle gradebook"


class ColumnPlanner:
    """Resolves each column's assessment, maximum and due date from the options, the file or the course."""

    def __init__(self, upload: UploadContext, columns: list[GradebookColumn]) -> None:
        options, self._course = upload.options, upload.course.settings
        self.graded_at = self._parse_datetime(options.graded, time()) if options.graded else None
        self._max_scores = resolve_column_options(options.maxima, columns)
        self._due_dates = resolve_column_options(options.due, columns)
        skipped = resolve_column_options(dict.fromkeys(options.skip, ""), columns)
        stored = apply_adjustments(self._course, load_known_assessments(upload.connection, upload.course))
        self._assessments = {row["assessment"]: row for row in stored.iter_rows(named=True)}
        # A column that was mapped with --same is stored under the assessment's key, with its heading as the title.
        previous_rows = upload.history.load_active_rows("assessments", UPLOADED_GRADEBOOK_ORIGIN)
        titles = dict(previous_rows.select("assessment", "title").iter_rows())
        self._mapped_keys = {title: key for key, title in titles.items() if not key.startswith(merge.COLUMN_KEY_PREFIX)}
        for name, key in resolve_column_options(options.same, columns).items():
            if key not in self._assessments:
                raise ForewarnError(f"The course has no assessment {key!r}: give one of its keys to --same.")
            self._mapped_keys[name] = key
        included = [column for column in columns if not column.exclusion_reason and column.name not in skipped]
        self._assessment_keys = {column.name: self._resolve_assessment_key(column, titles) for column in included}
        data = {"assessment": list(self._assessment_keys.values()), "title": [column.title for column in included]}
        uploaded = pl.DataFrame(data, dict.fromkeys(data, pl.String))
        if (duplicates := uploaded.filter(pl.col("assessment").is_duplicated())).height:
            raise ForewarnError(f"Two columns would both be {duplicates['assessment'][0]!r}: skip one of them.")
        self._title_matches = merge.find_title_matches(uploaded, stored)
        self._key_aliases = merge.match_assessment_keys(uploaded, stored)

    def build_plan(self, column: GradebookColumn, score_count: int) -> tuple[ColumnPlan, dict[str, Any] | None]:
        """Returns the plan and the `assessments` row for `column`. The row is None if the column is excluded."""
        name = column.name
        if name not in self._assessment_keys:
            return ColumnPlan(name, score_count, exclusion_reason=column.exclusion_reason or "skipped"), None
        key = self._assessment_keys[name]
        existing = self._assessments.get(self._key_aliases.get(key, key), {})
        due = self._parse_datetime(self._due_dates[name], time(23, 59, 59)) if name in self._due_dates else None
        max_score = parse_max_score(self._max_scores[name]) if name in self._max_scores else column.max
        plan = ColumnPlan(name, score_count, max_score or existing.get("max"), due or existing.get("due"))
        if existing and not existing["assessment"].startswith(merge.COLUMN_KEY_PREFIX):
            plan.matched_title = existing["title"] or existing["assessment"]
        else:
            candidates = self._title_matches.get(key, ())
            plan.candidate_titles = {other: self._assessments[other]["title"] or other for other in candidates}
        missing = {"max": not plan.max, "due": not (plan.due or self.graded_at), "same": bool(plan.candidate_titles)}
        plan.missing_options = [option for option, is_missing in missing.items() if is_missing and score_count]
        title = name if name in self._mapped_keys else column.title
        return plan, {"assessment": key, "title": title, "max": plan.max, "due": due}

    def _resolve_assessment_key(self, column: GradebookColumn, previous_keys: Container[str]) -> str:
        key, canvas_courses = merge.build_column_key(column.name), list_lms_courses(self._course, "canvas")
        if column.canvas_id and len(canvas_courses) == 1 and key not in previous_keys:
            key = canvas_courses[0].build_assignment_key(column.canvas_id)
        return self._mapped_keys.get(column.name) or key

    def _parse_datetime(self, text: str, default_time: time) -> datetime:
        match = re.fullmatch(r"(2[0-9]{3}-[0-9]{2}-[0-9]{2})(?:[T ]([0-9]{2}:[0-9:]{2,5}))?", text.strip())
        try:
            day = date.fromisoformat(match[1] if match else "")
            time_of_day = time.fromisoformat(match[2]) if match and match[2] else default_time
        except ValueError:
            raise ForewarnError(f"{text!r} is not a date: write it as 2027-02-01 or 2027-02-01 14:30.") from None
        return datetime.combine(day, time_of_day, self._course.zone).astimezone(UTC)


def resolve_column_options(values: Mapping[str, str], columns: list[GradebookColumn]) -> dict[str, str]:
    """Rekeys `values`, whose keys are column names or titles as typed, by `GradebookColumn.name`."""
    resolved = {}
    for name, value in values.items():
        readings = [name, *list_english_grade_items(name)]
        matches = next(filter(None, (_find_columns(reading, columns) for reading in readings)), [])
        if len(matches) != 1:
            names = ", ".join(repr(column.name) for column in matches or columns)
            raise ForewarnError(f"{name!r} does not name one of the gradebook's columns: choose from {names}.")
        resolved[matches[0].name] = value
    return resolved


def _find_columns(name: str, columns: list[GradebookColumn]) -> list[GradebookColumn]:
    normalized = normalize_heading(re.sub(r"(?i)\s*\((real|percentage)\)$", "", name))
    matches = [column for column in columns if normalize_heading(column.name) == normalized]
    return matches or [column for column in columns if normalize_heading(column.title) == normalized]


def parse_max_score(text: str) -> float:
    is_number = re.fullmatch(r"[0-9]{1,9}([.,][0-9]{1,2})?", text.strip())
    if not is_number or not (number := float(text.replace(",", "."))):
        raise ForewarnError(f"{text!r} cannot be a maximum: give a number above 0, with at most two decimals.")
    return number
