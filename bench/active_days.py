#!/usr/bin/env python3
"""Copy course folders with their activity cut to what polling Moodle's last access times would record.

    active_days.py OUT FOLDER...

Each learner keeps one event for each active day, without its item, kind or count. The other files are unchanged.
"""

import shutil
import sys
import tomllib
from pathlib import Path

import polars as pl

from forewarn.pulled_events import ACTIVE_DAY_ACTION


def reduce_course(source: Path, target: Path) -> None:
    shutil.copytree(source, target, ignore=shutil.ignore_patterns("events.csv"), dirs_exist_ok=True)
    timezone = tomllib.loads((source / "course.toml").read_text()).get("timezone", "UTC")
    events = pl.read_csv(source / "events.csv", columns=["learner", "time"], infer_schema=False)
    time = pl.col("time").str.to_datetime(time_zone=timezone)
    days = events.group_by("learner", day=time.dt.date()).agg(time.max()).drop("day").sort("time", "learner")
    days = days.with_columns(action=pl.lit(ACTIVE_DAY_ACTION), item=None, kind=pl.lit("navigation"), count=1)
    days.write_csv(target / "events.csv", datetime_format="%Y-%m-%dT%H:%M:%S%:z")
    print(f"{source.name}: {len(events):,} rows of events became {len(days):,}")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    for path in map(Path, sys.argv[2:]):
        reduce_course(path, Path(sys.argv[1], path.name))
