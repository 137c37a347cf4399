"""Reads a caseload file: a row for each pair of an advisor and a student."""

from pathlib import Path
from typing import NamedTuple

import polars as pl

from forewarn.errors import ForewarnError
from forewarn.files.keys import parse_key_column
from forewarn.files.person_columns import MAX_PERSON_ROWS
from forewarn.files.sheet import ROW_NUMBER, find_sheet

CASELOAD_COLUMNS = ("student", "advisor_lms_id", "advisor_name", "advisor_email")

# By precedence, since a file may have several. A plain `student` column often holds names if it has a neighbour.
_STUDENT_HEADINGS = {
    **dict.fromkeys(("student_number", "student_id", "id_number", "idnumber", "sis_user_id"), ("number",)),
    "learner": ("key",),
    **dict.fromkeys(("student_email", "email", "email_address"), ("email",)),
    "student": ("key", "number", "email"),
}
_ADVISOR_HEADINGS = ("advisor_lms_id", "advisor_email", "advisor")


class CaseloadRow(NamedTuple):
    row_number: int
    student: str | None
    advisor_lms_id: str | None
    advisor_name: str | None
    advisor_email: str | None
    advisor: str | None  # the LMS user id or the address of an existing advisor


class CaseloadFile(NamedTuple):
    rows: list[CaseloadRow]
    identifier_types: tuple[str, ...]  # what `student` may be
    notes: list[str]


def read_caseload_file(path: Path, encoding: str) -> CaseloadFile:
    sheet = find_sheet(
        path, lambda names: bool({*names} & {*_STUDENT_HEADINGS} and {*names} & {*_ADVISOR_HEADINGS}), encoding
    )
    if sheet is None:
        raise ForewarnError(
            f"{path} has no header row with a column named student and one named advisor_lms_id or advisor_email."
        )
    if sheet.rows.height > MAX_PERSON_ROWS:
        raise ForewarnError(f"{path} has over {MAX_PERSON_ROWS:,} rows: keep only the current students.")
    heading = next(name for name in _STUDENT_HEADINGS if name in sheet.headings)
    columns = (heading, *CaseloadRow._fields[2:])
    sheet.use_columns(*columns)
    sheet = sheet.add_missing_columns(*columns)
    identifiers = (pl.lit(parse_key_column(sheet, name)).alias(name) for name in columns if name != "advisor_name")
    rows = sheet.rows.with_columns(identifiers).select(ROW_NUMBER, *columns).iter_rows()
    return CaseloadFile(list(map(CaseloadRow._make, rows)), _STUDENT_HEADINGS[heading], sheet.notes)
