"""A simulated class is observed only by polls of its last access times, or by polls and another source."""

from collections import defaultdict
from dataclasses import replace
from datetime import timedelta

import msgspec
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from forewarn.analytics.features.calendar import START_INDEX
from forewarn.analytics.features.table import CourseFeatures
from forewarn.analytics.risk.labels import build_training_rows
from forewarn.analytics.summaries import build_summaries
from forewarn.analytics.summaries.types import ClassSummary, LearnerSummary
from forewarn.pulled_events import ACTIVE_DAY_ACTION, PAGE_VIEWS_ACTION, POST_ACTION
from forewarn.records import conform_to_schema
from forewarn.services.sync.activity_log import ActivityLog
from tests.support.classes import RecordsBuilder, compute_forecast, get_course_date, get_course_noon, index_by_learner
from tests.support.gaps import DROPOUTS, simulate_steady_class

MINUTE = timedelta(minutes=1)


def get_midnight(day_index):
    return get_course_noon(day_index) - timedelta(hours=12)


def list_nightly_polls(day_indices):
    """The times of the two polls around the start of each day."""
    return [get_midnight(day) + offset for day in day_indices for offset in (-45 * MINUTE, MINUTE)]


def poll_class(builder, poll_times, detailed_days=()):
    """Replaces the events with the rows that the polls store, except on `detailed_days`."""
    events, times = builder.parts["events"], defaultdict(set)
    for event in events:
        times[event["learner"]].add(event["time"])
    log = ActivityLog(conform_to_schema("events"), builder.settings.get("timezone", "UTC"))
    for now in poll_times:
        learners = [row["learner"] for row in builder.parts["roster"]]
        log.add_poll({key: max((time for time in times[key] if time <= now), default=None) for key in learners}, now)
    kept = [event for event in events if (event["time"] - get_midnight(0)).days in detailed_days]
    builder.parts["events"] = kept + log.build_rows().to_dicts()
    return builder


def list_activity_reasons(forecast):
    """Maps each flagged learner to their reason about activity or materials, if they have one."""
    other_codes = ("missed_work", "low_scores", "low_last_score", "below_pass_mark")
    flagged = [row for row in forecast.predictions if row.level in ("high", "medium")]
    return {row.learner: reason for row in flagged for reason in row.reasons if reason.code not in other_codes}


def decode_summaries(builder, day_index):
    class_body, bodies = build_summaries(builder.records, get_course_date(day_index))
    learners = {key: msgspec.msgpack.decode(body, type=LearnerSummary) for key, body in bodies.items()}
    return msgspec.msgpack.decode(class_body, type=ClassSummary), learners


@pytest.mark.parametrize("day", [46, 47, 49, 53, 60])
def test_polling_that_begins_mid_term_finds_dropouts_from_first_night_and_nobody_else(day):
    builder = simulate_steady_class(rates=(0.5, 0.8)).add_student("absent")
    forecast = compute_forecast(poll_class(builder, list_nightly_polls(range(46, day + 1))), day)
    reasons = list_activity_reasons(forecast)
    assert forecast.warning is None
    assert {key for key, reason in reasons.items() if reason.code in ("silent", "never_active")} == {
        *DROPOUTS,
        "absent",
    }
    assert len(reasons) <= 6
    assert (reasons["dropout0"].code, reasons["dropout0"].values["days"]) == ("silent", day - 16)
    assert (reasons["absent"].code, reasons["absent"].values["days"]) == ("never_active", day)


def test_student_whose_only_known_access_is_today_is_not_called_inactive():
    builder = poll_class(RecordsBuilder(), [get_course_noon(30) + MINUTE])
    forecast = compute_forecast(builder, 30)
    assert not list_activity_reasons(forecast)
    assert index_by_learner(forecast)["s00"].level == "unknown"
    assert decode_summaries(builder, 30)[1]["s00"].unknown_days == tuple(range(30))


def test_replay_before_first_poll_does_not_use_what_that_poll_established():
    builder = poll_class(simulate_steady_class().add_student("absent"), list_nightly_polls([46]))
    assert not list_activity_reasons(compute_forecast(builder, 40))


def test_first_poll_after_undeclared_break_lists_nobody_for_it():
    builder = RecordsBuilder().remove_events(28, 60, exempt_learners=["s00"])
    forecast = compute_forecast(poll_class(builder, list_nightly_polls([46])), 46)
    assert not list_activity_reasons(forecast)
    assert (forecast.warning.code, forecast.warning.values["days"]) == ("class_away", 18)


def test_stopped_polling_warns_and_counts_against_nobody():
    forecast = compute_forecast(poll_class(RecordsBuilder(), list_nightly_polls(range(31))), 45)
    assert (forecast.warning.code, forecast.warning.values) == ("polling_stopped", {"days": 15})
    assert {row.level for row in forecast.predictions} == {"unknown"}


def test_poll_after_lapse_accounts_for_the_days_of_those_who_stayed_away():
    builder = RecordsBuilder().add_student("gone", range(33), [80, 80])
    builder = poll_class(builder, list_nightly_polls([*range(31), 45]))
    forecast = compute_forecast(builder, 45)
    assert forecast.warning is None
    assert {key: reason.values["days"] for key, reason in list_activity_reasons(forecast).items()} == {"gone": 12}
    assert decode_summaries(builder, 45)[0].unobserved_days == tuple(range(30, 44))


def test_student_whom_polls_no_longer_list_has_no_level():
    builder = poll_class(RecordsBuilder(), list_nightly_polls(range(31))).add_student("unlisted", scores=[80] * 5)
    prediction = index_by_learner(compute_forecast(builder, 30))["unlisted"]
    assert (prediction.level, prediction.reasons) == ("unknown", ())


