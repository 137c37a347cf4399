"""A mass dropout resembles a gap at first, and is flagged once there is evidence against the gap."""

import pytest

from tests.support.classes import compute_forecast, get_course_date, get_course_noon, get_flagged_learners
from tests.support.gaps import DROPOUTS, list_students, remove_data, simulate_steady_class


@pytest.mark.parametrize("has_due_dates", [True, False])
@pytest.mark.parametrize("absent_tenths", [5, 7])
def test_a_group_that_stays_away_for_over_three_weeks_is_flagged(absent_tenths, has_due_dates):
    students = list_students(*range(absent_tenths), divisor=10)
    builder = remove_data(simulate_steady_class(), 30, learners=students)
    if not has_due_dates:
        builder.parts["assessments"], builder.parts["scores"] = [], []
    assert compute_forecast(builder, 48).warning.code == "class_away"
    for day_index in (54, 62, 75):
        forecast = compute_forecast(builder, day_index)
        flagged = get_flagged_learners(forecast)
        assert forecast.warning is None
        assert flagged >= students
        assert len(flagged - students - DROPOUTS) <= 2


def test_a_group_that_stays_away_after_the_last_due_date_is_not_flagged():
    students = list_students(*range(7), divisor=10)
    builder = remove_data(simulate_steady_class(), 39, learners=students)
    del builder.parts["assessments"][3:]
    builder.parts["scores"] = [row for row in builder.parts["scores"] if row["assessment"] <= "q3"]
    forecast = compute_forecast(builder, 75)
    assert forecast.warning.code == "class_away"
    assert len(get_flagged_learners(forecast) & students) <= 3


def test_a_stopped_section_is_flagged_when_the_lms_reports_its_work_as_missing():
    students = list_students(2)
    builder = remove_data(simulate_steady_class(), 30, learners=students)
    for learner in students:
        for assessment, day_index in (("q3", 40), ("q4", 54)):
            builder.add_score(learner, assessment, lms_status="missing", graded=get_course_noon(day_index))
    assert compute_forecast(builder, 40).warning.code == "section_stopped"
    assert get_flagged_learners(compute_forecast(builder, 42)) >= students


def test_a_stopped_section_stays_a_gap_when_few_of_its_students_miss_work():
    builder = remove_data(simulate_steady_class(), 30, learners=list_students(2))
    for learner in ("s02", "s05", "dropout2"):
        builder.add_score(learner, "q3", lms_status="missing", graded=get_course_noon(40))
    assert compute_forecast(builder, 45).warning.code == "section_stopped"


def test_dismissing_one_stopped_section_leaves_the_other():
    builder = simulate_steady_class(dismissed_gaps=(("section_stopped:B", get_course_date(33)),))
    forecast = compute_forecast(remove_data(builder, 33, learners=list_students(1, 2)), 50)
    assert forecast.warning.gap_key == "section_stopped:C"
    assert len(get_flagged_learners(forecast) & list_students(2)) <= 1
