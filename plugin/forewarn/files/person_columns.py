"""Finds the columns that identify a person, under the headings of Moodle, Canvas and the course folder."""

from collections.abc import Collection

import polars as pl

from forewarn.errors import ForewarnError
from forewarn.files.keys import parse_key_column
from forewarn.files.sheet import ROW_NUMBER, Sheet

# `key` is a roster key, `user` an id in the LMS, and `number` the institution's ID number.
IDENTIFIER_COLUMNS = ("key", "user", "number", "login", "email")
PERSON_SCHEMA = pl.Schema(dict.fromkeys((*IDENTIFIER_COLUMNS, "name", "section"), pl.String))
CANVAS_MAX_ROW_REGEX = r"(?i)^points\s+possible$"
MAX_PERSON_ROWS = 200_000

_HEADINGS_BY_FIELD = {
    "key": ("learner",),
    "number": ("id_number", "idnumber", "sis_user_id", "student_sis_id", "student_id"),
    "login": ("username", "sis_login_id"),
    "email": ("email", "email_address", "e-mail", "e-mail_address"),
    "name": ("name", "student", "student_name"),
    "section": ("section", "section_name", "groups"),
}
_CANVAS_HEADINGS = _HEADINGS_BY_FIELD | {"user": ("id", "student_id"), "number": ("sis_user_id", "student_sis_id")}
_NAME_COLUMNS = ("first_name", "firstname", "last_name", "lastname", "surname")
_TEST_STUDENT_LOGIN_PATTERN = r"^[0-9a-f]{40}$"


def has_identifier_column(columns: Collection[str]) -> bool:
    return any(heading in columns for field in IDENTIFIER_COLUMNS for heading in _HEADINGS_BY_FIELD.get(field, ()))


def is_canvas_export(columns: Collection[str]) -> bool:
    return "sis_login_id" in columns or "student_sis_id" in columns


def check_person_count(sheet: Sheet) -> None:
    if sheet.rows.height > MAX_PERSON_ROWS:
        raise ForewarnError(f"{sheet.file} lists over {MAX_PERSON_ROWS:,} people: keep only one course's students.")


def extract_people(sheet: Sheet) -> pl.DataFrame:
    """Returns the student rows of `sheet`, with ROW_NUMBER and the columns of PERSON_SCHEMA."""
    check_person_count(sheet)
    headings = _CANVAS_HEADINGS if is_canvas_export(sheet.headings) else _HEADINGS_BY_FIELD
    if "idnumber" in sheet.headings:  # Moodle's "Bulk user actions" download
        headings = headings | {"user": ("id",)}
    columns = {field: name for field, names in headings.items() for name in names[::-1] if name in sheet.headings}
    sheet.use_columns(*columns.values(), *_NAME_COLUMNS)
    exprs = {field: pl.col(name) for field, name in columns.items()}
    exprs |= {
        field: pl.lit(parse_key_column(sheet, columns[field])) for field in IDENTIFIER_COLUMNS if field in columns
    }
    if name_columns := [name for name in _NAME_COLUMNS if name in sheet.headings]:
        exprs["name"] = pl.concat_str(name_columns, separator=" ", ignore_nulls=True).replace("", None)
    people = add_person_columns(sheet.rows.select(ROW_NUMBER, **exprs))
    people = people.with_columns(pl.col("user", "number", "login", "email").replace("-", None))  # typed for "none"
    if not is_canvas_export(sheet.headings):
        return people
    # The rows above the students hold the posting policies and the maxima, which the gradebook reader uses.
    is_named = pl.any_horizontal(~pl.col(*IDENTIFIER_COLUMNS, "name").str.contains(CANVAS_MAX_ROW_REGEX))
    people = sheet.report.drop_rows(people.filter(is_named), pl.col("user").is_null(), "with no Canvas ID")
    is_test_student = pl.col("login").str.contains(_TEST_STUDENT_LOGIN_PATTERN)
    return sheet.report.drop_rows(people, is_test_student, "of Canvas's test student")


def add_person_columns(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(pl.lit(None, pl.String).alias(name) for name in PERSON_SCHEMA if name not in rows.columns)
