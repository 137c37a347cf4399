"""Inactivity between the assignments of a deadline-driven class is not a gap, and an outage in such a class is."""

import pytest

from tests.support.classes import COURSE_LENGTH_DAYS, RecordsBuilder, compute_forecast, get_course_date
from tests.support.gaps import list_students, remove_data, rename_accounts, simulate_steady_class

DUE_DAYS = range(10, 67, 14)


def simulate_deadline_driven_class(**settings):
    """Students are active only in the four days up to each due date."""
    builder = RecordsBuilder(0, **settings)
    for index in range(30):
        days = [due - lead for due in DUE_DAYS for lead in range(4) if lead < 2 or index % 3 == 0]
        builder.add_student(f"s{index:02}", days, [75 + index % 11] * 5)
    return builder


def list_warning_codes(builder, day_index):
    warning = compute_forecast(builder, day_index).warning
    return [part.code for part in warning.flatten()] if warning else []


@pytest.mark.parametrize("day_index", [13, 21, 28, 35, 49, 63, 76])
def test_a_lull_has_no_warning(day_index):
    assert list_warning_codes(simulate_deadline_driven_class(), day_index) == []


def test_a_lull_that_includes_a_due_date_is_an_outage():
    builder = remove_data(simulate_deadline_driven_class(), 25)
    assert list_warning_codes(builder, 38) == []
    assert list_warning_codes(builder, 39) == ["feed_stopped"]


def test_an_outage_that_starts_before_a_due_date_is_reported_at_once():
    assert list_warning_codes(remove_data(simulate_deadline_driven_class(), 36), 38) == ["feed_stopped"]


def test_an_unusually_long_lull_after_the_last_due_date_may_be_the_end_of_teaching():
    warning = compute_forecast(simulate_deadline_driven_class(end=get_course_date(364)), 80).warning
    assert (warning.code, warning.values["may_have_ended"]) == ("feed_stopped", 1)


def test_recurring_lulls_have_no_warning_without_due_dates():
    builder = simulate_deadline_driven_class()
    builder.parts["assessments"], builder.parts["scores"] = [], []
    assert list_warning_codes(builder, 48) == []
    assert list_warning_codes(remove_data(builder, 39), 52) == ["feed_stopped"]


@pytest.mark.parametrize("first_day", [11, 25])
def test_an_outage_after_a_due_date_is_reported_in_a_steady_or_weekly_class(first_day):
    weekly = RecordsBuilder(0)
    for index in range(30):
        weekly.add_student(f"s{index:02}", range(3, COURSE_LENGTH_DAYS, 7), [80] * 5)
    for builder in (simulate_steady_class(), weekly):
        assert list_warning_codes(remove_data(builder, first_day), first_day + 9) == ["feed_stopped"]


def test_every_simultaneous_gap_has_a_warning():
    builder = remove_data(simulate_steady_class(), 33, learners=list_students(2))
    assert list_warning_codes(remove_data(builder, 42), 45) == ["section_stopped", "feed_stopped"]


def test_a_section_whose_accounts_are_unmatched_has_one_warning():
    assert list_warning_codes(rename_accounts(simulate_steady_class(), 30, list_students(2)), 45) == [
        "unmatched_accounts"
    ]
