"""Retention periods, and the deletion of expired rows."""

import time
from datetime import UTC, datetime, timedelta
from itertools import batched
from typing import NamedTuple

import sqlalchemy as sa

from forewarn.db import bulk_delete, dialects
from forewarn.db.bulk_delete import DELETE_BATCH_SIZE, PAUSE_SECONDS, SCAN_BATCH_SIZE, delete_rows
from forewarn.db.courses import catalog, datasets
from forewarn.db.courses.caches import delete_caches
from forewarn.db.database import Database
from forewarn.db.imports.steps import purge_import_history
from forewarn.db.persons.refresh import anonymize_learners, refresh_course_persons
from forewarn.db.privacy.personal_tables import PERSONAL_TABLES
from forewarn.db.privacy.tombstones import ERASED_REALM, increment_erasure_version
from forewarn.db.statements.course_statements import build_place_ids_query
from forewarn.db.statements.row_ids import get_settled_statement_id
from forewarn.db.statements.subject_index import load_backfill_cursors
from forewarn.db.tables.advising import advising_cases, caseloads
from forewarn.db.tables.api import level_changes
from forewarn.db.tables.courses import PART_TABLES, batches, learners
from forewarn.db.tables.discovery import lms_staff, lms_students
from forewarn.db.tables.gradebooks import lms_enrolments
from forewarn.db.tables.insights import learner_findings
from forewarn.db.tables.models import training_rows
from forewarn.db.tables.outreach import case_entries, cases
from forewarn.db.tables.persons import batch_learners
from forewarn.db.tables.privacy import audit_log, former_enrolments, restrictions, retention_periods
from forewarn.db.tables.referrals import referrals
from forewarn.db.tables.reporting import purge_cutoffs
from forewarn.db.tables.runs import class_evidence, learner_evidence, predictions, runs
from forewarn.db.tables.statements import identities, set_aside, set_aside_mentions, statement_mentions, statements
from forewarn.db.tables.student_sessions import student_sessions

PRE_COURSE_WINDOW = timedelta(days=90)  # students browse a course before its start


class RetentionPeriod(NamedTuple):
    kind: str
    days: int
    due_at: datetime
    purged_at: datetime | None
    purged_rows: int | None


def load_retention_periods(connection: sa.Connection) -> dict[str, RetentionPeriod]:
    return {row.kind: RetentionPeriod(*row) for row in connection.execute(sa.select(retention_periods))}


def save_retention_period(connection: sa.Connection, kind: str, days: int | None, due_at: datetime) -> None:
    if days is None:
        connection.execute(sa.delete(retention_periods).filter_by(kind=kind))
    else:
        dialects.upsert_row(connection, retention_periods, kind=kind, days=days, due_at=due_at)


def record_purge(connection: sa.Connection, period: RetentionPeriod, row_count: int, due_at: datetime) -> None:
    update = sa.update(retention_periods).filter_by(kind=period.kind, days=period.days)
    connection.execute(update.values(purged_at=datetime.now(UTC), purged_rows=row_count, due_at=due_at))


def load_purge_cutoffs(connection: sa.Connection) -> dict[str, datetime]:
    """By kind of data: the latest `before` of any purge, whatever its period is now."""
    return {row.kind: row.cutoff for row in connection.execute(sa.select(purge_cutoffs))}


def advance_purge_cutoff(connection: sa.Connection, kind: str, before: datetime) -> None:
    cutoff = max(before, load_purge_cutoffs(connection).get(kind, before))
    dialects.upsert_row(connection, purge_cutoffs, kind=kind, cutoff=cutoff)


def list_ended_courses(connection: sa.Connection, before: datetime) -> list[catalog.StoredCourse]:
    courses = catalog.list_courses(connection)
    return [course for course in courses if course.settings.is_finished(course.settings.to_local_date(before))]


def purge_set_aside(database: Database, before: datetime) -> int:
    return delete_rows(database, set_aside, set_aside.c.received_at < before)


def purge_audit_log(database: Database, before: datetime) -> int:
    return delete_rows(database, audit_log, audit_log.c.at < before)


def purge_follow_ups(database: Database, before: datetime) -> int:
    """An advisor's entries have no course, so they expire by their own time."""
    total = delete_rows(database, case_entries, case_entries.c.course_id.is_(None) & (case_entries.c.at < before))
    total += delete_rows(database, advising_cases, advising_cases.c.baseline_at < before)
    return total + _purge_tables(database, before, referrals, student_sessions, case_entries, cases)


def purge_predictions(database: Database, before: datetime) -> int:
    ended = [course.id for course in database.run_read(list_ended_courses, before)]
    run_ids = sa.select(runs.c.id).where(runs.c.course_id.in_(ended))
    total = delete_rows(database, predictions, predictions.c.run_id.in_(run_ids))
    return total + _purge_tables(
        database, before, learner_evidence, class_evidence, learner_findings, runs, level_changes
    )


