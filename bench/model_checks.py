#!/usr/bin/env python3
"""Three checks of a prior on finished course folders that it was not fitted on.

    model_checks.py carry-over --prior PRIOR C/*-2014B
    model_checks.py levels --prior PRIOR C/*-2014B
    model_checks.py target --prior PRIOR C/*-2014B

carry-over  mean AUC of the prior and of the inactivity baseline, on smaller, shorter and sparser copies of the courses
levels      how often levels change from night to night, and the failure rate at each level
target      mean AUC of the target formula a week before an assessment, and of the average so far and a sum of two ranks
"""

import argparse
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import msgspec
import polars as pl
from sklearn.metrics import roc_auc_score

from forewarn.analytics.features.table import CourseFeatures
from forewarn.analytics.risk.labels import compute_outcome_labels, compute_target_labels
from forewarn.analytics.risk.logistic import to_probability
from forewarn.analytics.risk.model import get_ensemble
from forewarn.analytics.risk.predict import build_forecast
from forewarn.analytics.risk.prior import Prior, load_prior
from forewarn.analytics.risk.snapshot import build_feature_snapshot
from forewarn.course import Target
from forewarn.files.folder import read_records
from forewarn.records import UTC_DATETIME, Records

AS_OF_DAYS = (14, 28, 56, 112)
SHORT_AS_OF_DAYS = (7, 14, 28, 56)
SMALL_CLASS_COUNT = 12
LEVEL_DAYS = range(14, 113)
TARGET_COUNT, TARGET_LEAD_DAYS, TARGET_MARKS = 4, 7, (50, 70)


def sample_students(records: Records, count: int, seed: int) -> Records:
    roster = records.filter_enrolled(records.course.start).sample(count, seed=seed)
    datasets = {
        dataset: getattr(records, dataset).join(roster, "learner", "semi")
        for dataset in ("events", "scores", "outcomes")
    }
    return replace(records, roster=roster, **datasets)


def compress_to_twelve_weeks(records: Records) -> Records:
    course = records.course
    start, factor = course.get_day_start(course.start), 84 / ((course.end - course.start).days + 1)
    rescaled = start + (pl.selectors.datetime() - start) * factor
    datasets = {
        dataset: getattr(records, dataset).with_columns(rescaled.name.keep())
        for dataset in ("roster", "events", "assessments", "scores")
    }
    return replace(records, course=msgspec.structs.replace(course, end=course.start + timedelta(days=83)), **datasets)


def generate_variants(records: Records):
    undated = records.assessments.with_columns(due=pl.lit(None, UTC_DATETIME))
    yield "as they are", records, AS_OF_DAYS
    yield "no due dates", replace(records, assessments=undated), AS_OF_DAYS
    yield (
        "no scores",
        replace(records, assessments=records.assessments.clear(), scores=records.scores.clear()),
        AS_OF_DAYS,
    )
    for seed in range(SMALL_CLASS_COUNT):
        small = sample_students(records, 30, seed)
        yield "30 students", small, AS_OF_DAYS
        yield "30 students, 12 weeks", compress_to_twelve_weeks(small), SHORT_AS_OF_DAYS


def evaluate_variants(records: Records, prior: Prior):
    for name, variant, days in generate_variants(records):
        features = CourseFeatures(variant)
        for offset in days:
            day = variant.course.start + timedelta(days=offset)
            cohort = features.build_cohort(day)
            rows, today = cohort.roster_indices, cohort.today_index
            silent = ~features.activity.active[rows, today : today + 14].any(axis=1)
            table = features.compute_features(day, include_measures=False).with_columns(silent=silent)
            table = table.join(compute_outcome_labels(variant), "learner")
            for risk, target, labels in (
                ("performance", table["question"][0], table["failed"]),
                ("engagement", "engagement", table["silent"]),
            ):
                if labels.n_unique() == 2:
                    auc = roc_auc_score(labels, get_ensemble(target, None, prior).predict_log_odds(table))
                    rule = roc_auc_score(labels, table["silent_days"])
                    yield {"risk": risk, "courses": name, "day": offset, "auc": auc, "rule": rule}


