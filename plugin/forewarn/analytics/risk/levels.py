"""Maps log-odds to levels, with hysteresis between nightly runs."""

from forewarn.analytics.risk.logistic import to_log_odds
from forewarn.analytics.types import Level

LEVEL_ORDER: tuple[Level, ...] = ("low", "unknown", "medium", "high")

# For performance: from the base rate to "medium", and from there to "high".
MEDIUM_LOG_ODDS, HIGH_LOG_ODDS = 0.4, 1.1
LEARNED_MEDIUM_LOG_ODDS = 0.1  # for risks that were learned from the course's earlier offerings

ENGAGEMENT_THRESHOLDS = to_log_odds(0.3), to_log_odds(0.6)

# A level drops only when the log-odds are this far below its threshold.
HYSTERESIS_LOG_ODDS = 0.5

# A student inactive for this many days is flagged regardless of the predicted engagement risk.
LONG_INACTIVITY_DAYS = 10

# From this `grade_risk`, a student under the pass mark is flagged whatever their rank. The second keeps them flagged.
FAILING_GRADE_RISK, FAILING_GRADE_HOLD_RISK = 0.75, 0.6


def compute_performance_thresholds(base_rate: float, *, is_learned: bool = False) -> tuple[float, float]:
    """The log-odds thresholds of "medium" and "high". Where few students fail, a risk of one in two is high."""
    medium = to_log_odds(base_rate) + (LEARNED_MEDIUM_LOG_ODDS if is_learned else MEDIUM_LOG_ODDS)
    medium = min(max(medium, to_log_odds(0.2)), to_log_odds(0.55))
    return medium, medium + HIGH_LOG_ODDS


def assign_level(log_odds: float, medium: float, high: float, previous_level: Level) -> Level:
    if log_odds >= high - HYSTERESIS_LOG_ODDS * (previous_level == "high"):
        return "high"
    if log_odds >= medium - HYSTERESIS_LOG_ODDS * is_flagged(previous_level):
        return "medium"
    return "low"


def is_flagged(level: Level) -> bool:
    return level in ("medium", "high")


def get_higher_level(first: Level, second: Level) -> Level:
    return max(first, second, key=LEVEL_ORDER.index)
