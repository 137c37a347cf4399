"""Parses a sheet into one typed dataset of a course, such as `roster` or `events`."""

from dataclasses import replace

import polars as pl

from forewarn.common.csv_writer import FORMULA_PREFIX_REGEX
from forewarn.course import EVENT_KINDS, Course
from forewarn.files.datetimes import DateHints, parse_datetime_columns
from forewarn.files.keys import parse_key_column
from forewarn.files.numbers import parse_number_column
from forewarn.files.person_columns import check_person_count
from forewarn.files.sheet import ROW_NUMBER, Sheet
from forewarn.records import LMS_STATUSES, OUTCOMES, SCHEMAS, UTC_DATETIME, conform_to_schema

REQUIRED_COLUMNS = {
    "roster": ("learner",),
    "events": ("learner", "time", "action"),
    "items": ("item",),
    "assessments": ("assessment",),
    "scores": ("learner", "assessment", "submitted"),
    "outcomes": ("learner",),
}
MAX_KEY_LENGTH = 500

_UNIQUE_KEY_DATASETS = ("roster", "items", "assessments", "outcomes")
_BOOLEAN_VALUES = dict.fromkeys(("true", "yes", "y", "1", "x"), True) | dict.fromkeys(("false", "no", "n", "0"), False)
_OUTCOME_VALUES = {name: name for name in OUTCOMES} | {"passed": "pass", "failed": "fail", "withdrew": "withdrawn"}
_ENUM_VALUES = {
    "kind": {kind: kind for kind in EVENT_KINDS},
    "outcome": _OUTCOME_VALUES,
    "lms_status": {status: status for status in LMS_STATUSES},
}


def parse_dataset(sheet: Sheet, dataset: str, course: Course, hints: DateHints) -> pl.DataFrame:
    """Parses the columns of `sheet` that are in `SCHEMAS[dataset]`, and ignores the others."""
    sheet.use_columns(*SCHEMAS[dataset])
    if dataset in ("roster", "outcomes"):
        check_person_count(sheet)
    if dataset == "outcomes":
        sheet = _extract_numeric_outcomes(sheet)
    dtypes = {name: dtype for name, dtype in SCHEMAS[dataset].items() if name in sheet.headings}
    sheet.require_values(*(name for name in REQUIRED_COLUMNS[dataset] if name != "submitted"))
    if "learner" in dtypes:
        is_too_long = pl.col("learner").str.len_chars() > MAX_KEY_LENGTH
        sheet.reject_invalid_rows("learner", is_too_long, f"has over {MAX_KEY_LENGTH} characters")
        keys = parse_key_column(sheet, "learner")
        sheet.reject_invalid_rows("learner", keys.is_null(), "is not an id: fill it in or remove the row")
        sheet = replace(sheet, rows=sheet.rows.with_columns(keys))
    datetime_columns = [name for name in dtypes if dtypes[name] == UTC_DATETIME]
    columns = parse_datetime_columns(sheet, datetime_columns, course, hints, deadline_columns=["due"])
    columns += [_parse_column(sheet, name, dtype) for name, dtype in dtypes.items() if dtype != UTC_DATETIME]
    rows = conform_to_schema(dataset, pl.DataFrame(columns))
    _validate_rows(sheet, dataset, rows)
    rows = rows.with_columns(sheet.rows[ROW_NUMBER])
    if dataset == "events":
        rows = sheet.report.drop_rows(rows, pl.col("count") == 0, "with a count of 0")
    if dataset in _UNIQUE_KEY_DATASETS:
        is_repeat = ~pl.col(REQUIRED_COLUMNS[dataset][0]).is_first_distinct()
        rows = sheet.report.drop_rows(rows, is_repeat, "that repeat an earlier row")
    return rows.drop(ROW_NUMBER)


def _parse_column(sheet: Sheet, name: str, dtype: pl.DataType) -> pl.Series:
    if dtype.is_numeric():
        is_percentage = name in ("grade", "weight", "learner_weight")
        return parse_number_column(sheet, name, as_integer=dtype.is_integer(), allow_percent_sign=is_percentage)
    if dtype == pl.Boolean:
        return _parse_enum_column(sheet, name, _BOOLEAN_VALUES, "is neither true nor false")
    if mapping := _ENUM_VALUES.get(name):
        return _parse_enum_column(sheet, name, mapping, f"is not one of {', '.join(dict.fromkeys(mapping.values()))}")
    text = pl.col(name)
    unescaped = pl.when(text.str.contains(FORMULA_PREFIX_REGEX)).then(text.str.strip_prefix("'")).otherwise(text)
    return sheet.rows.select(unescaped).to_series()


def _parse_enum_column(sheet: Sheet, name: str, mapping: dict[str, str] | dict[str, bool], problem: str) -> pl.Series:
    cells = sheet.rows[name]
    texts = cells.drop_nulls().unique()
    values = texts.str.normalize("NFKC").str.to_lowercase().replace_strict(mapping, default=None)
    sheet.reject_invalid_rows(name, cells.is_in(texts.filter(values.is_null()).implode()), problem)
    return cells.replace_strict(texts, values, default=None, return_dtype=values.dtype)


def _extract_numeric_outcomes(sheet: Sheet) -> Sheet:
    if "outcome" not in sheet.headings or "grade" in sheet.headings:
        return sheet
    outcome = pl.col("outcome")
    is_number = outcome.str.contains(r"^[0-9]")
    rows = sheet.rows.with_columns(grade=pl.when(is_number).then(outcome), outcome=pl.when(~is_number).then(outcome))
    return replace(sheet, rows=rows, headings=sheet.headings | {"grade": sheet.headings["outcome"]})


def _validate_rows(sheet: Sheet, dataset: str, rows: pl.DataFrame) -> None:
    def reject_rows(name: str, is_invalid: pl.Expr, problem: str) -> None:
        sheet.reject_invalid_rows(name, rows.select(is_invalid).to_series(), problem)

    if dataset in _UNIQUE_KEY_DATASETS:
        key = REQUIRED_COLUMNS[dataset][0]
        is_conflicting = ~pl.col(key).is_first_distinct() & pl.struct(pl.all()).is_first_distinct()
        reject_rows(key, is_conflicting, "has an earlier row with different values: keep one of them")
    if dataset == "assessments":
        reject_rows("max", pl.col("max") <= 0, "is not above 0")
        reject_rows("weight", pl.col("weight") < 0, "is below 0")
    if dataset == "outcomes":
        reject_rows("grade", pl.col("grade") < 0, "is not a percentage")
        is_fraction = (pl.col("grade").max() <= 1) & pl.col("grade").is_between(0, 1, closed="none")
        reject_rows("grade", is_fraction & pl.col("outcome").is_null(), "looks like a fraction: write 0.65 as 65")
    if dataset == "scores":
        reject_rows("learner_weight", pl.col("learner_weight") < 0, "is below 0")
        is_undated = pl.col("submitted").is_null() & pl.col("graded").is_null()
        has_verdict = pl.any_horizontal(
            pl.col("due", "is_assigned", "lms_status", "by_team", "learner_weight").is_not_null()
        )
        is_exception = pl.col("score").is_null() & (pl.col("excused").fill_null(False) | has_verdict)
        reject_rows("submitted", is_undated & ~is_exception, "is empty: enter the time of submission or grading")
