"""Computes the reading forecasts and measures for a course's coming test. The nightly run stores the result."""

import math
from contextlib import suppress
from datetime import date, timedelta

import polars as pl
from threadpoolctl import threadpool_limits

from forewarn.analytics.features.table import CourseFeatures
from forewarn.analytics.measures.preparation import compute_preparation
from forewarn.analytics.measures.reading import filter_reading_events
from forewarn.analytics.risk import reading_feed
from forewarn.analytics.risk.reading_signals import ReadingForecast, UpcomingTest, build_reading_signals
from forewarn.analytics.summaries.preparation import ReadingOutlook, summarize_preparation
from forewarn.records import Records
from forewarn.services.studies import reading_tests
from forewarn.services.studies.offerings import CourseOfferings
from forewarn.studies import TooLittleDataError
from forewarn.studies.attempts import get_task_title
from forewarn.studies.common import MIN_STUDENTS
from forewarn.studies.reading.cohort import ReadingCohort, build_reading_cohort
from forewarn.studies.reading.forecast import build_reading_forecasts
from forewarn.study_settings import ReadingTest

MIN_CLASS_SIZE = 5
JOIN_GRACE_PERIOD = timedelta(days=7)
MIN_MAJOR_WEIGHT_SHARE = 0.1


def build_reading_outlook(offerings: CourseOfferings, features: CourseFeatures) -> ReadingOutlook | None:
    """Returns None without a coming test or current reading data. `features` must be as of `offerings.day`."""
    records, day, course = features.records, offerings.day, features.course
    if not course.is_running(day):
        return None
    if not (test := reading_tests.find_upcoming_test(records, reading_tests.select_reading_tests(offerings), day)):
        return None
    events = filter_reading_events(records.events, test.materials)
    learners = _list_candidates(records, test, day, reading_feed.find_unobserved_readers(features, events, day))
    class_events = events.filter(pl.col("learner").is_in(learners))
    if len(learners) < MIN_CLASS_SIZE or class_events.is_empty():
        return None
    test_day, earlier = reading_tests.find_test_day(records, test), _find_earlier_cohort(offerings, test)
    reading_days, expected_days = reading_feed.list_reading_days(course, class_events), None
    if earlier:
        earlier_course = earlier.records.course
        offset = test_day - earlier.test_day if test_day else course.start - earlier_course.start
        expected_days = [other + offset for other in reading_feed.list_reading_days(earlier_course, earlier.events)]
    if reading_feed.has_reading_stopped(course, reading_days, day, expected_days):
        return None
    preparation = compute_preparation(learners, class_events, records.items, test.materials, course.timezone)
    forecasts: dict[str, ReadingForecast] = {}
    if earlier:
        # The latest day's events may be late, so the earlier class is cut off where this class's data ends.
        past_day = reading_days[-1] + timedelta(days=1) - offset
        with threadpool_limits(1):
            forecasts = build_reading_forecasts(earlier, past_day, class_events, preparation.measures)
    upcoming = _describe_test(records, test, (test_day - day).days if test_day else None, len(preparation.materials))
    signals = build_reading_signals(upcoming, preparation.measures, forecasts)
    return summarize_preparation(get_task_title(records, test.assessment), test.mark, preparation, forecasts, signals)


def _list_candidates(records: Records, test: ReadingTest, day: date, unobserved: set[str]) -> list[str]:
    """The learners who have yet to take `test`, and have had time to read for it."""
    course = records.course
    join_cutoff = course.get_day_start(max(day - JOIN_GRACE_PERIOD, course.start + timedelta(days=1)))
    enrolled = records.filter_enrolled(day).filter((pl.col("joined") < join_cutoff).fill_null(True))
    exempt = records.scores.filter(pl.col("excused") | ~pl.col("is_assigned"), assessment=test.assessment)
    started = records.events.filter(pl.col("action").str.to_uppercase() != "VIEW", item=test.assessment)
    excluded = {*unobserved, *exempt["learner"], *started["learner"]}
    return sorted(set(enrolled["learner"]) - excluded - reading_tests.find_test_takers(records, test.assessment))


def _find_earlier_cohort(offerings: CourseOfferings, test: ReadingTest) -> ReadingCohort | None:
    """The latest offering with enough students. Trying others until one is significant would add false positives."""
    for records, key in offerings.find_earlier_assessments(test.assessment):
        earlier_test = records.course.studies.get_reading_test(key)
        earlier_test = ReadingTest(key, earlier_test.materials or test.materials, test.mark, earlier_test.start)
        with suppress(TooLittleDataError):
            cohort = build_reading_cohort(records.filter_as_of(offerings.day), earlier_test)
            if len(cohort.learners) >= MIN_STUDENTS:
                return cohort
    return None


def _describe_test(records: Records, test: ReadingTest, days_left: int | None, material_count: int) -> UpcomingTest:
    course, required = records.course, records.assessments.filter(~pl.col("optional"))
    weight_share = float(required.filter(assessment=test.assessment)["weight"].sum())
    weight_share /= float(required["weight"].sum()) or 1
    is_target = bool(course.target and course.target.assessment == test.assessment)
    is_configured = any(other.assessment == test.assessment for other in course.studies.reading)
    scope = "test" if material_count == len(set(test.materials)) else "test_so_far"
    return UpcomingTest(
        scope=scope if test.materials else "course",
        days_left=days_left,
        is_major=is_target or is_configured or weight_share >= MIN_MAJOR_WEIGHT_SHARE,
        # The correlation of one score with a weighted total of independent ones is about the root of its share.
        relevance=1 if is_target else math.sqrt(max(weight_share, MIN_MAJOR_WEIGHT_SHARE)),
    )
