"""Read-only use cases about courses, for the admin console and the command line."""

from typing import NamedTuple

from forewarn.db.admin.health import CourseHealth, list_course_health
from forewarn.db.courses import catalog, setup
from forewarn.db.courses.calendars import Calendar, find_course_calendar, list_calendars, load_course_calendar_ids
from forewarn.db.courses.catalog import StoredCourse
from forewarn.db.courses.checks import check_course
from forewarn.db.database import Database
from forewarn.db.lti.platforms import list_platforms
from forewarn.services.courses.assessments import AssessmentConfig, load_assessment_configs
from forewarn.services.courses.copy import find_previous_offering
from forewarn.services.sync.roster import list_roster_sources
from forewarn.services.transactions import with_read_transaction

list_courses = with_read_transaction(catalog.list_courses)
get_course = with_read_transaction(catalog.get_course_by_key)
find_course_by_id = with_read_transaction(setup.find_course_by_id)


class CourseOverview(NamedTuple):
    health: CourseHealth
    calendar: Calendar | None
    roster_platforms: list[str]
    is_unused: bool


class SettingsOptions(NamedTuple):
    """The values that the settings page offers as target, calendar and copy source."""

    assessments: dict[str, AssessmentConfig]
    calendars: list[Calendar]
    current_calendar: Calendar | None
    other_courses: list[StoredCourse]
    previous_offering: StoredCourse | None


def list_courses_with_calendars(database: Database) -> tuple[list[StoredCourse], dict[int, str]]:
    """Returns all courses, and calendar names by course id."""
    with database.begin_read() as connection:
        courses, calendar_ids = catalog.list_courses(connection), load_course_calendar_ids(connection)
        names = {calendar.id: calendar.name for calendar in list_calendars(connection)}
    return courses, {course_id: names[calendar_id] for course_id, calendar_id in calendar_ids.items()}


def load_course_overview(database: Database, course: StoredCourse) -> CourseOverview:
    with database.begin_read() as connection:
        return CourseOverview(
            list_course_health(connection, [course], {course.id: check_course(connection, course)})[0],
            find_course_calendar(connection, course.id),
            [platform.name for platform, _ in list_roster_sources(connection, course)],
            setup.is_course_unused(connection, course.id),
        )


def load_settings_options(database: Database, course: StoredCourse) -> SettingsOptions:
    with database.begin_read() as connection:
        return SettingsOptions(
            load_assessment_configs(connection, course),
            list_calendars(connection),
            find_course_calendar(connection, course.id),
            [other for other in catalog.list_courses(connection) if other.id != course.id],
            find_previous_offering(connection, course.settings),
        )


def load_new_course_options(database: Database) -> tuple[list[str], list[Calendar], list[StoredCourse]]:
    """Returns the names of the platforms that can supply a roster, all calendars and all courses."""
    with database.begin_read() as connection:
        names = [stored.settings.name for stored in list_platforms(connection) if stored.settings.course_url_prefix]
        return names, list_calendars(connection), catalog.list_courses(connection)