def compute_nightly_levels(records: Records, prior: Prior):
    """Levels of 200 sampled students. "stateless" is the level computed without the previous forecast."""
    records = sample_students(records, 200, seed=0)
    failed, forecast = dict(compute_outcome_labels(records).rows()), None
    for offset in LEVEL_DAYS:
        day = records.course.start + timedelta(days=offset)
        snapshot = build_feature_snapshot(records, day)
        forecast = build_forecast(snapshot, prior, {}, forecast)
        stateless_forecast = build_forecast(snapshot, prior, {}, None)
        for prediction, stateless in zip(forecast.predictions, stateless_forecast.predictions, strict=True):
            yield {
                "student": f"{records.course.key} {prediction.learner}",
                "level": prediction.level,
                "stateless": stateless.level,
                "failed": failed.get(prediction.learner),
                "warning": forecast.warning is not None,
            }


def evaluate_targets(records: Records, prior: Prior):
    """Uses up to TARGET_COUNT evenly spaced assessments that have a due date and that most of the class did."""
    course, features = records.course, CourseFeatures(records)
    counts = records.scores.group_by("assessment").agg(pl.col("learner").n_unique())
    done = counts.filter(pl.col("learner") > len(records.roster) / 2)
    tasks = records.assessments.drop_nulls("due").join(done, "assessment", "semi").sort("due", "assessment")
    for key, due in tasks.gather_every(len(tasks) // TARGET_COUNT + 1).select("assessment", "due").iter_rows():
        day = course.to_local_date(due) - timedelta(days=TARGET_LEAD_DAYS)
        for mark in TARGET_MARKS:
            features.course = msgspec.structs.replace(course, target=Target(key, mark))
            table = features.compute_features(day, include_measures=False)
            if day <= course.start or table["question"][0] != "target":
                continue
            table = table.filter(pl.col("target_missed").is_null()).join(compute_target_labels(features), "learner")
            if table["missed"].n_unique() == 2:
                log_odds = get_ensemble("target", None, prior).predict_log_odds(table)
                rank_sum = table["event_count"].rank() + table["points_rank"].rank()
                yield {
                    "mark": mark,
                    "auc": roc_auc_score(table["missed"], log_odds),
                    "average": roc_auc_score(table["missed"], table["shortfall"]),
                    "rank_sum": roc_auc_score(table["missed"], -rank_sum),
                    "level_error": abs(to_probability(log_odds).mean() - table["missed"].mean()),
                }


def print_levels(nights: pl.DataFrame) -> None:
    for name in ("level", "stateless"):
        level = pl.col(name)
        changed = level != level.shift(1)
        undone = changed & ((level.shift(-1) == level.shift(1)) | (level.shift(-2) == level.shift(1)))
        rates = nights.select(changed=changed.over("student").mean(), undone=undone.over("student").mean()).row(0)
        print(f"{name}: changes on {rates[0]:.1%} of student-nights; reverts within two nights on {rates[1]:.2%}")
    print(f"under a data warning: {nights['warning'].mean():.1%} of student-nights")
    print(nights.group_by("level").agg(share=pl.len() / len(nights), failed=pl.col("failed").mean()).sort("failed"))


def main() -> None:
    checks = {"carry-over": evaluate_variants, "levels": compute_nightly_levels, "target": evaluate_targets}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("check", choices=list(checks))
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--prior", type=Path, required=True)
    args = parser.parse_args()
    prior, check = load_prior(args.prior), checks[args.check]
    rows = pl.DataFrame([row for folder in args.folders for row in check(read_records(folder), prior)])
    with pl.Config(tbl_rows=-1, float_precision=3):
        if args.check == "levels":
            print_levels(rows)
        elif args.check == "target":
            print(rows.group_by("mark").agg(pl.all().mean(), targets=pl.len()).sort("mark"))
        else:
            print(rows.group_by("risk", "courses", "day").mean().sort("risk", "courses", "day"))


if __name__ == "__main__":
    main()
