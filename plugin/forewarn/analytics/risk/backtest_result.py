"""A backtest's result: the weekly predictions for a finished course, evaluated against its outcomes."""

from datetime import date

import msgspec

TOP_STUDENT_COUNT = 15


class WeeklyResult(msgspec.Struct, frozen=True):
    day: date
    students: int
    failed: int
    auc: float | None
    rule_auc: float | None  # of the baseline, which ranks by days since the last activity
    named: int  # k: the number of flagged students, up to TOP_STUDENT_COUNT
    hits: int  # true positives among the top k
    rule_hits: float  # true positives among the baseline's top k, averaged over ties
    unlisted: int  # false negatives: students who failed and were not flagged that week
    # The spreadsheet baseline's counterparts of `rule_auc` and `rule_hits`. Absent from records of release 0.1.0.
    rank_sum_auc: float | None = None
    rank_sum_hits: float | None = None


class CalibrationBin(msgspec.Struct, frozen=True):
    """The predictions in [`start`, `start` + 0.2), pooled over all weeks."""

    start: float
    forecasts: int
    mean_forecast: float
    failed_share: float


class TrackRecord(msgspec.Struct, frozen=True, kw_only=True):
    learned_from: tuple[str, ...]  # the training courses; empty if only the prior was used
    weeks: tuple[WeeklyResult, ...]
    calibration: tuple[CalibrationBin, ...]
    failed: int
    failed_listed: int
    passed: int
    passed_listed: int
    median_days_of_warning: float | None

    @property
    def has_rank_sum(self) -> bool:
        return any(week.rank_sum_hits is not None for week in self.weeks)
