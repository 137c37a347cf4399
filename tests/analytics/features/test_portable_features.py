import numpy as np
import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from forewarn.analytics.features.materials import rank_first_views
from tests.support.classes import RecordsBuilder, compute_features_on, get_course_date, get_course_noon


def compute_rows(builder, day_index):
    table = compute_features_on(builder.records, get_course_date(day_index))
    return {row["learner"]: row for row in table.iter_rows(named=True)}


@settings(derandomize=True, max_examples=40, deadline=None)
@given(arrays(np.int64, st.tuples(st.integers(1, 6), st.integers(0, 4)), elements=st.integers(-1, 5)))
def test_first_view_ranks_equal_pairwise_comparisons(first_day):
    days = np.where(first_day < 0, 99, first_day)
    np.testing.assert_array_equal(rank_first_views(first_day, 6), np.sign(days[:, None] - days[None]).sum(axis=1))


def test_opening_the_same_items_later_lowers_the_early_rank():
    builder = RecordsBuilder()
    for learner, weekday in (("monday", 0), ("tuesday", 1), ("saturday", 5)):
        builder.add_student(learner, range(weekday, 28, 7))
    rows = compute_rows(builder, 28)
    assert rows["monday"]["early_rank"] > rows["tuesday"]["early_rank"] > rows["saturday"]["early_rank"]
    assert [rows[learner]["core_late"] for learner in ("monday", "tuesday", "saturday")] == [0, 0, 9]
    assert rows["monday"]["total_rank"] == rows["saturday"]["total_rank"]


def test_a_late_joiner_is_not_compared_with_the_class_total():
    rows = compute_rows(RecordsBuilder().add_student("late", range(20, 28), joined=get_course_noon(20)), 28)
    assert (rows["late"]["event_count"], rows["late"]["class_events"]) == (72, 0)
    assert (rows["s00"]["event_count"], rows["s00"]["class_events"]) == (180, 180)


def test_evidence_grows_with_days_and_assessments_and_not_during_a_break():
    def compute_evidence(builder, day_index):
        return compute_features_on(builder.records, get_course_date(day_index)).select(pl.first("evidence")).item()

    unscored = RecordsBuilder(breaks=((get_course_date(28), get_course_date(41)),))
    unscored.parts["scores"] = []
    assert 0 < compute_evidence(unscored, 14) < compute_evidence(unscored, 28) < compute_evidence(RecordsBuilder(), 28)
    assert compute_evidence(unscored, 40) == compute_evidence(unscored, 28)
