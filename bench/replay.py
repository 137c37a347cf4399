#!/usr/bin/env python3
"""Scores course folders on every night, with the shipped prior and level carry-over, and checks who is listed.

    replay.py [--until DATE] [--feed-lag NAME=DAYS] [--max-false-share NAME=SHARE] FOLDER...

NAME is a folder's name, and both options can be repeated. --feed-lag withholds the last DAYS of data on each night.
Learners whose key matches --at-risk are expected on the list, and the others are expected off it. A line covers
consecutive nights with equal warnings and verdicts. The exit status is 1 if any night fails:

FALSE ALARMS  over SHARE (default 0.1) of the other learners are listed or said to have missed work
MISSED        under nine in ten of the at-risk learners are listed, --grace-days or more after their last activity
"""

import argparse
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date, timedelta
from itertools import groupby
from pathlib import Path

import polars as pl

from forewarn.analytics.risk.levels import is_flagged
from forewarn.analytics.risk.predict import build_forecast
from forewarn.analytics.risk.prior import Prior, load_prior
from forewarn.analytics.risk.snapshot import build_feature_snapshot
from forewarn.analytics.types import Forecast
from forewarn.files.folder import read_records
from forewarn.records import Records

MIN_LISTED_SHARE = 0.9
DEFAULT_MAX_FALSE_SHARE = 0.1


@dataclass(frozen=True)
class NightResult:
    day: date
    warning_codes: tuple[str, ...]
    failures: tuple[str, ...]
    at_risk_listed_count: int
    others_listed_count: int
    unknown_count: int


def replay_nights(records: Records, prior: Prior, until: date, feed_lag: timedelta) -> Iterator[Forecast]:
    """Yields the forecast of each day after the course's start, up to and including `until`."""
    forecast = None
    for offset in range(1, (min(until, records.course.end) - records.course.start).days + 1):
        day = records.course.start + timedelta(days=offset)
        # Not `filter_as_of`, which drops the events of unmatched accounts.
        events = records.events.filter(pl.col("time") < records.course.get_day_start(day - feed_lag))
        scores = records.filter_as_of(day - feed_lag).scores
        snapshot = build_feature_snapshot(replace(records, events=events, scores=scores), day)
        yield (forecast := build_forecast(snapshot, prior, {}, forecast))


def find_last_active_days(records: Records) -> dict[str, date]:
    """A learner without activity gets the day of their enrolment."""
    joined = records.roster.select(
        "learner", time=pl.col("joined").fill_null(records.course.get_day_start(records.course.start))
    )
    times = pl.concat(
        [joined, records.events.select("learner", "time"), records.scores.select("learner", time="submitted")]
    )
    last_times = times.drop_nulls().group_by("learner").max()
    return {learner: records.course.to_local_date(time) for learner, time in last_times.iter_rows()}


def check_night(
    forecast: Forecast, last_active_days: dict[str, date], max_false_share: float, options: argparse.Namespace
) -> NightResult:
    learners = {row.learner for row in forecast.predictions}
    listed = {row.learner for row in forecast.predictions if is_flagged(row.level)}
    at_risk = set(filter(re.compile(options.at_risk).match, learners))
    cutoff = forecast.day - timedelta(days=options.grace_days)
    expected = {learner for learner in at_risk if last_active_days[learner] <= cutoff}
    missed_work = {row.learner for row in forecast.predictions if any(r.code == "missed_work" for r in row.reasons)}
    checks = {
        "FALSE ALARMS": len((listed | missed_work) - at_risk) > max_false_share * len(learners - at_risk),
        "MISSED": len(listed & expected) < MIN_LISTED_SHARE * len(expected),
    }
    return NightResult(
        forecast.day,
        tuple(part.code for part in forecast.warning.flatten()) if forecast.warning else (),
        tuple(name for name, has_failed in checks.items() if has_failed),
        len(listed & at_risk),
        len(listed - at_risk),
        sum(row.level == "unknown" for row in forecast.predictions),
    )


def print_results(results: list[NightResult]) -> None:
    for (codes, failures), group in groupby(results, lambda night: (night.warning_codes, night.failures)):
        nights = list(group)
        print(
            f"  {nights[0].day} to {nights[-1].day}:",
            f"at risk listed {nights[0].at_risk_listed_count} to {nights[-1].at_risk_listed_count},",
            f"others up to {max(night.others_listed_count for night in nights)},",
            f"no data up to {max(night.unknown_count for night in nights)}",
            *codes,
            *failures,
        )


def parse_course_value(text: str) -> tuple[str, float]:
    name, _, value = text.rpartition("=")
    if not name:
        raise argparse.ArgumentTypeError(f"expected NAME=NUMBER, got {text!r}")
    return name, float(value)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument(
        "--until", type=date.fromisoformat, help="default: the first night on which all data has arrived"
    )
    parser.add_argument("--at-risk", default="risk|drop|idle", metavar="REGEX")
    for option in ("--max-false-share", "--feed-lag"):
        parser.add_argument(option, type=parse_course_value, action="append", default=[], metavar="NAME=NUMBER")
    parser.add_argument("--grace-days", type=int, default=14)
    parser.add_argument("--prior", type=Path)
    options = parser.parse_args()
    prior, failed_count = load_prior(options.prior), 0
    for path in options.folders:
        records = read_records(path)
        last_active_days = find_last_active_days(records)
        feed_lag = timedelta(days=dict(options.feed_lag).get(path.name, 0))
        max_false_share = dict(options.max_false_share).get(path.name, DEFAULT_MAX_FALSE_SHARE)
        until = (
            options.until or max(last_active_days.values(), default=records.course.start) + timedelta(days=1) + feed_lag
        )
        results = [
            check_night(forecast, last_active_days, max_false_share, options)
            for forecast in replay_nights(records, prior, until, feed_lag)
        ]
        failed_count += (count := sum(bool(night.failures) for night in results))
        warned_count = sum(bool(night.warning_codes) for night in results)
        print(f"{path.name}: {len(results)} nights, {warned_count} with a data warning, {count} failed")
        print_results(results)
    sys.exit(failed_count > 0)


if __name__ == "__main__":
    main()
