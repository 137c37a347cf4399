"""Sessions created by LTI launches, and used launch nonces."""

from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from forewarn.db.dialects import build_insert
from forewarn.db.tables.lti import used_nonces, viewer_sessions


@dataclass(frozen=True)
class StoredSession:
    token_hash: str
    cookie_hash: str | None  # None in a session of release 0.1.0, which no cookie matches
    course_id: int | None
    viewer: dict[str, Any]  # a Viewer, or an LmsUser if `course_id` is None
    expires_at: datetime
    platform_id: int | None


def add_session(connection: sa.Connection, session: StoredSession) -> None:
    _delete_expired(connection, viewer_sessions)
    connection.execute(sa.insert(viewer_sessions).values(asdict(session)))


def find_session(connection: sa.Connection, token_hash: str) -> StoredSession | None:
    query = sa.select(viewer_sessions).filter_by(token_hash=token_hash)
    row = connection.execute(query.where(viewer_sessions.c.expires_at > datetime.now(UTC))).first()
    return StoredSession(*row) if row else None


def list_course_sessions(connection: sa.Connection, course_id: int) -> list[StoredSession]:
    return [
        StoredSession(*row) for row in connection.execute(sa.select(viewer_sessions).filter_by(course_id=course_id))
    ]


def update_session_viewer(connection: sa.Connection, token_hash: str, viewer: dict[str, Any]) -> None:
    connection.execute(sa.update(viewer_sessions).filter_by(token_hash=token_hash).values(viewer=viewer))


def delete_session(connection: sa.Connection, token_hash: str) -> None:
    connection.execute(sa.delete(viewer_sessions).filter_by(token_hash=token_hash))


def delete_course_sessions(connection: sa.Connection, course_id: int) -> None:
    connection.execute(sa.delete(viewer_sessions).where(viewer_sessions.c.course_id == course_id))


def claim_nonce(connection: sa.Connection, nonce: str, expires_at: datetime) -> bool:
    """Returns True only for the first caller, across all processes."""
    _delete_expired(connection, used_nonces)
    insert = build_insert(connection, used_nonces).values(nonce=nonce, expires_at=expires_at).on_conflict_do_nothing()
    return connection.scalar(insert.returning(used_nonces.c.nonce)) is not None


def _delete_expired(connection: sa.Connection, table: sa.Table) -> None:
    connection.execute(sa.delete(table).where(table.c.expires_at < datetime.now(UTC)))
