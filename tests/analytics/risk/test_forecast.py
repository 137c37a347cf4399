from datetime import UTC, datetime
from gettext import NullTranslations

import msgspec
import pytest

from forewarn.analytics.risk import reason_messages
from forewarn.analytics.risk.labels import build_training_rows
from forewarn.analytics.risk.model import train_model
from forewarn.analytics.types import RISKS, Forecast, Reason
from forewarn.course import Target
from tests.support.classes import (
    COURSE_LENGTH_DAYS,
    PRIOR,
    RecordsBuilder,
    compute_forecast,
    get_course_date,
    get_course_noon,
    get_flagged_learners,
    get_reason_codes,
    index_by_learner,
    simulate_class,
)

EVERY_DAY = range(COURSE_LENGTH_DAYS)


def format_reasons(prediction):
    return [reason_messages.format_reason(reason, NullTranslations()) for reason in prediction.reasons]


def test_an_inactive_student_ranks_first_with_reasons():
    forecast = compute_forecast(RecordsBuilder().add_student("gone", range(16), [70]), 28)
    inactive = index_by_learner(forecast)["gone"]
    assert get_flagged_learners(forecast) == {"gone"}
    assert inactive.level == "high"
    assert inactive.need == max(prediction.need for prediction in forecast.predictions)
    assert "No activity for 12 days; most of the class was active this week" in format_reasons(inactive)
    assert "Has not handed in Quiz 2; most of the class has" in format_reasons(inactive)
    assert (forecast.performance_basis, forecast.engagement_basis, forecast.warning) == ("prior", "prior", None)
    assert forecast.data_until == get_course_noon(27)
    assert len(inactive.inputs) == len(forecast.input_names)


def test_a_never_active_student_is_unknown_at_first_and_then_flagged():
    builder = RecordsBuilder().add_student("absent")
    assert index_by_learner(compute_forecast(builder, 2))["absent"].level == "unknown"
    absent = index_by_learner(compute_forecast(builder, 7))["absent"]
    assert absent.level in ("medium", "high")
    assert "Has never been active; 7 teaching days have passed" in format_reasons(absent)


def test_long_inactivity_raises_the_engagement_level_despite_high_scores():
    builder = RecordsBuilder().add_student("strong", range(-20, 26), [100, 100])
    assert index_by_learner(compute_forecast(builder, 36))["strong"].engagement_level in ("medium", "high")


def test_a_new_install_with_an_empty_roster_trains_nothing():
    rows = build_training_rows(RecordsBuilder(0).records, get_course_date(30))
    assert [train_model(risk, rows, PRIOR) for risk in RISKS] == [None, None]


def test_an_active_student_with_low_scores_has_only_performance_risk():
    student = index_by_learner(compute_forecast(RecordsBuilder().add_student("tries", EVERY_DAY, [30, 34, 35]), 42))[
        "tries"
    ]
    assert student.performance_level in ("medium", "high")
    assert student.engagement_level == "low"
    assert format_reasons(student) == ["Has earned 33% of the points so far; the pass mark is 40%"]


@pytest.mark.parametrize("day_index", [12, 25, 45, 80])
def test_no_student_is_flagged_in_a_passing_class(day_index):
    builder = RecordsBuilder().add_student("last", [d for d in EVERY_DAY if d % 7 in (0, 2, 4)], [68, 66, 70, 67, 69])
    forecast = compute_forecast(builder, day_index)
    assert not get_flagged_learners(forecast)
    assert max(forecast.predictions, key=lambda prediction: prediction.performance_risk).learner == "last"


def test_the_previous_forecast_smooths_levels_without_changing_risks():
    builder, changes, smoothed_changes = simulate_class(40), 0, 0
    previous_raw = previous_smoothed = compute_forecast(builder, 20)
    for day_index in range(21, 36):
        raw_forecast, smoothed_forecast = (
            compute_forecast(builder, day_index),
            compute_forecast(builder, day_index, previous_smoothed),
        )
        assert [p.need for p in raw_forecast.predictions] == [p.need for p in smoothed_forecast.predictions]
        assert all(
            p.reasons for p in smoothed_forecast.predictions if p.learner in get_flagged_learners(smoothed_forecast)
        )
        changes += len(get_flagged_learners(raw_forecast) ^ get_flagged_learners(previous_raw))
        smoothed_changes += len(get_flagged_learners(smoothed_forecast) ^ get_flagged_learners(previous_smoothed))
        previous_raw, previous_smoothed = raw_forecast, smoothed_forecast
    assert smoothed_changes < changes


