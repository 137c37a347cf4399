"""Per-page drop-off, dwell time and "difficult" markers of each material."""

import polars as pl

from forewarn.analytics.measures.engagement import SESSION_GAP_SECONDS, compute_gap_seconds, normalize_action_column
from forewarn.analytics.measures.reading import HAS_PAGE, MAX_MATERIAL_PAGES, build_dwell_page_column
from forewarn.analytics.summaries.types import MaterialSummary, PageSummary
from forewarn.records import Records


def summarize_materials(records: Records) -> tuple[MaterialSummary, ...]:
    """The materials whose events have page numbers, in descending order of first event time."""
    if not records.events.select(HAS_PAGE.any()).item():
        return ()
    events = records.events.with_columns(normalize_action_column(records.events), gap=compute_gap_seconds("learner"))
    events = events.with_columns(dwell_page=build_dwell_page_column()).filter(HAS_PAGE)
    pages = _aggregate_pages(events, records.items).partition_by("item", as_dict=True)
    materials = events.group_by("item").agg(first_time=pl.col("time").min(), readers=pl.col("learner").n_unique())
    materials = materials.join(records.items, "item", "left").sort("first_time", "item", descending=True)
    return tuple(
        MaterialSummary(title or item, readers, _build_page_summaries(pages[item,], page_count))
        for item, title, readers, page_count in materials.select("item", "title", "readers", "pages").iter_rows()
    )


def _aggregate_pages(events: pl.DataFrame, items: pl.DataFrame) -> pl.DataFrame:
    action, gap = pl.col("action"), pl.col("gap")
    is_difficult = pl.col("detail").str.strip_chars().str.to_lowercase() == "difficult"
    is_marker = (action == "ADD_MARKER") & is_difficult
    dwells = events.filter(gap <= SESSION_GAP_SECONDS).select("item", "learner", page="dwell_page", seconds=gap)
    # NEXT also reaches the following page, if the material is known to have one.
    last_page = pl.max_horizontal(pl.col("page").max().over("item"), pl.col("pages").clip(None, MAX_MATERIAL_PAGES))
    turns = events.join(items.select("item", "pages"), "item", "left").filter(
        action == "NEXT", pl.col("page") < last_page
    )
    reached = turns.select("item", "learner", page=pl.col("page") + 1)
    visits = pl.concat([events.select("item", "learner", "page", difficult=is_marker), dwells, reached], how="diagonal")
    rows = visits.drop_nulls("page").group_by("item", "page", "learner").agg(pl.sum("seconds"), pl.any("difficult"))
    rows = rows.with_columns(furthest=pl.col("page") == pl.col("page").max().over("item", "learner"))
    median_seconds = pl.col("seconds").filter(pl.col("seconds") > 0).median()
    return rows.group_by("item", "page").agg(pl.sum("furthest"), median_seconds, pl.sum("difficult"))


def _build_page_summaries(pages: pl.DataFrame, declared_page_count: int | None) -> tuple[PageSummary, ...]:
    stats_by_page = {row[0]: row[1:] for row in pages.drop("item").iter_rows()}
    last_page = max(*stats_by_page, min(declared_page_count or 0, MAX_MATERIAL_PAGES))
    reached, summaries = int(pages["furthest"].sum()), []
    for number in range(min(1, *stats_by_page), last_page + 1):
        furthest, seconds, difficult = stats_by_page.get(number, (0, None, 0))
        summaries.append(PageSummary(number, reached, furthest if number < last_page else 0, seconds, difficult))
        reached -= furthest
    return tuple(summaries)
