"""Decides whether a candidate model replaces the current one."""

from datetime import timedelta
from typing import NamedTuple

import msgspec
import polars as pl

from forewarn.analytics.risk.model import (
    Metrics,
    RiskModel,
    compute_held_out_metrics,
    has_enough_students,
    sample_training_rows,
    train_model,
)
from forewarn.analytics.risk.prior import Prior

# Log losses within this tolerance are a tie, which the candidate wins because it has more data.
LOG_LOSS_TOLERANCE = 0.002
TERM_LOG_LOSS_TOLERANCE = 0.02  # larger, because one term's failure rate varies by chance
TERM_START_WINDOW = timedelta(days=45)  # courses that begin within this period belong to one term


class PromotionDecision(msgspec.Struct, frozen=True):
    should_promote: bool
    reason: str
    candidate_metrics: Metrics
    current_metrics: Metrics
    should_retire_current: bool = False  # it too is worse than the prior on the latest term


class TermSplit(NamedTuple):
    earlier: pl.DataFrame
    latest: pl.DataFrame


def evaluate_candidate(
    candidate: RiskModel, current: RiskModel | None, rows: pl.DataFrame, prior: Prior
) -> PromotionDecision:
    """Tests `candidate` on held-out students and, given two or more finished terms, on the latest term.

    Engagement is exempt from the second test: it learns from the running term, so its held-out students are in it.
    """
    decision = _evaluate_on_students(candidate, current, rows, prior)
    split = split_latest_term(rows) if candidate.risk == "performance" else None
    # `candidate` has seen the latest term, so a model trained in the same way without that term is tested instead.
    if not (split and (earlier_model := train_model("performance", split.earlier, prior))):
        return decision

    def evaluate_model(model: RiskModel | None) -> Metrics:
        return compute_held_out_metrics("performance", model, split.latest, prior)

    metrics, baseline = evaluate_model(earlier_model), evaluate_model(None)
    max_log_loss = baseline.log_loss + TERM_LOG_LOSS_TOLERANCE
    is_no_worse = metrics.log_loss <= max_log_loss
    reason = (
        f"{decision.reason} Trained without the latest term, {'no worse' if is_no_worse else 'worse'} than the prior "
        f"on it: log loss {metrics.log_loss:.3f} against {baseline.log_loss:.3f} on {metrics.students:,} students."
    )
    return msgspec.structs.replace(
        decision,
        should_promote=decision.should_promote and is_no_worse,
        reason=reason,
        should_retire_current=bool(not is_no_worse and current and evaluate_model(current).log_loss > max_log_loss),
    )


def split_latest_term(rows: pl.DataFrame) -> TermSplit | None:
    """Splits the finished courses' performance rows, so that all of `earlier` predates all of `latest`.

    A term with too few students is merged with the one before it. A course that overlaps the split is in neither part.
    """
    rows = sample_training_rows(rows, "performance").filter("finished")
    first_day, last_day = pl.col("day").min().over("course"), pl.col("day").max().over("course")
    for start in rows.select(first_day).to_series().unique().sort(descending=True):
        latest = rows.filter(first_day >= start - TERM_START_WINDOW)
        if has_enough_students(latest, "performance"):
            earlier = rows.filter(last_day < latest["day"].min())
            return TermSplit(earlier, latest) if len(earlier) else None
    return None


def _evaluate_on_students(
    candidate: RiskModel, current: RiskModel | None, rows: pl.DataFrame, prior: Prior
) -> PromotionDecision:
    """Compares the out-of-fold log losses of `candidate` and `current` on the same sample of `rows`.

    `current` is re-evaluated on the new rows, so a stored metric that was low by chance cannot protect it.
    """
    risk = candidate.risk
    baseline_name = "the current model" if current else "the prior"
    if current and not set(current.courses) <= set(rows["course"].unique()):
        current, baseline_name = None, "the prior, since the current model learned from a course that is gone"
    rows = sample_training_rows(rows, risk)
    metrics, baseline = (compute_held_out_metrics(risk, model, rows, prior) for model in (candidate, current))
    should_promote = metrics.log_loss <= baseline.log_loss + LOG_LOSS_TOLERANCE
    reason = (
        f"{'No worse' if should_promote else 'Worse'} than {baseline_name}: "
        f"log loss {metrics.log_loss:.3f} against {baseline.log_loss:.3f} on {metrics.students:,} held-out students."
    )
    return PromotionDecision(should_promote, reason, metrics, baseline)
