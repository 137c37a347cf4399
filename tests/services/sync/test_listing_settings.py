"""Dates that an LMS omits or defaults, and their merge with stored settings."""

from datetime import UTC, date, datetime, timedelta

from hypothesis import given
from hypothesis import strategies as st

from forewarn.integrations.course_urls import LmsCourse
from forewarn.integrations.lms_types import CourseListing, Selection
from forewarn.services.sync import listing_settings

START, NOW = datetime(2027, 1, 4, tzinfo=UTC), datetime(2027, 2, 1, 12, tzinfo=UTC)
YEAR = timedelta(days=365)
optional_times = st.none() | st.integers(0, 10**10).map(lambda seconds: datetime.fromtimestamp(seconds, UTC))


def build_course(now=NOW, **fields):
    listing = CourseListing(id="2", title="Statistics", **fields)
    lms_course = LmsCourse("moodle", "https://lms.example", "2")
    course = listing_settings.build_course_from_listing(lms_course, listing, Selection(), None, now)
    return course, listing_settings.get_listing_status(listing, course, now)


@given(optional_times, optional_times, optional_times, st.booleans())
def test_any_dates_give_a_valid_course_whose_confirmed_dates_are_the_lms_s(start, end, created_at, is_end_default):
    course, status = build_course(start=start, end=end, created_at=created_at, is_end_default=is_end_default)
    assert "start" in course.unconfirmed or course.start == start.date()
    assert "end" in course.unconfirmed or course.end == end.date()
    assert status != "running" or course.is_running(NOW.date())


def test_a_missing_or_default_end_is_estimated_and_extended_for_a_year():
    for fields in ({}, {"end": START + YEAR, "is_end_default": True}):
        stored, _ = build_course(start=START, **fields)
        assert (stored.end, stored.unconfirmed) == (date(2027, 4, 26), ("end", "timezone"))
        for now in (NOW + timedelta(days=days) for days in range(500)):
            listed, status = build_course(now, start=START, **fields)
            stored = listing_settings.merge_settings(stored, listed, {}, status == "running", now.date())
            assert stored.is_running(now.date()) or now > START + YEAR
        assert stored.end <= (START + YEAR + timedelta(days=0 if fields else 28)).date()


def test_an_estimate_never_replaces_a_confirmed_end():
    stored, _ = build_course(start=START, end=NOW + timedelta(days=3))
    applied = listing_settings.serialize_confirmed_settings(stored)
    assert listing_settings.merge_settings(stored, build_course(start=START)[0], applied, True, NOW.date()) == stored


def test_the_dates_are_those_of_the_lms_s_time_zone():
    course, _ = build_course(start=START - timedelta(hours=9), end=START + timedelta(days=90), timezone="Asia/Tokyo")
    assert (course.start, course.timezone, course.unconfirmed) == (START.date(), "Asia/Tokyo", ())
    assert build_course(start=START, timezone="99")[0].timezone == "UTC"
