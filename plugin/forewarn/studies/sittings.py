"""Who sat a test, and when. Studies must not use what a student did during or after it as a predictor."""

import polars as pl

from forewarn.records import Records
from forewarn.studies.common import compute_score_percentages

_START_ACTIONS = ("START", "OPEN", "ATTEMPT", "ATTEMPTED", "LAUNCHED")


def list_sittings(records: Records, assessments: list[str]) -> pl.DataFrame:
    """Returns `compute_score_percentages` without zeros for absence, plus `due`, `first_action_time` and:

    `started` is the learner's start event, `viewed` their first view, and `finished` is when they submitted, or else
    their first answer, or else the due time. Answers are not a start, because the test was open before the first one.
    """
    key_columns, time = ["learner", "assessment"], pl.col("time")
    scores = compute_score_percentages(
        records.scores.filter(pl.col("assessment").is_in(assessments)), records.assessments
    )
    scores = scores.join(records.roster, "learner", "semi", maintain_order="left")
    events = records.events.filter(pl.col("item").is_in(assessments)).rename({"item": "assessment"})
    action = pl.col("action").str.to_uppercase()
    times = events.group_by(key_columns).agg(
        started=time.filter(action.is_in(_START_ACTIONS)).min(),
        viewed=time.filter(action == "VIEW").min(),
        first_action_time=time.filter(action != "VIEW").min(),
    )
    rows = scores.join(times, key_columns, "left", maintain_order="left")
    rows = rows.join(records.assessments.select("assessment", "due"), "assessment", maintain_order="left")
    has_action = pl.col("first_action_time").is_not_null()
    # Where the test logs most students' work, a zero without any is an absence, even if it has a submission time.
    has_submitted = pl.col("submitted").is_not_null() & (has_action.mean().over("assessment") <= 0.5)
    rows = rows.filter((pl.col("score") > 0) | has_action | has_submitted)
    rows = rows.with_columns(finished=pl.coalesce("submitted", "first_action_time", "due"))
    first_known = pl.min_horizontal("finished", "first_action_time")
    return rows.with_columns(pl.when(pl.col(name) <= first_known).then(name) for name in ("started", "viewed"))


def truncate_to_local_day(time: pl.Expr, timezone: str) -> pl.Expr:
    """The start of the day that ends at or after `time`: a deadline at midnight belongs to the day before it."""
    local_time = (time - pl.duration(microseconds=1)).dt.convert_time_zone(timezone)
    return local_time.dt.truncate("1d").dt.convert_time_zone("UTC")
