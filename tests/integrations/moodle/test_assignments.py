"""Submissions and due dates of assignments."""

import pytest

from forewarn.demo.lms.coursework import Override
from tests.support.lms_api import DAY, DUE, NOW

SUBMISSIONS_FUNCTION = "mod_assign_get_submissions"


def test_submitted_late_and_draft_work(lms):
    assessment = lms.add_assessment()
    lms.submit(assessment, 1)
    lms.submit(assessment, 2, submitted_at=DUE + DAY)
    lms.submit(assessment, 3)
    lms.patch_response(SUBMISSIONS_FUNCTION, {"userid": 3}, status="draft")
    assert lms.fetch_column(assessment, "lms_status") == ["pending", "pending", "missing"]
    assessment.submissions["1"].score, assessment.submissions["2"].score = 80, 0
    assert lms.fetch_column(assessment, "lms_status", "score") == [("on_time", 80), ("late", 0), ("missing", None)]


def test_a_grade_above_zero_or_a_reopened_attempt_is_not_missing(lms):
    assessment = lms.add_assessment()
    lms.save_grade(assessment, 1, 0)
    lms.save_grade(assessment, 2, 65)
    lms.submit(assessment, 3)
    lms.patch_response(SUBMISSIONS_FUNCTION, {"userid": 3}, status="reopened", attemptnumber=1)
    assert lms.fetch_column(assessment, "lms_status") == ["missing", None, "unverified"]


@pytest.mark.parametrize("version", [(5, 1), (5, 3)])
def test_overrides_and_extensions(lms, version):
    lms.lms.moodle_version = version
    overrides = [Override(DUE + DAY, "1"), Override(DUE - DAY, "2"), Override(None, "3")]
    assessment = lms.add_assessment(extensions={"1": NOW + DAY}, overrides=overrides)
    expected = [(NOW + DAY, None), (DUE - DAY, "missing"), (None, "undated")]
    assert lms.fetch_column(assessment, "due", "lms_status") == expected
    assert lms.fetch_gradebook().warnings == []


def test_overrides_from_moodle_5_3_need_no_call_per_student(lms):
    lms.add_group(10, 1, 2)
    lms.add_group(20, 1, 2)
    overrides = [
        {"groupid": 10, "sortorder": 2, "duedate": NOW + DAY},
        {"groupid": 20, "sortorder": 1, "duedate": DUE + DAY},
        {"userid": 2, "duedate": NOW + 2 * DAY},
    ]
    lms.responses["mod_assign_get_overrides"] = {"overrides": overrides}
    assessment = lms.add_assessment()
    assert lms.fetch_column(assessment, "due") == [DUE + DAY, NOW + 2 * DAY, None]
    overrides[2]["duedate"] = None  # an override of another setting still replaces the group's
    assert lms.fetch_column(assessment, "due") == [DUE + DAY, None, None]
    assert lms.calls["mod_assign_get_participant"] == 0


def test_a_teams_submission_is_each_members_work(lms):
    assessment = lms.add_assessment(teams=[lms.add_group(10, 1, 2), lms.add_group(20, 3)])
    lms.submit(assessment, 1)
    expected = [(DUE - DAY, True, "pending"), (DUE - DAY, True, "pending"), (None, None, "missing")]
    assert lms.fetch_column(assessment, "submitted", "by_team", "lms_status") == expected


def test_a_student_who_cannot_submit_without_a_team_is_not_missing(lms):
    assessment = lms.add_assessment(teams=[lms.add_group(10, 1)])
    lms.patch_response("mod_assign_get_assignments", {"cmid": assessment.id}, preventsubmissionnotingroup=1)
    assert lms.fetch_column(assessment, "lms_status") == ["missing", "unverified", "unverified"]


def test_an_offline_assignment_is_never_missing(lms):
    assessment = lms.add_assessment("offline")
    lms.save_grade(assessment, 1, 90)
    lms.save_grade(assessment, 2, 0)
    assert lms.fetch_column(assessment, "score") == [90, 0, None]
    assert set(lms.fetch_column(assessment, "lms_status")) == {"unverified"}


def test_hidden_and_unreleased_grades_are_pending(lms):
    assessment = lms.add_assessment()
    flags = [{"userid": 2, "workflowstate": "readyforrelease"}]
    lms.responses["mod_assign_get_user_flags"] = {"assignments": [{"userflags": flags}]}
    lms.save_grade(assessment, 1, 20, is_released=False)
    expected = [(None, None, "pending"), (None, None, "pending"), (None, None, "missing")]
    assert lms.fetch_column(assessment, "score", "learner_weight", "lms_status") == expected


def test_an_excluded_grade_is_excused(lms):
    assessment = lms.add_assessment()
    lms.save_grade(assessment, 1, 0, is_excused=True)
    lms.patch_grade(assessment, 2, status="excluded")  # for a token that may not see hidden grades
    assert lms.fetch_column(assessment, "excused") == [True, True, False]


def test_an_empty_excluded_grade_is_excused_where_empty_grades_count_as_zero(lms):
    lms.course.counts_empty_as_zero, assessment = True, lms.add_assessment()
    lms.save_grade(assessment, 1, None, is_excused=True)
    assert lms.fetch_column(assessment, "excused") == [True, False, False]


def test_an_empty_grade_that_staff_overrode_is_not_missing(lms):
    assessment = lms.add_assessment()
    lms.patch_grade(assessment, 1, gradeisoverridden=True)
    assert lms.fetch_column(assessment, "lms_status") == ["unverified", "missing", "missing"]


def test_extra_credit_is_never_missing(lms):
    assessment = lms.add_assessment(is_extra_credit=True)
    lms.save_grade(assessment, 1, 50)
    assert "missing" not in lms.fetch_column(assessment, "lms_status")
