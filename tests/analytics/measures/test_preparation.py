import random
from gettext import NullTranslations

import polars as pl
import pytest

from forewarn.analytics.measures.preparation import MEASURES, compute_preparation
from forewarn.analytics.risk.reason_messages import format_reason
from forewarn.analytics.types import Reason
from tests.support.studies import build_event_row, build_records


def measure_reading(steps, page_count=20, materials=("book",)):
    """`steps` is (seconds, action, page) of learner "a". Learner "b" reads nothing."""
    events = [build_event_row("a", seconds, action, page=page) for seconds, action, page in steps]
    records = build_records(events=events, items=[{"item": "book", "pages": page_count}, {"item": "two", "pages": 20}])
    return compute_preparation(["a", "b"], records.events, records.items, materials, "UTC").measures.to_dicts()


def test_jump_passes_the_pages_between_the_one_that_it_leaves_and_the_next_events():
    steps = [(0, "OPEN", 1), (10, "NEXT", 1), (20, "PAGE_JUMP", 2), (30, "PREV", 15), (40, "CLOSE", 14)]
    reader, non_reader = measure_reading(steps)
    assert (reader["opened_percent"], reader["jumped_percent"]) == (20, 55)
    assert (non_reader["opened_percent"], non_reader["jumped_percent"], non_reader["page_seconds"]) == (0, 0, None)
    assert measure_reading(steps, materials=("book", "two"))[0]["opened_percent"] == 10


def test_reopening_at_a_later_page_is_not_a_jump():
    reader, _ = measure_reading([(0, "OPEN", 1), (10, "PAGE_JUMP", 1), (9000, "OPEN", 15), (9010, "NEXT", 15)])
    assert (reader["opened_percent"], reader["jumped_percent"]) == (15, 0)


def test_events_without_pages_give_only_counts():
    reader, _ = measure_reading([(0, "OPEN", None), (10, "SEARCH", None)])
    assert (reader["opened_percent"], reader["jumped_percent"], reader["search_count"]) == (None, None, 1)


@pytest.mark.parametrize("seed", range(20))
def test_page_shares_equal_those_of_a_replay_with_sets(seed):
    rng, page = random.Random(seed), 1
    steps, opened, passed = [(0, "OPEN", 1)], {1}, set()
    for index in range(1, rng.randint(2, 40)):
        action = rng.choice(["NEXT", "NEXT", "PREV", "PAGE_JUMP", "ADD_MEMO"])
        steps.append((10 * index, action, page))
        moves = {"NEXT": min(page + 1, 100), "PREV": max(page - 1, 1), "PAGE_JUMP": rng.randint(1, 100)}
        passed.update(range(page, page := moves.get(action, page)))
        opened.add(page)
    reader, _ = measure_reading([*steps, (1000, "CLOSE", page)], page_count=100)
    assert (reader["opened_percent"], reader["jumped_percent"]) == (len(opened), len(passed - opened))


def test_half_of_the_class_does_at_least_as_well_as_the_reference():
    values = pl.Series([0, 10, None, 60, 70])
    assert MEASURES["jumped_percent"].compute_reference(values) == 10
    assert MEASURES["opened_percent"].compute_reference(values) == 60


@pytest.mark.parametrize("measure", [*MEASURES, "sequence"])
def test_every_measure_has_a_message(measure):
    values = {"measure": measure, "count": 60, "class_count": 15, "scope": "test", "group": "half", "actions": "%S"}
    message = format_reason(Reason("reading_pattern", values), NullTranslations())
    assert " 60" in message
    assert "the pages that the test covers" in message
    assert message.endswith("; half of the class, 15" + "%" * measure.endswith("_percent"))
