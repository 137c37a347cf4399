"""Creates or updates courses from a spreadsheet with one row per course. An empty cell leaves a setting unchanged."""

import re
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl

from forewarn.course import Course
from forewarn.db.database import Database, DatabaseUnavailableError
from forewarn.errors import ForewarnError
from forewarn.files.datetimes import DateHints, parse_datetime_columns
from forewarn.files.encoding import DEFAULT_ENCODING
from forewarn.files.numbers import parse_number_column
from forewarn.files.sheet import ROW_NUMBER, Sheet, read_sheet
from forewarn.services.courses.settings import CourseChangePlan, CourseChangeRequest, build_course_plan
from forewarn.services.courses.validation import parse_break

MAX_COURSE_ROWS = 2_000
MAX_FILE_MEGABYTES = 2
PERCENT_COLUMNS = ("pass_mark", "expected_failure_rate")
SETTING_COLUMNS = (
    "title",
    "series",
    "start",
    "end",
    "timezone",
    *PERCENT_COLUMNS,
    "breaks",
    "activities",
    "account_homes",
)
REFERENCE_COLUMNS = ("calendar", "copy_from", "platform")
COLUMNS = ("key", *SETTING_COLUMNS, *REFERENCE_COLUMNS)

_COLUMN_ALIASES = {"time_zone": "timezone", "start_date": "start", "end_date": "end", "activity": "activities"}
# Spreadsheets convert a one-day break to a date, and save it as a serial number or in a local format.
_SINGLE_DATE_REGEX = r"^(\d{5}|\d{1,4}[./ -]\w+[./ -]\d{1,4}( 00:00:00)?|[A-Za-z]+ \d{1,2}, \d{4})$"
_TIMEZONE_SUFFIX_REGEX = r"(:\d\d(?:[.,]\d+)?)\s*(?:Z|UTC|GMT|[+-]\d\d:?(?:\d\d)?)$"


def build_plans_from_file(
    database: Database, path: Path, hints: DateHints, encoding: str = DEFAULT_ENCODING
) -> tuple[list[CourseChangePlan], list[str]]:
    """Returns one plan per row, and warnings for the user. Saves nothing."""
    if path.stat().st_size > MAX_FILE_MEGABYTES * 2**20:
        raise ForewarnError(f"{path} is larger than {MAX_FILE_MEGABYTES} MB: split it.")
    sheet = read_sheet(path, ["key"], encoding).rename_columns(_COLUMN_ALIASES)
    sheet.use_columns(*COLUMNS)
    if sheet.rows.height > MAX_COURSE_ROWS:
        raise ForewarnError(f"{path} has more than {MAX_COURSE_ROWS:,} courses: split it.")
    sheet.require_values("key")
    sheet.reject_invalid_rows("key", ~pl.col("key").is_first_distinct(), "is in an earlier row too: keep one of them")
    plans = []
    with database.begin_read() as connection:
        for row in _parse_rows(sheet, hints):
            try:
                plans.append(build_course_plan(connection, _build_change_request(row)))
            except DatabaseUnavailableError:
                raise
            except ForewarnError as error:
                raise ForewarnError(f"{path}, row {row[ROW_NUMBER]}: {error}") from error
    return plans, sheet.notes


def _parse_rows(sheet: Sheet, hints: DateHints) -> list[dict[str, Any]]:
    date_columns: list[str] = [name for name in ("start", "end") if name in sheet.headings]
    # Strip time zone suffixes, so that conversion to UTC cannot change the date.
    rows = sheet.rows.with_columns(pl.col(date_columns).str.replace(_TIMEZONE_SUFFIX_REGEX, "$1"))
    if "breaks" in sheet.headings:
        date_columns.append("breaks")
        rows = rows.with_columns(breaks=pl.when(pl.col("breaks").str.contains(_SINGLE_DATE_REGEX)).then("breaks"))
    today = datetime.now(UTC).date()
    reference_course = Course(key="any", start=today, end=today)  # in UTC; two-digit years are judged against today
    datetimes = parse_datetime_columns(replace(sheet, rows=rows), date_columns, reference_course, hints)
    parsed_columns = [column.dt.date() for column in datetimes]
    if "breaks" in sheet.headings:
        parsed_columns[-1] = parsed_columns[-1].cast(pl.String).fill_null(sheet.rows["breaks"])
    for name in filter(sheet.headings.__contains__, PERCENT_COLUMNS):
        percents = parse_number_column(sheet, name, allow_percent_sign=True)
        sheet.reject_invalid_rows(name, (percents > 0) & (percents < 1), "looks like a fraction: write 40 for 40%")
        parsed_columns.append(percents)
    return sheet.rows.with_columns(parsed_columns).to_dicts()


def _build_change_request(row: dict[str, Any]) -> CourseChangeRequest:
    settings = {name: row[name] for name in SETTING_COLUMNS if row.get(name) is not None}
    if "title" in settings:
        settings["title"] = " ".join(settings["title"].split())
    if "breaks" in settings:
        texts = re.split(r"[;,|\r\n]", settings["breaks"])
        settings["breaks"] = [parse_break(text) for text in texts if text.strip()]
    for name in settings.keys() & {"activities", "account_homes"}:
        settings[name] = re.split(r"[;,|]?\s+|[;,|](?=https?://)", settings[name])
    return CourseChangeRequest(row["key"], settings, *(row.get(name) for name in REFERENCE_COLUMNS))
