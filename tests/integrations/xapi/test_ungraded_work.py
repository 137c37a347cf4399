"""Each way in which a sender says that work has no grade yet."""

import pytest
import sqlalchemy as sa

from forewarn.db.tables.statements import statements
from tests.integrations.xapi.test_moodle import ESSAY, QUIZ, SCORED, SUBMIT, build_moodle_statement
from tests.integrations.xapi.test_profiles import build_edx_statement
from tests.support.courses import LMS_URL
from tests.support.statements import (
    build_activity,
    build_score_result,
    build_statement,
    compute_percent_scores,
)

LESSON, SCORM = f"{LMS_URL}/mod/lesson/view.php?id=4", f"{LMS_URL}/mod/scorm/view.php?id=5"
ZERO = build_score_result(0, 10, min=0, scaled=-1)


def export_scores(lms):
    """Return whether each row has a submission, and its score."""
    return [(bool(row["submitted"]), row["score"]) for row in lms.export_datasets()["scores"]]


@pytest.mark.parametrize(
    ("event", "target"), [("attempt_submitted", QUIZ), ("lesson_ended", LESSON), ("scoreraw_submitted", SCORM)]
)
def test_a_moodle_submission_with_raw_zero_is_ungraded(lms, event, target):
    lms.post_statements(
        build_moodle_statement(event, "completed", target, 1, ZERO),
        build_moodle_statement("question_manually_graded", SCORED, target, 2, build_score_result(0.5, 1)),
    )
    assert export_scores(lms) == [(True, "")]
    assert float(lms.export_datasets()["assessments"][0]["max"]) == 10


def test_reread_corrects_a_zero_that_an_earlier_release_stored(lms, database):
    statement = build_moodle_statement("attempt_submitted", "completed", QUIZ, 1, ZERO)
    ids = lms.post_statements(statement)
    with database.begin_write() as connection:
        connection.execute(sa.update(statements).values(score=0))
    lms.forewarn("source", "reread")
    assert export_scores(lms) == [(True, "")]
    assert (lms.post_statements(statement), lms.get_statement_counts()) == (ids, (1, 0))


@pytest.mark.parametrize(
    ("result", "expected_percents"),
    [(build_score_result(-1, 10, min=0), []), (ZERO | {"response": "See me"}, []), (ZERO, [0])],
    ids=["no grade", "feedback only", "zero"],
)
def test_a_moodle_assignment_grade_counts_only_if_staff_entered_it(lms, result, expected_percents):
    lms.post_statements(
        build_moodle_statement("assessable_submitted", SUBMIT, ESSAY, 1),
        build_moodle_statement("submission_graded", SCORED, ESSAY, 2, result),
    )
    assert [percent for _, _, percent in compute_percent_scores(lms.export_datasets())] == expected_percents


def test_a_zero_after_a_moodle_grade_may_mean_that_it_was_cleared(lms):
    lms.post_statements(
        build_moodle_statement("submission_graded", SCORED, ESSAY, 1, build_score_result(8, 10)),
        build_moodle_statement("submission_graded", SCORED, ESSAY, 2, ZERO),
    )
    assert export_scores(lms)[-1] == (False, "")


@pytest.mark.parametrize(("interaction_type", "expected_percents"), [("long-fill-in", []), ("choice", [30])])
def test_a_lesson_with_an_essay_has_only_a_partial_score(lms, interaction_type, expected_percents):
    question = build_activity(f"{LESSON}&pageid=1", interactionType=interaction_type)
    lms.post_statements(
        build_moodle_statement("question_answered", "answered", question, 1),
        build_moodle_statement("lesson_ended", "completed", f"{LESSON}#lesson", 2, build_score_result(3, 10)),
    )
    assert [percent for _, _, percent in compute_percent_scores(lms.export_datasets())] == expected_percents


@pytest.mark.parametrize(
    ("result", "is_graded"),
    [
        ({"score": {"min": 0, "max": 1, "scaled": 0}}, False),
        (build_score_result(0, 5) | {"completion": False}, False),
        (build_score_result(0, 5) | {"completion": True}, True),
        ({"score": {"scaled": 0}}, True),
    ],
    ids=["H5P free text", "unfinished", "finished", "scaled only"],
)
def test_a_placeholder_zero_from_other_senders_is_ungraded(lms, result, is_graded):
    lms.post_statements(build_statement("answered", result=result))
    assert [(is_submitted, bool(score)) for is_submitted, score in export_scores(lms)] == [(True, is_graded)]


@pytest.mark.parametrize(("interaction_type", "is_graded"), [("other", False), ("choice", True)])
def test_an_open_edx_answer_queued_for_an_external_grader_is_ungraded(lms, interaction_type, is_graded):
    problem = build_activity(f"{LMS_URL}/xblock/problem1", interactionType=interaction_type)
    result = build_score_result(0, 1) | {"success": False}
    lms.post_statements(build_edx_statement("https://w3id.org/xapi/acrossx/verbs/evaluated", problem, result))
    assert [(is_submitted, bool(score)) for is_submitted, score in export_scores(lms)] == [(True, is_graded)]
