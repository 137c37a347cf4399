"""Reads the gradebooks that Moodle and Canvas export."""

import math
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from unicodedata import normalize

import polars as pl

from forewarn.common.moodle_events import MODULE_BY_HEADING_PREFIX
from forewarn.errors import ForewarnError
from forewarn.files.numbers import is_number, parse_number_column
from forewarn.files.person_columns import CANVAS_MAX_ROW_REGEX, has_identifier_column, is_canvas_export
from forewarn.files.sheet import ROW_NUMBER, Sheet, get_occurrence

_MOODLE_HEADING_PATTERN = re.compile(r"(.+?)\s*\((real|percentage|letter)\)", re.I | re.S)
_CANVAS_HEADING_PATTERN = re.compile(r"(.+?)\s*\((\d+)\)", re.S)
_TOTAL_HEADING_PATTERN = re.compile(r"(.* )?total|(course|final|overall) (grade|mark)", re.I)
_CANVAS_TOTAL_PATTERN = re.compile(r"\b(current|final|override) (score|points|grade) \(\d+\)$", re.I)
_CANVAS_PERIOD_TOTAL_PATTERN = re.compile(r"(?:unposted )?(?:final|override) score \((.+)\)", re.I)
_CHECKPOINT_SUFFIXES = (" Reply To Topic", " Required Replies")  # Canvas does not translate these
_NULL_VALUES = ["-", "'-"]  # Moodle may escape a formula prefix with an apostrophe
_ROUNDING_TOLERANCE = 0.00501  # both LMSs show two decimals
_IMPLAUSIBLE_SCORE_RATIO = 1.5
MAX_GRADEBOOK_CELLS = 500_000


@dataclass(frozen=True)
class GradebookColumn:
    """One assessment. `cells` has ROW_NUMBER, `score`, `excused`, `is_assigned` and `lms_status` of non-blank cells."""

    name: str
    title: str
    cells: pl.DataFrame
    max: float | None = None
    canvas_id: str | None = None
    exclusion_reason: str | None = None
    unverified_scores: pl.DataFrame | None = None  # ROW_NUMBER and `score` of the pending cells that may be posted
    error: str | None = None  # why the cells cannot be parsed; it rejects the file only if the column is imported

    def validate_scores(self, sheet: Sheet, max_score: float | None) -> None:
        """Raises ForewarnError if the column cannot be imported with `max_score` as its maximum."""
        if self.error:
            raise ForewarnError(self.error)
        scores = self.cells.drop_nulls("score")
        if not max_score or (excess := scores.filter(pl.col("score") > max_score + _ROUNDING_TOLERANCE)).is_empty():
            return
        # If the file itself gives the maximum, a higher score is extra credit, unless most scores are far higher.
        implausible_count = (excess["score"] >= _IMPLAUSIBLE_SCORE_RATIO * max_score).sum()
        if max_score == self.max and implausible_count <= scores.height / 2:
            sheet.report.notes.append(f"Marks above the maximum of {self.name}, as extra credit: {excess.height:,}.")
            return
        row_number, score = excess.select(ROW_NUMBER, "score").row(0)
        raise ForewarnError(
            f"{sheet.file}, row {row_number}, column {self.name}: {score:g} is above the maximum of {max_score:g}: "
            "correct the mark or the maximum. For extra credit in Moodle, export percentages too."
        )


def is_gradebook(columns: Collection[str]) -> bool:
    if is_canvas_export(columns):
        return "id" in columns
    return has_identifier_column(columns) and any(map(_MOODLE_HEADING_PATTERN.fullmatch, columns))


def read_gradebook_columns(sheet: Sheet) -> list[GradebookColumn]:
    if sheet.rows.height * len(sheet.headings) > MAX_GRADEBOOK_CELLS:
        raise ForewarnError(f"{sheet.file} has over {MAX_GRADEBOOK_CELLS:,} cells: export its columns in parts.")
    return list(_iter_canvas_columns(sheet) if is_canvas_export(sheet.headings) else _iter_moodle_columns(sheet))


