"""Builds labelled training rows from a course's records."""

from collections.abc import Callable
from datetime import date

import numpy as np
import polars as pl

from forewarn.analytics.features.cache import CACHED_COLUMNS
from forewarn.analytics.features.calendar import START_INDEX, BoolArray, Cohort
from forewarn.analytics.features.names import FEATURE_NAMES
from forewarn.analytics.features.table import CourseFeatures
from forewarn.records import Records

INACTIVITY_HORIZON_DAYS = 14
SAMPLED_DAY_COUNT, SAMPLING_PERIOD_DAYS = 14, 180  # a shorter course has fewer samples, and a longer one more
ADD_DROP_DAYS = 14
MIN_RUNNING_DAYS = 4  # earlier rows rest on almost no activity, and would dominate a term's first model

TRAINING_ROW_SCHEMA = pl.Schema(
    {
        **dict.fromkeys(("course", "series", "learner"), pl.String()),
        "day": pl.Date(),
        "question": pl.String(),
        **dict.fromkeys(("finished", "performance", "engagement"), pl.Boolean()),
        **dict.fromkeys(FEATURE_NAMES, pl.Float32()),
    }
)


def build_training_rows(records: Records, as_of: date, source_activity: pl.DataFrame | None = None) -> pl.DataFrame:
    """One row per sampled day and enrolled student, with the labels that were known before `as_of`."""
    return build_labelled_rows(CourseFeatures(records, source_activity), as_of)


def build_labelled_rows(
    features: CourseFeatures,
    as_of: date,
    compute_features: Callable[[date], pl.DataFrame] | None = None,
    count: int = SAMPLED_DAY_COUNT,
) -> pl.DataFrame:
    """`compute_features` defaults to that of `features`."""
    compute_features = compute_features or features.compute_features
    finished = features.course.is_finished(as_of)
    end_index = min(features.calendar.get_day_index(as_of), features.calendar.day_count)
    tables = []
    # A gap is detected some days after it begins, so rows are filtered with everything known at `end_index`.
    rows = features.list_joined_rows(end_index)
    report = features.detect_gaps(rows, max(end_index, 0))
    gap_mask = np.zeros((len(features.learners), len(report.valid_day_mask)), dtype=bool)
    gap_mask[rows] = report.build_student_day_mask(len(rows))
    for day_index in _sample_day_indices(features, count, end_index):
        if not finished and day_index < START_INDEX + MIN_RUNNING_DAYS:
            continue
        day = features.calendar.get_date(day_index)
        cohort, day_report = features.build_cohort_and_gaps(day)
        is_in_outage = cohort.is_in_outage and not day_report.is_lull
        if is_in_outage or not features.activity.has_events[cohort.roster_indices, :day_index].any():
            continue
        own_gap_mask = gap_mask[cohort.roster_indices]
        is_inactive = _compute_inactivity_labels(features, cohort, report.valid_day_mask, own_gap_mask)
        if finished or is_inactive is not None:
            is_complete = ~(cohort.gap_mask | own_gap_mask[:, :day_index]).any(axis=1)
            table, label = compute_features(day)["learner", *CACHED_COLUMNS], pl.lit(is_inactive, pl.Boolean)
            tables.append(table.with_columns(day=day, is_inactive=label, is_complete=is_complete))
    return _add_labels(features, pl.concat(tables), finished=finished) if tables else TRAINING_ROW_SCHEMA.to_frame()


