"""Imports an LMS or reading system export in two steps: a preview, then an atomic commit."""

from collections.abc import Callable, Collection
from pathlib import Path

import polars as pl

from forewarn.db.courses import gradebooks
from forewarn.db.courses.catalog import get_course_by_key
from forewarn.db.database import Database
from forewarn.db.imports.entries import ImportSource
from forewarn.errors import ForewarnError
from forewarn.files.gradebook import is_gradebook
from forewarn.files.logs import BOOKROLL_COLUMNS, PROGSNAP_COLUMNS
from forewarn.files.moodle_headings import accept_translations, build_header_error, translate_headings
from forewarn.files.moodle_log import MOODLE_LOG_COLUMNS
from forewarn.files.person_columns import has_identifier_column
from forewarn.files.sheet import HeaderPredicate, find_sheet
from forewarn.services.imports import grades, logs, outcomes, roster
from forewarn.services.imports.difference import format_count
from forewarn.services.imports.plan import build_import_plan, save_import_plans
from forewarn.services.imports.preview import ImportOptions, ImportPreview, UploadContext
from forewarn.services.transactions import with_read_transaction, with_write_transaction

# An uploaded file is stored between its preview and its import.
save_upload = gradebooks.save_pending_upload
find_upload = with_read_transaction(gradebooks.find_pending_upload)
delete_upload = with_write_transaction(gradebooks.delete_pending_uploads)


def _build_header_predicate(required: Collection[str]) -> HeaderPredicate:
    return lambda columns: {*required} <= {*columns, *(name.replace("_", "") for name in columns)}


def _has_outcomes(columns: Collection[str]) -> bool:
    return has_identifier_column(columns) and ("outcome" in columns or "grade" in columns)


_FORMATS: dict[str, list[tuple[HeaderPredicate, Callable[[UploadContext], ImportPreview]]]] = {
    "roster": [
        (lambda columns: "learner" in columns, roster.preview_native_roster),
        (has_identifier_column, roster.preview_lms_roster),
    ],
    "gradebook": [(is_gradebook, grades.preview_gradebook)],
    "log": [
        (_build_header_predicate(MOODLE_LOG_COLUMNS), logs.preview_moodle_log),
        (_build_header_predicate(BOOKROLL_COLUMNS), logs.preview_bookroll_log),
        (_build_header_predicate(PROGSNAP_COLUMNS), logs.preview_progsnap_log),
    ],
    "outcomes": [(_has_outcomes, outcomes.preview_outcomes), (is_gradebook, outcomes.preview_course_totals)],
}
_CELLS_PER_ROW_LIMIT = 10  # converts `max_row_count` to a limit that applies while the file is parsed
_EXPECTED_FORMATS = {
    "roster": "a column learner, or Moodle's or Canvas's list of participants",
    "gradebook": "Canvas's export, or Moodle's with an ID number, username or email address",
    "log": "Moodle's log report, BookRoll's EventStream or ProgSnap2's main table",
    "outcomes": "the columns learner and outcome or grade, or Moodle's or Canvas's gradebook export",
}
_MISSING_OPTION_HINTS = {
    "max": ("the maximum of", '--max "{}=POINTS"'),
    "due": ("the date of", '--due "{}=YYYY-MM-DD" (or --graded YYYY-MM-DD for all)'),
    "same": ("which of the course's assessments is", '--same "{}=KEY"'),
}


def preview_import(database: Database, kind: str, path: Path, course_key: str, options: ImportOptions) -> ImportPreview:
    formats = _FORMATS[kind]
    max_cell_count = options.max_row_count and _CELLS_PER_ROW_LIMIT * options.max_row_count

    def is_known_header(columns: Collection[str]) -> bool:
        return any(is_header(columns) for is_header, _ in formats)

    if (sheet := find_sheet(path, accept_translations(is_known_header), options.encoding, max_cell_count)) is None:
        raise build_header_error(path, _EXPECTED_FORMATS[kind])
    sheet = translate_headings(sheet, is_known_header)
    if options.max_row_count and sheet.rows.height > options.max_row_count:
        raise ForewarnError(
            f"{path} has over {options.max_row_count:,} rows: split it, or use `forewarn import {kind}`."
        )
    if not (read_upload := next((reader for is_header, reader in formats if is_header(sheet.headings)), None)):
        raise build_header_error(path, _EXPECTED_FORMATS[kind])
    with database.begin_read() as connection:
        upload = UploadContext(connection, get_course_by_key(connection, course_key), sheet, options)
        preview = build_preview(upload, read_upload)
    if kind == "roster" and preview.plan:
        preview.summary += f", {preview.plan.difference.format_roster_changes()}"
    return preview


def build_preview(upload: UploadContext, read_upload: Callable[[UploadContext], ImportPreview]) -> ImportPreview:
    """Adds the plan to the result of `read_upload`, unless a column lacks options."""
    preview = read_upload(upload)
    preview.notes += upload.sheet.notes
    if not any(column.missing_options for column in preview.columns):
        preview.plan = build_import_plan(upload.history, upload.course.settings, preview.step)
        preview.notes += preview.plan.notes
    return preview


def commit_import(database: Database, preview: ImportPreview, source: ImportSource) -> int:
    """Saves `preview.plan`, and returns the import's id."""
    if not preview.plan:
        raise ForewarnError(format_missing_options(preview))
    return save_import_plans(database, [(preview.plan, source)])[0]


def format_import_summary(preview: ImportPreview) -> list[str]:
    match_summary = f"{preview.matched_count:,} of {preview.people.height:,} people matched"
    lines = [f"{preview.format}: {preview.summary}; {match_summary}."]
    excluded = [f"{column.name} ({column.exclusion_reason})" for column in preview.columns if column.exclusion_reason]
    if excluded:
        lines.append(f"Left out {format_count(len(excluded), 'column')}: {'; '.join(excluded)}.")
    unmatched_counts = preview.people.filter(pl.col("learner").is_null()).group_by("reason").len().sort("reason")
    lines += [f"Not matched, {reason}: {count:,}." for reason, count in unmatched_counts.rows()]
    return [*lines, *preview.notes]


def format_missing_options(preview: ImportPreview) -> str:
    descriptions, examples = [], []
    for option, (description, example) in _MISSING_OPTION_HINTS.items():
        if names := [column.name for column in preview.columns if option in column.missing_options]:
            descriptions.append(f"{description} {', '.join(map(repr, names))}")
            examples.append(example.format(names[0]))
    return (
        f"Neither the file nor the course says {', nor '.join(descriptions)}: "
        f"pass {' and '.join(examples)} for each such column, or leave it out with --skip."
    )
