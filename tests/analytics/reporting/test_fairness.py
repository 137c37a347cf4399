from itertools import product

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from forewarn.analytics.reporting.fairness import CHECKPOINT_SCHEMA, compute_fairness, estimate_proportion
from forewarn.analytics.reporting.types import Estimate

CELLS = list(product((True, False), repeat=2))  # (listed, failed)


def compute_figures(**cell_counts):
    """Each argument has a group's counts of true positives, false positives, false negatives and true negatives."""
    rows = [
        (name, listed, failed)
        for name, counts in cell_counts.items()
        for (listed, failed), count in zip(CELLS, counts, strict=True)
        for _ in range(count)
    ]
    table = pl.DataFrame(rows, ["group", "listed", "failed"], orient="row").with_row_index("person_id")
    table = table.with_columns(pl.col("person_id").cast(pl.Int64), course_id=1, day=14, risk=0.3, attribute=pl.lit("a"))
    fairness = compute_fairness(table.select(CHECKPOINT_SCHEMA.names()), table["person_id", "attribute", "group"])
    return {group.name: group for group in fairness.attributes["a"]}


def test_rates_and_calibration():
    group = compute_figures(x=(30, 20, 10, 41), y=(10, 10, 10, 10))["x"]
    interval = binomtest(30, 40).proportion_ci(method="wilson")
    assert group.recall == Estimate(0.75, round(interval.low, 2), round(interval.high, 2))
    assert (group.enrolment_count, group.listed.value, group.false_alarm_rate.value) == (100, 0.5, 0.33)
    assert group.calibration_error == Estimate(-0.1, -0.19, 0)


def test_repeated_persons_do_not_narrow_an_interval():
    rows = pl.DataFrame({"person_id": range(200), "listed": [True, False] * 100})
    assert estimate_proportion(pl.concat([rows] * 4), "listed") == estimate_proportion(rows, "listed")


@pytest.mark.parametrize(
    ("small_groups", "expected"),
    [
        ({"rare": (1, 0, 1, 1)}, ["x", "y, with smaller groups"]),
        ({"rare": (3, 3, 3, 3), "other": (3, 3, 3, 3)}, ["Smaller groups together", "x", "y"]),
    ],
)
def test_small_groups_are_merged_and_not_named(small_groups, expected):
    assert list(compute_figures(x=(20, 20, 20, 20), y=(10, 10, 10, 10), **small_groups)) == expected


def test_a_small_numerator_also_hides_the_smallest_other_group():
    groups = compute_figures(x=(20, 20, 20, 20), y=(10, 10, 10, 10), z=(2, 10, 10, 10))
    assert [name for name, group in groups.items() if group.recall] == ["x"]
    assert all(group.listed for group in groups.values())


@given(st.lists(st.tuples(*[st.sampled_from((0, 1, 4, 5, 9, 25))] * 4), min_size=1, max_size=4))
def test_no_count_below_five_is_published_or_follows_from_the_total(tables):
    counts = {f"g{index}": (*table[:3], table[3] + 20) for index, table in enumerate(tables)} | {"last": (9, 9, 9, 9)}
    groups = compute_figures(**counts)
    margins = {"listed": ((0, 1), (2, 3)), "failure_rate": ((0, 2), (1, 3)), "recall": ((0,), (1,), (2,), (3,))}
    for measure, cell_sets in margins.items():
        shown = [counts[name] for name, group in groups.items() if getattr(group, measure)]
        hidden = [counts[name] for name, group in groups.items() if not getattr(group, measure)]
        derivable = [*shown, [*map(sum, zip(*hidden, strict=True))]] if shown and hidden else shown
        assert all(sum(table[index] for index in cells) >= 5 for table in derivable for cells in cell_sets)