def _add_labels(features: CourseFeatures, table: pl.DataFrame, *, finished: bool) -> pl.DataFrame:
    """Drops the rows that have no label. Only a finished course has performance labels."""
    course, table, performance = features.course, table.filter("is_complete"), pl.lit(None, pl.Boolean)
    if finished:
        target_labels = compute_target_labels(features)
        outcomes = compute_outcome_labels(features.records).join(target_labels, "learner", "full", coalesce=True)
        table, is_target_pending = table.join(outcomes, "learner", "left"), pl.col("target_missed").is_null()
        performance = pl.when(pl.col("question") != "target").then("failed").when(is_target_pending).then("missed")
    table = table.with_columns(
        course=pl.lit(course.key),
        series=pl.lit(course.series or course.key),
        finished=finished,
        performance=performance,
        engagement=pl.when(~pl.col("is_finished")).then("is_inactive"),
    )
    table = table.filter(pl.col("performance").is_not_null() | pl.col("engagement").is_not_null())
    return table[TRAINING_ROW_SCHEMA.names()].sort("day", "learner")


def compute_outcome_labels(records: Records) -> pl.DataFrame:
    """`learner` and `failed` for each known outcome. Omits failures of those who left in the add/drop period."""
    course = records.course
    duration_days = (course.end - course.start).days
    add_drop_end = course.get_day_start(course.start) + pl.duration(days=min(ADD_DROP_DAYS, duration_days // 6))
    outcome = pl.coalesce(pl.col("outcome") != "pass", pl.col("grade") < course.pass_mark)
    table = records.roster.join(records.outcomes.select("learner", failed=outcome), "learner", "left")
    stayed = (pl.col("left") >= add_drop_end).fill_null(True) | ~pl.col("failed")
    return table.filter(stayed).select("learner", "failed").drop_nulls()


def _sample_day_indices(features: CourseFeatures, count: int, end_index: int) -> list[int]:
    """Day indices below `end_index`, `count` of them in the first SAMPLING_PERIOD_DAYS teaching days.

    They are denser early in the course, when a warning is most useful, and do not depend on `course.end`.
    """
    teaching = np.flatnonzero(features.calendar.teaching_mask[: max(end_index, 0)])
    steps = np.arange(0.5, count * np.sqrt(len(teaching) / SAMPLING_PERIOD_DAYS))
    positions = np.unique((SAMPLING_PERIOD_DAYS * (steps / count) ** 2).astype(int))
    return list(teaching[positions[positions < len(teaching)]].tolist())


def _compute_inactivity_labels(
    features: CourseFeatures, cohort: Cohort, valid_day_mask: BoolArray, gap_mask: BoolArray
) -> pl.Series | None:
    """None unless the next INACTIVITY_HORIZON_DAYS teaching days are all valid. Null for a student in a gap."""
    rows, today = cohort.roster_indices, cohort.today_index
    teaching_mask = features.calendar.teaching_mask[today : len(valid_day_mask)]
    horizon = today + np.flatnonzero(teaching_mask)[:INACTIVITY_HORIZON_DAYS]
    if len(horizon) < INACTIVITY_HORIZON_DAYS or not valid_day_mask[horizon].all():
        return None
    is_inactive = pl.Series(features.activity.active[rows, today : horizon[-1] + 1].sum(axis=1) == 0)
    return is_inactive.set(pl.Series(gap_mask[:, horizon].any(axis=1)), None)


def compute_target_labels(features: CourseFeatures) -> pl.DataFrame:
    """`missed`: scored below `target.mark`, or never submitted. Ungraded and excused work has no label."""
    target = features.course.target
    cohort = features.build_cohort(features.calendar.get_date(features.calendar.day_count))
    if target and len(cohort.roster_indices):
        matrix = features.assessments.build_matrix(cohort)
        column = matrix.keys.index(target.assessment) if target.assessment in matrix.keys else None
        if column is not None and matrix.is_graded[:, column].any():
            has_label = matrix.is_graded[:, column] | ~(matrix.is_completed | matrix.is_exempt)[:, column]
            missed = ~((100 * matrix.scores[:, column]).round(6) >= target.mark)
            labels = pl.DataFrame({"learner": features.learners[cohort.roster_indices], "missed": missed})
            return labels.filter(has_label)
    return pl.DataFrame(schema={"learner": pl.String, "missed": pl.Boolean})
