"""Shared calendars: term dates that many courses inherit."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import msgspec

from forewarn.course import Course
from forewarn.db.courses import calendars
from forewarn.db.courses.calendars import Calendar, Term
from forewarn.db.courses.catalog import StoredCourse, list_courses, save_course
from forewarn.db.database import Database
from forewarn.errors import ForewarnError
from forewarn.services.courses.validation import Break, build_validated_course, lock_course_settings, validate_text
from forewarn.services.transactions import with_read_transaction

_SCALAR_TERM_FIELDS = ("start", "end", "timezone")

list_calendars = with_read_transaction(calendars.list_calendars)


def list_calendars_with_counts(database: Database) -> tuple[list[Calendar], Counter[int]]:
    """Returns the calendars, and course counts by calendar id."""
    with database.begin_read() as connection:
        return calendars.list_calendars(connection), Counter(calendars.load_course_calendar_ids(connection).values())


def list_calendar_courses(database: Database, calendar: Calendar) -> tuple[list[StoredCourse], list[StoredCourse]]:
    """Returns the courses that use `calendar`, and those that overlap its term and have no calendar."""
    with database.begin_read() as connection:
        courses, calendar_ids = list_courses(connection), calendars.load_course_calendar_ids(connection)
    members = [course for course in courses if calendar_ids.get(course.id) == calendar.id]
    unassigned = [course for course in courses if course.id not in calendar_ids]
    return members, [course for course in unassigned if terms_overlap(course.settings, calendar.term)]


def terms_overlap(first: Course | Term, second: Course | Term) -> bool:
    return first.start <= second.end and second.start <= first.end


def save_calendar(database: Database, name: str, *, is_new: bool, **changes: Any) -> int:
    """Propagates `changes` to the calendar's courses, and returns how many of them changed."""
    if not (name := validate_text("name", name.strip())):
        raise ForewarnError("A calendar needs a name, such as Spring 2027.")
    with lock_course_settings(database) as connection:
        if is_new and calendars.find_calendar(connection, name):
            raise ForewarnError(f"There is a calendar {name!r} already: choose another name.")
        old = None if is_new else calendars.get_calendar(connection, name)
        values = (msgspec.structs.asdict(old.term) if old else {}) | changes
        term = msgspec.convert(build_validated_course(None, key=name, **values), Term, from_attributes=True)
        calendars.upsert_calendar(connection, name, term)
        calendar_ids, changed_count = calendars.load_course_calendar_ids(connection), 0
        for course in list_courses(connection):
            if old and calendar_ids.get(course.id) == old.id:
                changed_count += save_course(connection, _apply_term_change(course.settings, old.term, term)) != course
        return changed_count


def remove_calendar(database: Database, name: str) -> None:
    """The calendar's courses keep their dates."""
    with lock_course_settings(database) as connection:
        calendars.delete_calendar(connection, calendars.get_calendar(connection, name).id)


def build_term_settings(term: Term, breaks: Iterable[Break], previous_term: Term | None) -> dict[str, Any]:
    """Returns the settings of a course that adopts `term`. It keeps the `breaks` that are not from `previous_term`."""
    course_breaks = set(breaks) - set(previous_term.breaks if previous_term else ())
    return {name: getattr(term, name) for name in _SCALAR_TERM_FIELDS} | {"breaks": course_breaks | set(term.breaks)}


def _apply_term_change(course: Course, old: Term, new: Term) -> Course:
    """Values that the course overrides, meaning that they differ from `old`, are preserved."""
    changes = {name: getattr(new, name) for name in _SCALAR_TERM_FIELDS if getattr(course, name) == getattr(old, name)}
    removed, added = set(old.breaks) - set(new.breaks), set(new.breaks) - set(old.breaks)
    try:
        return build_validated_course(course, **changes, breaks=set(course.breaks) - removed | added)
    except ForewarnError as error:
        raise ForewarnError(f"Nothing was saved, because of {course.key}'s own dates. {error}") from error
