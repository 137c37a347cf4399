"""Attempts and due dates of quizzes."""

from datetime import timedelta

import pytest

from tests.support.lms_api import DAY, DUE, NOW


def test_a_users_override_outranks_the_most_lenient_group_override(lms):
    lms.add_group(10, 1, 2, 3)
    lms.add_group(20, 1, 2)
    lms.add_group(30, 3)
    overrides = [
        {"groupid": 10, "timeclose": DUE + DAY},
        {"groupid": 20, "timeclose": NOW + DAY},
        {"groupid": 30, "timeclose": 0},
        {"userid": 1, "timeclose": None},
        {"userid": 2, "timeclose": DUE - DAY},
    ]
    lms.responses["mod_quiz_get_overrides"] = {"overrides": overrides}
    expected = [(NOW + DAY, None), (DUE - DAY, "missing"), (None, "undated")]
    assert lms.fetch_column(lms.add_assessment("quiz"), "due", "lms_status") == expected


def test_the_due_date_of_moodle_5_3_precedes_the_closing_time(lms):
    lms.lms.moodle_version, quiz = (5, 3), lms.add_assessment("quiz", extensions={"3": NOW + DAY})
    lms.patch_response("mod_quiz_get_quizzes_by_courses", {"id": quiz.id}, timeclose=NOW + 5 * DAY)
    finish_times = {"1": [DUE - DAY, DUE + DAY], "2": [DUE + DAY], "3": []}
    lms.responses["mod_quiz_get_user_quiz_attempts"] = lambda form: {
        "attempts": [{"state": "finished", "timefinish": time} for time in finish_times[form["userid"]]]
    }
    for user_id in (1, 2):
        lms.submit(quiz, user_id, 50, submitted_at=DUE + DAY)
    assert lms.fetch_gradebook().assessments[0].due == DUE
    assert lms.fetch_column(quiz, "due", "lms_status") == [(None, "on_time"), (None, "late"), (NOW + DAY, None)]


def test_an_attempt_that_is_submitted_as_the_quiz_closes_is_on_time(lms):
    quiz = lms.add_assessment("quiz")
    lms.submit(quiz, 1, 50, submitted_at=DUE + timedelta(seconds=5))
    assert lms.fetch_column(quiz, "lms_status")[0] == "on_time"


@pytest.mark.parametrize(
    ("version", "function"), [((4, 5), "mod_quiz_get_user_attempts"), ((5, 1), "mod_quiz_get_user_quiz_attempts")]
)
def test_an_attempt_that_awaits_manual_grading_is_pending(lms, version, function):
    lms.lms.moodle_version, quiz = version, lms.add_assessment("quiz")
    lms.submit(quiz, 1)
    lms.submit(quiz, 2, submitted_at=DUE)
    lms.patch_response(function, {"timefinish": int(DUE.timestamp())}, state="abandoned", timefinish=0)
    expected = [(DUE - DAY, None, "pending"), (None, None, "missing"), (None, None, "missing")]
    assert lms.fetch_column(quiz, "submitted", "score", "lms_status") == expected
    assert lms.fetch_gradebook().warnings == []
