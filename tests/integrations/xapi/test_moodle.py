import json

from tests.support.courses import COURSE_IRI, LMS_URL
from tests.support.statements import (
    ADL_VERB_PREFIX,
    MOODLE_SAMPLE,
    VIEWED,
    build_activity,
    build_score_result,
    build_statement,
    compute_percent_scores,
    select_columns,
)

SAMPLE_SITE_URL = "http://127.0.0.1:58080"
QUIZ, ESSAY, BOOK = (
    f"{LMS_URL}/mod/{module}/view.php?id={n}" for n, module in enumerate(("quiz", "assign", "book"), 1)
)
ATTEMPT = f"{LMS_URL}/mod/quiz/attempt.php?attempt=41&cmid=1"
SUBMIT, SCORED = "http://activitystrea.ms/schema/1.0/submit", "https://w3id.org/xapi/tla/verbs/scored"


def build_moodle_statement(event, verb, target, minute=0, result=None, **related):
    info = {"http://lrs.learninglocker.net/define/extensions/info": {"event_name": f"\\plugin\\event\\{event}"}}
    related = {
        name: [build_activity(id_) for id_ in ids] for name, ids in (related or {"parent": [COURSE_IRI]}).items()
    }
    context = {"contextActivities": related, "extensions": info}
    return build_statement(
        verb, target, id=None, result=result, context=context, timestamp=f"2027-02-03T10:{minute:02}:00Z"
    )


def test_recorded_moodle_statements_map_to_events_and_scores(receiver):
    sample = json.loads(MOODLE_SAMPLE.read_text())
    for start in [*range(0, len(sample), 30), 0]:
        receiver.post_statements(*sample[start : start + 30])
    receiver.add_course(
        {"activities": [f"{SAMPLE_SITE_URL}/course/view.php?id=2"], "account_homes": [SAMPLE_SITE_URL]},
        "learner\n6\n8\n9\n10\n",
    )
    datasets = receiver.export_datasets()
    essay, quiz = f"{SAMPLE_SITE_URL}/mod/assign/view.php?id=1", f"{SAMPLE_SITE_URL}/mod/quiz/view.php?id=6"
    assert receiver.get_statement_counts() == (100, 0)  # three are duplicates within the same second
    assert compute_percent_scores(datasets) == [("6", essay, 75), ("6", quiz, 50)]
    assert select_columns(datasets["assessments"], "title") == [("Essay 1",), ("Quiz 1",)]
    assert all(row["submitted"] for row in datasets["scores"])
    # The other three learners appear only in account creation and enrolment events.
    assert {event["learner"] for event in datasets["events"]} == {"6"}
    view_events = [("VIEW", kind) for kind in ("other", "navigation", "reading", "forum", "homework")]
    work_events = [
        ("SUBMIT", "homework"),
        ("START", "quiz"),
        ("SUBMIT", "quiz"),
        ("ANSWER", "quiz"),
        ("ANSWER", "quiz"),
    ]
    assert select_columns(datasets["events"], "action", "kind") == view_events + view_events + work_events
    assert datasets["outcomes"] == []


def test_both_dialects_give_the_same_quiz_and_book(lms):
    old_context, new_context = (
        {"grouping": [LMS_URL, COURSE_IRI]},
        {"parent": [QUIZ, f"{LMS_URL}/course/section.php?id=1", COURSE_IRI]},
    )
    lms.post_statements(
        build_moodle_statement(
            "attempt_submitted",
            "completed",
            QUIZ,
            1,
            build_score_result(50, 100, min=0, scaled=0.5),
            other=[ATTEMPT],
            **old_context,
        ),
        build_moodle_statement(
            "attempt_submitted", "completed", ATTEMPT, 2, build_score_result(50, 100, min=0, scaled=0.0), **new_context
        ),
        build_moodle_statement("chapter_viewed", VIEWED, f"{BOOK}&chapterid=7", 3, **old_context),
        build_moodle_statement("chapter_viewed", VIEWED, f"{BOOK}&chapterid=7", 4, parent=[BOOK, COURSE_IRI]),
    )
    assert compute_percent_scores(lms.export_datasets()) == [("6", QUIZ, 50)] * 2
    expected = [("SUBMIT", QUIZ, "", "41")] * 2 + [("VIEW", BOOK, "7", "")] * 2
    assert lms.export_event_rows("action", "item", "page", "attempt") == expected


def test_grading_is_not_activity_and_each_score_keeps_its_grading_time(lms):
    lms.post_statements(
        build_moodle_statement(
            "submission_graded", SCORED, f"{ESSAY}#submission", 30, build_score_result(14, 20, min=10)
        ),
        build_moodle_statement("assessable_submitted", SUBMIT, f"{ESSAY}#submission", 10),
        build_moodle_statement(
            "submission_graded", ADL_VERB_PREFIX + "scored", ESSAY, 20, build_score_result(19, 20, min=10)
        ),
    )
    datasets = lms.export_datasets()
    assert select_columns(datasets["events"], "action") == [("SUBMIT",)]
    assert [percent for _, _, percent in compute_percent_scores(datasets)] == [90, 40]
    assert [(row["submitted"][14:16], row["graded"][14:16]) for row in datasets["scores"]] == [
        ("10", "20"),
        ("10", "30"),
    ]


def test_work_that_has_only_feedback_stays_ungraded(lms):
    lms.post_statements(
        build_moodle_statement("assessable_submitted", SUBMIT, ESSAY, 1),
        build_moodle_statement("submission_graded", SCORED, ESSAY, 2, {"success": True, "response": "See me"}),
    )
    assert [(row["submitted"][14:16], row["score"]) for row in lms.export_datasets()["scores"]] == [("01", "")]


def test_staff_and_system_events_are_not_student_activity(lms):
    events = (
        *("user_enrolment_created", "user_enrolment_deleted", "user_loggedin", "group_member_added", "badge_awarded"),
        *("course_completed", "course_module_completion_updated", "attempt_becameoverdue", "attempt_abandoned"),
        *("question_manually_graded", "submission_locked", "take_attendance", "subscription_created"),
    )
    lms.post_statements(
        *(build_moodle_statement(event, "completed", QUIZ, result=build_score_result(1, 1)) for event in events)
    )
    datasets = lms.export_datasets()
    assert lms.get_statement_counts() == (len(events), 0)
    assert datasets["events"] == datasets["scores"] == datasets["outcomes"] == []
