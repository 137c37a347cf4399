#!/usr/bin/env python3
"""Fits the margins of the grade forecast's range, and measures its coverage on finished course folders.

    grade_forecast.py COURSES/*

A course's institution is the part of its key before the first hyphen, or `oulad` if that part is in upper case.
Each row of the output uses margins fitted without its institution. Columns, over students who stayed to the end:

    total        share whose final weighted total, with missing work as zero, was within the range
    below, above shares whose total was outside it
    width        mean width of the range, in percentage points
    recorded     share whose grade in outcomes.csv was within it. That grade may include unlisted exams
    complete     share of forecasts from a course that passes `has_complete_assessments`
"""

import argparse
from dataclasses import fields, replace
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl

from forewarn.analytics.forecast import GradeForecast, compute_grade_forecast, has_complete_assessments
from forewarn.analytics.status.resolver import compute_roster_statuses
from forewarn.files.folder import read_records
from forewarn.records import Records

PROGRESS_POINTS = (0.2, 0.35, 0.5, 0.65, 0.8)
TAIL_SHARE = 0.1  # on each side of the range
MARGIN_GRID = np.arange(0.0, 80.0)


def build_rows(records: Records) -> pl.DataFrame:
    course = records.course
    # An assessment whose scores were not published cannot be part of the total.
    assessments = records.assessments.join(records.scores.drop_nulls("score"), "assessment", "semi")
    scores = records.scores.join(assessments, "assessment", "semi")
    roster = records.filter_enrolled(course.end)
    records = replace(records, roster=roster, assessments=assessments, scores=scores, events=records.events.clear())
    if assessments.is_empty():
        return pl.DataFrame()
    learners, statuses = compute_roster_statuses(records, course.end + timedelta(days=120))
    totals = pl.DataFrame({"learner": learners, "total": compute_grade_forecast(statuses).earned})
    tables = []
    for progress in PROGRESS_POINTS:
        day = course.start + (course.end - course.start) * progress
        learners, statuses = compute_roster_statuses(records.filter_as_of(day), day)
        table = pl.DataFrame({"learner": learners, **vars(compute_grade_forecast(statuses))})
        tables.append(table.with_columns(progress=progress, complete=has_complete_assessments(statuses, course)))
    rows = pl.concat(tables).join(totals, "learner").drop_nans().filter(pl.col("remaining") > 0)
    prefix = course.key.split("-")[0]
    rows = rows.join(records.outcomes.select("learner", "grade"), "learner", "left")
    return rows.with_columns(course=pl.lit(course.key), institution=pl.lit("oulad" if prefix.isupper() else prefix))


def add_range(rows: pl.DataFrame, lower_margin: float, upper_margin: float) -> pl.DataFrame:
    forecast = GradeForecast(*(rows[field.name].to_numpy() for field in fields(GradeForecast)))
    low, high = forecast.compute_range(lower_margin, upper_margin)
    return rows.with_columns(low=low, high=high, below=rows["total"] < low, above=rows["total"] > high)


def fit_margins(rows: pl.DataFrame) -> tuple[float, float]:
    """The smallest margins that leave TAIL_SHARE on each side, with every institution weighted equally."""
    tails = pl.concat(
        add_range(rows, margin, margin).group_by("institution").agg(pl.mean("below", "above")).mean()
        for margin in MARGIN_GRID
    )
    lower, upper = (MARGIN_GRID[(tails[side] <= TAIL_SHARE).arg_true()[0]] for side in ("below", "above"))
    return float(lower), float(upper)


def summarize_rows(rows: pl.DataFrame, key: str | pl.Expr) -> pl.DataFrame:
    summary = rows.group_by(group=key).agg(
        courses=pl.n_unique("course"),
        students=pl.struct("course", "learner").n_unique(),
        total=pl.col("total").is_between("low", "high").mean(),
        below=pl.mean("below"),
        above=pl.mean("above"),
        width=(pl.col("high") - pl.col("low")).mean(),
        recorded=pl.col("grade").is_between("low", "high").mean(),
        complete=pl.mean("complete"),
    )
    return summary.sort("group")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("courses", nargs="+", type=Path)
    tables = [build_rows(read_records(path)) for path in parser.parse_args().courses]
    rows = pl.concat(table for table in tables if len(table))
    held_out = pl.concat(
        add_range(partition, *fit_margins(rows.filter(pl.col("institution") != name)))
        for (name,), partition in rows.partition_by("institution", as_dict=True).items()
    )
    with pl.Config(float_precision=3, tbl_cols=-1, tbl_width_chars=160, tbl_formatting="MARKDOWN"):
        for key in ("institution", "progress", (pl.col("expected") // 25 * 25).clip(0, 75)):
            print(summarize_rows(held_out, key))
    print(f"Mean coverage over institutions: {summarize_rows(held_out, 'institution')['total'].mean():.3f}")
    print("Margins fitted on all institutions:", *fit_margins(rows))


if __name__ == "__main__":
    main()
