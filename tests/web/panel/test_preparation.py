import re

import pytest

from forewarn.services.studies import findings
from forewarn.services.studies.jobs import refresh_findings
from forewarn.settings import load_settings
from tests.support.lms import sqlite_only
from tests.support.panel import CourseDriver
from tests.support.reading import TEST_DAY, simulate_open_book_course
from tests.support.studies import store_course_records
from tests.support.terms import backdate_course


def open_scored_course(app, forewarn, pattern):
    """Returns a course that was scored today, three days before its test."""
    course_driver = CourseDriver(app, "c")
    current = backdate_course(simulate_open_book_course(pattern), TEST_DAY - 3)
    earlier = backdate_course(simulate_open_book_course(pattern, is_earlier=True), 200)
    store_course_records(course_driver.database, current, earlier)
    forewarn("run")
    return course_driver


def test_student_page_shows_the_figures_of_the_reason_and_the_nightly_forecast(app, forewarn, monkeypatch):
    course_driver = open_scored_course(app, forewarn, "jumping")
    monkeypatch.setattr(findings, "build_reading_outlook", lambda *_: pytest.fail("The forecast was computed twice."))
    refresh_findings(load_settings(), course_driver.database)
    instructor = course_driver.open_staff_session()
    text = instructor.get_student_page("s001").text
    own, median = re.search(r"Has jumped past (\d+%) of the .*? half of the class, (\d+%)", text).groups()
    assert f"Share of pages jumped past and never opened {own} {median}" in text
    jumped_counts = re.findall(r"Chapter \d 30 \d+ (\d+)", text)
    assert f"{sum(map(int, jumped_counts)) / 60:.0%}" == own
    assert "Low score on Open-book test Likely" in text
    assert "work through the reading in order" in instructor.get_compose_page("s001").text


@sqlite_only
def test_student_page_shows_the_quoted_sequence(app, forewarn):
    text = open_scored_course(app, forewarn, "sequence").open_staff_session().get_student_page("s001").text
    actions, count = re.search(r"Has taken the steps “(.*?)” (\d+)", text).groups()
    assert f"{actions} Steps of under 3 seconds are skipped. {count} 0" in text
