"""What a student did during or after a test must never count as preparation for it."""

from dataclasses import replace
from datetime import datetime

import msgspec
import polars as pl
import pytest

from forewarn.analytics.measures.engagement import compute_engagement_totals
from forewarn.studies import TooLittleDataError, study_persistence, study_reading, study_sequences
from forewarn.studies.alignment import align_problems_to_quizzes
from forewarn.studies.attempts import Attempt
from forewarn.studies.persistence import build_struggle_dataset
from forewarn.studies.task.live import predict_failure_probabilities, train_window_models
from forewarn.study_settings import ReadingTest, StudySettings
from tests.support import studies as simulation
from tests.support.studies import build_event_row, build_records, build_score_row, get_course_time


def simulate_reading_during_test(test_action, start=None):
    """Everyone reads alike on day 0 and at 08:00 on day 2. In the test, from 10:00, only low scorers search."""
    events, scores, test_seconds = [], [], 2 * 86_400 + 10 * 3600
    for index in range(30):
        learner, actions = f"s{index}", ["NEXT", "PREV"] * 4
        during = actions if index % 2 else ["SEARCH", "SEARCH_JUMP"] * 4
        for seconds, session in ((0, actions), (test_seconds - 7200, actions), (test_seconds + 60, during)):
            events += [build_event_row(learner, seconds + 10 * step, action) for step, action in enumerate(session)]
        if test_action:
            events.append(build_event_row(learner, test_seconds + 3000, test_action, "test", "quiz"))
        scores.append(build_score_row(learner, "test", 20 + 60 * (index % 2), test_seconds + 3600))
    course = msgspec.structs.replace(simulation.COURSE, studies=StudySettings((ReadingTest("test", start=start),)))
    return build_records(course, events=events, scores=scores)


@pytest.mark.parametrize("test_action", [None, "SUBMIT", "ANSWER"])
@pytest.mark.parametrize(("start", "expected_before"), [(None, 4), (datetime.fromisoformat("2027-02-03T10:00"), 8)])
def test_reading_during_a_test_without_a_start_event_is_not_a_predictor(test_action, start, expected_before):
    result = study_reading(simulate_reading_during_test(test_action, start), "test", trials=1)
    last_day, operations = result["days"][-1], {row["action"]: row for row in result["operations"]}
    assert (result["test_date"], last_day["performance_auc"]) == ("2027-02-03", 0.5)
    assert result["performance"]["trusted_from_day"] is None
    assert operations["NEXT"]["high_before"] == expected_before
    assert [operations["SEARCH"][key] for key in ("low_before", "low_during", "high_during")] == [0, 4, 0]
    assert [row["low"] for row in result["engagement_by_day"]] == [8, 0, 16]


def test_recall_for_a_low_score_is_zero_when_nobody_is_flagged():
    records = simulate_reading_during_test(None)
    scores = records.scores.with_columns(score=pl.when(pl.int_range(pl.len()) < 5).then(20.0).otherwise(80.0))
    result = study_reading(replace(records, scores=scores), "test", trials=1)
    assert (result["days"][-1]["performance_recall"], result["days"][-1]["performance_low_recall"]) == (1, 0)


def test_each_total_has_its_correlation_with_the_score():
    result = study_reading(simulate_reading_during_test(None), "test", trials=1)
    correlations = {row["total"]: row["r"] for row in result["totals_against_score"]}
    assert (correlations["next"], correlations["jumps"], correlations["events"]) == (1, -1, None)


def test_time_after_close_is_not_reading_time():
    visits = [(0, "OPEN"), (10, "CLOSE"), (1510, "open"), (1520, "close"), (1600, "OPEN")]
    events = build_records(events=[build_event_row("a", *visit) for visit in visits]).events
    assert compute_engagement_totals(["a"], events)["seconds"].item() == 20


def replace_quiz_scores(records, **columns):
    is_quiz = pl.col("assessment").str.starts_with("quiz")
    changes = {name: pl.when(is_quiz).then(value).otherwise(name) for name, value in columns.items()}
    return replace(records, scores=records.scores.with_columns(**changes))


def test_homework_after_a_quiz_whose_score_has_no_time_is_left_out():
    records = replace_quiz_scores(simulation.simulate_homework_course(), submitted=None)
    is_problem = pl.col("assessment").str.starts_with("problem")
    delay = pl.duration(days=5)
    late_records = replace(
        records,
        events=records.events.with_columns(pl.col("time") + delay),
        scores=records.scores.with_columns(submitted=pl.when(is_problem).then(pl.col("submitted") + delay)),
    )
    assert len(build_struggle_dataset(records)) > 40
    with pytest.raises(TooLittleDataError, match="too few students"):
        study_persistence(late_records)


def test_a_zero_for_absence_is_not_a_quiz_result():
    records = replace_quiz_scores(simulation.simulate_homework_course(), submitted=None, score=0.0)
    assert build_struggle_dataset(records).is_empty()


def build_autograded_course(**datasets):
    verdicts = ["compile error"] * 6 + ["Incorrect"] * 6 + ["correct"]
    events = [
        build_event_row(f"s{index}", 60 * step, "attempted", "loops", "homework", detail=verdict)
        for index in range(8)
        for step, verdict in enumerate(verdicts if index == 0 else ["correct"])
    ]
    return build_records(events=events, **datasets)


def test_a_problem_is_not_aligned_to_the_assessment_that_it_is_part_of():
    assessments = [{"assessment": f"set{week}", "due": get_course_time(days=7 * week)} for week in (1, 2)]
    assert align_problems_to_quizzes(build_autograded_course(assessments=assessments)).rows() == [("loops", "set2")]


def test_a_course_without_quizzes_predicts_the_final_grade_from_verdicts():
    rows = build_struggle_dataset(build_autograded_course(outcomes=[{"learner": "s0", "grade": 71.0}]))
    assert rows.select("learner", "submissions", "solved", "percent").rows() == [("s0", 13, True, 71)]


def test_sequences_keeps_attempts_without_actions():
    records = simulation.simulate_task_course(60)
    is_idle = pl.col("learner").is_in(["s0000", "s0002"]) & ~pl.col("action").is_in(["START", "END"])
    result = study_sequences(replace(records, events=records.events.filter(~is_idle)))
    (item,), learner = result["items"], result["learners"][0]
    assert (item["attempts"], item["without_actions"], learner["similarity"], learner["efficiency"]) == (60, 2, 0, 0)
    assert [(row["section"], row["students"]) for row in item["sections"]["shown"]] == [("A", 30), ("B", 30)]


def test_similarity_groups_have_their_mean_overall_score():
    result = study_sequences(simulation.simulate_task_course(200, ("lab", "pond")))
    means = [row["mean_score"] for row in result["proficiency"]]
    assert sum(row["students"] for row in result["proficiency"]) == 200
    assert means[0] + 30 < means[2]


def test_a_student_who_stalls_before_any_action_gets_a_live_forecast():
    started = get_course_time()
    past = [
        Attempt(f"s{index}", started, ["PLAN", "RUN"], [5.0 + 100 * (index % 2), 150.0], 160, True, 1 - index % 2)
        for index in range(60)
    ]
    stalled, fresh = (Attempt(name, started, [], [], seconds, False, None) for name, seconds in (("a", 70), ("b", 9)))
    predictions = predict_failure_probabilities(train_window_models(past), [stalled, fresh])
    assert predictions.keys() == {"a"}
    assert predictions["a"][0] > 0.9
