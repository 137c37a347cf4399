"""The link from a course to its previous term."""

from datetime import datetime
from typing import Any

import msgspec
import sqlalchemy as sa

from forewarn.db.dialects import upsert_row
from forewarn.db.structs import convert_rows
from forewarn.db.tables.courses import courses
from forewarn.db.tables.lineages import course_lineages

type ChoicePath = tuple[str, ...]


class InheritedChoice(msgspec.Struct, frozen=True):
    """Each path is considered once, so that a value that staff clear is not applied again."""

    path: ChoicePath
    value: Any  # None if the course had its own value, which was kept


class Lineage(msgspec.Struct, frozen=True):
    course_id: int
    copied_from: tuple[str, ...] | None = None
    previous_id: int | None = None
    is_guess: bool = False
    is_undone: bool = False
    choices: tuple[InheritedChoice, ...] = ()


def load_lineage(connection: sa.Connection, course_id: int) -> Lineage:
    rows = convert_rows(Lineage, connection.execute(sa.select(course_lineages).filter_by(course_id=course_id)))
    return rows[0] if rows else Lineage(course_id)


def update_lineage(connection: sa.Connection, /, course_id: int, **values: Any) -> None:
    upsert_row(connection, course_lineages, course_id=course_id, **values)


def list_unchecked_course_ids(connection: sa.Connection, checked_before: datetime) -> set[int]:
    """The LMS courses that changed after their last check, or whose last check is older than `checked_before`."""
    checked_at = course_lineages.c.checked_at
    query = (
        sa.select(courses.c.id)
        .outerjoin(course_lineages, course_lineages.c.course_id == courses.c.id)
        .where(courses.c.realm != "", course_lineages.c.is_undone.is_not(True))
        .where(checked_at.is_(None) | (checked_at < courses.c.changed_at) | (checked_at < checked_before))
    )
    return set(connection.scalars(query))
