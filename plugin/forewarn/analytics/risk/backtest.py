"""Backtests a finished course week by week."""

from collections.abc import Callable
from datetime import date, timedelta
from statistics import median

import polars as pl
from sklearn.metrics import roc_auc_score

from forewarn.analytics.risk.backtest_result import TOP_STUDENT_COUNT, CalibrationBin, TrackRecord, WeeklyResult
from forewarn.analytics.risk.labels import build_training_rows
from forewarn.analytics.risk.levels import is_flagged
from forewarn.analytics.risk.model import RiskModel
from forewarn.analytics.risk.predict import build_forecast
from forewarn.analytics.risk.prior import Prior
from forewarn.analytics.risk.rank_sum import RankSumBaseline
from forewarn.analytics.risk.snapshot import build_feature_snapshot
from forewarn.analytics.types import Forecast
from forewarn.errors import ForewarnError
from forewarn.records import Records

CALIBRATION_BIN_COUNT = 5


def run_backtest(
    records: Records,
    prior: Prior,
    performance: RiskModel | None,
    engagement: RiskModel | None,
    on_progress: Callable[[date], None],
) -> TrackRecord:
    """The models must not have been trained on this course. `on_progress` is called with each as-of date."""
    course = records.course
    rows = build_training_rows(records, course.end + timedelta(days=1)).drop_nulls("performance")
    outcomes = rows.select("learner", failed="performance").unique()
    if outcomes.is_empty():
        raise ForewarnError(f"{course.key} has no outcomes with activity before them: import its final results.")
    last_day = _compute_last_day(records)
    tables, rank_sum = [], RankSumBaseline(records)
    forecast: Forecast | None = None
    for week in range(1, (last_day - course.start).days // 7 + 1):
        on_progress(day := course.start + timedelta(weeks=week))
        snapshot = build_feature_snapshot(records, day)
        forecast = build_forecast(snapshot, prior, {"performance": performance, "engagement": engagement}, forecast)
        if forecast.predictions:
            inactivity = snapshot.table.select("learner", "silent_days")
            table = _build_prediction_table(forecast).join(inactivity, "learner").join(outcomes, "learner")
            tables.append(table.with_columns(rank_sum=rank_sum.compute_risks(table["learner"], day)))
    if not (tables := [table for table in tables if len(table)]):
        raise ForewarnError(f"{course.key} has no full week with students in it, so there is nothing to replay.")
    predictions = pl.concat(tables)
    first_flagged = pl.col("day").filter("flagged").min()
    students = predictions.group_by("learner").agg(pl.col("failed").first(), first=first_flagged)
    failed, passed = students.filter("failed"), students.filter(~pl.col("failed"))
    warned = failed.drop_nulls("first").join(records.roster, "learner").select("first", "left").rows()
    days = [(min(course.to_local_date(left) if left else last_day, last_day) - first).days for first, left in warned]
    return TrackRecord(
        learned_from=performance.courses if performance else (),
        weeks=tuple(map(_evaluate_week, tables)),
        calibration=_compute_calibration(predictions),
        failed=len(failed),
        failed_listed=len(warned),
        passed=len(passed),
        passed_listed=passed["first"].count(),
        median_days_of_warning=median(days) if days else None,
    )


def _compute_last_day(records: Records) -> date:
    """`course.end` or, for a course with a `target`, the day on which that is due or first graded, if earlier."""
    course = records.course
    if not course.target:
        return course.end
    is_target = pl.col("assessment") == course.target.assessment
    graded = records.scores.filter(is_target).drop_nulls("score").select(pl.coalesce("graded", "submitted"))
    times = [*records.assessments.filter(is_target)["due"], *graded.to_series()]
    return min([course.end, *(course.to_local_date(time) for time in times if time)])


def _build_prediction_table(forecast: Forecast) -> pl.DataFrame:
    """Ranks the predictions in work list order."""
    ranked = sorted(forecast.predictions, key=lambda row: (row.level != "high", row.level != "medium", -row.need))
    rows = [(row.learner, forecast.day, row.performance_risk, is_flagged(row.level)) for row in ranked]
    return pl.DataFrame(rows, ["learner", "day", "risk", "flagged"], orient="row").with_row_index("rank")


def _evaluate_week(table: pl.DataFrame) -> WeeklyResult:
    failed = pl.col("failed")
    top_ranked = table.filter("flagged").sort("rank").head(TOP_STUDENT_COUNT)

    def compute_auc(column: str) -> float | None:
        return float(roc_auc_score(table["failed"], table[column])) if table["failed"].n_unique() == 2 else None

    def count_hits(column: str) -> float:
        """Tied students share their group's failure rate."""
        baseline = table.select(column, failure_rate=failed.mean().over(column))
        return float(baseline.top_k(len(top_ranked), by=column)["failure_rate"].sum())

    return WeeklyResult(
        day=table["day"][0],
        students=len(table),
        failed=len(table.filter(failed)),
        auc=compute_auc("risk"),
        rule_auc=compute_auc("silent_days"),
        named=len(top_ranked),
        hits=len(top_ranked.filter(failed)),
        rule_hits=count_hits("silent_days"),
        unlisted=len(table.filter(failed, ~pl.col("flagged"))),
        rank_sum_auc=compute_auc("rank_sum"),
        rank_sum_hits=count_hits("rank_sum"),
    )


def _compute_calibration(predictions: pl.DataFrame) -> tuple[CalibrationBin, ...]:
    bin_index = (pl.col("risk") * CALIBRATION_BIN_COUNT).floor().clip(upper_bound=CALIBRATION_BIN_COUNT - 1)
    bins = predictions.group_by(start=bin_index / CALIBRATION_BIN_COUNT).agg(pl.len(), pl.mean("risk", "failed"))
    return tuple(CalibrationBin(*row) for row in bins.sort("start").iter_rows())
