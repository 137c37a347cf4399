"""A course and the earlier offerings of its series."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import polars as pl

from forewarn.db.courses.catalog import StoredCourse, list_series_courses
from forewarn.db.courses.records import load_cached_records
from forewarn.db.database import Database
from forewarn.records import Records

MAX_EARLIER_OFFERINGS = 4


@dataclass(frozen=True)
class CourseOfferings:
    """Loads records lazily, and caches them. They are as of the latest `track_changes`."""

    database: Database
    course: StoredCourse
    day: date
    loaded_records: Records | None = None  # of `course`, if the caller has them

    @cached_property
    def records(self) -> Records:
        return self.loaded_records or load_cached_records(self.database, self.course)

    @cached_property
    def earlier_records(self) -> list[Records]:
        """The finished offerings that started before this one, latest first."""
        series, start = self.course.settings.series, self.course.settings.start
        courses = self.database.run_read(list_series_courses, series) if series else []
        earlier = [other for other in courses if other.settings.is_finished(self.day) and other.settings.start < start]
        earlier.sort(key=lambda course: course.settings.start, reverse=True)
        return [load_cached_records(self.database, course) for course in earlier[:MAX_EARLIER_OFFERINGS]]

    def collect_keys(self, list_keys: Callable[[Records], list[str]]) -> list[str]:
        """Returns the union of `list_keys` over all offerings, mapped to this course's keys where one matches."""
        keys = list_keys(self.records)
        for records in self.earlier_records:
            for key in list_keys(records):
                keys.append(_find_matching_key(key, records, self.records) or key)
        return list(dict.fromkeys(keys))

    def find_earlier_assessments(self, key: str) -> list[tuple[Records, str]]:
        """Returns (records, matching key) for each earlier offering that has the assessment `key`."""
        candidates = ((records, _find_matching_key(key, self.records, records)) for records in self.earlier_records)
        return [(records, earlier_key) for records, earlier_key in candidates if earlier_key]


def _find_matching_key(key: str, source: Records, target: Records) -> str | None:
    """Finds the assessment `key` of `source` in `target`: by key, or else by a unique title."""
    matches = target.assessments.filter(assessment=key)
    if matches.is_empty():
        titles = source.assessments.filter(assessment=key)["title"]
        matches = target.assessments.filter(pl.col("title").is_in(titles.implode()))
    return matches["assessment"].item() if len(matches) == 1 else None