def test_unobserved_days_give_no_training_rows():
    builder = poll_class(simulate_steady_class().add_student("absent"), list_nightly_polls(range(30, 71)))
    rows = build_training_rows(builder.records, get_course_date(70))
    assert rows["day"].min() >= get_course_date(30)
    assert set(rows.filter("engagement")["learner"]) == {*DROPOUTS, "absent"}
    assert rows["learner"].n_unique() == 49


@pytest.mark.parametrize("detailed_days", [range(20), range(20, 45)], ids=["source stops", "source begins"])
def test_source_that_covers_part_of_term_leaves_no_gap_and_no_claim_about_items(detailed_days):
    builder = poll_class(simulate_steady_class(rates=(0.5, 0.8)), list_nightly_polls(range(46)), detailed_days)
    forecast, (class_summary, summaries) = compute_forecast(builder, 45), decode_summaries(builder, 45)
    assert forecast.warning is None
    assert {reason.code for reason in list_activity_reasons(forecast).values()} <= {"silent", "low_activity"}
    assert (class_summary.activity_detail, class_summary.unobserved_days) == ("active_days", ())
    assert summaries["dropout0"].daily == tuple(int(day in range(1, 16, 2)) for day in range(45))
    assert not summaries["dropout0"].unopened
    assert "events" not in class_summary.part_medians


def test_polls_change_nothing_where_statements_cover_the_term():
    expected = compute_forecast(simulate_steady_class(), 45)
    builder = poll_class(simulate_steady_class(), list_nightly_polls([30, 31, 40]), range(84))
    assert compute_forecast(builder, 45) == expected
    assert decode_summaries(builder, 45) == decode_summaries(simulate_steady_class(), 45)


def test_student_with_few_active_days_has_a_reason_in_days():
    builder = RecordsBuilder().add_student("rare", [2, 9, 23, 28, 32, 37, 39], [55] * 5)
    forecast = compute_forecast(poll_class(builder, list_nightly_polls(range(41))), 40)
    reason = list_activity_reasons(forecast)["rare"]
    assert (reason.code, reason.values) == ("few_active_days", {"days": 7, "total": 40, "class_days": 29})


def test_pulled_rows_count_only_what_no_other_row_records():
    builder, noon, hour = RecordsBuilder(0).add_student("a"), get_course_noon(0), timedelta(hours=1)
    rows = [
        (noon, PAGE_VIEWS_ACTION, "navigation", 5),
        (noon, PAGE_VIEWS_ACTION, "navigation", 4),  # an older copy, from a course folder
        (noon + MINUTE, "VIEW", "reading", 2),
        (noon + hour, PAGE_VIEWS_ACTION, "navigation", 1),
        (noon + hour + MINUTE, "POST", "forum", 1),
        (noon + hour + MINUTE, POST_ACTION, "forum", 1),
        (noon + 2 * hour, ACTIVE_DAY_ACTION, "navigation", 1),
        (noon + 24 * hour, ACTIVE_DAY_ACTION, "navigation", 1),
        (noon + 25 * hour, ACTIVE_DAY_ACTION, "navigation", 1),
    ]
    builder.parts["events"] = [
        dict(zip(("time", "action", "kind", "count"), row, strict=True), learner="a") for row in rows
    ]
    expected = [(PAGE_VIEWS_ACTION, 3), ("VIEW", 2), ("POST", 1), (ACTIVE_DAY_ACTION, 1)]
    assert builder.records.events.select("action", "count").rows() == expected


def test_page_views_take_the_time_of_the_last_access_in_their_hour():
    builder, noon = RecordsBuilder(0).add_student("a"), get_course_noon(0)
    builder.parts["events"] = [
        {"learner": "a", "time": noon, "action": PAGE_VIEWS_ACTION, "count": 4},
        {"learner": "a", "time": noon + 45 * MINUTE, "action": ACTIVE_DAY_ACTION},
    ]
    assert builder.records.events.select("time", "count").rows() == [(noon + 45 * MINUTE, 4)]


# Offsets in minutes, concentrated around the midnights of UTC+9.
_TIMES = st.builds(
    lambda day, minutes: get_midnight(day) + (minutes - 9 * 60) * MINUTE,
    st.integers(0, 9),
    st.sampled_from([-50, -45, -10, 0, 1, 5, 600]),
)


@given(accesses=st.sets(_TIMES, max_size=8), polls=st.sets(_TIMES, min_size=1, max_size=10))
def test_day_is_never_called_inactive_or_active_wrongly(accesses, polls):
    builder = RecordsBuilder(0, timezone="Asia/Tokyo").add_student("a")
    builder.parts["events"] = [{"learner": "a", "time": time, "action": "VIEW"} for time in accesses]
    records = poll_class(builder, sorted(polls)).records
    features = CourseFeatures(replace(records, events=records.events.filter(pl.col("action") == ACTIVE_DAY_ACTION)))
    unknown = features.build_cohort_and_gaps(get_course_date(12))[1].coverage.unknown_cells[0]
    recorded = features.activity.has_events[0]
    active_days = {records.course.to_local_date(time) for time in accesses}
    last_poll_day = records.course.to_local_date(max(polls))
    last_access_day = max((records.course.to_local_date(time) for time in accesses if time <= max(polls)), default=None)
    for index in range(START_INDEX - 1, START_INDEX + 12):
        day = features.calendar.get_date(index)
        assert unknown[index] or recorded[index] == (day in active_days)
        if day < last_poll_day and (not last_access_day or day >= last_access_day):
            assert not unknown[index]
