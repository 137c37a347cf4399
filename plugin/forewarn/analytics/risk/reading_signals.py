"""Maps the reading for a coming test to shifts in risk, minimum levels and reasons."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from forewarn.analytics.measures.preparation import MEASURES, Measure
from forewarn.analytics.risk.levels import HYSTERESIS_LOG_ODDS, is_flagged
from forewarn.analytics.risk.logistic import to_log_odds
from forewarn.analytics.types import Prediction, Reason, Risk

# A low score flags a student from this probability, and from this far above the earlier class's base rate.
# It is a reason from HYSTERESIS_LOG_ODDS below that.
MIN_FLAG_PROBABILITY, MIN_FLAG_LOG_ODDS_RATIO = 0.5, 1.0
# Asymmetric, so that good reading cannot cancel missed work or inactivity.
MIN_SHIFT, MAX_SHIFT = -1.0, 4.0
MAX_ENGAGEMENT_SHIFT = 1.0
LIKELY_PROBABILITY = 0.6

# Without a forecast, a measure is a reason only this near the test, and only for a small part of the class.
UNFORECAST_DAYS, MAX_UNFORECAST_SHARE = 7, 1 / 3
UNFORECAST_RATIO, MIN_JUMPED_PERCENT, MIN_CLASS_ACTIONS = 2.5, 40, 20

_VOLUME_MEASURES = ("opened_percent", "action_count", "day_count")


@dataclass(frozen=True)
class NgramCounts:
    actions: str
    is_high_adverse: bool
    counts: pl.Series  # in the order of `Preparation.measures`


@dataclass(frozen=True)
class ReadingForecast:
    past_auc: float
    base_rate: float  # the earlier class's share of the low label
    low_probabilities: dict[str, float] = field(default_factory=dict)  # by learner; empty unless significant
    measures: tuple[str, ...] = ()  # those that separated the earlier class, best first
    ngrams: tuple[NgramCounts, ...] = ()  # likewise


@dataclass(frozen=True)
class UpcomingTest:
    scope: str  # key of reading_messages' page scopes
    days_left: int | None
    is_major: bool  # named in the settings, or a large part of the grade
    relevance: float  # the factor from the log-odds of a low score to those of performance risk


@dataclass(frozen=True)
class ReadingSignal:
    performance_shift: float = 0  # log-odds
    engagement_shift: float = 0
    reason: Reason | None = None
    reason_weight: float = 0  # comparable with the SHAP contribution of a feature group
    flagged_risks: frozenset[Risk] = frozenset()  # their level is at least "medium"
    can_hold_flag: bool = False  # enough for a student who was flagged for reading in the previous run

    def flag_performance(self) -> ReadingSignal:
        return replace(self, flagged_risks=self.flagged_risks | {"performance"})


NO_SIGNAL = ReadingSignal()


@dataclass(frozen=True)
class _Comparison:
    """One measure or 5-gram: each student's value, against a quantile of the class."""

    name: str
    measure: Measure
    values: list[int | None]
    reference: int
    labels: dict[str, str]

    def is_adverse(self, index: int, **options: float) -> bool:
        value = self.values[index]
        return value is not None and self.measure.is_adverse(value, self.reference, **options)

    def build_reason(self, index: int) -> Reason:
        counts = {"count": self.values[index] or 0, "class_count": self.reference}
        return Reason(
            "little_reading" if self.name in _VOLUME_MEASURES else "reading_pattern",
            {"measure": self.name, **counts, **self.labels},
        )


def build_reading_signals(
    test: UpcomingTest, measures: pl.DataFrame, forecasts: Mapping[str, ReadingForecast]
) -> dict[str, ReadingSignal]:
    """`measures` is `Preparation.measures`. `forecasts` is keyed by target, and is empty in a first term."""
    learners = measures["learner"].to_list()
    medians = {
        name: _compare(name, measure, measures[name], test.scope)
        for name, measure in MEASURES.items()
        if measures[name].count()
    }
    engagement = forecasts.get("engagement")
    signals = _build_unforecast_signals(test, medians, learners, engagement.low_probabilities if engagement else {})
    if (performance := forecasts.get("performance")) and performance.low_probabilities:
        _add_performance_forecast(signals, test, measures, performance)
    return signals


def select_signals(
    signals: Mapping[str, ReadingSignal], learners: Iterable[str], previous_rows: Sequence[Prediction | None]
) -> list[ReadingSignal]:
    """Returns a signal for each of `learners`, with hysteresis from their row of the previous run."""
    pairs = zip(learners, previous_rows, strict=True)
    return [_apply_hysteresis(signals.get(learner, NO_SIGNAL), previous) for learner, previous in pairs]


def _apply_hysteresis(signal: ReadingSignal, previous: Prediction | None) -> ReadingSignal:
    if not (signal.can_hold_flag and previous and is_flagged(previous.performance_level)):
        return signal
    return signal.flag_performance() if any("measure" in reason.values for reason in previous.reasons) else signal


