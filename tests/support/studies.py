"""Simulated courses with a known effect for each study, and builders for small datasets."""

import random
from datetime import UTC, date, datetime, timedelta

import polars as pl

from forewarn.course import Course
from forewarn.db.courses.datasets import CourseUpdate, save_course_updates
from forewarn.records import SCHEMAS, make_records

START = datetime(2027, 2, 1, tzinfo=UTC)
COURSE = Course(key="c", start=date(2027, 2, 1), end=date(2027, 5, 28))


def get_course_time(seconds=0, days=0):
    return START + timedelta(days=days, seconds=seconds)


def build_records(course=COURSE, **datasets):
    """Each value in `datasets` is a list of dicts. The roster defaults to all referenced learners."""
    learners = sorted({row["learner"] for rows in datasets.values() for row in rows if "learner" in row})
    datasets.setdefault("roster", [{"learner": learner} for learner in learners])
    return make_records(
        course, **{dataset: pl.DataFrame(rows, infer_schema_length=None) for dataset, rows in datasets.items() if rows}
    )


def build_event_row(learner, seconds, action, item="book", kind="reading", **columns):
    return {
        "learner": learner,
        "time": get_course_time(seconds),
        "action": action,
        "item": item,
        "kind": kind,
        **columns,
    }


def build_score_row(learner, assessment, value, seconds=0, **columns):
    return {
        "learner": learner,
        "assessment": assessment,
        "submitted": get_course_time(seconds),
        "score": value,
        **columns,
    }


READER_ACTION_WEIGHTS = {
    "NEXT": 55,
    "PREV": 18,
    "OPEN": 6,
    "CLOSE": 5,
    "PAGE_JUMP": 7,
    "ADD_MARKER": 4,
    "ADD_MEMO": 2,
    "SEARCH": 3,
}
REVIEW_ACTIONS = ["PREV", "ADD_MEMO", "PREV", "ADD_MARKER", "NEXT"]
SEARCH_ACTIONS = ["SEARCH", "SEARCH_JUMP", "SEARCH", "SEARCH_JUMP", "NEXT"]


def simulate_reading_course(
    students=60, days=6, events_each=40, *, pattern_start_day=3, shuffled=False, seed=0, course=COURSE
):
    """Students who pass the final test review on `pattern_start_day`. The others search during the test."""
    rng, events, passed = random.Random(seed), [], [index % 2 for index in range(students)]
    offset = (course.start - COURSE.start).days

    def add_session(learner, day, hour, actions):
        time_seconds = (offset + day) * 86_400 + hour * 3600
        for action in actions:
            events.append(build_event_row(learner, time_seconds, action, page=rng.randint(1, 30)))
            time_seconds += rng.uniform(4, 60)

    for index, passes in enumerate(passed):
        learner, activity_factor = f"s{index:04}", rng.lognormvariate(0, 0.5)
        for _ in range(max(1, round(activity_factor * events_each / 12))):
            add_session(
                learner,
                rng.randrange(days),
                rng.uniform(0, 20),
                rng.choices([*READER_ACTION_WEIGHTS], [*READER_ACTION_WEIGHTS.values()], k=10),
            )
        if rng.random() < 0.9:
            add_session(learner, *((pattern_start_day, 22, REVIEW_ACTIONS) if passes else (days, 10.1, SEARCH_ACTIONS)))
        events.append(build_event_row(learner, (offset + days) * 86_400 + 36_000, "START", "test", "quiz"))
    if shuffled:
        rng.shuffle(passed)
    submitted_seconds = (offset + days) * 86_400 + 40_000
    return build_records(
        course,
        events=events,
        assessments=[
            {"assessment": "test", "title": "Open-book test", "max": 17, "due": get_course_time(submitted_seconds)}
        ],
        scores=[
            build_score_row(f"s{index:04}", "test", 4 + 9 * passes + rng.randint(0, 4), submitted_seconds)
            for index, passes in enumerate(passed)
        ],
    )


