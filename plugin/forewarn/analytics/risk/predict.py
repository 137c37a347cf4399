"""Builds one course's forecast from a feature snapshot and the models."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from scipy.optimize import brentq

from forewarn.analytics.features.calendar import BoolArray, NumericArray
from forewarn.analytics.features.names import FEATURE_NAMES, PredictionTarget
from forewarn.analytics.risk import levels
from forewarn.analytics.risk.ensemble import Ensemble
from forewarn.analytics.risk.logistic import INTERCEPT, to_probability
from forewarn.analytics.risk.model import RiskModel, get_ensemble
from forewarn.analytics.risk.prior import Prior
from forewarn.analytics.risk.reading_signals import select_signals
from forewarn.analytics.risk.reasons import find_reasons
from forewarn.analytics.risk.snapshot import FeatureSnapshot
from forewarn.analytics.types import Forecast, Level, Prediction, Reason, Risk

KNOWN_OUTCOME_LOG_ODDS = 4.6  # odds of 99 to 1, for a target assessment on which the student already has a score
TYPICAL_STUDENT_COUNT = 3  # added to the class, so that the expected failure rate cannot fix a lone student's risk


def build_forecast(
    snapshot: FeatureSnapshot, prior: Prior, models: Mapping[Risk, RiskModel | None], previous: Forecast | None
) -> Forecast:
    """`previous` gives the levels hysteresis. It does not affect the risks."""
    target: PredictionTarget = snapshot.table["question"][0] if len(snapshot.table) else "performance"
    targets: dict[Risk, PredictionTarget] = {"performance": target, "engagement": "engagement"}
    ensembles = {risk: get_ensemble(name, models.get(risk), prior) for risk, name in targets.items()}
    return Forecast(
        day=snapshot.day,
        performance_basis=ensembles["performance"].basis,
        engagement_basis=ensembles["engagement"].basis,
        warning=snapshot.warning,
        data_until=snapshot.data_until,
        input_names=FEATURE_NAMES,
        predictions=_build_predictions(snapshot, ensembles, previous) if len(snapshot.table) else (),
    )


def _build_predictions(
    snapshot: FeatureSnapshot, ensembles: Mapping[Risk, Ensemble], previous: Forecast | None
) -> tuple[Prediction, ...]:
    table, has_events = snapshot.table, snapshot.data_until is not None
    by_learner = {prediction.learner: prediction for prediction in previous.predictions} if previous else {}
    previous_rows = [by_learner.get(learner) for learner in table["learner"]]
    is_learned = table["series"][0] in ensembles["performance"].known_series
    performance, thresholds = _predict_performance(snapshot, ensembles["performance"], is_learned=is_learned)
    signals = select_signals(snapshot.reading_signals, table["learner"], previous_rows)
    performance = performance + np.array([signal.performance_shift for signal in signals])
    engagement_shifts = np.array([signal.engagement_shift for signal in signals])
    engagement = ensembles["engagement"].predict_log_odds(table) + engagement_shifts
    log_odds = {"performance": performance, "engagement": engagement}
    cutoffs = {"performance": thresholds, "engagement": levels.ENGAGEMENT_THRESHOLDS}
    was_flagged = np.array([bool(row and levels.is_flagged(row.level)) for row in previous_rows])
    # A risk that was learned from this course's earlier offerings is evidence in itself, so a weaker fact is enough.
    has_learned_risk = is_learned & (was_flagged | (performance >= thresholds[0]))
    reasons, has_evidence = find_reasons(
        table,
        snapshot.course,
        lambda rows: [ensemble.compute_contributions(rows) for ensemble in ensembles.values()],
        was_flagged,
        has_learned_risk,
        signals,
    )
    risks = {risk: to_probability(values).round(6).tolist() for risk, values in log_odds.items()}
    lacks_data, scores = table["lacks_data"].to_list(), table["engagement_score"].to_list()
    is_always_flagged = {
        "performance": _find_failing_students(table, reasons, was_flagged) & (not is_learned),
        "engagement": (table["silent_days"] >= levels.LONG_INACTIVITY_DAYS).to_numpy(),
    }
    feature_rows = table.select(pl.col(FEATURE_NAMES).cast(pl.Float64).round(4)).rows()

    def compute_level(risk: Risk, index: int) -> Level:
        previous_level = _get_level(previous_rows[index], risk)
        if risk == "engagement" and not has_events:
            return "unknown"
        level: Level = "low"
        if has_evidence[index]:
            level = levels.assign_level(log_odds[risk][index], *cutoffs[risk], previous_level)
            if level == "low" and (is_always_flagged[risk][index] or risk in signals[index].flagged_risks):
                return "medium"
        return "unknown" if level == "low" and lacks_data[index] else level

    def build_prediction(index: int, learner: str) -> Prediction:
        performance_risk, engagement_risk = risks["performance"][index], risks["engagement"][index]
        performance_level, engagement_level = compute_level("performance", index), compute_level("engagement", index)
        return Prediction(
            learner=learner,
            performance_risk=performance_risk,
            engagement_risk=engagement_risk,
            engagement_score=scores[index],
            performance_level=performance_level,
            engagement_level=engagement_level,
            level=levels.get_higher_level(performance_level, engagement_level) if has_events else performance_level,
            need=round(1 - (1 - performance_risk) * (1 - engagement_risk), 6),
            reasons=reasons[index],
            inputs=feature_rows[index],
        )

    return tuple(build_prediction(index, learner) for index, learner in enumerate(table["learner"]))


def _predict_performance(
    snapshot: FeatureSnapshot, ensemble: Ensemble, *, is_learned: bool
) -> tuple[NumericArray, tuple[float, float]]:
    """The log-odds and the level thresholds. `is_learned`: `ensemble` has outcomes of this course's series."""
    table, expected_percent = snapshot.table, snapshot.course.expected_failure_rate
    log_odds, base_rate = ensemble.predict_log_odds(table), ensemble.compute_base_rate(table)
    if is_learned:
        base_rate = float(to_probability(log_odds).mean())
    elif expected_percent is not None and ensemble.basis == "prior" and table["question"][0] != "target":
        base_rate = expected_percent / 100
        log_odds = log_odds + _compute_intercept_shift(ensemble, table, base_rate)
    thresholds = levels.compute_performance_thresholds(base_rate, is_learned=is_learned)
    return _apply_known_outcomes(log_odds, table["target_missed"]), thresholds