def find_course_total(sheet: Sheet) -> GradebookColumn | None:
    if not is_canvas_export(sheet.headings):
        # Prefer the percentage: Moodle excludes ungraded work from the total, so the maximum differs by student.
        name = "course_total_(percentage)" if "course_total_(percentage)" in sheet.headings else "course_total_(real)"
        sheet.use_columns(name)
        total_sheet = replace(sheet, headings={name: sheet.headings[name]} if name in sheet.headings else {})
        total = next(_iter_moodle_columns(total_sheet), None)
        if total and total.error:
            raise ForewarnError(total.error)
        return total
    # Unlike the current score, the final one counts missing work as zero.
    totals = [name for name in ("override_score", "unposted_final_score", "final_score") if name in sheet.headings]
    if not totals:
        for match in filter(None, map(_CANVAS_PERIOD_TOTAL_PATTERN.fullmatch, sheet.headings.values())):
            raise ForewarnError(
                f"{sheet.file} has only the totals of one grading period, {match[1]!r}: "
                'export it with "All Grading Periods" selected.'
            )
        return None
    sheet.use_columns(*totals)
    students = replace(sheet, rows=sheet.rows.drop_nulls("id"))
    scores = pl.DataFrame([parse_number_column(students, name, allow_percent_sign=True) for name in totals])
    cells = _build_score_cells(students, scores.select(pl.coalesce(totals)).to_series())
    return GradebookColumn("Final Score", "Final Score", cells, 100)


def find_download_time(sheet: Sheet) -> datetime | None:
    if (name := "last_downloaded_from_this_course") not in sheet.headings:
        return None
    sheet.report.unused_headings.pop(name, None)
    seconds = sheet.rows[name].str.extract(r"^([0-9]{10})(?:[.,]0+)?$").cast(pl.Int64).drop_nulls().to_list()
    return datetime.fromtimestamp(max(seconds), UTC) if seconds else None


def _iter_moodle_columns(sheet: Sheet) -> Iterator[GradebookColumn]:
    grade_items: dict[tuple[str, int], dict[str, str]] = {}  # (grade item, occurrence) -> display type -> column
    for column, heading in sheet.headings.items():
        if match := _MOODLE_HEADING_PATTERN.fullmatch(_narrow_suffix(heading)):
            grade_items.setdefault((match[1], get_occurrence(column)), {})[match[2].lower()] = column
            sheet.report.unused_headings.pop(column, None)
    cells = pl.col([column for columns_by_type in grade_items.values() for column in columns_by_type.values()])
    sheet = replace(sheet, rows=sheet.rows.with_columns(cells.replace(_NULL_VALUES, None).str.strip_prefix("'")))
    for (name, occurrence), columns_by_type in grade_items.items():
        prefix, _, title = name.partition(": ")
        is_activity = bool(title) and prefix.lower() in MODULE_BY_HEADING_PREFIX
        empty = GradebookColumn(
            _number_name(name, occurrence), title if is_activity else name, _build_score_cells(sheet, None)
        )
        parsed = _defer_error(empty, partial(_parse_moodle_column, sheet, empty, columns_by_type))
        is_total = _TOTAL_HEADING_PATTERN.fullmatch(name) and not is_activity
        yield replace(parsed, exclusion_reason="a total") if is_total else parsed


def _narrow_suffix(heading: str) -> str:
    """Replaces full-width parentheses and digits at the end of `heading` with ASCII."""
    return re.sub(r"[(\uff08]\w+[)\uff09]$", lambda match: normalize("NFKC", match[0]), heading)


def _number_name(name: str, occurrence: int) -> str:
    return name if occurrence == 1 else f"{name} [{occurrence}]"


def _defer_error(empty: GradebookColumn, parse_column: Callable[[], GradebookColumn]) -> GradebookColumn:
    try:
        return parse_column()
    except ForewarnError as error:
        return replace(empty, error=str(error))


