from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from forewarn.analytics.reporting.comparison import compare_contact_outcomes
from forewarn.analytics.reporting.history import ActivityHistory, CourseHistory
from forewarn.analytics.reporting.matching import match_contacts
from tests.support.contact_simulation import (
    POLICIES,
    compare_histories,
    compute_naive_change,
    has_finding,
    simulate_site,
)


@pytest.mark.parametrize("policy", POLICIES)
def test_contact_without_effect_is_not_a_finding_although_before_and_after_differ(policy):
    histories = simulate_site(0, policy, course_count=40)
    change, margin = compute_naive_change(histories)
    assert change > 2 * margin
    outcomes = compare_histories(histories)
    for comparison in (outcomes.activity, outcomes.passing):
        assert comparison.contacted_count > 500
        assert comparison.difference.low < 0 < comparison.difference.high


@pytest.mark.parametrize("policy", POLICIES)
def test_planted_effect_is_found(policy):
    outcomes = compare_histories(simulate_site(0, policy, effect=2, course_count=20))
    assert outcomes.activity.difference.low > 0.1
    if policy == "random":  # under the other policies most controls are contacted later, which dilutes this outcome
        assert outcomes.passing.difference.low > 0


def test_the_same_students_in_five_courses_do_not_narrow_the_interval():
    matches = [match_contacts(history) for history in simulate_site(1, "random")]
    once, repeated = (compare_contact_outcomes(matches * count).activity for count in (1, 5))
    assert repeated.contacted_count == 5 * once.contacted_count
    assert repeated.difference.high == pytest.approx(once.difference.high, abs=0.003)


def test_too_few_contacts_give_no_comparison():
    history = simulate_site(0, "random", course_count=1)[0]
    few = replace(history, contact_times=np.where(history.contact_times < 35, history.contact_times, np.inf))
    outcomes = compare_histories([few])
    assert 0 < outcomes.matched_count < 20
    assert (outcomes.activity, outcomes.passing) == (None, None)
    assert not has_finding(compare_histories([]).activity)


@pytest.fixture
def history():
    """Student 0 is contacted at noon on day 10. Students 1 to 3 are identical to them, and not contacted."""
    activity = ActivityHistory(
        first_action_times=np.full((4, 30), np.inf), is_observed=np.ones((4, 30), bool), teaching_mask=np.ones(30, bool)
    )
    return CourseHistory(
        person_ids=np.arange(4),
        contact_times=np.array([10.5, np.inf, np.inf, np.inf]),
        leave_times=np.full(4, np.inf),
        passed=np.zeros(4),
        run_days=np.array([8]),
        levels=np.full((4, 1), 2),
        risks=np.full((4, 1, 2), 0.7),
        activity=activity,
    )


def list_controls(history):
    return match_contacts(history).filter(pl.col("match") == 0, is_contacted=0)["person_id"].to_list()


@pytest.mark.parametrize(("action_time", "is_control"), [(9.2, False), (10.4, False), (10.6, True), (12, True)])
def test_only_activity_before_the_contact_affects_matching(history, action_time, is_control):
    history.activity.first_action_times[1, int(action_time)] = action_time
    assert (1 in list_controls(history)) == is_control


def test_a_control_may_be_contacted_or_leave_later_but_not_earlier(history):
    history.contact_times[1:3] = 12.5, 9.5
    history.leave_times[3] = 11
    assert list_controls(history) == [1, 3]
    history.leave_times[3] = 10
    assert list_controls(history) == [1]


def test_a_control_needs_the_same_level_and_similar_risks_in_a_recent_run(history):
    history.levels[1], history.risks[2] = 1, 0.4
    assert list_controls(history) == [3]
    history.run_days[0] = 3
    assert list_controls(history) == []


def test_the_window_skips_breaks_and_is_unknown_in_a_gap_or_when_incomplete(history):
    history.activity.teaching_mask[12:19] = False
    history.activity.first_action_times[(0, 1), (24, 25)] = 24.5, 25.5
    history.activity.is_observed[2, 20] = False
    assert match_contacts(history)["active"].to_list() == [1, 0, None, 0]
    history.activity.teaching_mask[24:] = False
    assert match_contacts(history)["active"].to_list() == [None] * 4
