"""A course's staff members, their preferences, and its custom mail templates."""

from collections.abc import Collection
from datetime import date
from typing import Any

import msgspec
import sqlalchemy as sa

from forewarn.common.staff import Viewer
from forewarn.db.courses.lms_people import list_lms_staff
from forewarn.db.dialects import upsert_row
from forewarn.db.structs import convert_rows
from forewarn.db.tables.outreach import DEFAULT_CAPACITY, colleagues, mail_templates


class StoredStaffMember(msgspec.Struct, frozen=True):
    course_id: int
    key: str
    viewer: dict[str, Any] = {}
    limited_to: tuple[str, ...] | None = None
    capacity: int = DEFAULT_CAPACITY
    reply_to: str = ""
    digest: bool = False
    digest_week: date | None = None
    is_confirmed_instructor: bool | None = None


def list_staff_members(connection: sa.Connection, course_id: int) -> list[StoredStaffMember]:
    return _query_staff_members(connection, course_id=course_id)


def list_staff_of_courses(connection: sa.Connection, course_ids: Collection[int]) -> list[StoredStaffMember]:
    return _query_staff_members(connection, colleagues.c.course_id.in_(course_ids))


def find_staff_member(connection: sa.Connection, course_id: int, key: str) -> StoredStaffMember | None:
    return next(iter(_query_staff_members(connection, course_id=course_id, key=key)), None)


def list_digest_subscribers(connection: sa.Connection) -> list[StoredStaffMember]:
    return _query_staff_members(connection, digest=True)


def save_viewer(connection: sa.Connection, viewer: Viewer) -> StoredStaffMember:
    """A new assistant starts with the limit that their groups in the LMS imply, which an instructor can change."""
    values: dict[str, Any] = {"viewer": msgspec.to_builtins(viewer)}
    if viewer.sections is None and not find_staff_member(connection, viewer.course_id, viewer.key):
        rows = list_lms_staff(connection, course_id=viewer.course_id, lti_user_id=viewer.key)
        values["limited_to"] = rows[0].sections if rows else None
    upsert_row(connection, colleagues, course_id=viewer.course_id, key=viewer.key, **values)
    return _query_staff_members(connection, course_id=viewer.course_id, key=viewer.key)[0]


def update_staff_member(connection: sa.Connection, /, course_id: int, key: str, **values: Any) -> None:
    connection.execute(sa.update(colleagues).filter_by(course_id=course_id, key=key).values(values))


def claim_digest(connection: sa.Connection, course_id: int, key: str, week: date) -> bool:
    """Returns True only for the first caller for `week`."""
    is_unclaimed = colleagues.c.digest_week.is_(None) | (colleagues.c.digest_week < week)
    claim = sa.update(colleagues).filter_by(course_id=course_id, key=key).where(is_unclaimed)
    return connection.execute(claim.values(digest_week=week)).rowcount == 1


def load_custom_templates(connection: sa.Connection, course_id: int, language: str) -> dict[str, tuple[str, str]]:
    """Returns (subject, body) by topic."""
    query = sa.select(mail_templates).filter_by(course_id=course_id, language=language)
    return {row.topic: (row.subject, row.body) for row in connection.execute(query)}


def list_custom_templates(connection: sa.Connection, course_id: int) -> list[tuple[str, ...]]:
    """Returns (topic, language, subject, body) rows."""
    query = sa.select(*mail_templates.c["topic", "language", "subject", "body"]).filter_by(course_id=course_id)
    return list(map(tuple, connection.execute(query)))


def save_template(connection: sa.Connection, **values: Any) -> None:
    upsert_row(connection, mail_templates, **values)


def delete_template(connection: sa.Connection, course_id: int, topic: str, language: str) -> None:
    connection.execute(sa.delete(mail_templates).filter_by(course_id=course_id, topic=topic, language=language))


def _query_staff_members(
    connection: sa.Connection, *conditions: sa.ColumnElement[bool], **filters: Any
) -> list[StoredStaffMember]:
    query = sa.select(colleagues).where(*conditions).filter_by(**filters).order_by(colleagues.c.key)
    return convert_rows(StoredStaffMember, connection.execute(query))
