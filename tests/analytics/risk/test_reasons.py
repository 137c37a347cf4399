from collections import Counter
from datetime import timedelta
from gettext import NullTranslations
from statistics import mean

import pytest

from forewarn.analytics.risk import reason_messages
from tests.support.classes import (
    COURSE_LENGTH_DAYS,
    RecordsBuilder,
    compute_forecast,
    get_course_noon,
    get_flagged_learners,
    get_reason_codes,
    index_by_learner,
    simulate_class,
)

ENGLISH = NullTranslations()


def test_every_reason_agrees_with_the_raw_records():
    builder, seen_codes, forecast = simulate_class(120), set(), None
    for day_index in (12, 30, 44, 60):
        forecast, core_item_keys = compute_forecast(builder, day_index, forecast), find_core_items(builder, day_index)
        for prediction in forecast.predictions:
            expected_values = compute_expected_values(builder, prediction.learner, day_index, core_item_keys)
            assert len(prediction.reasons) <= 3
            for reason in prediction.reasons:
                assert expected_values[reason.code].items() <= reason.values.items()
                assert "%(" not in reason_messages.format_reason(reason, ENGLISH)
                seen_codes.add(reason.code)
    assert seen_codes == set(expected_values)


def compute_expected_values(builder, learner, day_index, core_item_keys):
    events, scores = (
        [
            row
            for row in builder.parts[dataset_name]
            if row["learner"] == learner and row[time] < get_course_noon(day_index)
        ]
        for dataset_name, time in (("events", "time"), ("scores", "submitted"))
    )
    days = {(time - get_course_noon(0)).days for time in [e["time"] for e in events] + [s["submitted"] for s in scores]}
    recent_day_count = len(days & set(range(max(day_index - 14, 0), day_index)))
    score_values = [score["score"] for score in scores] or [0]
    due_count = (day_index + 3) // 14
    return {
        "silent": {"days": day_index - 1 - max([-1, *days])},
        "activity_dropped": {
            "days": recent_day_count,
            "earlier_days": len(days & set(range(day_index - 28, day_index - 14))),
        },
        "low_activity": {"days": recent_day_count, "window": min(day_index, 14)},
        "low_total_activity": {"count": sum(event["count"] for event in events)},
        "late_materials": {"total": len(core_item_keys)},
        "below_pass_mark": {"percent": round(sum(score_values) / max(due_count, 1)), "pass_mark": "40"},
        "behind_materials": {
            "opened": len({event["item"] for event in events} & core_item_keys),
            "total": len(core_item_keys),
        },
        "missed_work": {"count": due_count - len(scores), "title": f"Quiz {due_count}"},
        "low_scores": {"percent": round(mean(score_values))},
        "low_last_score": {"percent": round(score_values[-1]), "title": f"Quiz {len(scores)}"},
    }


def find_core_items(builder, day_index):
    item_learner_pairs = {
        (event["item"], event["learner"])
        for event in builder.parts["events"]
        if event["time"] < get_course_noon(day_index)
    }
    learner_counts = Counter(item for item, _ in item_learner_pairs)
    return {item for item, count in learner_counts.items() if count > len(builder.parts["roster"]) / 2}


@pytest.mark.parametrize(
    ("seconds", "attempt_count", "expected_message"),
    [
        (120, 12, "Stuck on Problem 7: 12 attempts without solving it"),
        (5, 5, "Gave a run of answers seconds apart on Problem 7"),
    ],
)
def test_a_struggle_reason_names_the_problem_and_expires_after_two_weeks(seconds, attempt_count, expected_message):
    builder = RecordsBuilder().add_student("stuck", range(COURSE_LENGTH_DAYS), [80] * 5)
    builder.parts["assessments"].append({"assessment": "p7", "title": "Problem 7"})
    for classmate in ("s01", "s02", "s03", "s04"):
        builder.add_score(classmate, "p7", submitted=get_course_noon(20), score=100)
    for attempt in range(attempt_count):
        time = get_course_noon(20) + timedelta(seconds=seconds * attempt)
        builder.parts["events"].append(
            {"learner": "stuck", "time": time, "action": "SUBMIT", "item": "p7", "kind": "homework"}
        )
        builder.add_score("stuck", "p7", submitted=time, score=60)
    reasons = index_by_learner(compute_forecast(builder, 22))["stuck"].reasons
    assert [reason_messages.format_reason(reason, ENGLISH) for reason in reasons] == [expected_message]
    assert not index_by_learner(compute_forecast(builder, 36))["stuck"].reasons


def test_late_work_gives_a_reason_without_raising_the_level():
    builder = RecordsBuilder().add_student("late", range(COURSE_LENGTH_DAYS))
    for n in (1, 2, 3):
        builder.add_score("late", f"q{n}", submitted=get_course_noon(14 * n - 1), score=70)
    late = index_by_learner(compute_forecast(builder, 45))["late"]
    assert (get_reason_codes(late), late.level) == ({"late_work"}, "low")


def test_a_corrected_score_applies_from_its_grading_time():
    builder = RecordsBuilder().add_student("typo", range(84))
    for score, graded in ((90, 12), (9, 20)):
        builder.add_score("typo", "q1", submitted=get_course_noon(9), score=score, graded=get_course_noon(graded))
    assert "typo" not in get_flagged_learners(compute_forecast(builder, 15))
    (reason,) = index_by_learner(compute_forecast(builder, 22))["typo"].reasons
    assert (reason.code, reason.values["percent"]) == ("low_last_score", 9)
