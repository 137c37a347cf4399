"""Reads a file with a row per student: an identifier, and any columns of demographic groups."""

from pathlib import Path
from typing import NamedTuple

import polars as pl

from forewarn.errors import ForewarnError
from forewarn.files.person_columns import IDENTIFIER_COLUMNS, extract_people, has_identifier_column
from forewarn.files.sheet import ROW_NUMBER, Sheet, find_sheet, get_occurrence

MAX_ATTRIBUTE_COUNT = 20
MAX_TEXT_LENGTH = 100
MIN_IDENTIFYING_VALUE_COUNT = 20
_ALIASES = {"student_number": "id_number", "student_no": "id_number", "key": "learner", "id": "learner"}
_SECTION_COLUMNS = ("section", "section_name", "groups")  # `extract_people` marks these as read
_MISSING_VALUE_REGEX = r"(?i)^([-\u2013\u2014?]+|#?N/A|NULL)$"


class GroupsFile(NamedTuple):
    people: pl.DataFrame  # ROW_NUMBER and IDENTIFIER_COLUMNS
    values: pl.DataFrame  # ROW_NUMBER, attribute and value
    notes: list[str]


def read_groups_file(path: Path, encoding: str) -> GroupsFile:
    sheet = find_sheet(path, lambda names: has_identifier_column([_ALIASES.get(n, n) for n in names]), encoding)
    if sheet is None:
        raise ForewarnError(f"{path} has no header row with a column learner, student_number or email: add one.")
    is_id_a_key = "sis_login_id" not in sheet.headings and "idnumber" not in sheet.headings
    sheet = sheet.rename_columns({old: new for old, new in _ALIASES.items() if old != "id" or is_id_a_key})
    people = extract_people(sheet).select(ROW_NUMBER, *IDENTIFIER_COLUMNS)
    columns = [name for name in sheet.headings if name in sheet.report.unused_headings or name in _SECTION_COLUMNS]
    sheet.use_columns(*columns)
    frames, notes = [], []
    for column in (name for name in columns if get_occurrence(name) == 1):
        values, heading = _read_values(sheet, column), sheet.headings[column]
        if (distinct_count := values["value"].n_unique()) > max(MIN_IDENTIFYING_VALUE_COUNT, len(values) / 2):
            notes.append(f"The column {heading!r} was left out: its {distinct_count:,} values are not groups.")
        elif len(values):
            is_too_long = pl.col(column).str.len_chars() > MAX_TEXT_LENGTH
            sheet.reject_invalid_rows(column, is_too_long, f"has over {MAX_TEXT_LENGTH} characters: shorten it")
            frames.append(values.with_columns(attribute=pl.lit(" ".join(heading.split()))))
    if not frames:
        raise ForewarnError(f"{path} has no groups: add a column such as gender, with a value for each student.")
    if len(frames) > MAX_ATTRIBUTE_COUNT:
        raise ForewarnError(f"{path} has over {MAX_ATTRIBUTE_COUNT} columns of groups: remove those not needed.")
    return GroupsFile(people, pl.concat(frames), [*notes, *sheet.notes])


def _read_values(sheet: Sheet, column: str) -> pl.DataFrame:
    """Spellings that differ in case, spacing or Unicode form become the most frequent of them."""
    value = pl.col("value")
    text = pl.col(column).str.normalize("NFKC").str.replace_all(r"[\s\x00]+", " ").str.strip_chars()
    rows = sheet.rows.select(ROW_NUMBER, value=text).filter(value != "", ~value.str.contains(_MISSING_VALUE_REGEX))
    return rows.with_columns(value.mode().min().over(value.str.to_lowercase()))
