"""Decides each learner's outcome from a pulled gradebook, whose course totals usually omit work without a score."""

from datetime import timedelta

import polars as pl

from forewarn.course import Course
from forewarn.records import COLUMN_DEFAULTS
from forewarn.services.imports.outcomes import build_uncertain_pass_filter

# Weights are estimates where an LMS drops scores or weights each learner's differently. Percentage points.
WEIGHT_TOLERANCE = 5
_TOTAL_TOLERANCE = 0.5  # a total that exceeds the weighted mean by more has an override or extra credit


def decide_outcomes(
    course: Course, roster: pl.DataFrame, assessments: pl.DataFrame, scores: pl.DataFrame, outcomes: pl.DataFrame
) -> pl.DataFrame:
    """Returns `learner`, `name`, the LMS's `total`, `decision`, and the `outcome` or `grade` to import, if any.

    Imported decisions: "pass", "fail", "missing_work" (fails with that work as zero) and "withdrawn".
    The others are "uncertain", "no_total" and "known" (`outcomes` has the learner).
    """
    # An assessment that nobody handed in was never set, whatever its due date.
    used_keys = scores.filter(pl.any_horizontal(pl.col("score", "submitted").is_not_null()))["assessment"]
    assessments = assessments.filter(pl.col("assessment").is_in(used_keys.implode()))
    last_due = assessments.select(pl.col("due").max()).item()
    end = course.get_day_start(course.end + timedelta(days=1))
    rows = roster.join(_compute_totals(course, roster, assessments, scores), "learner", "left", maintain_order="left")
    total, strict_total, pass_mark = pl.col("total"), pl.col("strict_total"), course.pass_mark
    known_keys = outcomes.filter(pl.any_horizontal(pl.col("outcome", "grade").is_not_null()))["learner"]
    # Staff often unenrol the class once teaching is over, which is not a withdrawal.
    has_withdrawn = pl.col("left") < min(last_due, end) if last_due else pl.lit(False)
    could_pass = pl.col("best_total") >= pass_mark
    decision = (
        pl.when(pl.col("learner").is_in(known_keys.implode()))
        .then(pl.lit("known"))
        .when(has_withdrawn)
        .then(pl.lit("withdrawn"))
        .when((total >= pass_mark).fill_null(True) & (pl.col("best_strict_total") < pass_mark - WEIGHT_TOLERANCE))
        .then(pl.lit("missing_work"))
        .when(total.is_null())
        .then(pl.lit("no_total"))
        .when(build_uncertain_pass_filter(total, pl.col("worst_total"), pass_mark) | ((total < pass_mark) & could_pass))
        .then(pl.lit("uncertain"))
        .when(total >= pass_mark)
        .then(pl.lit("pass"))
        .otherwise(pl.lit("fail"))
    )
    decided = pl.col("decision")
    grade = pl.when(decided.is_in(("pass", "fail"))).then(total).when(decided == "missing_work").then(strict_total)
    rows = rows.with_columns(decision=decision)
    return rows.select(
        "learner", "name", "total", "decision", outcome=pl.when(decided == "withdrawn").then(decided), grade=grade
    )


def _compute_totals(
    course: Course, roster: pl.DataFrame, assessments: pl.DataFrame, scores: pl.DataFrame
) -> pl.DataFrame:
    """Each learner's `total`, and its value under assumptions about their work that has no score.

    `strict_total`: what the LMS reports as missing is zero. `worst_total`: all of it is zero.
    `best_total`: what awaits a grade gets full marks. `best_strict_total`: all but the missing work does.
    """
    score, weight, status = pl.col("score"), pl.col("weight"), pl.col("lms_status")
    latest = scores.sort("submitted").unique(["learner", "assessment"], keep="last").drop("due")
    cells = roster.select("learner", "joined").join(_compute_full_weights(assessments, latest), how="cross")
    cells = cells.join(latest, ["learner", "assessment"], "left")
    cells = cells.filter(~pl.col("excused").fill_null(False), pl.col("is_assigned").fill_null(True))
    waived_keys = [row.assessment for row in course.adjustments if row.optional or not row.counted]
    is_pending = score.is_null() & (status.eq_missing("pending") | pl.col("submitted").is_not_null())
    is_outstanding = score.is_null() & (is_pending | ~pl.col("assessment").is_in(waived_keys))
    # An LMS also reports work as missing that was due before the learner enrolled.
    is_missing = status.eq_missing("missing") & ~(pl.col("due") < pl.col("joined")).fill_null(False)
    own_weight = pl.coalesce("learner_weight", weight).filter(score.is_not_null())
    sums = cells.group_by("learner").agg(
        mean=((own_weight * (100 * score / pl.col("max")).drop_nulls()).sum() / own_weight.sum()).fill_nan(None),
        adjustment=pl.col("total_adjustment").max().fill_null(0),
        scored=weight.filter(score.is_not_null()).sum(),
        pending=weight.filter(is_pending).sum(),
        missing=weight.filter(is_outstanding, ~is_pending, is_missing).sum(),
        outstanding=weight.filter(is_outstanding).sum(),
    )
    scored, pending, missing, outstanding = map(pl.col, ("scored", "pending", "missing", "outstanding"))
    total = (pl.col("mean") + pl.col("adjustment")).clip(0)
    # From the mean and not from a lower total, which may count empty grades as zero already.
    points = pl.max_horizontal("mean", total, 0) * scored
    is_raised = pl.col("adjustment") > _TOTAL_TOLERANCE
    totals = {
        "total": total,
        "strict_total": pl.min_horizontal(total, points / (scored + missing)),
        "worst_total": pl.min_horizontal(total, points / (scored + outstanding)),
        "best_total": pl.when(pending > 0).then((points + 100 * pending) / (scored + pending)),
        "best_strict_total": pl.when(~is_raised, missing > 0).then(
            (points + 100 * (outstanding - missing)) / (scored + outstanding)
        ),
    }
    return sums.select("learner", **{name: value.fill_nan(None).round(2) for name, value in totals.items()})


def _compute_full_weights(assessments: pl.DataFrame, scores: pl.DataFrame) -> pl.DataFrame:
    """Takes the weights of the learners with the most scores. Moodle's class weights understate work that few did."""
    score_count = pl.col("score").count().over("learner")
    complete = scores.filter(score_count == score_count.max(), pl.col("score").is_not_null())
    medians = complete.group_by("assessment").agg(median=pl.col("learner_weight").median())
    weight, median = pl.col("weight").fill_null(COLUMN_DEFAULTS["assessments"]["weight"]), pl.col("median")
    scaled = (median * weight.filter(median.is_not_null()).sum() / median.sum()).fill_nan(None)
    return assessments.join(medians, "assessment", "left").select(
        "assessment", "max", "due", weight=scaled.fill_null(weight)
    )
