"""How the pass mark, the expected failure rate and the end date affect risks."""

from gettext import NullTranslations
from statistics import mean

import polars as pl
import pytest

from forewarn.analytics.risk.labels import build_training_rows
from forewarn.analytics.risk.model import train_model
from forewarn.analytics.risk.reason_messages import format_reason
from forewarn.course import Target
from tests.support.classes import (
    COURSE_LENGTH_DAYS,
    PRIOR,
    RecordsBuilder,
    compute_forecast,
    get_course_date,
    get_course_noon,
    get_flagged_learners,
    index_by_learner,
    simulate_class,
)

WEEKDAYS = [day for day in range(COURSE_LENGTH_DAYS) if day % 7 < 5]


def list_risks(forecast):
    return [(row.performance_risk, row.engagement_risk, row.level) for row in forecast.predictions]


def compute_mean_risk(forecast):
    return mean(row.performance_risk for row in forecast.predictions)


def build_uniform_class(score, **settings):
    builder = RecordsBuilder(0, **settings)
    for index in range(20):
        builder.add_student(f"s{index:02}", WEEKDAYS, [score + index % 3] * 5)
    return builder


@pytest.fixture(scope="module")
def history_model():
    rows = build_training_rows(simulate_class(150).records, get_course_date(COURSE_LENGTH_DAYS))
    return {"performance": train_model("performance", rows, PRIOR)}


def test_performance_risk_rises_with_the_pass_mark_and_engagement_risk_does_not():
    rows = [
        index_by_learner(compute_forecast(build_uniform_class(70, pass_mark=mark), 45))["s01"] for mark in (40, 70, 90)
    ]
    assert rows[0].performance_risk + 0.1 < rows[1].performance_risk < rows[2].performance_risk - 0.1
    assert len({row.engagement_risk for row in rows}) == 1


@pytest.mark.parametrize("expected_failure_rate", [None, 5, 30])
@pytest.mark.parametrize(("score", "pass_mark"), [(48, 70), (62, 75), (78, 87.5)])
def test_a_whole_class_under_the_pass_mark_is_flagged(score, pass_mark, expected_failure_rate):
    builder = build_uniform_class(score, pass_mark=pass_mark, expected_failure_rate=expected_failure_rate)
    forecast = compute_forecast(builder, 45)
    assert len(get_flagged_learners(forecast)) == 20
    message = format_reason(index_by_learner(forecast)["s00"].reasons[0], NullTranslations())
    assert message == f"Has earned {score}% of the points so far; the pass mark is {pass_mark}%"


def test_the_best_student_of_a_class_under_the_pass_mark_is_flagged():
    builder = build_uniform_class(50, pass_mark=75).add_student("best", range(-7, COURSE_LENGTH_DAYS), [63] * 5)
    assert "best" in get_flagged_learners(compute_forecast(builder, 45))


def test_a_class_under_the_pass_mark_is_flagged_before_a_heavy_exam():
    builder = build_uniform_class(60, pass_mark=75)
    builder.parts["assessments"].append({"assessment": "exam", "due": get_course_noon(82), "weight": 10})
    assert len(get_flagged_learners(compute_forecast(builder, 45))) == 20


@pytest.mark.parametrize("day_index", [12, 30, 45, 75])
def test_a_class_well_over_a_high_pass_mark_is_not_flagged(day_index):
    assert not get_flagged_learners(compute_forecast(build_uniform_class(88, pass_mark=75), day_index))


@pytest.mark.parametrize("percent", [5, 20, 60])
def test_the_expected_failure_rate_sets_the_mean_risk_and_keeps_the_order(percent):
    default, adjusted = (
        compute_forecast(simulate_class(100, pass_mark=0, expected_failure_rate=rate), 20) for rate in (None, percent)
    )
    assert compute_mean_risk(adjusted) == pytest.approx(percent / 100, abs=0.025)
    ordered = sorted(
        zip(default.predictions, adjusted.predictions, strict=True), key=lambda pair: pair[0].performance_risk
    )
    risks = [row.performance_risk for _, row in ordered]
    assert risks == pytest.approx(sorted(risks), abs=1e-5)
    assert [row.engagement_risk for row in adjusted.predictions] == [row.engagement_risk for row in default.predictions]


def test_a_low_expected_failure_rate_still_flags_a_student_who_stopped():
    forecast = compute_forecast(RecordsBuilder(expected_failure_rate=3).add_student("gone", range(16), [70]), 30)
    assert get_flagged_learners(forecast) == {"gone"}
    assert index_by_learner(forecast)["gone"].performance_level in ("medium", "high")


def test_local_outcomes_replace_the_expected_failure_rate(history_model):
    low, high = (
        compute_forecast(simulate_class(30, seed=1, expected_failure_rate=rate), 30, models=history_model)
        for rate in (5, 60)
    )
    assert list_risks(low) == list_risks(high)


def test_earlier_offerings_let_a_weaker_fact_flag_a_student_only_in_their_own_series(history_model):
    own, other = (
        compute_forecast(simulate_class(100, seed=1, series=series), 14, models=history_model)
        for series in ("stat101", "another")
    )
    assert get_flagged_learners(own) > get_flagged_learners(other)
    assert all(index_by_learner(own)[learner].reasons for learner in get_flagged_learners(own))


@pytest.mark.parametrize("end_index", [50, 365])
@pytest.mark.parametrize("variant", ["scored", "unscored", "target"])
def test_a_wrong_end_date_changes_no_risk(end_index, variant, history_model):
    def compute_risks(end):
        builder = simulate_class(
            60, seed=2, end=get_course_date(end), target=Target("q4") if variant == "target" else None
        )
        for index in range(12):
            builder.add_student(f"gone{index}", range(2 * index + 1))
        if variant == "unscored":
            builder.parts["scores"] = []
        rows = build_training_rows(builder.records, get_course_date(45))
        models = history_model | {"engagement": train_model("engagement", rows, PRIOR)}
        assert models["engagement"] is not None
        assert rows.select(pl.col("day").n_unique()).item() > 3
        return [list_risks(compute_forecast(builder, 45, models=choice)) for choice in ({}, models)]

    assert compute_risks(end_index) == compute_risks(COURSE_LENGTH_DAYS - 1)
