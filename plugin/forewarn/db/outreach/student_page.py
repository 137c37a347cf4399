"""The setting, sessions and queries of the student's own page."""

from datetime import UTC, datetime

import msgspec
import sqlalchemy as sa

from forewarn.db.courses.origins import FOLDER_ORIGIN, PULLED_GRADEBOOK_ORIGIN
from forewarn.db.dialects import upsert_row
from forewarn.db.structs import convert_rows
from forewarn.db.tables.courses import assessments, batches
from forewarn.db.tables.models import course_defaults
from forewarn.db.tables.statements import identities
from forewarn.db.tables.student_sessions import student_sessions

_SETTING_NAME = "student_page"


class StudentSession(msgspec.Struct, frozen=True, kw_only=True):
    platform_id: int
    course_id: int
    learner_id: int
    locale: str
    frame_ancestors: tuple[str, ...]
    expires_at: datetime


def is_student_page_enabled(connection: sa.Connection) -> bool:
    return bool(connection.scalar(sa.select(course_defaults.c.value).filter_by(name=_SETTING_NAME)))


def save_student_page_enabled(connection: sa.Connection, is_enabled: bool) -> None:
    upsert_row(connection, course_defaults, name=_SETTING_NAME, value=is_enabled)
    if not is_enabled:
        connection.execute(sa.delete(student_sessions))


def add_student_session(connection: sa.Connection, session: StudentSession, token_hash: str, cookie_hash: str) -> None:
    connection.execute(sa.delete(student_sessions).where(student_sessions.c.expires_at < datetime.now(UTC)))
    values = msgspec.structs.asdict(session) | {"token_hash": token_hash, "cookie_hash": cookie_hash}
    connection.execute(sa.insert(student_sessions).values(values))


def find_student_session(connection: sa.Connection, token_hash: str, cookie_hash: str) -> StudentSession | None:
    query = sa.select(student_sessions).filter_by(token_hash=token_hash, cookie_hash=cookie_hash)
    rows = connection.execute(query.where(student_sessions.c.expires_at > datetime.now(UTC)))
    return next(iter(convert_rows(StudentSession, rows)), None)


def find_linked_learner_id(connection: sa.Connection, home: str, account_name: str) -> int | None:
    return connection.execute(sa.select(identities.c.learner_id).filter_by(home=home, name=account_name)).scalar()


def load_published_assessments(connection: sa.Connection, course_id: int) -> dict[str, str | None]:
    """Titles by key, from the pulled gradebook or else from the course folder.

    An uploaded gradebook includes hidden columns, and statements omit access restrictions, so neither is used.
    """
    query = sa.select(batches.c.origin, batches.c.id).filter_by(course_id=course_id, part="assessments")
    batch_ids = dict(connection.execute(query).all())
    batch_id = batch_ids.get(PULLED_GRADEBOOK_ORIGIN, batch_ids.get(FOLDER_ORIGIN, 0))
    rows = connection.execute(sa.select(*assessments.c["assessment", "title"]).filter_by(batch_id=batch_id))
    return dict(rows.all())
