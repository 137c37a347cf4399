"""The LMS category and term of each discovered course. A category is a path such as "Science / Physics"."""

from itertools import accumulate

import sqlalchemy as sa

from forewarn.db.dialects import upsert_row
from forewarn.db.tables.reporting import course_categories
from forewarn.errors import ForewarnError

PATH_SEPARATOR = " / "


def save_course_category(connection: sa.Connection, course_id: int, category: str, term: str = "") -> None:
    upsert_row(connection, course_categories, course_id=course_id, category=category, term=term)


def list_categories(connection: sa.Connection) -> list[str]:
    """Includes the ancestors of the categories that have courses."""
    paths = connection.scalars(sa.select(course_categories.c.category).distinct())
    return sorted({ancestor for path in paths if path for ancestor in _list_ancestors(path)})


def resolve_category(connection: sa.Connection, text: str) -> str:
    """Returns the path that equals `text`, or else the only one that ends with it."""
    if text in (paths := list_categories(connection)):
        return text
    matches = [path for path in paths if path.endswith(PATH_SEPARATOR + text)]
    if len(matches) == 1:
        return matches[0]
    if not paths:
        raise ForewarnError("No course has a category: only courses that an LMS connection discovered have one.")
    raise ForewarnError(f"{text!r} is not exactly one category: choose from {'; '.join(matches or paths)}.")


def list_category_course_ids(connection: sa.Connection, path: str) -> set[int]:
    """Includes the courses of the descendants of `path`."""
    rows = connection.execute(sa.select(course_categories))
    return {row.course_id for row in rows if path in _list_ancestors(row.category)}


def load_lms_terms(connection: sa.Connection) -> dict[int, str]:
    """By course id. Only Canvas has terms."""
    return {row.course_id: row.term for row in connection.execute(sa.select(course_categories)) if row.term}


def _list_ancestors(path: str) -> list[str]:
    return list(accumulate(path.split(PATH_SEPARATOR), lambda parent, name: parent + PATH_SEPARATOR + name))
