import pytest

from forewarn.analytics.measures.persistence import (
    PERSISTENCE_COLUMNS,
    build_homework_submissions,
    compute_effort_features,
    compute_persistence_measures,
    detect_struggle_flags,
)
from tests.support.studies import build_event_row, build_records, build_score_row, get_course_time

MINUTE = 60


def build_homework_records(*attempts, **score_fields):
    """Build records with Ann's `attempts`, as (seconds, score[, problem]), and nine first-attempt solvers."""
    rows = [("ann", *attempt, "loops")[:4] for attempt in attempts] + [(f"s{n}", 0, 1, "loops") for n in range(9)]
    return build_records(
        events=[
            build_event_row(learner, seconds, "SUBMIT", problem, "homework") for learner, seconds, _, problem in rows
        ],
        scores=[
            build_score_row(learner, problem, value, seconds, **score_fields)
            for learner, seconds, value, problem in rows
        ],
        assessments=[{"assessment": "loops", "title": "Loops", "max": 1, "due": get_course_time(days=1)}],
    )


def compute_effort_row(records):
    return (
        compute_effort_features(build_homework_submissions(records))
        .filter(learner="ann", problem="loops")
        .row(0, named=True)
    )


def test_effort_features_match_a_manual_calculation():
    effort_row = compute_effort_row(
        build_homework_records((0, 0), (10 * MINUTE, 0), (18 * MINUTE, 0), (90 * MINUTE, 1), (95 * MINUTE, 0))
    )
    expected = {
        "time_threshold": 900,
        "attempt_threshold": 9,
        "submissions": 4,
        "total_seconds": (10 + 8 + 9) * MINUTE,
        "seconds_beyond": 12 * MINUTE,
        "attempts_beyond": -5,
        "mean_gap": 9 * MINUTE,
        "gap_spread": pytest.approx(2**0.5 * MINUTE),
        "solved": True,
        "took_break": True,
        "interleaved": False,
        "struggled": True,
        "wheel_spinning": False,
    }
    assert {name: effort_row[name] for name in expected} == expected


def test_took_break_ignores_gaps_before_the_threshold_or_on_another_problem():
    assert not compute_effort_row(build_homework_records((0, 0), (3600, 0), (4200, 0), (4800, 1)))["took_break"]
    effort_row = compute_effort_row(build_homework_records((0, 0), (600, 0), (1200, 0), (2000, 0, "lists"), (5000, 1)))
    assert (effort_row["took_break"], effort_row["interleaved"]) == (False, True)


@pytest.mark.parametrize(
    ("times", "rapid"), [((0, 14, 28, 42), True), ((0, 14, 28), False), ((0, 5, 20, 25, 30), False)]
)
def test_rapid_guessing_requires_three_consecutive_short_gaps(times, rapid):
    assert compute_effort_row(build_homework_records(*((seconds, 0) for seconds in times)))["rapid_guessing"] is rapid


def test_solving_late_is_not_solved_but_ends_the_wheel_spinning():
    effort_row = compute_effort_row(build_homework_records(*((30 * n, 0) for n in range(10)), (2 * 86_400, 1)))
    assert (effort_row["struggled"], effort_row["solved"], effort_row["wheel_spinning"]) == (True, False, False)


def test_struggle_flags_identify_the_problem():
    records = build_homework_records(*((30 * n, 0) for n in range(10)))
    assert detect_struggle_flags(records).rows() == [
        ("ann", "wheel_spinning", "loops", "Loops", 10, get_course_time(270))
    ]
    assert compute_persistence_measures(records).filter(learner="ann")["wheel_spinning_share"].item() == 1


def test_nine_attempts_and_ungraded_or_excused_work_are_not_flagged():
    assert detect_struggle_flags(build_homework_records(*((30 * n, 0) for n in range(9)))).is_empty()
    assert detect_struggle_flags(build_homework_records(*((30 * n, None) for n in range(12)))).is_empty()
    assert detect_struggle_flags(build_homework_records(*((30 * n, 0) for n in range(12)), excused=True)).is_empty()


def test_a_submission_split_into_several_events_counts_once():
    events = [build_event_row("ann", 0, action, "loops", "homework") for action in ["ANSWER"] * 4 + ["SUBMIT"]]
    assert compute_effort_row(build_records(events=events))["submissions"] == 1


def test_attempts_are_derived_from_scores_without_events():
    scores = [build_score_row("ann", key, 0, 10 * n) for key in ("loops", "quiz") for n in range(5)]
    records = build_records(scores=scores, events=[build_event_row("ann", 0, "START", "quiz", "quiz")])
    assert detect_struggle_flags(records).select("code", "problem").rows() == [("rapid_guessing", "loops")]


def test_a_course_without_homework_gives_empty_measures():
    measures = compute_persistence_measures(build_records(scores=[build_score_row("ann", "exam", 50)]))
    assert (measures.columns, len(measures)) == (["learner", *PERSISTENCE_COLUMNS], 0)
