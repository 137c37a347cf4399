import polars as pl
import pytest

from forewarn.analytics.measures.preparation import MEASURES
from forewarn.analytics.risk.reading_signals import ReadingForecast, UpcomingTest, build_reading_signals, select_signals
from forewarn.analytics.types import Prediction


def build_signal(probability, measures=("note_count",), **own_values):
    """The signal of student "a", in a class whose other students have 50 on every measure."""
    rows = [{"learner": learner, **dict.fromkeys(MEASURES, 50)} for learner in "abcdef"]
    rows[0] |= own_values
    test = UpcomingTest("test", days_left=3, is_major=True, relevance=1)
    forecast = ReadingForecast(0.9, 0.2, {"a": probability}, measures)
    return build_reading_signals(test, pl.DataFrame(rows), {"performance": forecast})["a"]


@pytest.mark.parametrize(
    ("own_values", "expected_measure"),
    [
        ({"note_count": 0}, "note_count"),
        ({"note_count": 0, "action_count": 3, "opened_percent": 2}, "opened_percent"),
        ({"search_count": 200}, "forecast"),
    ],
)
def test_reason_quotes_the_measure_that_sets_the_student_apart(own_values, expected_measure):
    assert build_signal(0.9, **own_values).reason.values["measure"] == expected_measure


@pytest.mark.parametrize(
    ("probability", "expected_flags"), [(0.55, [True, True]), (0.45, [False, True]), (0.3, [False, False])]
)
def test_flag_is_held_slightly_below_its_threshold(probability, expected_flags):
    previous = Prediction(
        learner="a",
        **dict.fromkeys(("performance_risk", "engagement_risk", "engagement_score", "need"), 0.1),
        **dict.fromkeys(("performance_level", "engagement_level", "level"), "medium"),
        reasons=(build_signal(0.9).reason,),
        inputs=(),
    )
    signals = select_signals({"a": build_signal(probability)}, ["a", "a"], [None, previous])
    assert ["performance" in signal.flagged_risks for signal in signals] == expected_flags


def test_reassuring_forecast_lowers_the_risk_by_a_bounded_amount():
    assert build_signal(0.001).performance_shift == -1
    assert build_signal(0.001, action_count=3, opened_percent=2).performance_shift == 0
