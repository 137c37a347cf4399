"""Per-learner measures of the reading for a test. Each is an integer that a reason can quote."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from forewarn.analytics.measures.engagement import SESSION_GAP_SECONDS, compute_gap_seconds
from forewarn.analytics.measures.reading import HAS_PAGE, MAX_MATERIAL_PAGES, build_dwell_page_column

MIN_TIMED_PAGES = 5
MIN_MATERIAL_READER_SHARE = 0.25  # where the test names no materials; excludes optional and future reading
MIN_RATIO = 1.5


@dataclass(frozen=True)
class Measure:
    is_high_adverse: bool
    min_difference: int
    is_count: bool = True  # grows with the amount of reading

    def is_adverse(self, value: int, reference: int, min_ratio: float = MIN_RATIO) -> bool:
        """Whether `value` is worse than `reference` by at least `min_difference` and `min_ratio`."""
        low, high = (reference, value) if self.is_high_adverse else (value, reference)
        return high - low >= self.min_difference and high >= min_ratio * low

    def compute_reference(self, values: pl.Series, share: float = 0.5) -> int:
        """The worst of the best `share` of `values`, so that at least `share` of the class does as well or better."""
        ranked = values.drop_nulls().sort(descending=not self.is_high_adverse)
        return int(ranked[math.ceil(len(ranked) * share) - 1])


# In order of preference for a reason.
MEASURES = {
    "jumped_percent": Measure(is_high_adverse=True, min_difference=10, is_count=False),
    "opened_percent": Measure(is_high_adverse=False, min_difference=10, is_count=False),
    "page_seconds": Measure(is_high_adverse=False, min_difference=5, is_count=False),
    "search_count": Measure(is_high_adverse=True, min_difference=3),
    "jump_count": Measure(is_high_adverse=True, min_difference=3),
    "note_count": Measure(is_high_adverse=False, min_difference=2),
    "back_count": Measure(is_high_adverse=False, min_difference=2),
    "action_count": Measure(is_high_adverse=False, min_difference=10),
    "day_count": Measure(is_high_adverse=False, min_difference=2),
}


@dataclass(frozen=True)
class Preparation:
    materials: pl.DataFrame  # item, title and pages, for the materials with a known page count
    page_counts: pl.DataFrame  # learner, item, opened, jumped
    measures: pl.DataFrame  # learner and MEASURES; a measure is null where the events cannot give it


def compute_preparation(
    learners: Sequence[str], events: pl.DataFrame, items: pl.DataFrame, materials: Sequence[str], timezone: str
) -> Preparation:
    """`events` must come from `filter_reading_events`. The rows of `measures` are in the order of `learners`."""
    measures = pl.Series("learner", learners, pl.String).to_frame()
    events = events.join(measures, "learner", "semi", maintain_order="left")
    totals = _count_actions(events, timezone)
    measures = measures.join(totals, "learner", "left", maintain_order="left").fill_null(0)
    events = events.with_columns(dwell_page=build_dwell_page_column(), gap=compute_gap_seconds("learner"))
    events = events.filter(HAS_PAGE)
    paged_materials = _list_paged_materials(events, items, materials, len(learners))
    page_counts = _count_pages(events.join(paged_materials.select("item", "pages"), "item"))
    page_totals = page_counts.group_by("learner").agg(pl.sum("opened", "jumped"))
    for columns in (page_totals, _compute_page_seconds(events)):
        measures = measures.join(columns, "learner", "left", maintain_order="left")
    page_total = paged_materials["pages"].sum() if len(page_counts) else None
    percents = (pl.col("opened", "jumped").fill_null(0) * 100 / pl.lit(page_total, pl.Int64)).clip(0, 100).round()
    measures = measures.with_columns(percents.name.suffix("_percent"))
    return Preparation(paged_materials, page_counts, measures.select("learner", pl.col(*MEASURES).cast(pl.Int64)))


def _count_actions(events: pl.DataFrame, timezone: str) -> pl.DataFrame:
    action, count = pl.col("action"), pl.col("count").cast(pl.Int64)
    return events.group_by("learner").agg(
        search_count=count.filter(action == "SEARCH").sum(),
        jump_count=count.filter(action.str.ends_with("JUMP")).sum(),
        note_count=count.filter(action.is_in(["ADD_MARKER", "ADD_MEMO", "ADD_BOOKMARK"])).sum(),
        back_count=count.filter(action == "PREV").sum(),
        action_count=count.sum(),
        day_count=pl.col("time").dt.convert_time_zone(timezone).dt.date().n_unique(),
    )


def _list_paged_materials(
    events: pl.DataFrame, items: pl.DataFrame, materials: Sequence[str], learner_count: int
) -> pl.DataFrame:
    """Without a declared page count, a material ends at the last page that any event names."""
    page = pl.col("page")
    seen = events.group_by("item").agg(
        seen_pages=page.max() + (page.min() == 0), reader_count=pl.col("learner").n_unique()
    )
    keys = seen.filter(pl.col("reader_count") >= MIN_MATERIAL_READER_SHARE * learner_count).select("item").sort("item")
    if materials:
        keys = pl.Series("item", materials).unique(maintain_order=True).to_frame()
    rows = keys.join(items, "item", "left", maintain_order="left").join(seen, "item", "left", maintain_order="left")
    declared = pl.when(pl.col("pages") > 0).then(pl.col("pages").clip(None, MAX_MATERIAL_PAGES))
    rows = rows.select("item", title=pl.coalesce("title", "item"), pages=pl.coalesce(declared, "seen_pages"))
    return rows.drop_nulls("pages")


def _count_pages(events: pl.DataFrame) -> pl.DataFrame:
    """A page is `jumped` if a forward jump passed over it and the learner has never opened it."""
    action, page, keys = pl.col("action"), pl.col("page"), ("learner", "item")
    events = events.filter(page <= pl.col("pages"))
    destination = pl.when(action.str.ends_with("JUMP") & (pl.col("dwell_page") <= pl.col("pages"))).then("dwell_page")
    # A turn that ends a session has no later event to name the page that it reached.
    last_turns = events.filter(action == "NEXT", pl.col("dwell_page").is_null(), page < pl.col("pages"))
    visits = [events.select(*keys, page, destination=destination), last_turns.select(*keys, page + 1)]
    pages = pl.concat(visits, how="diagonal").group_by(*keys, "page").agg(pl.max("destination")).sort("page")
    # A destination is itself opened, so a jump passes either all or none of the pages between two opened ones.
    is_passed = pl.col("destination").fill_null(0).cum_max() >= page.shift(-1)
    jumped = (page.shift(-1) - page - 1).filter(is_passed).sum()
    return pages.group_by(keys).agg(opened=pl.len(), jumped=jumped)


def _compute_page_seconds(events: pl.DataFrame) -> pl.DataFrame:
    """The median over pages of the total time on each. Events with equal timestamps give no time."""
    dwells = events.filter(pl.col("gap").is_between(0, SESSION_GAP_SECONDS, "right")).drop_nulls("dwell_page")
    pages = dwells.group_by("learner", "item", "dwell_page").agg(pl.sum("gap"))
    median = pl.when(pl.len() >= MIN_TIMED_PAGES).then(pl.median("gap").round())
    return pages.group_by("learner").agg(page_seconds=median)
