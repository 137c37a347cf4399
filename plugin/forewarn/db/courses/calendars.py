"""Term calendars that courses share, and the assignment of courses to them."""

from datetime import date
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa

from forewarn.db.dialects import build_insert, upsert_row
from forewarn.db.tables.admin import calendar_courses, calendars
from forewarn.errors import ForewarnError


class Term(msgspec.Struct, frozen=True, kw_only=True):
    """The fields have the same names and meanings as in `Course`."""

    start: date
    end: date
    timezone: str
    breaks: tuple[tuple[date, date], ...] = ()


class Calendar(NamedTuple):
    id: int
    name: str
    term: Term


def list_calendars(connection: sa.Connection) -> list[Calendar]:
    """Orders by descending start date."""
    by_name = [_build_calendar(row) for row in connection.execute(sa.select(calendars).order_by(calendars.c.name))]
    return sorted(by_name, key=lambda calendar: calendar.term.start, reverse=True)


def find_calendar(connection: sa.Connection, name: str) -> Calendar | None:
    row = connection.execute(sa.select(calendars).filter_by(name=name)).first()
    return _build_calendar(row) if row else None


def get_calendar(connection: sa.Connection, name: str) -> Calendar:
    if calendar := find_calendar(connection, name):
        return calendar
    raise ForewarnError(f"There is no calendar {name!r}: `forewarn course calendar list` shows the names.")


def find_course_calendar(connection: sa.Connection, course_id: int) -> Calendar | None:
    query = sa.select(calendars).join(calendar_courses).where(calendar_courses.c.course_id == course_id)
    row = connection.execute(query).first()
    return _build_calendar(row) if row else None


def load_course_calendar_ids(connection: sa.Connection) -> dict[int, int]:
    """Maps course id to calendar id, for the courses that have a calendar."""
    return {row.course_id: row.calendar_id for row in connection.execute(sa.select(calendar_courses))}


def upsert_calendar(connection: sa.Connection, name: str, term: Term) -> None:
    values = {"settings": msgspec.to_builtins(term)}
    insert = build_insert(connection, calendars).values(name=name, **values)
    connection.execute(insert.on_conflict_do_update(index_elements=["name"], set_=values))


def delete_calendar(connection: sa.Connection, calendar_id: int) -> None:
    connection.execute(sa.delete(calendars).filter_by(id=calendar_id))


def set_course_calendar(connection: sa.Connection, course_id: int, calendar: Calendar | None) -> None:
    if calendar:
        upsert_row(connection, calendar_courses, course_id=course_id, calendar_id=calendar.id)
    else:
        connection.execute(sa.delete(calendar_courses).filter_by(course_id=course_id))


def _build_calendar(row: Any) -> Calendar:
    return Calendar(row.id, row.name, msgspec.convert(row.settings, Term))
