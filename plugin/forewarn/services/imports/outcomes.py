"""Reads final outcomes from a table or from a gradebook's course total. A file replaces only its own learners'."""

from dataclasses import replace

import polars as pl

from forewarn.db.courses.origins import FOLDER_ORIGIN
from forewarn.errors import ForewarnError
from forewarn.files.datasets import parse_dataset
from forewarn.files.gradebook import GradebookColumn, find_course_total, read_gradebook_columns
from forewarn.files.person_columns import IDENTIFIER_COLUMNS, extract_people, is_canvas_export
from forewarn.files.sheet import ROW_NUMBER, Sheet
from forewarn.records import conform_to_schema
from forewarn.services.imports.difference import format_count
from forewarn.services.imports.grades import get_format_name, join_learners, parse_max_score, resolve_column_options
from forewarn.services.imports.preview import ImportPreview, UploadContext

_PERCENTAGE_COLUMN, _POINTS_COLUMN = "course_total_(percentage)", "course_total_(real)"
_MAX_SCORE_TOLERANCE = 0.01  # relative; a maximum derived from rounded points and percentages is inexact
_POINTS_TOLERANCE = 0.051


def preview_outcomes(upload: UploadContext) -> ImportPreview:
    file_people = extract_people(upload.sheet)
    people = upload.match_distinct_learners(file_people.unique(IDENTIFIER_COLUMNS, maintain_order=True))
    keys = file_people.join(people.select(*IDENTIFIER_COLUMNS, "learner"), IDENTIFIER_COLUMNS, nulls_equal=True)
    if "learner" in upload.sheet.headings:  # keep unmatched rows unlinked, as a course folder import does
        upload.sheet.require_values("learner")
        keys = keys.with_columns(learner=pl.coalesce("learner", "key"))
    rows = upload.sheet.rows.drop("learner", strict=False)
    rows = rows.join(keys.select(ROW_NUMBER, "learner"), ROW_NUMBER, maintain_order="left")
    sheet = replace(upload.sheet.add_missing_columns("learner"), rows=rows.drop_nulls("learner"))
    outcomes = parse_dataset(sheet, "outcomes", upload.course.settings, upload.options.date_hints)
    return _build_preview("Outcomes", upload, people, outcomes)


def preview_course_totals(upload: UploadContext) -> ImportPreview:
    """Imports the course total as each learner's final grade."""
    sheet, is_moodle = upload.sheet, not is_canvas_export(upload.sheet.headings)
    total = find_course_total(sheet)
    if total and upload.options.maxima and _POINTS_COLUMN in sheet.headings:
        total = _find_total_in_points(sheet)
    if not total or (total.cells.is_empty() and not total.error):
        raise ForewarnError(f"{sheet.file} has no course total in points or percent: export it with one.")
    people = upload.match_distinct_learners(extract_people(sheet))
    max_options = resolve_column_options(upload.options.maxima, [total])
    max_score = total.max or (parse_max_score(max_options[total.name]) if max_options else None)
    total.validate_scores(sheet, max_score)
    if not max_score:
        raise ForewarnError(
            f"{sheet.file} does not say what the course total is out of: "
            f'export it with percentages, or pass --max "{total.name}=POINTS".'
        )
    rows = join_learners(total.cells, people).with_columns(grade=(pl.col("score") * 100 / max_score).round(6))
    pass_mark, uncertain_count = upload.course.settings.pass_mark, 0
    columns = [column for column in read_gradebook_columns(sheet) if not column.exclusion_reason] if is_moodle else []
    if is_moodle:
        rows = _add_counted_shares(rows, sheet, columns, is_in_points=not total.max)
        is_uncertain = build_uncertain_pass_filter(pl.col("grade"), pl.col("grade") * pl.col("share"), pass_mark)
        uncertain_count, rows = rows.filter(is_uncertain).height, rows.filter(~is_uncertain)
    preview = _build_preview(f"Totals of a {get_format_name(sheet)}", upload, people, rows)
    if is_moodle and not columns:
        preview.notes.append(
            "The file has no marks besides the total, so it may not show whose total leaves out missing work: "
            "export it with all grade items."
        )
    if uncertain_count:
        preview.notes.append(
            f"Left out {format_count(uncertain_count, 'total')} that would not pass if missing work counted as zero. "
            "Moodle leaves such work out, and the file does not say whether it was excused. Import the registry's "
            'results for these learners, or turn off "Exclude empty grades" in Moodle and enter their zeros.'
        )
    return preview


