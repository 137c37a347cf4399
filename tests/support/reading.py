"""Simulates a class that reads two chapters for an open-book test, with a planted pattern among low scorers."""

import random
from datetime import date, timedelta

from forewarn.course import Course, Target
from forewarn.study_settings import ReadingTest, StudySettings
from tests.support.studies import COURSE, build_event_row, build_records, build_score_row, get_course_time

CHAPTERS, PAGE_COUNT, TEST_DAY = ("ch1", "ch2"), 30, 21
PATTERNS = ("jumping", "skimming", "searching", "no_notes", "sequence", "little_reading")
PLANTED_SEQUENCE = ("CLOSE", "OPEN", "ADD_BOOKMARK", "DELETE_BOOKMARK", "CLOSE", "OPEN")
DAY_SECONDS = 86_400


def get_day_before_test(day_count):
    return COURSE.start + timedelta(TEST_DAY - day_count)


def list_planted_learners(students=80, share=0.25):
    return {f"s{index:03}" for index in range(round(students * share))}


def simulate_open_book_course(
    pattern, *, seed=0, is_earlier=False, students=80, share=0.25, shuffled=False, has_target=True, has_materials=True
):
    """Planted students score low with probability 0.9, the others with 0.05. All visit the course page equally."""
    rng, events = random.Random(f"{pattern}{seed}{is_earlier}"), []
    start = date(2026, 9, 7) if is_earlier else COURSE.start
    offset, prefix = (start - COURSE.start).days * DAY_SECONDS, "old-" * is_earlier
    learners, planted = [f"s{index:03}" for index in range(students)], list_planted_learners(students, share)
    for learner in learners:
        own_pattern, key = pattern if learner in planted else None, prefix + learner
        for day in range(TEST_DAY + 7):
            if rng.random() < 0.6:
                events.append(build_event_row(key, offset + day * DAY_SECONDS + 3600, "VIEW", "home", "navigation"))
        for index, day in enumerate([*sorted(rng.sample(range(TEST_DAY - 3), 6)), rng.randrange(18, TEST_DAY)]):
            seconds = offset + day * DAY_SECONDS + rng.randint(8, 20) * 3600
            if own_pattern == "little_reading" and index not in (0, 3):
                continue
            for action, page in _iter_session_actions(rng, index % 3 * 10 + 1, own_pattern):
                events.append(build_event_row(key, seconds, action, CHAPTERS[index // 3 % 2], page=page))
                seconds += rng.randint(4, 9) if own_pattern == "skimming" else rng.randint(15, 90)
    is_low = [rng.random() < (0.9 if learner in planted else 0.05) for learner in learners]
    if shuffled:
        rng.shuffle(is_low)
    due = offset + TEST_DAY * DAY_SECONDS + 12 * 3600
    course = Course(
        key=f"{prefix}c",
        series="c",
        start=start,
        end=start + timedelta(60),
        target=Target("test", 50) if has_target else None,
        studies=StudySettings(reading=(ReadingTest("test", CHAPTERS),) if has_materials else ()),
    )
    return build_records(
        course,
        roster=[{"learner": prefix + key, "section": "AB"[index % 2]} for index, key in enumerate(learners)],
        events=events,
        items=[{"item": item, "title": f"Chapter {item[-1]}", "pages": PAGE_COUNT} for item in CHAPTERS],
        assessments=[
            {"assessment": "test", "title": "Open-book test", "due": get_course_time(due), "weight": 30},
            {"assessment": "final", "title": "Final", "due": get_course_time(due, days=35), "weight": 70},
        ],
        scores=[
            build_score_row(prefix + learner, "test", rng.randint(20, 45) if low else rng.randint(60, 95), due - 600)
            for learner, low in zip(learners, is_low, strict=True)
        ],
    )


def _iter_session_actions(rng, page, pattern):
    """Yields (action, page). A page turn has the page that it leaves."""
    last_page = page + rng.randint(6, 9)
    yield "OPEN", page
    while page < last_page:
        if pattern != "no_notes" and rng.random() < 0.2:
            yield rng.choice(("ADD_MARKER", "ADD_MEMO")), page
        if rng.random() < (0.3 if pattern == "searching" else 0.02):
            yield "SEARCH", page
        if rng.random() < (0.7 if pattern == "jumping" else 0.04):
            yield "PAGE_JUMP", page
            page = min(page + rng.randint(3, 6), last_page)
        else:
            step = -1 if page > 1 and rng.random() < 0.08 else 1
            yield "NEXT" if step > 0 else "PREV", page
            page += step
    if pattern == "sequence" and rng.random() < 0.5:
        yield from ((action, page) for action in PLANTED_SEQUENCE)
    yield "CLOSE", page
