"""Gradebook tokens, each course's last pull, pending uploads, and the accounts linked to a roster."""

import secrets
import zlib
from collections.abc import Collection, Mapping
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import sqlalchemy as sa

from forewarn.db.courses.catalog import StoredCourse, build_roster_filter
from forewarn.db.courses.learners import find_learner_ids
from forewarn.db.database import Database
from forewarn.db.dialects import upsert_row
from forewarn.db.tables.courses import enrolments, learners
from forewarn.db.tables.gradebooks import gradebook_pulls, gradebook_sites, lms_enrolments, waiting_uploads
from forewarn.db.tables.statements import identities

UPLOAD_TTL = timedelta(hours=1)


class GradebookPull(NamedTuple):
    course_id: int
    due_at: datetime
    pulled_at: datetime | None
    summary: str | None
    error: str | None
    warning: str | None


class PendingUpload(NamedTuple):
    kind: str
    name: str
    content: bytes


def load_encrypted_tokens(connection: sa.Connection) -> dict[str, str]:
    return {row.site: row.sealed_token for row in connection.execute(sa.select(gradebook_sites).order_by("site"))}


def save_token(connection: sa.Connection, site: str, encrypted_token: str) -> None:
    """Also makes failed and incomplete pulls due now, since they may succeed with the new token."""
    upsert_row(connection, gradebook_sites, site=site, sealed_token=encrypted_token)
    failed = gradebook_pulls.c.error.is_not(None) | gradebook_pulls.c.warning.is_not(None)
    connection.execute(sa.update(gradebook_pulls).where(failed).values(due_at=datetime.now(UTC)))


def delete_token(connection: sa.Connection, site: str) -> bool:
    return connection.execute(sa.delete(gradebook_sites).filter_by(site=site)).rowcount == 1


def load_gradebook_pulls(connection: sa.Connection) -> dict[int, GradebookPull]:
    return {row.course_id: GradebookPull(*row) for row in connection.execute(sa.select(gradebook_pulls))}


def save_pull(connection: sa.Connection, /, course_id: int, due_at: datetime, **outcome: datetime | str | None) -> None:
    upsert_row(connection, gradebook_pulls, course_id=course_id, due_at=due_at, **outcome)


def load_enrolment_statuses(connection: sa.Connection, course_id: int) -> dict[str, str]:
    """Maps learner keys to "staff" or "inactive"."""
    query = sa.select(learners.c.key, lms_enrolments.c.status).join_from(lms_enrolments, learners)
    return {row.key: row.status for row in connection.execute(query.where(lms_enrolments.c.course_id == course_id))}


def save_enrolment_statuses(connection: sa.Connection, course: StoredCourse, statuses: Mapping[str, str]) -> None:
    for key, learner_id in find_learner_ids(connection, course.realm, statuses).items():
        if statuses[key] == "active":
            connection.execute(sa.delete(lms_enrolments).filter_by(course_id=course.id, learner_id=learner_id))
        else:
            upsert_row(connection, lms_enrolments, course_id=course.id, learner_id=learner_id, status=statuses[key])


def map_accounts_to_learners(connection: sa.Connection, course: StoredCourse, homes: Collection[str]) -> dict[str, str]:
    """Maps account names at `homes` to learner keys, omitting names linked to several learners on the roster."""
    query = (
        sa.select(identities.c.name, sa.func.min(learners.c.key))
        .join_from(enrolments, learners, learners.c.id == enrolments.c.learner_id)
        .join(identities, identities.c.learner_id == learners.c.id)
        .where(build_roster_filter(course.id), identities.c.home.in_(homes))
        .group_by(identities.c.name)
        .having(sa.func.count(learners.c.key.distinct()) == 1)
    )
    return {row[0]: row[1] for row in connection.execute(query)}


def save_pending_upload(database: Database, course_id: int | None, upload: PendingUpload) -> str:
    token, compressed = secrets.token_urlsafe(16), upload._replace(content=zlib.compress(upload.content, 1))
    row = {"token": token, "course_id": course_id, "expires_at": datetime.now(UTC) + UPLOAD_TTL, **compressed._asdict()}
    with database.begin_write() as connection:
        connection.execute(sa.insert(waiting_uploads).values(row))
    return token


def find_pending_upload(connection: sa.Connection, course_id: int | None, token: str) -> PendingUpload | None:
    query = sa.select(waiting_uploads).filter_by(course_id=course_id, token=token)
    row = connection.execute(query.where(waiting_uploads.c.expires_at > datetime.now(UTC))).first()
    return PendingUpload(row.kind, row.name, zlib.decompress(row.content)) if row else None


def delete_pending_uploads(connection: sa.Connection, token: str | None = None) -> None:
    """Deletes the upload with `token`, and all expired uploads."""
    expired = waiting_uploads.c.expires_at <= datetime.now(UTC)
    connection.execute(sa.delete(waiting_uploads).where(sa.or_(waiting_uploads.c.token == token, expired)))
