"""The engagement score: the mean of a learner's percentile ranks over the ENGAGEMENT_COMPONENTS totals."""

from collections.abc import Iterable

import polars as pl

from forewarn.analytics.reading_actions import normalize_action_name
from forewarn.pulled_events import ACTIVE_DAY_ACTION, MAX_COARSE_SHARE, PULLED_ACTIONS

SESSION_GAP_SECONDS = 30 * 60
SHORT_EVENT_SECONDS = 3
LOW_ENGAGEMENT_THRESHOLD = 0.5
CLOSING_ACTIONS = ("CLOSE", "END")  # nothing is open after these, so the time until the next event is not study time

ENGAGEMENT_COMPONENTS = (
    "events",
    "opens",
    "sessions",
    "active_days",
    "seconds",
    "long_events",
    "short_events",
    "next",
    "previous",
    "jumps",
    "pages_share",
    "important_markers",
    "difficult_markers",
    "memos",
    "bookmarks",
)


def compute_engagement(
    learners: Iterable[str], events: pl.DataFrame, timezone: str = "UTC", items: pl.DataFrame | None = None
) -> pl.DataFrame:
    """One row per learner: `engagement_score`, and each available total with its `{name}_rank`.

    `events` must be sorted by time. Ranks are among `learners` only.
    """
    totals = compute_engagement_totals(learners, events, timezone, items)
    ranks = [compute_percentile_rank(pl.col(name)).alias(f"{name}_rank") for name in totals.columns[1:]]
    # Rounded, so that floating-point error cannot put a mean of exactly 0.5 below LOW_ENGAGEMENT_THRESHOLD.
    score = pl.mean_horizontal(ranks).round(12) if ranks else pl.lit(0.5)
    return totals.with_columns(*ranks, engagement_score=score)


def compute_engagement_totals(
    learners: Iterable[str], events: pl.DataFrame, timezone: str = "UTC", items: pl.DataFrame | None = None
) -> pl.DataFrame:
    """One row per learner, in the order of `learners`. Omits totals that are zero for everyone."""
    roster = pl.Series("learner", learners, pl.String).to_frame()
    keys = pl.Enum(roster["learner"].unique(maintain_order=True))  # grouping by these is much faster than by text
    events = events.with_columns(pl.col("learner").cast(keys, strict=False)).drop_nulls("learner")
    totals = roster.cast(keys)
    # Pulled rows are too far apart to time a session.
    timed_events = events["learner", "time", "action", "count"].filter(~pl.col("action").is_in(PULLED_ACTIONS))
    volume, sessions = _compute_volume_totals(events, timezone), _compute_session_totals(timed_events)
    for component_totals in (volume, sessions, _count_reading_actions(events), _compute_page_coverage(events, items)):
        totals = totals.join(component_totals, "learner", "left", maintain_order="left")
    names = [name for name in ENGAGEMENT_COMPONENTS if name in totals.columns and (totals[name] > 0).any()]
    return totals.select(roster["learner"], *(pl.col(name).fill_null(0) for name in names))


def compute_percentile_rank(values: pl.Expr) -> pl.Expr:
    """(count of lower values + half the count of equal values) / count."""
    return (values.rank("average") - 0.5) / values.count()


def compute_gap_seconds(*partition_by: str) -> pl.Expr:
    """Seconds to the next event with the same `partition_by` columns; null for the last event."""
    return (pl.col("time").shift(-1).over(partition_by) - pl.col("time")).dt.total_microseconds() / 1e6


def normalize_action_column(events: pl.DataFrame) -> pl.Expr:
    """The `action` column with `normalize_action_name` applied."""
    names = events["action"].unique()
    normalized = pl.Series(map(normalize_action_name, names), dtype=pl.String)
    return pl.col("action") if names.equals(normalized) else pl.col("action").replace_strict(names, normalized)


def _compute_volume_totals(events: pl.DataFrame, timezone: str) -> pl.DataFrame:
    is_marker, day = pl.col("action") == ACTIVE_DAY_ACTION, pl.col("time").dt.convert_time_zone(timezone).dt.date()
    days = events.select("learner", pl.col("count").cast(pl.Int64) * ~is_marker, day=day)
    totals = days.group_by("learner").agg(events=pl.col("count").sum(), active_days=pl.col("day").n_unique())
    lacks_counts = events.select(is_marker.sum()).item() > MAX_COARSE_SHARE * int(totals["active_days"].sum())
    return totals.drop("events") if lacks_counts else totals


def _compute_session_totals(events: pl.DataFrame) -> pl.DataFrame:
    gap = pl.col("gap")
    is_open = ~normalize_action_column(events).is_in(CLOSING_ACTIONS)
    gaps = events.select("learner", "count", is_open=is_open, gap=compute_gap_seconds("learner"))
    in_session, is_short = gap <= SESSION_GAP_SECONDS, (gap < SHORT_EVENT_SECONDS).fill_null(False)
    if not gaps.select((in_session & (gap > 0)).any()).item():
        return events.select("learner").clear()  # events aggregated by day have no durations
    count = pl.col("count").cast(pl.Int64)
    event_counts = {"long_events": count.filter(~is_short).sum(), "short_events": count.filter(is_short).sum()}
    sessions, seconds = (~in_session).sum() + 1, gap.filter(in_session, "is_open").sum()
    return gaps.group_by("learner").agg(sessions=sessions, seconds=seconds, **event_counts)


def _count_reading_actions(events: pl.DataFrame) -> pl.DataFrame:
    action, detail = pl.col("action"), pl.col("detail").str.strip_chars().str.to_lowercase()
    marker = action == "ADD_MARKER"
    masks = {
        "opens": action == "OPEN",
        "next": action == "NEXT",
        "previous": action == "PREV",
        "jumps": action.str.ends_with("JUMP"),
        "important_markers": marker & (detail == "important"),
        "difficult_markers": marker & (detail == "difficult"),
        "memos": action == "ADD_MEMO",
        "bookmarks": action == "ADD_BOOKMARK",
    }
    counts = events.group_by("learner", "action", "detail").agg(pl.col("count").cast(pl.Int64).sum())
    counts = counts.with_columns(normalize_action_column(counts))
    return counts.group_by("learner").agg(**{name: pl.col("count").filter(mask).sum() for name, mask in masks.items()})


def _compute_page_coverage(events: pl.DataFrame, items: pl.DataFrame | None) -> pl.DataFrame:
    """`pages_share`: distinct pages viewed, over the page count of all materials that anyone has opened."""
    viewed = events.select("learner", "item", "page").drop_nulls("page").unique()
    page_counts = viewed.group_by("item").agg(pages=pl.col("page").n_unique().cast(pl.Int64))
    if items is not None:
        declared = items.join(page_counts, "item", "semi").select("item", pl.col("pages").cast(pl.Int64))
        page_counts = pl.concat([page_counts, declared]).group_by("item").max()
    return viewed.group_by("learner").agg(pages_share=pl.len() / page_counts["pages"].sum())