def _parse_moodle_column(sheet: Sheet, empty: GradebookColumn, columns_by_type: dict[str, str]) -> GradebookColumn:
    real, percentage = columns_by_type.get("real"), columns_by_type.get("percentage")
    # A spreadsheet may have turned 75.00 % into 0.75.
    is_percent = percentage and sheet.rows[percentage].str.ends_with("%").all()
    percents = parse_number_column(sheet, percentage, allow_percent_sign=True) if percentage and is_percent else None
    if real and not _is_non_numeric(sheet.rows[real]):
        points = parse_number_column(sheet, real)
        max_score = None if percents is None else _infer_max_score(points, percents)
        return replace(empty, cells=_build_score_cells(sheet, points), max=max_score)
    if percents is not None:
        return replace(empty, cells=_build_score_cells(sheet, percents), max=100)
    return replace(empty, exclusion_reason="not in points")


def _infer_max_score(points: pl.Series, percents: pl.Series) -> float | None:
    """Returns the integer maximum that is consistent with all `points` and `percents`, if there is exactly one."""
    pairs = [(point, percent) for point, percent in zip(points, percents, strict=True) if point and percent]
    if not pairs or any(percent <= _ROUNDING_TOLERANCE for _, percent in pairs):
        return None
    lower_bound = max(100 * (point - _ROUNDING_TOLERANCE) / (percent + _ROUNDING_TOLERANCE) for point, percent in pairs)
    upper_bound = min(100 * (point + _ROUNDING_TOLERANCE) / (percent - _ROUNDING_TOLERANCE) for point, percent in pairs)
    return float(math.ceil(lower_bound)) if math.ceil(lower_bound) == math.floor(upper_bound) > 0 else None


def _iter_canvas_columns(sheet: Sheet) -> Iterator[GradebookColumn]:
    is_student = pl.col("id").is_not_null()
    is_max_row = pl.any_horizontal(pl.col(pl.String).str.contains(CANVAS_MAX_ROW_REGEX)).fill_null(False)
    settings_rows = sheet.rows.filter(~is_student)
    max_row = settings_rows.filter(is_max_row).head(1)
    max_rows = max_row[ROW_NUMBER].to_list()
    is_max_row_number = pl.col(ROW_NUMBER).is_in(max_rows)
    rows = pl.concat([sheet.rows.filter(is_student), max_row])  # parsed together: same decimal separator
    columns, posted_rows = [], _find_fully_posted_rows(sheet)
    for column, text in sheet.headings.items():
        heading = _narrow_suffix(text)
        match, max_text = _CANVAS_HEADING_PATTERN.fullmatch(heading), next(iter(max_row[column]), None) or ""
        has_max = not _is_non_numeric(max_row[column])
        # A total of a grading period such as "2026" looks like an assignment, but has "(read only)" as its maximum.
        if not match or (not has_max and (max_text.startswith("(") or _CANVAS_TOTAL_PATTERN.search(heading))):
            continue
        sheet.report.unused_headings.pop(column, None)
        name = _number_name(heading, get_occurrence(column))
        if not has_max:
            sheet.report.notes.append(f"The maximum of {name} in the file, {max_text[:80]!r}, is not a number.")
        column_sheet = replace(sheet, rows=rows.select(ROW_NUMBER, column).filter(has_max | ~is_max_row_number))
        empty = GradebookColumn(name, match[1], _build_score_cells(column_sheet, None), canvas_id=match[2])
        parsed = _defer_error(empty, partial(_parse_canvas_column, column_sheet, column, empty, max_rows))
        columns.append((parsed, settings_rows[column].str.starts_with("Manual Posting").any()))
    parsed_columns = _exclude_checkpoints([parsed for parsed, _ in columns])
    for parsed, (_, is_manual) in zip(parsed_columns, columns, strict=True):
        yield _withhold_unposted_scores(parsed, posted_rows) if is_manual else parsed