def _compare(
    name: str, measure: Measure, values: pl.Series, scope: str, share: float = 0.5, **labels: str
) -> _Comparison:
    labels |= {"scope": scope, "group": "half" if share == 0.5 else "quarter"}
    return _Comparison(name, measure, values.to_list(), measure.compute_reference(values, share), labels)


def _build_unforecast_signals(
    test: UpcomingTest, medians: Mapping[str, _Comparison], learners: Sequence[str], low_engagement: Mapping[str, float]
) -> dict[str, ReadingSignal]:
    """The signals that need no forecast of the score: a measure far from the class's, and low reading engagement."""
    actions, opened, signals = medians["action_count"], medians.get("opened_percent"), {}
    if actions.reference < MIN_CLASS_ACTIONS:
        return {}
    is_near = test.days_left is not None and test.days_left <= UNFORECAST_DAYS

    def select_outliers(name: str, min_value: int = 0) -> list[int]:
        comparison = medians.get(name)
        indices = [
            index
            for index in range(len(learners))
            if comparison
            and comparison.is_adverse(index, min_ratio=UNFORECAST_RATIO)
            and (comparison.values[index] or 0) >= min_value
        ]
        return indices if is_near and len(indices) <= MAX_UNFORECAST_SHARE * len(learners) else []

    for name, min_value in (("page_seconds", 0), ("jumped_percent", MIN_JUMPED_PERCENT)):
        for index in select_outliers(name, min_value):
            signals[learners[index]] = ReadingSignal(reason=medians[name].build_reason(index))
    outliers = set(select_outliers("action_count"))
    for index, learner in enumerate(learners):
        # Half of every class has low reading engagement, so its forecast alone flags nobody.
        if not actions.is_adverse(index, min_ratio=UNFORECAST_RATIO) or (opened and not opened.is_adverse(index)):
            continue
        probability = low_engagement.get(learner, 0)
        if probability >= LIKELY_PROBABILITY or index in outliers:
            shift = MAX_ENGAGEMENT_SHIFT * max(2 * probability - 1, 0)
            signals[learner] = ReadingSignal(
                engagement_shift=shift,
                reason=signals.get(learner, NO_SIGNAL).reason or (opened or actions).build_reason(index),
                reason_weight=shift,
                flagged_risks=frozenset({"engagement"} if test.is_major else ()),
            )
    return signals


def _add_performance_forecast(
    signals: dict[str, ReadingSignal], test: UpcomingTest, measures: pl.DataFrame, forecast: ReadingForecast
) -> None:
    comparisons = list(_iter_comparisons(measures, forecast, test.scope))
    base_log_odds = to_log_odds(forecast.base_rate)
    threshold = max(to_log_odds(MIN_FLAG_PROBABILITY), base_log_odds + MIN_FLAG_LOG_ODDS_RATIO)
    for index, learner in enumerate(measures["learner"]):
        if (probability := forecast.low_probabilities.get(learner)) is None:
            continue
        log_odds, signal = to_log_odds(min(max(probability, 0.001), 0.999)), signals.get(learner, NO_SIGNAL)
        shift = min(max(log_odds - base_log_odds, 0 if signal.flagged_risks else MIN_SHIFT), MAX_SHIFT)
        shift *= test.relevance
        signal = replace(signal, performance_shift=shift, reason_weight=max(signal.reason_weight, shift))
        if log_odds >= threshold - HYSTERESIS_LOG_ODDS:
            signal = replace(signal, reason=_select_reason(comparisons, index, signal.reason), can_hold_flag=True)
        signals[learner] = signal.flag_performance() if log_odds >= threshold else signal


def _select_reason(comparisons: Sequence[_Comparison], index: int, unforecast_reason: Reason | None) -> Reason:
    comparison = next((comparison for comparison in comparisons if comparison.is_adverse(index)), None)
    # A student who hardly reads is low on every count, so "few memos" would not be what sets them apart.
    is_explained = unforecast_reason and unforecast_reason.code == "little_reading"
    if comparison and (comparison.measure.is_high_adverse or not is_explained):
        return comparison.build_reason(index)
    return unforecast_reason or Reason("reading_pattern", {"measure": "forecast"})


def _iter_comparisons(measures: pl.DataFrame, forecast: ReadingForecast, scope: str) -> Iterator[_Comparison]:
    """In order of preference. The best quarter is the reference where half of the class or more shares a pattern."""
    for share in (0.5, 0.25):
        for name in forecast.measures:
            yield _compare(name, MEASURES[name], measures[name], scope, share)
        for ngram in forecast.ngrams:
            measure = Measure(ngram.is_high_adverse, min_difference=1)
            yield _compare("sequence", measure, ngram.counts, scope, share, actions=ngram.actions)