def _compute_intercept_shift(prior: Ensemble, table: pl.DataFrame, failure_rate: float) -> float:
    """The shift in log-odds that makes the class's mean risk `failure_rate`, before the term of the pass mark.

    That term stays out, so that a class under the pass mark is at risk whatever was expected of it.
    """
    contributions = prior.compute_contributions(table)
    log_odds = sum(values for name, values in contributions.items() if name != "grade_risk")
    typical = np.full(TYPICAL_STUDENT_COUNT, contributions[INTERCEPT].mean())
    sample = np.append(log_odds, typical)
    return float(brentq(lambda shift: to_probability(sample + shift).mean() - failure_rate, -50, 50))


def _find_failing_students(
    table: pl.DataFrame, reasons: Sequence[Sequence[Reason]], was_flagged: BoolArray
) -> BoolArray:
    """Masks the students whose results so far make a final grade under the pass mark likely."""
    has_reason = np.array([any(reason.code == "below_pass_mark" for reason in row) for row in reasons])
    threshold = np.where(was_flagged, levels.FAILING_GRADE_HOLD_RISK, levels.FAILING_GRADE_RISK)
    return np.asarray(has_reason & (table["grade_risk"].to_numpy() >= threshold) & (table["question"][0] != "target"))


def _get_level(prediction: Prediction | None, risk: Risk) -> Level:
    if prediction is None:
        return "unknown"
    return prediction.performance_level if risk == "performance" else prediction.engagement_level


def _apply_known_outcomes(log_odds: NumericArray, target_missed: pl.Series) -> NumericArray:
    sign = np.where(target_missed.fill_null(False).to_numpy(), 1, -1)
    return np.where(target_missed.is_not_null().to_numpy(), sign * KNOWN_OUTCOME_LOG_ODDS, log_odds)
