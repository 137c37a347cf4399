"""Selects the courses of a site report."""

from datetime import date
from fnmatch import fnmatchcase
from typing import NamedTuple

from forewarn.db.courses import calendars, categories
from forewarn.db.courses.catalog import StoredCourse, list_courses
from forewarn.db.database import Connection, Database
from forewarn.db.reporting.saved_reports import ReportScope
from forewarn.errors import ForewarnError


class ScopeChoices(NamedTuple):
    terms: list[str]
    categories: list[str]


def load_scope_choices(database: Database) -> ScopeChoices:
    with database.begin_read() as connection:
        return ScopeChoices(list(_load_term_course_ids(connection)), categories.list_categories(connection))


def select_courses(connection: Connection, scope: ReportScope) -> list[StoredCourse]:
    """Raises ForewarnError if `scope` names an unknown term or category, or has no course."""
    courses = [
        course
        for course in list_courses(connection)
        if (scope.first_start or date.min) <= course.settings.start <= (scope.last_start or date.max)
        and (scope.keys == course.settings.key or fnmatchcase(course.settings.key, scope.keys or "*"))
    ]
    if scope.term:
        if scope.term not in (ids_by_term := _load_term_course_ids(connection)):
            hint = f"choose from {'; '.join(ids_by_term)}" if ids_by_term else "select the courses by their start dates"
            raise ForewarnError(f"No course follows a calendar or term named {scope.term!r}: {hint}.")
        courses = [course for course in courses if course.id in ids_by_term[scope.term]]
    if scope.category:
        ids = categories.list_category_course_ids(connection, categories.resolve_category(connection, scope.category))
        courses = [course for course in courses if course.id in ids]
    if not courses:
        raise ForewarnError(f"There is no course to report on ({scope.label}): select more courses.")
    return courses


def _load_term_course_ids(connection: Connection) -> dict[str, set[int]]:
    names = {calendar.id: calendar.name for calendar in calendars.list_calendars(connection)}
    terms = [(id_, names[calendar_id]) for id_, calendar_id in calendars.load_course_calendar_ids(connection).items()]
    ids_by_term: dict[str, set[int]] = {}
    for course_id, name in (*terms, *categories.load_lms_terms(connection).items()):
        ids_by_term.setdefault(name, set()).add(course_id)
    return dict(sorted(ids_by_term.items()))