def purge_course_records(database: Database, before: datetime) -> int:
    ended_ids = [course.id for course in database.run_read(list_ended_courses, before)]
    purge_import_history(database, ended_ids)  # first, so that an undo cannot restore what is deleted below
    with database.begin_read() as connection:
        ended = batches.c.course_id.in_(ended_ids)
        is_personal = batches.c.part.in_([part for part, table in PART_TABLES.items() if "learner_id" in table.c])
        expired = connection.execute(sa.select(batches.c.id, batches.c.part).where(ended, is_personal)).all()
        sizes = (sa.select(sa.func.count()).where(PART_TABLES[part].c.batch_id == id_) for id_, part in expired)
        total = sum(connection.scalar(size) or 0 for size in sizes)
    for batch_id, _ in expired:
        with database.begin_write() as connection:
            connection.execute(sa.update(batches).filter_by(id=batch_id).values(course_id=None))
        datasets.discard_batches(database, [batch_id])
    recorded_person_ids = sa.select(learners.c.person_id).join(
        batch_learners, batch_learners.c.learner_id == learners.c.id
    )
    recorded_ids = sa.select(learners.c.id).where(learners.c.person_id.in_(recorded_person_ids.correlate(None)))
    total += delete_rows(database, caseloads, caseloads.c.learner_id.not_in(recorded_ids))
    for course_ids in batched(ended_ids, DELETE_BATCH_SIZE):
        database.run_write(delete_caches, course_ids)
    total += _purge_tables(
        database, before, training_rows, learner_findings, lms_enrolments, lms_students, lms_staff, former_enrolments
    )
    for course_id in ended_ids:
        database.run_write(refresh_course_persons, [course_id])
    return total


def purge_statements(database: Database, before: datetime) -> int:
    """Deletes statements older than `before`, unless their course had not ended by then or still has a roster."""
    with database.begin_read() as connection:
        cutoffs = _compute_place_cutoffs(connection, before)
        max_id = connection.scalar(sa.select(sa.func.max(statements.c.id))) or 0
        min_id = connection.scalar(sa.select(sa.func.min(statements.c.id))) or 0
    query, total = sa.select(*statements.c["id", "place_id", "time"]).where(statements.c.time < before), 0
    for start in range(min_id, max_id + 1, SCAN_BATCH_SIZE):
        with database.begin_read() as connection:
            rows = connection.execute(query.where(statements.c.id.between(start, start + SCAN_BATCH_SIZE - 1)))
            ids = [id_ for id_, place_id, timestamp in rows if timestamp < cutoffs.get(place_id, before)]
        for chunk in batched(ids, DELETE_BATCH_SIZE):
            database.run_write(bulk_delete.delete_statements, chunk)
            time.sleep(PAUSE_SECONDS)
        total += len(ids)
    return total + _purge_tables(database, before, training_rows) if total else 0


def purge_unused_identifiers(database: Database) -> None:
    """Removes the learner keys and identities that no stored row, and no import in progress, refers to."""
    _anonymize_unused_learners(database)
    settled_id = get_settled_statement_id(database)
    actor_ids = sa.select(statements.c.identity_id).where(statements.c.identity_id.is_not(None))
    mentioned_ids, set_aside_ids = (
        sa.select(table.c.identity_id) for table in (statement_mentions, set_aside_mentions)
    )
    with database.begin_read() as connection:
        if load_backfill_cursors(connection):
            return  # the backfill can add a mention of any identity
        unlinked = sa.select(identities.c.id).where(identities.c.learner_id.is_(None))
        unused = connection.scalars(unlinked.except_(actor_ids, mentioned_ids, set_aside_ids)).all()
    newly_mentioned_ids = mentioned_ids.where(statement_mentions.c.row_id > settled_id)
    used_ids = sa.union(actor_ids.where(statements.c.id > settled_id), newly_mentioned_ids, set_aside_ids)
    delete_unused = sa.delete(identities).where(identities.c.learner_id.is_(None), identities.c.id.not_in(used_ids))
    for chunk in batched(unused, DELETE_BATCH_SIZE):
        with database.begin_write() as connection:
            increment_erasure_version(connection)
            connection.execute(delete_unused.where(identities.c.id.in_(chunk)))


def _anonymize_unused_learners(database: Database) -> None:
    newest_batch = sa.select(sa.func.max(batches.c.id))
    with database.begin_read() as connection:
        if connection.scalar(sa.select(sa.exists().where(batches.c.course_id.is_(None)))):
            return  # an import is under way
        last_batch_id = connection.scalar(newest_batch)
        unused = set(connection.scalars(sa.select(learners.c.id).where(learners.c.realm != ERASED_REALM)))
        for table in (*(entry.table for entry in PERSONAL_TABLES), restrictions, audit_log):
            unused -= set(connection.scalars(sa.select(table.c.learner_id).distinct()))
    for chunk in batched(sorted(unused), DELETE_BATCH_SIZE):
        with database.begin_write() as connection:
            if connection.scalar(newest_batch) == last_batch_id:
                anonymize_learners(connection, chunk)


def _compute_place_cutoffs(connection: sa.Connection, before: datetime) -> dict[int, datetime]:
    """The earliest statement time to retain for each place id, since an LMS course may be reused every year."""
    ended, cutoffs = set(list_ended_courses(connection, before)), dict[int, datetime]()
    with_roster = set(connection.scalars(sa.select(batches.c.course_id).filter_by(part="roster")))
    for course in catalog.list_courses(connection):
        if course in ended and course.id not in with_roster:
            continue
        start = course.settings.get_day_start(course.settings.start) - PRE_COURSE_WINDOW
        for place_id in connection.scalars(build_place_ids_query(course.settings)):
            cutoffs[place_id] = min(start, cutoffs.get(place_id, start))
    return cutoffs


def _purge_tables(database: Database, before: datetime, *tables: sa.Table) -> int:
    ended = [course.id for course in database.run_read(list_ended_courses, before)]
    return sum(delete_rows(database, table, table.c.course_id.in_(ended)) for table in tables)
