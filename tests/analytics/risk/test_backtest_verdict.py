from datetime import UTC, date, datetime

import polars as pl
import pytest

from forewarn.analytics.risk.backtest_result import TrackRecord, WeeklyResult
from forewarn.analytics.risk.backtest_verdict import format_verdict
from forewarn.analytics.risk.rank_sum import RankSumBaseline
from forewarn.course import Course
from forewarn.records import make_records


def test_rank_sum_uses_only_activity_and_scores_from_before_the_day():
    first, second, future = (datetime(2026, 3, day, 12, tzinfo=UTC) for day in (1, 2, 8))
    learners = pl.Series("learner", ["c", "a", "b"])
    events = {"learner": ["a", "a", "b", "c"], "time": [first, second, first, future], "count": [1, 1, 9, 50]}
    scores = {"learner": ["a", "a", "b", "c"], "score": [2, 8, 5, 10], "graded": [first, second, first, future]}
    records = make_records(
        Course(key="stat101", start=date(2026, 3, 1), end=date(2026, 5, 1)),
        roster=learners.to_frame(),
        events=pl.DataFrame(events),
        scores=pl.DataFrame(scores).with_columns(assessment=pl.lit("quiz"), submitted=first),
    )
    assert RankSumBaseline(records).compute_risks(learners, date(2026, 3, 8)).to_list() == [-2, -5.5, -4.5]


@pytest.mark.parametrize(
    ("rank_sum_auc", "failed_count", "expected"),
    [
        (0.70, 20, "better than a spreadsheet of activity and points"),
        (0.79, 20, "about as well as a spreadsheet"),
        (0.90, 20, "worse than a spreadsheet"),
        (0.90, 20, "80 times in 100, against 90."),
        (None, 20, "better than days since the last activity"),
        (0.70, 3, "Too few results to judge the warnings: 3 failed"),
    ],
)
def test_verdict_compares_with_the_baseline(rank_sum_auc, failed_count, expected):
    week = WeeklyResult(date(2026, 3, 8), 100, failed_count, 0.8, 0.6, 5, 4, 3, 2, rank_sum_auc, rank_sum_auc and 3)
    counts = {"failed": failed_count, "failed_listed": 2, "passed": 80, "passed_listed": 1}
    record = TrackRecord(learned_from=(), weeks=(week,), calibration=(), median_days_of_warning=None, **counts)
    assert expected in format_verdict(record, str)
