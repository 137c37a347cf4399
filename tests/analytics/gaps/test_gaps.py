"""A gap in the data flags nobody, hides no dropout, and gives no training labels."""

from datetime import timedelta

import polars as pl
import pytest

from forewarn.analytics.risk.labels import build_training_rows
from tests.support.classes import (
    RecordsBuilder,
    compute_features_on,
    compute_forecast,
    get_course_date,
    get_course_noon,
    get_flagged_learners,
    get_reason_codes,
    index_by_learner,
)
from tests.support.gaps import (
    DROPOUTS,
    list_students,
    remove_data,
    rename_accounts,
    simulate_self_paced_class,
    simulate_steady_class,
)

MAX_FALSE_FLAGS = 4  # a tenth of the passing students


def iter_forecasts(builder, day_indices):
    forecast = None
    for day_index in day_indices:
        yield (forecast := compute_forecast(builder, day_index, forecast))


def assert_only_dropouts_flagged(forecast, code):
    flagged = get_flagged_learners(forecast)
    assert (forecast.warning and forecast.warning.code) == code
    assert flagged >= DROPOUTS
    assert len(flagged - DROPOUTS) <= MAX_FALSE_FLAGS


def assert_not_assessed(forecast, learners):
    predictions = [index_by_learner(forecast)[learner] for learner in learners]
    assert not any(row.level == "low" or "missed_work" in get_reason_codes(row) for row in predictions)


@pytest.mark.parametrize("seed", range(3))
def test_a_class_without_gaps_has_no_warning(seed):
    for forecast in iter_forecasts(simulate_steady_class(seed), range(30, 80, 7)):
        assert_only_dropouts_flagged(forecast, None)


@pytest.mark.parametrize("lag_days", [2, 4])
def test_a_late_feed_is_scored_up_to_its_last_complete_day(lag_days):
    forecast = None
    for day_index in range(30, 46, 3):
        forecast = compute_forecast(remove_data(simulate_steady_class(), day_index - lag_days), day_index, forecast)
        assert_only_dropouts_flagged(forecast, "feed_stopped")
        assert forecast.warning.values["days"] == lag_days
    assert index_by_learner(forecast)["s01"].level == "low"


def test_work_due_on_a_day_that_arrived_in_part_is_not_missing():
    builder = simulate_steady_class()
    evening_students = list_students(0)
    for row in builder.parts["events"]:
        row["time"] += timedelta(hours=8 * (row["learner"] in evening_students))
    for row in builder.parts["scores"]:
        row["submitted"] += timedelta(hours=32 * (row["learner"] in evening_students))
    for row in builder.parts["assessments"]:
        row["due"] += timedelta(hours=11)
    cutoff = get_course_noon(38) + timedelta(hours=1)
    for dataset, column in (("events", "time"), ("scores", "submitted")):
        builder.parts[dataset] = [row for row in builder.parts[dataset] if row[column] < cutoff]
    predictions = index_by_learner(compute_forecast(builder, 39))
    assert not any("missed_work" in get_reason_codes(predictions[learner]) for learner in evening_students)


@pytest.mark.parametrize("remainders", [(2,), (1, 2)], ids=["one section", "most of the class"])
def test_a_section_that_stops_is_not_flagged_and_its_dropout_is(remainders):
    students = list_students(*remainders)
    for forecast in iter_forecasts(remove_data(simulate_steady_class(), 33, learners=students), range(36, 70, 6)):
        assert_only_dropouts_flagged(forecast, "section_stopped")
        assert_not_assessed(forecast, students)


def test_a_section_that_never_arrives_is_not_flagged():
    forecast = compute_forecast(remove_data(simulate_steady_class(), 0, learners={*list_students(2), "dropout2"}), 30)
    assert (forecast.warning.code, forecast.warning.values["section"]) == ("section_stopped", "C")
    assert not get_flagged_learners(forecast) & list_students(2)


def test_a_past_gap_does_not_count_against_a_section():
    builder = remove_data(simulate_steady_class(), 28, 48, list_students(2))
    for forecast in iter_forecasts(builder, (50, 53, 60)):
        assert_only_dropouts_flagged(forecast, None)


@pytest.mark.parametrize("first_day", [0, 30])
def test_students_who_act_under_unmatched_accounts_are_not_flagged(first_day):
    students = list_students(0, 1, 2, divisor=10)
    for forecast in iter_forecasts(rename_accounts(simulate_steady_class(), first_day, students), range(36, 70, 8)):
        assert_only_dropouts_flagged(forecast, "unmatched_accounts")
        assert_not_assessed(forecast, students)


