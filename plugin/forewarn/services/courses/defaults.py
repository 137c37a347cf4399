"""Changes the site's defaults for course settings."""

from forewarn.db.courses import defaults
from forewarn.db.courses.catalog import list_courses, mark_course_changed
from forewarn.db.database import Database
from forewarn.services.courses.validation import lock_course_settings, validate_failure_rate
from forewarn.services.transactions import with_read_transaction

find_default_failure_rate = with_read_transaction(defaults.find_default_failure_rate)


def set_default_failure_rate(database: Database, rate: float | None) -> None:
    """`rate` is in percent, or None for no default. The courses that use it are scored again."""
    validate_failure_rate(rate)
    with lock_course_settings(database) as connection:
        if rate == defaults.find_default_failure_rate(connection):
            return
        defaults.save_default_failure_rate(connection, rate)
        for course in list_courses(connection):
            if course.settings.expected_failure_rate is None:
                mark_course_changed(connection, course.id)
