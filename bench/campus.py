#!/usr/bin/env python3
# /// script
# dependencies = ["pandas", "scikit-learn", "xgboost-cpu"]
# ///
"""Score the warnings that an instructor would see, on finished courses from any institution.

    campus.py COURSES/*              first term: each course runs alone in an empty database
    campus.py COURSES/* --history    only courses with earlier offerings, which are imported whole

The scored course is truncated at each day and has no outcomes. Its institution is the part of its key before
the first hyphen. Columns, per institution and averaged over days:

    forewarn   AUC of performance_risk, weighted by enrolment over the institution's courses
    rule       AUC of days since the last activity
    rank_sum   AUC of a spreadsheet baseline: activity rank (active days, event count) plus points rank
    listed     share of the class at level medium or high
    precision  share of listed students who failed or withdrew
    recall     share of those who failed or withdrew who were listed
    balanced   balanced accuracy of the list: the mean of recall and specificity
    risk_error |mean performance_risk - failure rate|

It also prints 95% intervals from a bootstrap over each course's students, and the failure rate at each level.
"""

import argparse
import io
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from backtest import Course, Forewarn
from scipy.stats import rankdata

RANKERS = ["forewarn", "rule", "rank_sum"]
LISTED_LEVELS = ["medium", "high"]
BOOTSTRAP_COLUMNS = ["forewarn", "rank_sum", "gain", "balanced"]


def get_duration_days(course: Course) -> int:
    settings = tomllib.loads((course.folder / "course.toml").read_text())
    return (settings["end"] - settings["start"]).days


def find_earlier_offerings(course: Course, courses: list[Course]) -> list[Course]:
    return [
        other
        for other in courses
        if course.series
        and other.series == course.series
        and other.start + pd.DateOffset(days=get_duration_days(other)) < course.start
    ]


def compute_points(course: Course, day: int) -> pd.Series:
    """Sum over assessments of each learner's best score known before `day`, as a fraction of the class's best."""
    scores = course.scores[course.scores.day < day]
    if "graded" in scores:
        graded_day = (pd.to_datetime(scores.graded, utc=True, format="ISO8601") - course.start).dt.days
        scores = scores[~(graded_day >= day)]
    best = scores.groupby(["assessment", "learner"]).score.max().astype(float)
    return (best / best.groupby("assessment").transform("max")).groupby("learner").sum()


def build_rows(course: Course, day: int, risks: pd.DataFrame) -> pd.DataFrame:
    students = course.build_features(day).dropna(subset="performance")
    risks = risks.loc[students.index]
    points = compute_points(course, day).reindex(students.index).fillna(0)
    return pd.DataFrame(
        {
            "institution": course.key.split("-")[0],
            "course": course.key,
            "day": day,
            "failed": students.performance.astype(bool),
            "level": risks.level,
            "listed": risks.level.isin(LISTED_LEVELS),
            "forewarn": risks.performance_risk,
            "rule": students.silent,
            "rank_sum": -(students.days.rank() + students.clicks.rank()) / 2 - points.rank(),
        }
    )


def replay_course(course: Course, history: list[Course], days: list[int], command: str) -> pd.DataFrame:
    tables = []
    with tempfile.TemporaryDirectory() as scratch:
        forewarn = Forewarn(command, Path(scratch) / "home")
        if history:
            forewarn("import", "course", *(earlier.folder for earlier in history))
        for day in (day for day in days if day <= get_duration_days(course)):
            course.write_truncated(day, Path(scratch) / str(day))
            forewarn("import", "course", Path(scratch) / str(day))
            forewarn("run", "--as-of", (course.start + pd.DateOffset(days=day)).date())
            exported = io.StringIO(forewarn("export", "risks", "--course", course.key))
            tables.append(build_rows(course, day, pd.read_csv(exported, dtype={"learner": str}, index_col="learner")))
    return pd.concat(tables)


