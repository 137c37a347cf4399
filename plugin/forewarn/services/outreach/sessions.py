"""Stores panel sessions. Only the hashes of tokens and cookies reach the database."""

from datetime import datetime
from typing import NamedTuple

import msgspec

from forewarn.common.staff import LmsUser, Viewer
from forewarn.common.tokens import generate_token, hash_token
from forewarn.db.database import Database
from forewarn.db.lti import sessions
from forewarn.db.lti.sessions import StoredSession


class Session(NamedTuple):
    user: LmsUser | None
    viewer: Viewer | None  # None if the launch granted no role in a course
    expires_at: datetime


def create_session(database: Database, subject: Viewer | LmsUser, cookie: str, expires_at: datetime) -> str:
    token, course_id = generate_token(), subject.course_id if isinstance(subject, Viewer) else None
    hashes = hash_token(token), hash_token(cookie)
    session = StoredSession(*hashes, course_id, msgspec.to_builtins(subject), expires_at, subject.platform_id)
    database.run_write(sessions.add_session, session)
    return token


def find_session(database: Database, token: str, cookie: str) -> Session | None:
    """Returns None if `token` is unknown, expired, or bound to a different cookie."""
    stored = database.run_read(sessions.find_session, hash_token(token))
    if not stored or not cookie or stored.cookie_hash != hash_token(cookie):
        return None
    if stored.course_id is None:
        return Session(msgspec.convert(stored.viewer, LmsUser), None, stored.expires_at)
    viewer = msgspec.convert(stored.viewer, Viewer)
    return Session(viewer.to_user(), viewer, stored.expires_at)
