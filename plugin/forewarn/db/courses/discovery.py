"""Connections to an LMS, and the courses that discovery follows through them."""

from datetime import datetime
from typing import Any, Literal

import msgspec
import sqlalchemy as sa

from forewarn.db.dialects import upsert_row
from forewarn.db.structs import convert_rows
from forewarn.db.tables.courses import batches, courses
from forewarn.db.tables.discovery import discovered_courses
from forewarn.db.tables.gradebooks import gradebook_sites


class StoredConnection(msgspec.Struct, frozen=True):
    site: str
    sealed_token: str
    kind: Literal["moodle", "canvas"] | None  # None if the admin did not give it, as in release 0.1.0
    selection: dict[str, Any] | None
    discovery_due_at: datetime | None
    discovered_at: datetime | None
    discovery_error: str | None


class FullSync(msgspec.Struct, frozen=True):
    """The last sync that read the whole course. Later syncs skip that while the LMS reports the same `version`."""

    version: str | None
    roster_digest: str | None
    tombstone_count: int
    expires_at: datetime
    summary: str
    warning: str | None


class DiscoveredCourse(msgspec.Struct, frozen=True):
    site: str
    lms_id: str
    course_id: int | None
    listing: dict[str, Any]
    applied_settings: dict[str, str] | None
    last_full_sync: FullSync | None
    due_at: datetime
    error: str | None


def load_connections(connection: sa.Connection) -> dict[str, StoredConnection]:
    rows = convert_rows(StoredConnection, connection.execute(sa.select(gradebook_sites).order_by("site")))
    return {row.site: row for row in rows}


def update_connection(connection: sa.Connection, /, site: str, **values: Any) -> None:
    connection.execute(sa.update(gradebook_sites).filter_by(site=site).values(values))


def list_discovered_courses(connection: sa.Connection, /, **filters: str | int | None) -> list[DiscoveredCourse]:
    query = sa.select(discovered_courses).filter_by(**filters).order_by(*discovered_courses.primary_key)
    return convert_rows(DiscoveredCourse, connection.execute(query))


def save_discovered_course(connection: sa.Connection, site: str, lms_id: str, **values: Any) -> None:
    upsert_row(connection, discovered_courses, site=site, lms_id=lms_id, **values)


def update_discovered_courses(connection: sa.Connection, /, filters: dict[str, str | int], **values: Any) -> None:
    connection.execute(sa.update(discovered_courses).filter_by(**filters).values(values))


def delete_discovered_course(connection: sa.Connection, site: str, lms_id: str) -> None:
    connection.execute(sa.delete(discovered_courses).filter_by(site=site, lms_id=lms_id))


def set_realm_if_empty(connection: sa.Connection, course_id: int, realm: str) -> None:
    """A course without any dataset has no learner keys, so it can still take the LMS's."""
    has_batches = sa.exists().where(batches.c.course_id == course_id)
    connection.execute(sa.update(courses).where(courses.c.id == course_id, ~has_batches).values(realm=realm))