def _find_fully_posted_rows(sheet: Sheet) -> list[int]:
    """Returns the rows in which every total equals its unposted counterpart. Cells do not show what is posted."""
    comparisons = [
        pl.col(name).eq_missing(pl.col(posted_name))
        for name in sheet.headings
        if (posted_name := name.replace("unposted_", "")) != name and posted_name in sheet.headings
    ]
    return sheet.rows.filter(comparisons)[ROW_NUMBER].to_list() if comparisons else []


def _withhold_unposted_scores(column: GradebookColumn, posted_rows: list[int]) -> GradebookColumn:
    is_unverified = pl.col("score").is_not_null() & ~pl.col(ROW_NUMBER).is_in(posted_rows)
    unverified_scores = column.cells.filter(is_unverified).select(ROW_NUMBER, "score")
    return replace(column, cells=_mark_pending(column.cells, is_unverified), unverified_scores=unverified_scores)


def _exclude_checkpoints(columns: list[GradebookColumn]) -> list[GradebookColumn]:
    """A checkpointed discussion's column is the sum of the two that follow it. It is partial until both are graded."""
    result = list(columns)
    for index, parent in enumerate(columns):
        titles = [parent.title + suffix for suffix in _CHECKPOINT_SUFFIXES]
        for child_index, child in enumerate(columns[index + 1 : index + 1 + len(titles)], index + 1):
            if child.title not in titles:
                break
            result[child_index] = replace(child, exclusion_reason=f"part of {parent.title}")
            if not child.exclusion_reason:
                is_partial = pl.col("score").is_not_null() & ~pl.col(ROW_NUMBER).is_in(
                    child.cells[ROW_NUMBER].implode()
                )
                result[index] = replace(parent, cells=_mark_pending(result[index].cells, is_partial))
    return result


def _mark_pending(cells: pl.DataFrame, condition: pl.Expr) -> pl.DataFrame:
    lms_status = pl.when(condition).then(pl.lit("pending")).otherwise("lms_status")
    return cells.with_columns(score=pl.when(~condition).then("score"), lms_status=lms_status)


def _parse_canvas_column(sheet: Sheet, column: str, parsed: GradebookColumn, max_rows: list[int]) -> GradebookColumn:
    is_student = ~sheet.rows[ROW_NUMBER].is_in(max_rows)
    texts = sheet.rows[column].str.to_uppercase()
    # N/A means not assigned to that student. If every student has N/A, the scores are hidden.
    is_hidden = texts.filter(is_student).eq_missing("N/A").all()
    excused, unassigned = texts.eq_missing("EX") & is_student, texts.eq_missing("N/A") & is_student
    sheet = replace(sheet, rows=sheet.rows.with_columns(pl.when(~excused & ~unassigned).then(column).alias(column)))
    if is_hidden or _is_non_numeric(sheet.rows[column].filter(is_student)):
        return replace(parsed, exclusion_reason="hidden" if is_hidden else "not in points")
    points = parse_number_column(sheet, column)
    max_score = next(iter(points.filter(~is_student)), None)
    if max_score is not None and max_score <= 0:
        return replace(parsed, exclusion_reason="worth no points")
    cells = _build_score_cells(sheet, points, excused, unassigned).filter(~pl.col(ROW_NUMBER).is_in(max_rows))
    return replace(parsed, cells=cells, max=max_score)


def _is_non_numeric(cells: pl.Series) -> bool:
    """True for a scale or letter grades. False for numbers with a typo among them, which must be rejected."""
    texts = cells.drop_nulls()
    return not texts.is_empty() and not is_number(texts).any()


def _build_score_cells(
    sheet: Sheet, scores: pl.Series | None, excused: pl.Series | bool = False, unassigned: pl.Series | bool = False
) -> pl.DataFrame:
    cells = sheet.rows.select(
        ROW_NUMBER,
        score=pl.lit(scores).cast(pl.Float64),
        excused=excused,
        is_assigned=pl.when(unassigned).then(False),
        lms_status=pl.lit(None, pl.String),
    )
    return cells.filter(pl.col("score").is_not_null() | pl.col("excused") | pl.col("is_assigned").is_not_null())
