"""The site's defaults for course settings. They are never written to a course, so an export does not contain them."""

from dataclasses import replace

import msgspec
import sqlalchemy as sa

from forewarn.db.courses.catalog import StoredCourse
from forewarn.db.dialects import upsert_row
from forewarn.db.tables.models import course_defaults

_FAILURE_RATE = "expected_failure_rate"


def find_default_failure_rate(connection: sa.Connection) -> float | None:
    rate = connection.scalar(sa.select(course_defaults.c.value).filter_by(name=_FAILURE_RATE))
    return None if rate is None else float(rate)


def save_default_failure_rate(connection: sa.Connection, rate: float | None) -> None:
    if rate is None:
        connection.execute(sa.delete(course_defaults).filter_by(name=_FAILURE_RATE))
    else:
        upsert_row(connection, course_defaults, name=_FAILURE_RATE, value=rate)


def apply_site_defaults(connection: sa.Connection, course: StoredCourse) -> StoredCourse:
    """Returns `course` as analytics must see it. The result must not be saved."""
    rate = course.settings.expected_failure_rate or find_default_failure_rate(connection)
    return replace(course, settings=msgspec.structs.replace(course.settings, expected_failure_rate=rate))
