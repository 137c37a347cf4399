import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from forewarn.analytics.measures.engagement import compute_engagement, compute_percentile_rank
from tests.support.studies import build_event_row, build_records


def test_totals_match_a_manual_calculation():
    records = build_records(
        events=[
            build_event_row("ann", 0, "OPEN", page=1),
            build_event_row("ann", 10, "next", page=2),
            build_event_row("ann", 12, "NEXT", page=3),
            build_event_row("ann", 15, "ADD MARKER", page=3, detail="Important"),
            build_event_row("ann", 1815, "PREV", page=2),
            build_event_row("ann", 86_400, "PAGE_JUMP", page=3),
            build_event_row("bob", 5, "OPEN", page=1),
            build_event_row("not enrolled", 5, "ADD_MEMO"),
        ],
        items=[{"item": "book", "pages": 10}],
    )
    ann, bob, cat = compute_engagement(["ann", "bob", "cat"], records.events, items=records.items).to_dicts()
    assert {name: value for name, value in ann.items() if not name.endswith("_rank")} == {
        "learner": "ann",
        "events": 6,
        "opens": 1,
        "sessions": 2,
        "active_days": 2,
        "seconds": 1815,
        "long_events": 5,
        "short_events": 1,
        "next": 2,
        "previous": 1,
        "jumps": 1,
        "pages_share": pytest.approx(0.3),
        "important_markers": 1,
        "engagement_score": pytest.approx((11 * 2.5 + 2) / 12 / 3),
    }
    assert bob["engagement_score"] > cat["engagement_score"] > 0


def test_daily_counts_supply_only_events_and_days():
    events = build_records(
        events=[build_event_row("ann", 43_200 + day * 86_400, "VIEW", item, count=4) for day in (0, 1) for item in "ab"]
    ).events
    assert compute_engagement(["ann"], events).select(pl.exclude("^.*_rank$")).row(0) == ("ann", 16, 2, 0.5)


def test_active_days_use_the_course_timezone():
    events = build_records(
        events=[build_event_row("ann", 18 * 3600, "VIEW"), build_event_row("ann", 18.5 * 3600, "VIEW")]
    ).events
    assert compute_engagement(["ann"], events, "Asia/Kathmandu")["active_days"].item() == 2


def test_all_learners_score_equally_without_events():
    assert compute_engagement(["ann", "bob"], build_records().events)["engagement_score"].to_list() == [0.5, 0.5]


@given(st.lists(st.integers(0, 5), min_size=1))
def test_percentile_rank_matches_the_published_formula(values):
    expected = [(sum(v < value for v in values) + values.count(value) / 2) / len(values) for value in values]
    assert pl.select(compute_percentile_rank(pl.lit(pl.Series(values)))).to_series().to_list() == pytest.approx(
        expected
    )
