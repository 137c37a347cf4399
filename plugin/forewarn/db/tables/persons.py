"""Persons, the identifiers that join learners into them, and the indexes that find one person's rows."""

import sqlalchemy as sa

from forewarn.db.tables.base import build_foreign_key, define_table
from forewarn.db.tables.discovery import lms_students
from forewarn.db.tables.gradebooks import lms_enrolments
from forewarn.db.tables.imports import import_snapshot_learners
from forewarn.db.tables.insights import learner_findings
from forewarn.db.tables.outreach import case_entries, cases
from forewarn.db.tables.runs import learner_evidence, predictions
from forewarn.db.tables.statements import identities, place_activities, places

# `id` is the lowest id of the person's learners, so a merge or a split changes it. Other tables reference a learner.
persons = define_table(
    "persons",
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("student_number", sa.Text),
)

LINK_COURSE_ID = 0  # the `course_id` of a linked account, which applies in all courses

# Derived from rosters, former enrolments, account homes, student numbers and links. See db/persons/identifiers.py.
learner_identifiers = define_table(
    "learner_identifiers",
    build_foreign_key("learner_id", "learners", primary_key=True),
    sa.Column("course_id", sa.Integer, primary_key=True, index=True),
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("digest", sa.BigInteger, primary_key=True, index=True),
    sa.Column("home", sa.Text, nullable=False),
    sa.Column("value", sa.Text, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("full_name", sa.Text),
)

# The courses whose `learner_identifiers` are out of date. See db/persons/pending.py.
pending_person_refreshes = define_table(
    "pending_person_refreshes", build_foreign_key("course_id", "courses", primary_key=True)
)

# The learners in each batch. An index on `events.learner_id` would cost an entry per imported row.
batch_learners = define_table(
    "batch_learners",
    build_foreign_key("batch_id", "batches", primary_key=True),
    sa.Column("learner_id", sa.Integer, primary_key=True, index=True),
    sqlite_with_rowid=False,
)

for _table in (
    *(cases, case_entries, identities, import_snapshot_learners, learner_evidence),
    *(learner_findings, lms_enrolments, lms_students, predictions),
):
    sa.Index(f"ix_{_table.name}_learner_id", _table.c.learner_id)

# The operator class lets PostgreSQL use the index for a LIKE prefix under any collation.
sa.Index("ix_identities_name", identities.c.name, postgresql_ops={"name": "text_pattern_ops"})


def build_personal_url_filter(column: sa.Column[str]) -> sa.TextClause:
    """Matches a possible profile URL or email address. A query needs this literal to use the partial index."""
    return sa.text(f"({column.name} LIKE '%/user%' OR {column.name} LIKE '%@%')")


PERSONAL_URL_COLUMNS = (places.c.item, place_activities.c.activity)

for _column in PERSONAL_URL_COLUMNS:
    _filter = build_personal_url_filter(_column)
    sa.Index(f"ix_{_column.table.name}_personal", _column, sqlite_where=_filter, postgresql_where=_filter)
