"""Descriptive statistics of a cohort's reading, for high and low scorers."""

import numpy as np
import polars as pl
from scipy import stats

from forewarn.analytics.measures import engagement
from forewarn.analytics.measures.grades import FloatArray
from forewarn.studies.common import StudyResult, compute_correlation
from forewarn.studies.reading.cohort import ReadingCohort
from forewarn.studies.words import format_reading_ngram

MAX_OPERATIONS = 30


def describe_reading(cohort: ReadingCohort) -> StudyResult:
    course, is_high = cohort.records.course, cohort.labels["performance"]
    points = cohort.students.select("engagement_score", "percent").sort("engagement_score", "percent").to_numpy()
    totals = engagement.compute_engagement_totals(cohort.learners, cohort.events, course.timezone, cohort.records.items)
    percents = cohort.students["percent"].to_numpy()
    events = cohort.events.join(cohort.students.select("learner", is_high=is_high), "learner")
    group_sizes = {"high": int(is_high.sum()), "low": int((~is_high).sum())}
    return {
        "engagement_against_score": _test_correlation(*points.T) | {"points": points},
        "totals_against_score": [
            {"total": total.name, **_test_correlation(total.to_numpy().astype(float), percents)}
            for total in totals.drop("learner")
        ],
        "operations": _count_operations(events, group_sizes),
        "engagement_by_day": _count_daily_events(cohort, events, group_sizes),
    }


def _test_correlation(x: FloatArray, y: FloatArray) -> StudyResult:
    r = compute_correlation(x, y)
    return {"r": r, "p": r if np.isnan(r) else stats.pearsonr(x, y).pvalue}


def _build_group_means(group_sizes: dict[str, int], condition: pl.Expr, suffix: str = "") -> list[pl.Expr]:
    """Events per student that meet `condition`, for each group. NaN for an empty group."""
    count = pl.col("count").cast(pl.Float64)
    return [
        (count.filter(condition, pl.col("is_high") == (group == "high")).sum() / size).alias(group + suffix)
        for group, size in group_sizes.items()
    ]


def _count_operations(events: pl.DataFrame, group_sizes: dict[str, int]) -> list[StudyResult]:
    before = _build_group_means(group_sizes, pl.col("mark") == "b", "_before")
    during = _build_group_means(group_sizes, pl.col("mark") == "a", "_during")
    counts = events.group_by("action").agg(*before, *during, events=pl.col("count").cast(pl.Int64).sum())
    rows = counts.sort("events", "action", descending=[True, False]).head(MAX_OPERATIONS).to_dicts()
    return [row | {"words": format_reading_ngram(row["action"] + "b")} for row in rows]


def _count_daily_events(cohort: ReadingCohort, events: pl.DataFrame, group_sizes: dict[str, int]) -> list[StudyResult]:
    course = cohort.records.course
    day = (pl.col("time").dt.convert_time_zone(course.timezone).dt.date() - course.start).dt.total_days()
    counts = events.group_by(day=day).agg(_build_group_means(group_sizes, pl.col("count") > 0))
    last_day = (cohort.test_day - course.start).days
    days = pl.select(day=pl.int_range(min(last_day, 0), last_day + 1))
    return days.join(counts, "day", "left", maintain_order="left").fill_null(0).to_dicts()
