"""Accumulates polls, page views and posts in the rows that `pulled_events` defines."""

from collections.abc import Collection, Mapping
from datetime import UTC, datetime

import polars as pl

from forewarn.pulled_events import (
    ACTIVE_DAY_ACTION,
    PAGE_VIEWS_ACTION,
    POST_ACTION,
    UNOBSERVED_ACTION,
    format_unobserved_intervals,
    parse_unobserved_intervals,
)
from forewarn.records import UTC_DATETIME, conform_to_schema

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)  # the start of the interval before a learner's first poll

_IS_OPEN = pl.col("end").is_null()


class ActivityLog:
    """One course's pulled activity."""

    def __init__(self, rows: pl.DataFrame, timezone: str) -> None:
        self._events = rows.filter(pl.col("action") != UNOBSERVED_ACTION)
        self._intervals, self._timezone = parse_unobserved_intervals(rows), timezone
        self._loaded = self._events, self._intervals

    def build_rows(self) -> pl.DataFrame:
        intervals = conform_to_schema("events", format_unobserved_intervals(self._intervals))
        return pl.concat([self._events, intervals]).sort("time", "learner", "action", "detail")

    def has_changed_before(self, time: datetime) -> bool:
        """Whether the rows that describe the time before `time` differ from those that were loaded."""

        def select_earlier(events: pl.DataFrame, intervals: pl.DataFrame) -> list[pl.DataFrame]:
            parts = (events.filter(pl.col("time") < time), intervals.filter(pl.col("start") < time))
            return [rows.sort(rows.columns) for rows in parts]

        pairs = zip(select_earlier(*self._loaded), select_earlier(self._events, self._intervals), strict=True)
        return not all(loaded.equals(current) for loaded, current in pairs)

    def add_poll(self, last_accesses: Mapping[str, datetime | None], polled_at: datetime) -> None:
        """A poll proves inactivity from a learner's last access on. It says nothing about the time before that access.

        That time is stored as an unobserved interval, unless it lies within one day that is known to be active.
        """
        polled = pl.lit(polled_at.replace(microsecond=0), UTC_DATETIME)
        rows = pl.DataFrame(list(last_accesses.items()), {"learner": pl.String, "time": UTC_DATETIME}, orient="row")
        markers = self._add_events(rows.drop_nulls(), ACTIVE_DAY_ACTION, "navigation", self._to_day("time"), "time")
        rows = rows.join(self._intervals.filter(_IS_OPEN).select("learner", "start"), "learner", "left")
        rows = rows.with_columns(pl.col("start").fill_null(EPOCH), polled=polled)
        rows = rows.with_columns(end=pl.max_horizontal("start", "time"), day=self._to_day("start"))
        rows = rows.join(
            markers.select("learner", day=self._to_day("time"), is_active=True), ["learner", "day"], "left"
        )
        is_overwritten = pl.col("is_active").is_null() & (pl.col("end") > pl.col("start"))
        # After a lapse even an empty interval is stored: a replay of those days must not know of this poll.
        is_lapse = (self._to_day("polled") - pl.col("day")).dt.total_days() > 1
        parts = (
            self._intervals.filter(~(_IS_OPEN & pl.col("learner").is_in(list(last_accesses)))),
            rows.filter(is_overwritten | is_lapse),
            rows.with_columns(start=polled, end=pl.lit(None, UTC_DATETIME)),
        )
        self._intervals = pl.concat(part.select(self._intervals.columns) for part in parts)

    def add_posts(self, posts: Collection[tuple[str, datetime]]) -> None:
        rows = pl.DataFrame(list(posts), {"learner": pl.String, "time": UTC_DATETIME}, orient="row")
        self._add_events(rows, POST_ACTION, "forum", pl.col("time"), "time")

    def add_page_views(self, views: Mapping[str, Mapping[datetime, int]]) -> None:
        """`views` maps learners to their counts by hour."""
        cells = [(learner, *cell) for learner, counts in views.items() for cell in counts.items()]
        rows = pl.DataFrame(cells, {"learner": pl.String, "time": UTC_DATETIME, "count": pl.Int32}, orient="row")
        self._add_events(rows, PAGE_VIEWS_ACTION, "navigation", pl.col("time"), "count")

    def mark_observed(self, observed_until: Mapping[str, datetime]) -> None:
        """Removes from each learner's closed intervals the time before `observed_until`, which a history covers."""
        until = pl.col("learner").replace_strict(observed_until, default=None, return_dtype=UTC_DATETIME)
        intervals = self._intervals.filter(~(pl.col("end") <= until).fill_null(False))
        start = pl.when(_IS_OPEN).then("start").otherwise(pl.max_horizontal("start", until))
        self._intervals = intervals.with_columns(start=start)

    def list_incomplete_learners(self) -> set[str]:
        """The learners who have a closed unobserved interval."""
        return set(self._intervals.filter(~_IS_OPEN)["learner"])

    def find_latest_views(self) -> dict[str, datetime]:
        """Maps each learner to the start of their last hour with page views."""
        views = self._events.filter(action=PAGE_VIEWS_ACTION)
        return dict(views.group_by("learner").agg(pl.max("time")).iter_rows())

    def _add_events(self, rows: pl.DataFrame, action: str, kind: str, key: pl.Expr, maximized: str) -> pl.DataFrame:
        """Keeps, for each learner and `key`, the row with the greatest `maximized`. Returns all rows of `action`."""
        rows = conform_to_schema("events", rows.with_columns(action=pl.lit(action), kind=pl.lit(kind)))
        rows = pl.concat([self._events.filter(action=action), rows]).sort(maximized, descending=True)
        rows = rows.filter(pl.struct("learner", key.alias("key")).is_first_distinct())
        self._events = pl.concat([self._events.filter(pl.col("action") != action), rows])
        return rows

    def _to_day(self, column: str) -> pl.Expr:
        return pl.col(column).dt.convert_time_zone(self._timezone).dt.date()
