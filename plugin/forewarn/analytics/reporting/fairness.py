"""The list's error rates and the calibration of performance risk, by demographic group."""

import math
from collections.abc import Collection, Sequence

import polars as pl

from forewarn.analytics.reporting import disclosure
from forewarn.analytics.reporting.types import Estimate, Fairness, GroupFigures
from forewarn.course import Course

Z_95 = 1.959964
CHECKPOINT_PROGRESS = 0.25  # early enough for a warning to be of use
NOT_STATED_NAME = "Not stated"
CHECKPOINT_SCHEMA = pl.Schema(
    {
        **dict.fromkeys(("course_id", "day", "person_id"), pl.Int64()),
        "listed": pl.Boolean(),
        "risk": pl.Float64(),
        "failed": pl.Boolean(),
    }
)
# The columns whose cross-tabulation each tier reveals. A group that one tier suppresses stays suppressed.
_TIERS = (("listed",), ("failed",), ("listed", "failed"))


def select_checkpoint_day(course: Course, run_days: Collection[int]) -> int:
    """The one of `run_days`, which count from the start of `course`, that is nearest to CHECKPOINT_PROGRESS."""
    target_day = CHECKPOINT_PROGRESS * (course.end - course.start).days
    return min(sorted(run_days), key=lambda day: abs(day - target_day))


def compute_fairness(checkpoints: pl.DataFrame, groups: pl.DataFrame) -> Fairness | None:
    """`checkpoints` has CHECKPOINT_SCHEMA. `groups` has person_id, attribute and group. None if too few students.

    All figures rest on the same enrolments, because the difference of two populations could be a few students.
    """
    labelled = checkpoints.drop_nulls("failed")
    has_outcomes = labelled["person_id"].n_unique() >= disclosure.MIN_GROUP_SIZE
    rows, tiers = (labelled, _TIERS) if has_outcomes else (checkpoints, _TIERS[:1])
    if rows["person_id"].n_unique() < disclosure.MIN_GROUP_SIZE:
        return None
    attributes = {}
    for (attribute,), values in sorted(groups.partition_by("attribute", as_dict=True).items()):
        grouped = rows.join(values, "person_id", "left").with_columns(pl.col("group").fill_null(NOT_STATED_NAME))
        figures = _describe_groups(disclosure.merge_small_groups(grouped), tiers)
        attributes[str(attribute)] = figures if len(figures) > 1 else []
    return Fairness(
        has_outcomes=has_outcomes,
        course_count=rows["course_id"].n_unique(),
        median_day=int(rows.select(pl.col("day").median()).item()),
        overall=_describe_groups(rows.with_columns(group=pl.lit("All students")), tiers)[0],
        attributes=attributes,
    )


def estimate_proportion(rows: pl.DataFrame, flag: str) -> Estimate:
    """Wilson's interval, with the sample size reduced by the design effect of persons who have several rows."""
    share, variance = _compute_clustered_mean(rows, pl.col(flag).cast(pl.Float64))
    count = min(len(rows), share * (1 - share) / variance) if variance else rows["person_id"].n_unique()
    center = (share + Z_95**2 / (2 * count)) / (1 + Z_95**2 / count)
    margin = Z_95 * math.sqrt(share * (1 - share) / count + (Z_95 / (2 * count)) ** 2) / (1 + Z_95**2 / count)
    return _round_estimate(share, center - margin, center + margin)


def _describe_groups(rows: pl.DataFrame, tiers: Sequence[Sequence[str]]) -> list[GroupFigures]:
    published = set(rows["group"].unique())
    tier_counts = dict.fromkeys(published, 0)
    for count, flags in enumerate(tiers, 1):
        published = disclosure.select_publishable_groups(rows, published, flags)
        tier_counts |= dict.fromkeys(published, count)
    return [_describe_group(name, rows.filter(group=name), count) for name, count in sorted(tier_counts.items())]


def _describe_group(name: str, rows: pl.DataFrame, tier_count: int) -> GroupFigures:
    """Figures are rounded, so that exact counts do not follow from the difference of two reports."""
    has_listed, has_failed, has_errors = (tier_count > index for index in range(len(_TIERS)))
    return GroupFigures(
        name=name,
        enrolment_count=round(len(rows), -1),
        listed=estimate_proportion(rows, "listed") if has_listed else None,
        mean_risk=round(rows.select(pl.col("risk").mean()).item(), 2) if has_failed else None,
        failure_rate=estimate_proportion(rows, "failed") if has_failed else None,
        calibration_error=_estimate_calibration_error(rows) if has_failed else None,
        recall=estimate_proportion(rows.filter("failed"), "listed") if has_errors else None,
        false_alarm_rate=estimate_proportion(rows.filter(~pl.col("failed")), "listed") if has_errors else None,
    )


def _estimate_calibration_error(rows: pl.DataFrame) -> Estimate:
    error, variance = _compute_clustered_mean(rows, pl.col("risk") - pl.col("failed").cast(pl.Float64))
    margin = Z_95 * math.sqrt(variance)
    return _round_estimate(error, error - margin, error + margin)


def _compute_clustered_mean(rows: pl.DataFrame, value: pl.Expr) -> tuple[float, float]:
    """Returns the mean of `value` and the variance of that mean, clustered by person."""
    mean: float = rows.select(value.mean()).item()
    sums = rows.group_by("person_id").agg(total=(value - mean).sum())["total"].to_numpy()
    return mean, float(sums @ sums) / len(rows) ** 2 * len(sums) / max(len(sums) - 1, 1)


def _round_estimate(*values: float) -> Estimate:
    return Estimate(*(round(value, 2) + 0.0 for value in values))  # adding 0.0 turns -0.0 into 0.0
