"""The tables whose rows belong to one learner. An entry here adds a table to the student export and to erasure."""

from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sa

from forewarn.db.tables.advising import advising_cases, caseloads
from forewarn.db.tables.api import level_changes
from forewarn.db.tables.courses import PART_TABLES, enrolments, events, outcomes, scores
from forewarn.db.tables.demographics import demographic_groups
from forewarn.db.tables.discovery import lms_students
from forewarn.db.tables.gradebooks import lms_enrolments
from forewarn.db.tables.imports import import_snapshot_learners
from forewarn.db.tables.insights import learner_findings
from forewarn.db.tables.outreach import case_entries, cases
from forewarn.db.tables.persons import batch_learners
from forewarn.db.tables.privacy import former_enrolments
from forewarn.db.tables.referrals import referrals
from forewarn.db.tables.runs import learner_evidence, predictions
from forewarn.db.tables.student_sessions import student_sessions


class PersonalTable(NamedTuple):
    """`table` needs a primary key and an indexed `learner_id` column, unless it is a batch table.

    With `title`, the export has the learner's rows in a section named as the table. Without it, the table needs
    its own query in services/privacy/export.py, or has nothing to export.
    """

    table: sa.Table
    title: str | None = None


# In the order of deletion.
PERSONAL_TABLES = (
    PersonalTable(lms_enrolments, "Courses in which the learning system lists you as staff or as inactive"),
    PersonalTable(lms_students, "Your user id, student number and groups in the learning system"),
    PersonalTable(import_snapshot_learners),
    PersonalTable(former_enrolments),
    PersonalTable(demographic_groups, "Your demographic groups, used only to check that warnings are fair"),
    *map(PersonalTable, (enrolments, events, scores, outcomes)),
    PersonalTable(batch_learners),  # after the batch tables, whose rows it locates
    *map(PersonalTable, (predictions, learner_evidence, learner_findings)),
    PersonalTable(level_changes, "Changes of your level, which other systems may read"),
    PersonalTable(referrals, "Referrals to an advisor"),
    PersonalTable(student_sessions),  # credentials; the audit log has the visits
    PersonalTable(case_entries),  # cascades to `outbox`
    PersonalTable(cases),
    PersonalTable(caseloads, "Your advisors, in the current and earlier caseload files"),
    PersonalTable(advising_cases, "Your level in each course when an advisor last acted"),
)


def build_learner_filter(
    connection: sa.Connection, table: sa.Table, learner_ids: Collection[int]
) -> sa.ColumnElement[bool]:
    """Matches the rows of `learner_ids`. In a batch table, only the batches that have them are read."""
    condition = table.c.learner_id.in_(learner_ids)
    if table not in PART_TABLES.values():
        return condition
    query = sa.select(batch_learners.c.batch_id).distinct().where(batch_learners.c.learner_id.in_(learner_ids))
    return condition & table.c.batch_id.in_(connection.scalars(query).all())