def test_a_few_visitors_do_not_excuse_students_who_never_came():
    builder = rename_accounts(simulate_steady_class(), 0, {"s00", "s01"})
    no_shows = {f"absent{index}" for index in range(6)}
    for learner in no_shows:
        builder.add_student(learner)
    forecast = compute_forecast(builder, 30)
    assert forecast.warning is None
    assert get_flagged_learners(forecast) >= no_shows


def test_a_wave_of_real_dropouts_is_flagged():
    students = list_students(0, divisor=5)
    forecast = compute_forecast(remove_data(simulate_steady_class(), 30, learners=students), 45)
    assert forecast.warning is None
    assert get_flagged_learners(forecast) >= students


def test_students_who_depend_on_a_stopped_site_are_not_flagged():
    builder, students = simulate_steady_class(), list_students(0, divisor=4)
    for row in builder.parts["events"]:
        row["item"] = f"https://{'reader' if row['learner'] in students else 'lms'}.example/{row['item']}"
    forecast = compute_forecast(remove_data(builder, 33, learners=students), 50)
    assert_only_dropouts_flagged(forecast, "source_stopped")
    assert forecast.warning.values["source"] == "reader.example"
    assert_not_assessed(forecast, students)


@pytest.mark.parametrize("absent_tenths", [5, 7])
def test_an_undeclared_holiday_flags_nobody_during_or_after_it(absent_tenths):
    builder = remove_data(simulate_steady_class(), 39, 50, list_students(*range(absent_tenths), divisor=10))
    *during, after = iter_forecasts(builder, (45, 48, 51, 56))
    for forecast in during:
        assert_only_dropouts_flagged(forecast, "class_away")
        assert not forecast.warning.values["may_have_ended"]
    assert_only_dropouts_flagged(after, None)


def test_a_dismissed_absence_counts():
    students = list_students(*range(7), divisor=10)
    builder = simulate_steady_class(dismissed_gaps=(("class_away", get_course_date(40)),))
    forecast = compute_forecast(remove_data(builder, 39, learners=students), 58)
    assert forecast.warning is None
    assert get_flagged_learners(forecast) >= students


def test_low_activity_after_the_last_due_date_flags_nobody():
    builder = simulate_steady_class(end=get_course_date(364))
    builder.parts["events"] = [
        row for index, row in enumerate(builder.parts["events"]) if row["time"] < get_course_noon(67) or index % 19 == 0
    ]
    for forecast in iter_forecasts(builder, (73, 78, 84)):
        assert_only_dropouts_flagged(forecast, "class_away")
        assert forecast.warning.values["may_have_ended"]


def test_an_inactive_week_is_no_evidence_in_a_class_that_visits_once_a_week():
    for forecast in iter_forecasts(simulate_steady_class(rates=(0.05, 0.15)), range(7, 60, 6)):
        assert len(get_flagged_learners(forecast) - DROPOUTS) <= 6
    assert get_flagged_learners(forecast) >= DROPOUTS


def test_scores_without_events_give_performance_levels():
    builder = simulate_steady_class().add_student("failing", scores=[25] * 5)
    builder.parts["events"] = []
    forecast = compute_forecast(builder, 50)
    predictions = index_by_learner(forecast)
    assert get_flagged_learners(forecast) == {"failing", *DROPOUTS}
    assert (predictions["s01"].level, predictions["s01"].engagement_level) == ("low", "unknown")
    assert get_reason_codes(predictions["dropout0"]) == {"missed_work"}


def test_self_paced_students_are_judged_from_their_own_start():
    for forecast in iter_forecasts(simulate_self_paced_class(), range(24, 61, 6)):
        assert forecast.warning is None
        assert all(learner.startswith("dropout") for learner in get_flagged_learners(forecast))
    assert get_flagged_learners(forecast) >= {f"dropout{index}" for index in range(5, 46, 10)}


def test_a_team_submission_is_not_the_activity_of_a_member():
    builder = RecordsBuilder().add_student("member", range(5))
    builder.add_score("member", "q2", submitted=get_course_noon(23), score=80, by_team=True)
    features = compute_features_on(builder.records, get_course_date(25))
    assert features.filter(learner="member")["silent_days"].item() == 20


@pytest.mark.parametrize(
    "apply_gap",
    [
        lambda builder: remove_data(builder, 33, learners=list_students(2)),
        lambda builder: rename_accounts(builder, 30, list_students(0, divisor=4)),
        lambda builder: remove_data(builder, 33, 52, list_students(*range(7), divisor=10)),
    ],
    ids=["section", "unmatched accounts", "holiday"],
)
def test_a_gap_gives_no_inactivity_labels(apply_gap):
    rows = build_training_rows(apply_gap(simulate_steady_class()).records, get_course_date(80))
    assert set(rows.filter(pl.col("engagement"))["learner"]) <= DROPOUTS
    assert rows["engagement"].count() > 100
