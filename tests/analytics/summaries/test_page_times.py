"""In BookRoll's convention, a page turn carries the page that it leaves."""

from datetime import UTC, date, datetime, timedelta

import polars as pl
import pytest

from forewarn.analytics.summaries.reading import summarize_materials
from forewarn.course import Course
from forewarn.records import make_records

COURSE = Course(key="c", start=date(2027, 2, 1), end=date(2027, 5, 28))
START_TIME = datetime(2027, 2, 3, tzinfo=UTC)


def summarize_pages(events, page_count=None):
    """`events` are (seconds, action, page). Return (readers who reached it, seconds) for each page."""
    rows = [
        {
            "learner": "a",
            "item": "book",
            "time": START_TIME + timedelta(seconds=seconds),
            "action": action,
            "page": page,
        }
        for seconds, action, page in events
    ]
    items = pl.DataFrame({"item": ["book"], "pages": [page_count]})
    (material,) = summarize_materials(make_records(COURSE, events=pl.DataFrame(rows), items=items))
    return [(page.reached, page.seconds) for page in material.pages]


@pytest.mark.parametrize(
    ("events", "expected_seconds"),
    [
        ([(0, "OPEN", 1), (10, "NEXT", 1), (310, "NEXT", 2)], [10, 300]),
        ([(0, "OPEN", 1), (5, "PAGE_JUMP", 1), (25, "ADD_MEMO", 3), (45, "PREV", 3), (52, "CLOSE", 2)], [5, 7, 40]),
        ([(0, "OPEN", 2), (10, "NEXT", 2), (100, "OPEN", 1), (105, "CLOSE", 1), (200, "OPEN", 1)], [5, 10]),
        ([(0, "VIEW", 1), (10, "VIEW", 2), (310, "VIEW", 3)], [10, 300, None]),
    ],
    ids=["next", "jump and previous", "reopened", "page views"],
)
def test_time_belongs_to_the_page_that_was_open(events, expected_seconds):
    assert [seconds for _, seconds in summarize_pages(events)] == expected_seconds


def test_next_reaches_the_following_page():
    assert summarize_pages([(0, "OPEN", 1), (10, "NEXT", 1)], page_count=3) == [(1, 10), (1, None), (0, None)]