def compute_auc(labels: np.ndarray, scores: np.ndarray) -> float:
    """The Mann-Whitney statistic. scikit-learn's input checks would dominate the bootstrap's time."""
    positive_count = labels.sum()
    return (rankdata(scores)[labels].mean() - (positive_count + 1) / 2) / (len(labels) - positive_count)


def summarize_rows(rows: pd.DataFrame) -> pd.Series:
    courses = [part for _, part in rows.groupby("course") if part.failed.nunique() == 2]
    weights = [len(part) for part in courses]
    aucs = {
        name: np.average(
            [compute_auc(part.failed.to_numpy(), part[name].to_numpy()) for part in courses], weights=weights
        )
        for name in RANKERS
    }
    recall, false_alarm_rate = rows.listed[rows.failed].mean(), rows.listed[~rows.failed].mean()
    return pd.Series(
        {
            "students": len(rows),
            "failure_rate": rows.failed.mean(),
            **aucs,
            "listed": rows.listed.mean(),
            "precision": rows.failed[rows.listed].mean(),
            "recall": recall,
            "balanced": (recall + 1 - false_alarm_rate) / 2,
            "risk_error": abs(rows.forewarn.mean() - rows.failed.mean()),
        }
    )


def summarize_institutions(rows: pd.DataFrame) -> pd.DataFrame:
    summary = rows.groupby(["institution", "day"]).apply(summarize_rows).groupby("institution").mean()
    summary.loc["mean"] = summary.mean()
    return summary


def compute_intervals(rows: pd.DataFrame, sample_count: int) -> pd.DataFrame:
    """A student is drawn with all of their days. `gain` is the AUC of Forewarn less that of the rank sum."""
    rows = rows.rename_axis("learner").reset_index()
    students, rng, samples = rows[["course", "learner"]].drop_duplicates(), np.random.default_rng(0), []
    for _ in range(sample_count):
        drawn = students.groupby("course").sample(frac=1, replace=True, random_state=rng)
        samples.append(summarize_institutions(drawn.merge(rows)).eval("gain = forewarn - rank_sum"))
    return pd.concat(samples)[BOOTSTRAP_COLUMNS].groupby(level=0, sort=False).quantile([0.025, 0.975]).unstack()


def summarize_levels(rows: pd.DataFrame) -> pd.DataFrame:
    """Each level's share of an institution's student-days, and its failure rate."""
    levels = rows.groupby(["institution", "level"]).failed.agg(share="size", failed="mean")
    return levels.assign(share=levels.share / levels.share.groupby("institution").transform("sum")).unstack()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("courses", nargs="+", type=Path)
    parser.add_argument("--history", action="store_true")
    parser.add_argument("--days", nargs="+", type=int, default=[14, 28, 42, 56])
    parser.add_argument("--command", default="forewarn")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--bootstrap", type=int, default=200, help="the number of samples; 0 for no intervals")
    parser.add_argument("--csv", type=Path, help="also write one row per student and day")
    parser.add_argument("--json", type=Path, help="also write the summary per institution")
    args = parser.parse_args()
    courses = [course for course in map(Course, args.courses) if len(course.failed)]
    histories = [find_earlier_offerings(course, courses) if args.history else [] for course in courses]
    jobs = [job for job in zip(courses, histories, strict=True) if job[1] or not args.history]
    with ThreadPoolExecutor(args.workers) as executor:
        replay = partial(replay_course, days=sorted(args.days), command=args.command)
        rows = pd.concat(executor.map(replay, *zip(*jobs, strict=True)))
    summary = summarize_institutions(rows)
    print(summary.astype({"students": int}).to_string(float_format="%.3f"))
    print(summarize_levels(rows).to_string(float_format="%.3f", na_rep="-"))
    if args.bootstrap:
        print(compute_intervals(rows, args.bootstrap).to_string(float_format="%.3f"))
    if args.csv:
        rows.to_csv(args.csv)
    if args.json:
        summary.to_json(args.json, orient="index")


if __name__ == "__main__":
    main()
