"""Decides which rows of the `scores` dataset hold a current score."""

from datetime import UTC, datetime

import polars as pl

CELL_COLUMNS = ("learner", "assessment")

_EARLIEST_TIME = datetime(1900, 1, 1, tzinfo=UTC)  # for a row that has neither `submitted` nor `graded`
SCORE_TIME = pl.max_horizontal("submitted", "graded").fill_null(_EARLIEST_TIME)
# A pulled gradebook's verdict (it has `is_assigned`) is about the submission. Any other dates from the grading.
VERDICT_TIME = pl.coalesce(pl.when(pl.col("is_assigned").is_not_null()).then("submitted"), SCORE_TIME)
# A row with `graded` and a null score clears the score, unless the row is an extension.
_IS_GRADE = pl.col("score").is_not_null() | (pl.col("graded").is_not_null() & pl.col("due").is_null())
# A grade without a submission applies to the whole assessment.
_IS_OVERALL_GRADE = _IS_GRADE & pl.col("submitted").is_null() & pl.col("graded").is_not_null()


def add_superseded_time(scores: pl.DataFrame) -> pl.DataFrame:
    """Adds `superseded`: the time from which the row's score no longer counts, or null if it still counts."""
    rows = scores.with_columns(superseded=_compute_regrade_time(scores)).with_row_index("index")
    replacements = [_find_pending_times(rows), *_find_override_times(rows)]
    if not (times := [table for table in replacements if len(table)]):
        return rows.drop("index")
    rows = rows.join(pl.concat(times).group_by("index").agg(pl.min("time")), "index", "left", maintain_order="left")
    return rows.with_columns(superseded=pl.min_horizontal("superseded", "time")).drop("index", "time")


def select_current_scores(scores: pl.DataFrame) -> pl.DataFrame:
    """One row per learner and assessment: the best `score` that is not superseded, and the first `submitted`."""
    cells = add_superseded_time(scores).group_by(CELL_COLUMNS)
    current = pl.when(pl.col("superseded").is_null()).then("score")
    return cells.agg(current.max(), pl.col("submitted").min(), pl.col("excused").any())


def select_attempt_scores(scores: pl.DataFrame) -> pl.DataFrame:
    """Nulls regraded and unreleased scores. An overall grade leaves the score of each attempt unchanged."""
    rows = scores.with_row_index("index")
    is_unreleased = pl.col("index").is_in(_find_pending_times(rows)["index"].implode())
    is_current = _compute_regrade_time(scores).is_null() & ~is_unreleased
    return rows.with_columns(pl.when(is_current).then("score")).drop("index")


def _compute_regrade_time(scores: pl.DataFrame) -> pl.Expr:
    """The `graded` time of the next grade for the same submission, or null if there is none."""
    if scores["graded"].null_count() == len(scores):
        return pl.col("graded")
    same_submission = (*CELL_COLUMNS, "submitted", _IS_GRADE)
    return pl.col("graded").shift(-1).backward_fill().over(same_submission, order_by="graded")


def _find_pending_times(rows: pl.DataFrame) -> pl.DataFrame:
    """(index, time) of the scores that a "pending" verdict hides.

    A later verdict releases a score. So does any later score, if the verdict is a dated one from a statement or file.
    """
    is_dated = pl.col("graded").is_not_null() & pl.col("is_assigned").is_null()
    pending = rows.filter(lms_status="pending").select(*CELL_COLUMNS, time=VERDICT_TIME, is_dated=is_dated)
    if pending.is_empty():
        return rows.clear().select("index", time="graded")
    time, has_other_verdict = pl.col("time"), (pl.col("lms_status") != "pending").fill_null(False)
    is_released = (has_other_verdict & (time <= SCORE_TIME)) | (pl.col("is_dated") & (time < SCORE_TIME))
    return rows.drop_nulls("score").join(pending, CELL_COLUMNS).filter(~is_released).select("index", "time")


def _find_override_times(rows: pl.DataFrame) -> list[pl.DataFrame]:
    """(index, time) of the scores that an overall grade replaces, and of the overall grades that a regrade replaces."""
    overall = rows.filter(_IS_OVERALL_GRADE).select(*CELL_COLUMNS, overall_index="index", overall_time="graded")
    if overall.is_empty():
        return []
    scored = rows.drop_nulls("score").select(*CELL_COLUMNS, "index", "submitted", time=SCORE_TIME)
    pairs = scored.join(overall, CELL_COLUMNS)
    time, overall_time, submitted = pl.col("time"), pl.col("overall_time"), pl.col("submitted")
    loses_tie = submitted.is_not_null() | (pl.col("index") < pl.col("overall_index"))
    replaced = pairs.filter((time < overall_time) | ((time == overall_time) & loses_tie))
    regrades = pairs.filter(time > overall_time, submitted <= overall_time)
    return [replaced.select("index", time=overall_time), regrades.select(index="overall_index", time=time)]