def simulate_task_course(students=120, items=("lab",), *, shuffled=False, seed=0, course=COURSE):
    """Most successful students start with PLAN and MEASURE. Most of the others start with GUESS."""
    rng, events, scores = random.Random(seed), [], []
    for item_index, item in enumerate(items):
        passed = [index % 2 for index in range(students)]
        for index, passes in enumerate(passed):
            first_actions = (
                ["LOOK", "PLAN", "MEASURE"] if passes == (rng.random() < 0.93) else ["LOOK", "GUESS", "GUESS"]
            )
            later_actions = rng.choices(["ADJUST_UP", "ADJUST_DOWN", "RESET"], k=rng.randint(1, 5))
            time_seconds = (course.start - COURSE.start).days * 86_400 + 3600 * (item_index + 1)
            for action in ["START", *first_actions, *later_actions, "END"]:
                events.append(build_event_row(f"s{index:04}", time_seconds, action, item, "task"))
                time_seconds += rng.uniform(2, 20)
        if shuffled:
            rng.shuffle(passed)
        scores += [
            build_score_row(f"s{index:04}", item, passes, time_seconds + 600) for index, passes in enumerate(passed)
        ]
    roster = [
        {"learner": f"s{index:04}", "name": f"Student {index}", "section": "AB"[index // 2 % 2]}
        for index in range(students)
    ]
    assessments = [{"assessment": item, "title": item.title(), "max": 1} for item in items]
    return build_records(course, roster=roster, events=events, scores=scores, assessments=assessments)


def simulate_homework_course(students=60, *, shuffled=False, seed=0):
    """Students with many attempts and no solution score low on the next quiz."""
    rng, events, scores, assessments = random.Random(seed), [], [], []
    for week in range(4):
        problem, quiz, start_seconds, quiz_scores = f"problem{week}", f"quiz{week}", week * 7 * 86_400, []
        assessments += [
            {
                "assessment": problem,
                "title": f"Problem {week + 1}",
                "max": 1,
                "due": get_course_time(start_seconds, days=2),
            },
            {"assessment": quiz, "max": 100, "due": get_course_time(start_seconds, days=4)},
        ]
        for index in range(students):
            attempt_count = rng.randint(10, 14) if rng.random() < 0.25 else rng.randint(1, 3)
            solves, time_seconds = attempt_count < 10 or rng.random() < 0.5, start_seconds
            for attempt in range(1, attempt_count + 1):
                time_seconds += rng.choice([8, 30, 60, 90])
                events.append(build_event_row(f"s{index:04}", time_seconds, "SUBMIT", problem, "homework"))
                scores.append(
                    build_score_row(f"s{index:04}", problem, int(solves and attempt == attempt_count), time_seconds)
                )
            quiz_scores.append(45 + 30 * solves + rng.randint(-15, 15))
        if shuffled:
            rng.shuffle(quiz_scores)
        scores += [
            build_score_row(f"s{index:04}", quiz, value, start_seconds + 3 * 86_400)
            for index, value in enumerate(quiz_scores)
        ]
    return build_records(events=events, scores=scores, assessments=assessments)


def build_offering(years_ago):
    start, end = (day - timedelta(days=364 * years_ago) for day in (COURSE.start, COURSE.end))
    return Course(key=f"c{years_ago or ''}", series="c", start=start, end=end)


def simulate_graded_course(course, students=80, *, shuffled=False, seed=0):
    """Three score profiles. The weakest starts high and then drops, so its running mean is misleading."""
    rng, offset = random.Random(seed), (course.start - COURSE.start).days
    profiles = [(85, 55, 10, 10, 10), (55, 75, 65, 65, 65), (85, 85, 85, 85, 85)]
    scores = []
    for index in range(students):
        early, late = profiles[index % 3], rng.choice(profiles) if shuffled else profiles[index % 3]
        later = (sum(late) - sum(early[:2])) / 3
        for task, base_score in enumerate([*early[:2], later, later, later]):
            scores.append(
                build_score_row(
                    f"{course.key}{index:04}",
                    f"task{task}",
                    base_score + rng.uniform(0, 4),
                    (offset + 10 * task) * 86_400,
                )
            )
    assessments = [
        {"assessment": f"task{task}", "due": get_course_time(days=offset + 10 * task + 1)} for task in range(5)
    ]
    return build_records(course, scores=scores, assessments=assessments)


def store_course_records(database, *courses):
    datasets = [{dataset: getattr(records, dataset) for dataset in SCHEMAS} for records in courses]
    save_course_updates(
        database,
        [
            CourseUpdate(records.course, course_datasets)
            for records, course_datasets in zip(courses, datasets, strict=True)
        ],
    )
