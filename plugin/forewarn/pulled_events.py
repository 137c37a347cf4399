"""The rows of `events` that an activity pull writes, and their deduplication against every other source."""

import polars as pl

ACTIVE_DAY_ACTION = "LMS_ACTIVE_DAY"  # the last access of a day, which stands for an unknown number of actions
PAGE_VIEWS_ACTION = "LMS_PAGE_VIEWS"  # `count` page views in the hour from `time`
POST_ACTION = "LMS_POST"
PULLED_ACTIONS = (ACTIVE_DAY_ACTION, PAGE_VIEWS_ACTION, POST_ACTION)
MAX_COARSE_SHARE = 0.25  # of the active student-days; if more are known only from pulled rows, details are incomplete

# Not activity: the poll at `time` could not observe the learner in the ISO 8601 interval in `detail`.
# The interval of the latest poll has no end.
UNOBSERVED_ACTION = "LMS_UNOBSERVED"
_INTERVAL_TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"


def parse_unobserved_intervals(events: pl.DataFrame) -> pl.DataFrame:
    """Returns `learner`, `polled`, `start` and `end`. A learner's open interval is replaced by any later poll's."""
    bounds = pl.col("detail").str.split_exact("/", 1)
    start, end = (
        bounds.struct[index].str.to_datetime(_INTERVAL_TIME_FORMAT, time_unit="us", time_zone="UTC", strict=False)
        for index in (0, 1)
    )
    rows = events.filter(action=UNOBSERVED_ACTION).select("learner", polled="time", start=start, end=end)
    is_current = pl.col("end").is_not_null() | (pl.col("polled") == pl.col("polled").max().over("learner"))
    return rows.filter(is_current, pl.col("start").is_not_null()).unique(maintain_order=True)


def format_unobserved_intervals(intervals: pl.DataFrame) -> pl.DataFrame:
    """The inverse of `parse_unobserved_intervals`."""
    start, end = (pl.col(name).dt.strftime(_INTERVAL_TIME_FORMAT) for name in ("start", "end"))
    detail = pl.format("{}/{}", start, end.fill_null(".."))
    return intervals.select("learner", time="polled", action=pl.lit(UNOBSERVED_ACTION), detail=detail)


def deduplicate_pulled_events(events: pl.DataFrame, scores: pl.DataFrame, timezone: str) -> pl.DataFrame:
    """Keeps of the pulled rows only what no more detailed row records, and drops the unobserved intervals.

    Each learner's day or hour is decided on its own, so another source may begin or stop at any time.
    """
    is_pulled = events["action"].is_in([*PULLED_ACTIONS, UNOBSERVED_ACTION]).fill_null(False)
    if not is_pulled.any():
        return events
    day, hour = pl.col("time").dt.convert_time_zone(timezone).dt.date(), pl.col("time").dt.truncate("1h")
    keyed = events.with_columns(pl.col("count").fill_null(1), day=day, hour=hour)
    detailed, pulled = keyed.filter(~is_pulled), keyed.filter(is_pulled)
    day_key, hour_key = ["learner", "day"], ["learner", "hour"]

    posts = pulled.filter(action=POST_ACTION).unique(["learner", "time"], maintain_order=True)
    posts = posts.join(detailed.filter(kind="forum"), day_key, "anti", maintain_order="left")

    views = pulled.filter(action=PAGE_VIEWS_ACTION).sort("count", maintain_order=True)
    views = views.unique(hour_key, keep="last", maintain_order=True)
    markers = pulled.filter(action=ACTIVE_DAY_ACTION).sort("time").unique(day_key, keep="last", maintain_order=True)
    # The last access is more precise than the start of its hour, which could precede a contact by staff.
    views = views.update(markers.select(*hour_key, "time"), on=hour_key)
    markers = markers.join(pl.concat([detailed, views]), day_key, "anti", maintain_order="left")

    # A submission counts as an action too. It leaves at least one view, because only events show that a feed is up.
    submissions = scores.select("learner", "assessment", time="submitted").drop_nulls().unique()
    submission_counts = submissions.group_by("learner", hour=hour).len("submission_count")
    views = views.join(detailed.group_by(hour_key).agg(event_count=pl.sum("count")), hour_key, "left")
    views = views.join(submission_counts, hour_key, "left").sort(hour_key)
    remainder = pl.col("count") - pl.col("event_count").fill_null(0) - pl.col("submission_count").fill_null(0)
    views = views.with_columns(count=pl.max_horizontal(remainder, pl.col("event_count").is_null()).cast(pl.Int32))
    parts = (detailed, posts, markers, views.filter(pl.col("count") > 0))
    return pl.concat(rows.select(events.columns) for rows in parts)
