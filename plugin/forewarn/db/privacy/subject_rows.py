"""Reads every row about one data subject, for the student export."""

from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa

from forewarn.db.dialects import select_in_chunks
from forewarn.db.persons.records import Person
from forewarn.db.privacy.personal_tables import build_learner_filter
from forewarn.db.tables.advising import advisors
from forewarn.db.tables.courses import PART_TABLES, batches, courses, learners, staff
from forewarn.db.tables.insights import learner_findings
from forewarn.db.tables.outreach import case_entries, cases, outbox
from forewarn.db.tables.privacy import former_enrolments
from forewarn.db.tables.runs import class_evidence, learner_evidence, predictions, runs
from forewarn.db.tables.statements import places, sources, statements

Rows = list[dict[str, Any]]

_COURSE_COLUMN = courses.c.key.label("course")
_INTERNAL_COLUMNS = ("id", "learner_id", "course_id", "batch_id", "position", "run_id", "once")


def list_part_rows(connection: sa.Connection, subject: Person, part: str) -> Rows:
    """Includes every origin. `course` is None for a row of a staged batch."""
    table = PART_TABLES[part]
    query = sa.select(_COURSE_COLUMN, batches.c.origin, table)
    query = query.join_from(table, batches, batches.c.id == table.c.batch_id).outerjoin(courses)
    return _query_subject_rows(connection, subject, table, query)


def list_prediction_rows(connection: sa.Connection, subject: Person) -> Rows:
    columns = runs.c["day", "performance_basis", "engagement_basis", "performance_model_id", "engagement_model_id"]
    query = sa.select(_COURSE_COLUMN, *columns, predictions, runs.c.input_names).join_from(runs, predictions)
    query = query.join(courses).order_by(_COURSE_COLUMN, runs.c.day)
    return _query_subject_rows(connection, subject, predictions, query)


def list_evidence_rows(connection: sa.Connection, subject: Person) -> Rows:
    class_body = class_evidence.c.body.label("class_body")
    query = sa.select(_COURSE_COLUMN, learners.c.key, learner_evidence.c.body, class_body)
    query = query.join_from(learner_evidence, courses).join(class_evidence).join_from(learner_evidence, learners)
    return _query_subject_rows(connection, subject, learner_evidence, query)


def list_finding_rows(connection: sa.Connection, subject: Person) -> Rows:
    query = sa.select(_COURSE_COLUMN, learner_findings.c.body.label("findings")).join_from(learner_findings, courses)
    return _query_subject_rows(connection, subject, learner_findings, query)


def list_former_enrolment_rows(connection: sa.Connection, subject: Person) -> Rows:
    query = sa.select(_COURSE_COLUMN, learners.c.key, *former_enrolments.c["name", "email"]).join_from(
        former_enrolments, courses
    )
    return _query_subject_rows(connection, subject, former_enrolments, query.join_from(former_enrolments, learners))


def list_case_rows(connection: sa.Connection, subject: Person) -> Rows:
    return _query_subject_rows(connection, subject, cases, sa.select(_COURSE_COLUMN, cases).join_from(cases, courses))


def list_case_entry_rows(connection: sa.Connection, subject: Person) -> Rows:
    """`course` is None for an advisor's entry."""
    query = sa.select(_COURSE_COLUMN, case_entries, outbox.c.status.label("delivery"))
    query = query.outerjoin_from(case_entries, courses).outerjoin(outbox, outbox.c.entry_id == case_entries.c.id)
    return _query_subject_rows(connection, subject, case_entries, query)


def list_staff_rows(connection: sa.Connection, subject: Person) -> Rows:
    matches = [sa.and_(courses.c.realm == realm, staff.c.key == key) for _, realm, key in subject.learners]
    query = sa.select(_COURSE_COLUMN).join_from(staff, courses).where(sa.or_(sa.false(), *matches))
    return _convert_rows(connection.execute(query))


def list_table_rows(connection: sa.Connection, subject: Person, table: sa.Table) -> Rows:
    """Has the course's key in place of `course_id`."""
    query = sa.select(table)
    if "course_id" in table.c:
        query = sa.select(_COURSE_COLUMN, table).outerjoin_from(table, courses, courses.c.id == table.c.course_id)
    if "advisor_id" in table.c:
        query = query.add_columns(advisors.c.name.label("advisor")).join_from(table, advisors)
    return _query_subject_rows(connection, subject, table, query)


def list_statement_rows(connection: sa.Connection, row_ids: Iterable[int]) -> Rows:
    query = sa.select(statements.c.time, statements.c.action, places.c.title, places.c.item)
    query = query.add_columns(*statements.c["page", "score", "score_max", "received_at"])
    query = query.add_columns(sources.c.name.label("source"), statements.c.original)
    query = query.join_from(statements, places, places.c.id == statements.c.place_id)
    query = query.join(sources, sources.c.id == statements.c.source_id)
    return _convert_rows(select_in_chunks(connection, query, statements.c.id, row_ids))


def _query_subject_rows(
    connection: sa.Connection, subject: Person, table: sa.Table, query: sa.Select[*tuple[Any, ...]]
) -> Rows:
    query = query.where(build_learner_filter(connection, table, subject.learner_ids)).order_by(*table.primary_key)
    return _convert_rows(connection.execute(query))


def _convert_rows(rows: Iterable[sa.Row[*tuple[Any, ...]]]) -> Rows:
    return [{str(key): value for key, value in row._mapping.items() if key not in _INTERNAL_COLUMNS} for row in rows]
