"""Searches the audit log, and writes to it without the spool of `AuditWriter`."""

from msgspec.structs import replace

from forewarn.db.courses.catalog import find_course, get_course_by_id
from forewarn.db.database import Database
from forewarn.db.persons.records import find_learners
from forewarn.db.privacy.audit import AuditFilter, StoredAuditEntry, find_audit_entries, insert_audit_entries
from forewarn.services.privacy.lookup import SubjectQuery, resolve_subject
from forewarn.services.transactions import with_write_transaction

write_audit_entries = with_write_transaction(insert_audit_entries)


def search_audit_log(
    database: Database, filters: AuditFilter, limit: int, offset: int = 0, student: SubjectQuery | None = None
) -> list[StoredAuditEntry]:
    """If `student` is given, their learner ids replace `filters.learner_ids`."""
    with database.begin_read() as connection:
        if student:
            filters = replace(filters, learner_ids=resolve_subject(connection, student).learner_ids)
        return find_audit_entries(connection, filters, limit, offset)


def get_course_key(database: Database, course_id: int) -> str:
    return database.run_read(get_course_by_id, course_id).settings.key


def find_learner_ids_by_key(database: Database, course_key: str, learner_key: str) -> list[int]:
    """Returns at most one id. An entry names a student by id, so that an erasure can clear it."""
    with database.begin_read() as connection:
        course = find_course(connection, course_key) if learner_key else None
        return (
            [learner.id for learner in find_learners(connection, realm=course.realm, key=learner_key)] if course else []
        )
