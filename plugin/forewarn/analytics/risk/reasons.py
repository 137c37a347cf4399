"""Evaluates the rules of the reason registry, and ranks the matches by their SHAP contributions."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date, timedelta

import numpy as np
import polars as pl

from forewarn.analytics.features import names
from forewarn.analytics.features.calendar import BoolArray, NumericArray
from forewarn.analytics.measures.persistence import detect_struggle_flags
from forewarn.analytics.risk.reading_signals import ReadingSignal
from forewarn.analytics.risk.reason_registry import STUDENT_REASON_TYPES
from forewarn.analytics.types import Reason
from forewarn.course import Course
from forewarn.records import Records

Contributions = Mapping[str, NumericArray]  # each feature's contribution to the log-odds of one risk

MAX_REASONS = 3
STRUGGLE_LOOKBACK_DAYS = 14

# A reason's weight is the summed contribution of the features in its `feature_group`.
FEATURES_BY_GROUP = {
    "activity": (*names.ACTIVITY_FEATURES, *names.ACTIVITY_KIND_FEATURES, "regularity_x_class_rate"),
    "materials": names.MATERIAL_FEATURES,
    "submissions": names.SUBMISSION_FEATURES,
    "timing": names.TIMING_FEATURES,
    "scores": (*names.SCORE_FEATURES, "grade_risk", "shortfall", *names.MEASURE_GROUPS["grade_bands"]),
    "persistence": names.MEASURE_GROUPS["persistence"],
    "preparation": (),  # weighted by `ReadingSignal.reason_weight`
}
_RULES = {code: rule for code, rule in STUDENT_REASON_TYPES.items() if rule.trigger_condition is not None}


def add_recent_struggles(
    table: pl.DataFrame, records: Records, day: date, efforts: pl.DataFrame | None
) -> pl.DataFrame:
    """Adds the title and attempt count of each student's latest wheel-spinning and rapid-guessing flags."""
    cutoff = records.course.get_day_start(day - timedelta(days=STRUGGLE_LOOKBACK_DAYS))
    recent_flags = detect_struggle_flags(records, efforts).filter(pl.col("time") >= cutoff)
    for code in ("wheel_spinning", "rapid_guessing"):
        latest_flags = recent_flags.filter(code=code).unique("learner", keep="first")
        flag_columns = latest_flags.select("learner", pl.col("title", "attempts").name.prefix(f"{code}_"))
        table = table.join(flag_columns, "learner", "left", maintain_order="left")
    return table


def find_reasons(
    table: pl.DataFrame,
    course: Course,
    explain: Callable[[pl.DataFrame], Sequence[Contributions]],
    was_flagged: BoolArray,
    has_learned_risk: BoolArray,
    reading_signals: Sequence[ReadingSignal],
) -> tuple[list[tuple[Reason, ...]], BoolArray]:
    """Returns each student's reasons by descending weight, and whether any of them can raise the level.

    A feature group yields at most one reason, and only if its contribution to one of the two risks is not negative.
    A `hold_condition` is enough for the students in either mask, and a `learned_condition` for `has_learned_risk`.
    """
    table = table.with_columns(pass_mark=pl.lit(course.pass_mark, pl.Float64))
    matches = _evaluate_conditions(table, course, was_flagged | has_learned_risk, has_learned_risk)
    # SHAP values are expensive, so compute them only for students who match a rule.
    has_match = matches.select(pl.any_horizontal(pl.all())).to_series().to_numpy()
    contributions_by_risk = explain(table.filter(has_match)) if has_match.any() else [{}]
    candidates: list[dict[str, tuple[float, Reason]]] = [{} for _ in range(len(table))]
    can_raise_level = np.zeros(len(table), dtype=bool)
    for code, reason_type in _RULES.items():
        if not matches[code].any():
            continue
        group, weights = reason_type.feature_group, np.zeros(len(table))
        totals = [_sum_contributions(contributions, group, has_match.sum()) for contributions in contributions_by_risk]
        weights[has_match] = np.max(totals, axis=0)
        if group == "scores":
            weights[table["target_missed"].fill_null(False).to_numpy()] = np.inf  # that score determines the risk
        applies = matches[code].to_numpy() & (weights >= 0)
        can_raise_level |= applies & reason_type.can_raise_level
        value_rows = table.filter(applies).select(**reason_type.values).iter_rows(named=True)
        for index, values in zip(np.flatnonzero(applies), value_rows, strict=True):
            candidates[index].setdefault(group, (-weights[index], Reason(code, values)))
    for row, signal in enumerate(reading_signals):
        if signal.reason:
            candidates[row]["preparation"], can_raise_level[row] = (-signal.reason_weight, signal.reason), True
    ranked = [sorted(by_group.values(), key=lambda pair: pair[0]) for by_group in candidates]
    return [_truncate_reasons([reason for _, reason in pairs]) for pairs in ranked], can_raise_level


def _truncate_reasons(reasons: list[Reason]) -> tuple[Reason, ...]:
    """Never drops `silent`, because its appearance reopens a closed case."""
    remainder = sorted(reasons[MAX_REASONS - 1 :], key=lambda reason: reason.code != "silent")
    return (*reasons[: MAX_REASONS - 1], *remainder[:1])


def _evaluate_conditions(
    table: pl.DataFrame, course: Course, is_held: BoolArray, is_learned: BoolArray
) -> pl.DataFrame:
    """Returns one boolean column per reason code."""
    target_mark = course.target.mark if course.target else 0
    threshold = pl.max_horizontal(course.pass_mark + 10, (pl.col("question") == "target") * target_mark) / 100
    conditions = {code: rule.trigger_condition for code, rule in _RULES.items() if rule.trigger_condition is not None}
    for code, reason_type in _RULES.items():
        for condition, mask in ((reason_type.hold_condition, is_held), (reason_type.learned_condition, is_learned)):
            if condition is not None:
                conditions[code] |= condition & pl.Series(mask)
    return table.with_columns(low_score_threshold=threshold).select(**conditions)


def _sum_contributions(contributions: Contributions, group: str, row_count: int) -> NumericArray:
    return sum((contributions[name] for name in FEATURES_BY_GROUP[group] if name in contributions), np.zeros(row_count))
