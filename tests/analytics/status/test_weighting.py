"""The LMS's weights and total apply only once every score that they derive from is known."""

import pytest

from forewarn.analytics.status.resolver import compute_roster_statuses
from forewarn.course import Adjustment
from tests.support.classes import RecordsBuilder, get_course_date
from tests.support.classes import get_course_noon as noon


def build_records(**settings):
    """The score of 40 is dropped on day 25, when the third score arrives."""
    builder = RecordsBuilder(**settings).add_student("case")
    for key, day_index, score, weight in (("q1", 9, 40, 0), ("q2", 12, 80, 50), ("q3", 25, 90, 50)):
        terms = {"is_assigned": True, "learner_weight": weight, "total_adjustment": 5}
        builder.add_score("case", key, submitted=noon(9), graded=noon(day_index), score=score, **terms)
    return builder.records


@pytest.mark.parametrize(("day_index", "mean", "average"), [(20, 60, 60), (25, 60, 60), (26, 85, 90)])
def test_a_replay_uses_the_class_weights(day_index, mean, average):
    records, day = build_records(), get_course_date(day_index)
    for known_records in (records, records.filter_as_of(day)):
        learners, statuses = compute_roster_statuses(known_records, day)
        row = learners.index("case")
        assert (statuses.compute_means()[row], statuses.compute_averages()[row]) == (mean, average)


def test_staffs_weights_replace_the_lms_total():
    records = build_records(adjustments=(Adjustment("q1", weight=2),))
    learners, statuses = compute_roster_statuses(records, get_course_date(30))
    assert statuses.compute_averages()[learners.index("case")] == 62.5
