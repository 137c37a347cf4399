"""The audit log. It references learners by id only, so that it holds no identifier after an erasure."""

from collections.abc import Collection, Sequence
from datetime import UTC, date, datetime, time
from typing import Literal

import msgspec
import sqlalchemy as sa
from msgspec.structs import replace

from forewarn.common.audit_actions import AuditAction
from forewarn.db.dialects import select_in_chunks
from forewarn.db.privacy.tombstones import ERASED_REALM
from forewarn.db.structs import convert_rows
from forewarn.db.tables.courses import learners
from forewarn.db.tables.privacy import audit_log

AuditChannel = Literal["panel", "console", "command", "api"]

ERASED_SUFFIX = " (student erased)"


class AuditActor(msgspec.Struct, frozen=True):
    route: AuditChannel
    key: str  # a user id in the LMS, an admin's name, or an OS user name
    name: str = ""

    def build_entries(
        self,
        action: AuditAction,
        what: str,
        course: str | None = None,
        learner_ids: Collection[int] = (),
        student_count: int | None = None,
    ) -> list[AuditEntry]:
        """Returns an entry per learner id, or one entry with no learner if `learner_ids` is empty."""
        now, actor_fields = datetime.now(UTC), (self.route, self.key, self.name)
        ids: Collection[int | None] = learner_ids or (None,)
        return [AuditEntry(now, *actor_fields, action, what, course, id_, student_count) for id_ in ids]


class AuditEntry(msgspec.Struct, frozen=True):
    at: datetime
    route: AuditChannel
    actor: str
    actor_name: str
    action: AuditAction
    what: str
    course: str | None
    learner_id: int | None
    students: int | None


class StoredAuditEntry(AuditEntry, frozen=True):
    learner: str | None  # the learner's key, or None after erasure


class AuditFilter(msgspec.Struct, frozen=True, kw_only=True):
    """A field that is None does not filter. `since` and `until` are inclusive UTC dates."""

    actor: str | None = None
    action: str | None = None
    course: str | None = None
    learner_ids: Sequence[int] | None = None
    since: date | None = None
    until: date | None = None
    only_list_exports: bool = False  # downloads of a list of students


def insert_audit_entries(connection: sa.Connection, entries: Sequence[AuditEntry]) -> None:
    connection.execute(sa.insert(audit_log), [msgspec.structs.asdict(entry) for entry in entries])


def insert_spooled_entries(connection: sa.Connection, entries: Sequence[AuditEntry]) -> None:
    """Skips entries that an interrupted flush has stored, and anonymizes those of learners erased while they waited."""
    log, learner_ids = audit_log.c, {entry.learner_id for entry in entries if entry.learner_id}
    stored_events = sa.select(log.at, log.actor, log.action)
    stored = set(map(tuple, select_in_chunks(connection, stored_events, log.at, {entry.at for entry in entries})))
    erased_learners = sa.select(learners.c.id).filter_by(realm=ERASED_REALM)
    erased_ids = {row.id for row in select_in_chunks(connection, erased_learners, learners.c.id, learner_ids)}
    new_entries = [
        replace(entry, learner_id=None, what=entry.what + ERASED_SUFFIX) if entry.learner_id in erased_ids else entry
        for entry in entries
        if (entry.at, entry.actor, entry.action) not in stored
    ]
    if new_entries:
        insert_audit_entries(connection, new_entries)


def find_audit_entries(
    connection: sa.Connection, search: AuditFilter, limit: int | None = None, offset: int = 0
) -> list[StoredAuditEntry]:
    """Orders by descending time."""
    log = audit_log.c
    is_not_erased = sa.and_(learners.c.id == log.learner_id, learners.c.realm != ERASED_REALM)
    query = sa.select(audit_log, learners.c.key.label("learner")).outerjoin_from(audit_log, learners, is_not_erased)
    for column, value in ((log.action, search.action), (log.course, search.course)):
        if value:
            query = query.where(column == value)
    if search.actor:
        query = query.where((log.actor == search.actor) | log.actor_name.icontains(search.actor, autoescape=True))
    if search.learner_ids is not None:
        query = query.where(log.learner_id.in_(search.learner_ids))
    if search.since:
        query = query.where(log.at >= datetime.combine(search.since, time(), UTC))
    if search.until:
        query = query.where(log.at <= datetime.combine(search.until, time.max, UTC))
    if search.only_list_exports:
        query = query.where(log.students.is_not(None))
    query = query.order_by(log.at.desc(), log.id.desc()).limit(limit).offset(offset)
    return convert_rows(StoredAuditEntry, connection.execute(query))