def build_incomplete_class(dataset_name, **changes):
    builder = RecordsBuilder().add_student("gone", range(10))
    builder.parts[dataset_name] = [row | changes for row in builder.parts[dataset_name]] if changes else []
    return builder


@pytest.mark.parametrize("day_index", [-40, 0, 1, 30, COURSE_LENGTH_DAYS, 500])
@pytest.mark.parametrize(
    "builder",
    [
        RecordsBuilder(0),
        RecordsBuilder(1),
        RecordsBuilder(0).add_student("alone"),
        build_incomplete_class("events"),
        build_incomplete_class("scores"),
        build_incomplete_class("assessments"),
        build_incomplete_class("assessments", due=None),
        build_incomplete_class("assessments", weight=0, max=0),
        build_incomplete_class("assessments", optional=True),
        build_incomplete_class("scores", score=None),
        build_incomplete_class("scores", submitted=None),
        build_incomplete_class("scores", excused=True),
        build_incomplete_class("events", item=None),
        build_incomplete_class("events", time=datetime(1970, 1, 1, tzinfo=UTC)),
        RecordsBuilder(3, end=get_course_noon(0).date()),
        RecordsBuilder(3, breaks=((get_course_noon(-9).date(), get_course_noon(99).date()),)),
        RecordsBuilder(3, target=Target("no such quiz")),
    ],
)
def test_every_enrolled_student_gets_both_risks_despite_missing_data(builder, day_index):
    forecast = compute_forecast(builder, day_index)
    assert len(forecast.predictions) == len(builder.parts["roster"])
    for prediction in forecast.predictions:
        assert 0 < prediction.performance_risk < 1
        assert 0 < prediction.engagement_risk < 1
        assert all(format_reasons(prediction))
    assert msgspec.json.decode(msgspec.json.encode(forecast), type=Forecast) == forecast


def test_a_course_with_no_events_or_scores_has_a_warning_and_no_levels():
    builder = build_incomplete_class("events")
    builder.parts["scores"] = []
    forecast = compute_forecast(builder, 30)
    assert forecast.warning == Reason("no_data")
    assert {prediction.level for prediction in forecast.predictions} == {"unknown"}


@pytest.mark.parametrize("builder", [build_incomplete_class("scores"), build_incomplete_class("assessments", due=None)])
def test_an_inactive_student_is_flagged_without_scores_or_due_dates(builder):
    assert get_flagged_learners(compute_forecast(builder, 30)) == {"gone"}


def test_work_with_no_due_date_is_missed_a_few_days_after_most_of_the_class_did_it():
    builder = build_incomplete_class("assessments", due=None).add_student("slow", range(6))
    assert "missed_work" not in get_reason_codes(index_by_learner(compute_forecast(builder, 11))["slow"])
    assert "missed_work" in get_reason_codes(index_by_learner(compute_forecast(builder, 14))["slow"])


def test_performance_risk_uses_the_target_threshold_until_the_target_is_past():
    def compute_performance_risk(day_index, target):
        builder = RecordsBuilder(target=target).add_student("middling", EVERY_DAY, [65] * 5)
        return index_by_learner(compute_forecast(builder, day_index))["middling"].performance_risk

    assert compute_performance_risk(30, Target("q3", 40)) < 0.3 < 0.5 < compute_performance_risk(30, Target("q3", 80))
    assert compute_performance_risk(45, Target("q3", 80)) == compute_performance_risk(45, None)


def test_a_score_on_the_target_determines_performance_risk():
    builder = (
        RecordsBuilder(target=Target("q3", 60))
        .add_student("under", EVERY_DAY, [90, 90])
        .add_student("over", EVERY_DAY, [20, 20])
    )
    builder.add_score("under", "q3", submitted=get_course_noon(29), score=59).add_score(
        "over", "q3", submitted=get_course_noon(29), score=60
    )
    predictions = index_by_learner(compute_forecast(builder, 31))
    assert predictions["under"].performance_risk > 0.98
    assert (predictions["under"].level, get_reason_codes(predictions["under"])) == ("high", {"low_last_score"})
    assert predictions["over"].performance_risk < 0.02
