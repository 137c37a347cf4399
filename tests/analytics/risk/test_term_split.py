from datetime import date, timedelta

import polars as pl

from forewarn.analytics.risk.labels import TRAINING_ROW_SCHEMA
from forewarn.analytics.risk.promotion import split_latest_term


def build_rows(course, first_offset, last_offset, student_count=80, finished=True):
    rows = [
        {
            "course": course,
            "learner": f"s{index}",
            "day": date(2024, 9, 1) + timedelta(offset),
            "question": "performance",
            "finished": finished,
            "performance": index % 3 == 0,
        }
        for index in range(student_count)
        for offset in (first_offset, last_offset)
    ]
    return pl.DataFrame(rows, TRAINING_ROW_SCHEMA)


def split_courses(*tables):
    split = split_latest_term(pl.concat(tables))
    return split and tuple(set(part["course"]) for part in split)


def test_overlapping_and_running_courses_are_in_neither_part():
    spring = build_rows("spring-a", 150, 250), build_rows("spring-b", 170, 250)
    others = build_rows("year", 0, 250), build_rows("running", 365, 400, finished=False)
    assert split_courses(build_rows("autumn", 0, 100), *spring, *others) == ({"autumn"}, {"spring-a", "spring-b"})


def test_a_small_latest_term_is_merged_with_the_one_before():
    terms = build_rows("autumn", 0, 100), build_rows("spring", 150, 250), build_rows("summer", 300, 330, 12)
    assert split_courses(*terms) == ({"autumn"}, {"spring", "summer"})


def test_one_term_has_no_split():
    assert split_courses(build_rows("first", 0, 100), build_rows("second", 10, 100)) is None
