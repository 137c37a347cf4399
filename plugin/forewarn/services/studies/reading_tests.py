"""Selects the assessments that reading can predict, and the one that a course is preparing for."""

from datetime import date, timedelta
from zoneinfo import ZoneInfo

import polars as pl

from forewarn.analytics.measures import persistence, reading
from forewarn.records import Records
from forewarn.services.studies.offerings import CourseOfferings
from forewarn.studies.attempts import list_task_items
from forewarn.study_settings import ReadingTest

# Within this period the heaviest assessment is chosen, so that a weekly quiz does not hide a midterm.
LOOKAHEAD = timedelta(days=14)


def select_reading_tests(offerings: CourseOfferings) -> pl.DataFrame:
    """Returns the assessments that the reading study can predict: configured ones first, then by due date."""
    records, key = offerings.records, pl.col("assessment")
    studies = records.course.studies
    configured = key.is_in([test.assessment for test in studies.reading])
    excluded = offerings.collect_keys(persistence.list_homework_problems) + offerings.collect_keys(list_task_items)
    tests = records.assessments.filter(configured | ~key.is_in(excluded)).with_columns(configured=configured)
    tests = tests.sort(~pl.col("configured"), "due", nulls_last=True, maintain_order=True)
    return tests if studies.reading or len(reading.filter_reading_events(records.events)) else tests.clear()


def find_upcoming_test(records: Records, tests: pl.DataFrame, day: date) -> ReadingTest | None:
    """Returns the next configured test, or else the course's risk target, or else a weighted assessment.

    `records` must be filtered as of `day`.
    """
    course, key = records.course, pl.col("assessment")
    learner_count = len(records.filter_enrolled(day))
    near_weight = (pl.col("due") < course.get_day_start(day + LOOKAHEAD)).fill_null(False) * pl.col("weight")
    candidates = pl.concat(
        [
            tests.filter("configured"),
            tests.filter(key == (course.target.assessment if course.target else "")),
            tests.filter(pl.col("weight") > 0, ~pl.col("optional")).sort(-near_weight, maintain_order=True),
        ]
    )
    for assessment in candidates["assessment"]:
        test = course.studies.get_reading_test(assessment)
        test_day = find_test_day(records, test)
        if (test_day is None or test_day >= day) and 2 * len(find_test_takers(records, assessment)) < learner_count:
            is_target = course.target and course.target.assessment == assessment
            if course.target and is_target:
                return ReadingTest(assessment, test.materials, course.target.mark, test.start)
            return test
    return None


def find_test_day(records: Records, test: ReadingTest) -> date | None:
    """The local date of the test's due time, or else of its `start`."""
    course = records.course
    start = test.start and test.start.replace(tzinfo=test.start.tzinfo or ZoneInfo(course.timezone))
    time = records.assessments.filter(assessment=test.assessment)["due"].item() or start
    return course.to_local_date(time) if time else None


def find_test_takers(records: Records, assessment: str) -> set[str]:
    """The learners who have submitted the test, or have a score for it."""
    # A pulled gradebook also has a row for each learner who has not taken the test.
    has_attempt = pl.col("submitted").is_not_null() | pl.col("score").is_not_null()
    return set(records.scores.filter(has_attempt, assessment=assessment)["learner"])