def build_uncertain_pass_filter(total: pl.Expr, worst_total: pl.Expr, pass_mark: float) -> pl.Expr:
    """Matches a `total` that passes only because it omits work without a score. `worst_total` counts that as zero."""
    return (total >= pass_mark) & (worst_total.round(6) < pass_mark)


def _find_total_in_points(sheet: Sheet) -> GradebookColumn | None:
    headings = {name: heading for name, heading in sheet.headings.items() if name != _PERCENTAGE_COLUMN}
    return find_course_total(replace(sheet, headings=headings))


def _add_counted_shares(
    rows: pl.DataFrame, sheet: Sheet, columns: list[GradebookColumn], *, is_in_points: bool
) -> pl.DataFrame:
    """Adds `share`: how much of the course's marked work is in the learner's Moodle total, from 0 to 1.

    With the Natural aggregation the total is a sum, and its points and percentage give each learner's own maximum.
    Otherwise the share is estimated from the maxima of the columns in which the learner has a mark.
    """
    marks = [column.cells.drop_nulls("score").with_columns(max=pl.lit(column.max, pl.Float64)) for column in columns]
    marks = [cells.with_columns(pl.col("max").fill_null(pl.col("score").max())) for cells in marks if cells.height]
    share, is_sum = pl.lit(1.0), pl.lit(False)
    if course_max := sum(cells["max"][0] for cells in marks):
        sums = pl.concat(marks).group_by(ROW_NUMBER).agg(mark_sum=pl.col("score").sum(), max_sum=pl.col("max").sum())
        rows = rows.join(sums, ROW_NUMBER, "left", maintain_order="left")
        share = (pl.col("max_sum") / course_max).fill_null(1.0)  # without any mark, staff typed the total
        is_sum = ((pl.col("score") - pl.col("mark_sum")).abs() < _POINTS_TOLERANCE).fill_null(False)
    if is_in_points:  # a sum over the whole course's maximum already counts missing work as zero
        return rows.with_columns(share=pl.when(is_sum).then(1.0).otherwise(share))
    if _POINTS_COLUMN in sheet.headings and (total := _find_total_in_points(sheet)):
        rows = rows.join(total.cells.select(ROW_NUMBER, points="score"), ROW_NUMBER, "left", maintain_order="left")
        own_max = pl.when(pl.col("grade") >= 1).then(pl.col("points") / pl.col("grade"))
        own_share = own_max / own_max.max()
        share = pl.min_horizontal(share, pl.when(own_share < 1 - _MAX_SCORE_TOLERANCE).then(own_share))
    return rows.with_columns(share=share)


def _build_preview(name: str, upload: UploadContext, people: pl.DataFrame, rows: pl.DataFrame) -> ImportPreview:
    all_rows = conform_to_schema("outcomes", rows)
    rows = all_rows.filter(pl.any_horizontal(pl.col("outcome", "grade").is_not_null()))
    step = upload.build_step("outcomes", FOLDER_ORIGIN, {"outcomes": rows})
    preview = ImportPreview(name, people, step, format_count(rows.height, "outcome"))
    if blank_count := all_rows.height - rows.height:
        preview.notes.append(f"Left out {format_count(blank_count, 'row')} with neither an outcome nor a grade.")
    if missing_count := upload.roster.join(rows, "learner", "anti").height:
        suffix = "" if upload.options.replace else " Any earlier outcome of theirs stays."
        preview.notes.append(f"It has no outcome for {format_count(missing_count, 'learner')} on the roster.{suffix}")
    return preview
