"""Breaks, late enrolment, excused work and feed outages must not flag students."""

import pytest

from forewarn.analytics.types import Reason
from tests.support.classes import (
    COURSE_LENGTH_DAYS,
    RecordsBuilder,
    compute_forecast,
    get_course_date,
    get_course_noon,
    get_flagged_learners,
    get_reason_codes,
    index_by_learner,
)

USUAL_DAYS = [d for d in range(COURSE_LENGTH_DAYS) if d % 7 < 5]
BREAK = ((get_course_date(28), get_course_date(41)),)


def get_risks(forecast, learner):
    prediction = index_by_learner(forecast)[learner]
    return prediction.performance_risk, prediction.engagement_risk


def get_levels(forecast):
    return {p.learner: (p.performance_level, p.engagement_level) for p in forecast.predictions}


def build_class_with_break():
    """Build a class in which half of the students stay active during `BREAK`."""
    builder = RecordsBuilder(breaks=BREAK).remove_events(28, 41, exempt_learners=[f"s{n:02}" for n in range(10, 20)])
    builder.parts["assessments"].pop(2)
    builder.parts["scores"] = [score for score in builder.parts["scores"] if score["assessment"] != "q3"]
    return builder


def test_inactivity_during_a_break_raises_no_risk():
    builder = build_class_with_break()
    first = compute_forecast(builder, 28)
    for day_index in (35, 42):
        forecast = compute_forecast(builder, day_index)
        assert (forecast.warning, get_flagged_learners(forecast)) == (None, set())
        assert get_risks(forecast, "s03") == pytest.approx(get_risks(first, "s03"), abs=0.005)
    assert not get_flagged_learners(compute_forecast(builder, 44))


def test_inactivity_is_counted_in_teaching_days():
    inactive = index_by_learner(
        compute_forecast(build_class_with_break().add_student("gone", range(24), [80, 80]), 47)
    )["gone"]
    assert Reason("silent", {"days": 9, "class_active": 1, "teaching_days": 1}) in inactive.reasons


@pytest.mark.parametrize("day_index", [27, 30, 35, 45])
def test_a_late_joiner_is_evaluated_from_their_join_date(day_index):
    days = [d for d in USUAL_DAYS if d >= 28]
    forecast = compute_forecast(
        RecordsBuilder().add_student("late", days, [None, None, 80], joined=get_course_noon(26)), day_index
    )
    class_risks = [get_risks(forecast, f"s{n:02}") for n in range(20)]
    assert not get_flagged_learners(forecast)
    assert "missed_work" not in get_reason_codes(index_by_learner(forecast)["late"])
    assert get_risks(forecast, "late")[0] <= max(performance for performance, _ in class_risks)
    assert get_risks(forecast, "late")[1] < 0.1


def test_a_never_active_late_joiner_is_flagged():
    late = index_by_learner(compute_forecast(RecordsBuilder().add_student("late", joined=get_course_noon(20)), 34))[
        "late"
    ]
    assert late.level in ("medium", "high")
    assert Reason("never_active", {"days": 14}) in late.reasons


@pytest.mark.parametrize(
    "second_quiz",
    [
        {"excused": True},
        {"excused": True, "score": 0, "graded": get_course_noon(25)},
        {"due": get_course_noon(35)},
        {"due": get_course_noon(28), "submitted": get_course_noon(28), "score": 80},
        {"submitted": get_course_noon(23)},
        {"submitted": get_course_noon(23), "score": 5, "graded": get_course_noon(33)},
    ],
    ids=["excused", "excused zero", "extension", "within extension", "ungraded", "graded later"],
)
def test_excused_extended_and_ungraded_work_raises_no_risk(second_quiz):
    builder = (
        RecordsBuilder()
        .add_student("case", USUAL_DAYS, [80])
        .add_student("did", USUAL_DAYS, [80, 80])
        .add_student("missed", USUAL_DAYS, [80])
    )
    forecast = compute_forecast(builder.add_score("case", "q2", **second_quiz), 30)
    assert not index_by_learner(forecast)["case"].reasons
    assert get_risks(forecast, "case") == pytest.approx(get_risks(forecast, "did"), abs=0.03)
    assert get_risks(forecast, "missed")[0] > get_risks(forecast, "case")[0] + 0.2


def test_skipping_or_failing_optional_work_raises_no_risk():
    builder = (
        RecordsBuilder()
        .add_student("skips", USUAL_DAYS, [80])
        .add_student("fails", USUAL_DAYS, [80, 0])
        .add_student("aces", USUAL_DAYS, [80, 99])
    )
    builder.parts["assessments"][1]["optional"] = True
    forecast = compute_forecast(builder, 30)
    assert get_risks(forecast, "skips") == get_risks(forecast, "fails") == get_risks(forecast, "aces")


def test_an_assessment_without_any_scores_does_not_count_as_missed():
    builder = RecordsBuilder()
    builder.parts["scores"] = [score for score in builder.parts["scores"] if score["assessment"] == "q1"]
    assert not get_flagged_learners(compute_forecast(builder, 45))


@pytest.mark.parametrize(("exempt_learners", "code"), [((), "feed_stopped"), (("keen",), "class_silent")])
def test_an_inactive_class_gets_one_warning_and_keeps_its_levels_for_a_week(exempt_learners, code):
    builder = (
        RecordsBuilder()
        .add_student("gone", range(12), [60])
        .add_student("keen", range(COURSE_LENGTH_DAYS), [90] * 5)
        .remove_events(28, 83, exempt_learners)
    )
    forecast = before = compute_forecast(builder, 28)
    for day_index in range(29, 45):
        forecast = compute_forecast(builder, day_index, forecast)
        assert get_levels(forecast)["gone"] == get_levels(before)["gone"]
        if day_index <= 35:
            assert get_levels(forecast) == get_levels(before)
        else:
            assert get_levels(forecast)["s03"] == ("unknown", "unknown")
        values = {"days": day_index - 28, "since": str(get_course_date(28)), "may_have_ended": 0}
        assert forecast.warning == (Reason(code, values) if day_index > 29 else None)
    assert get_flagged_learners(forecast) == {"gone"}
    assert get_risks(forecast, "s03")[1] < 0.1


def test_an_outage_without_a_previous_forecast_gives_unknown_levels():
    forecast = compute_forecast(RecordsBuilder().remove_events(20, 83), 30)
    assert {prediction.level for prediction in forecast.predictions} == {"unknown"}


def test_past_outage_days_do_not_count_as_inactivity():
    forecast = compute_forecast(RecordsBuilder().remove_events(15, 29), 31)
    assert (forecast.warning, get_flagged_learners(forecast)) == (None, set())


def test_a_feed_that_starts_mid_term_flags_no_student():
    forecast = compute_forecast(RecordsBuilder().remove_events(0, 29), 32)
    assert (forecast.warning, get_flagged_learners(forecast)) == (None, set())


@pytest.mark.parametrize("weekdays", [{0, 1, 2, 3, 4}, {1}])
def test_weekly_inactive_days_are_not_an_outage(weekdays):
    builder = RecordsBuilder(0)
    for index in range(20):
        builder.add_student(f"s{index}", [d for d in range(COURSE_LENGTH_DAYS) if d % 7 in weekdays], [80] * 5)
    for index in [*range(2, 10), *range(28, 35)]:
        forecast = compute_forecast(builder, index)
        assert (forecast.warning, get_flagged_learners(forecast)) == (None, set())
