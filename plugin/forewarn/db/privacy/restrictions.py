"""Per-learner restrictions (excluded from analysis, not to be contacted) that apply in all courses."""

from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from forewarn.db.courses.caches import delete_caches
from forewarn.db.courses.catalog import mark_course_changed
from forewarn.db.dialects import upsert_row
from forewarn.db.tables.api import logged_runs
from forewarn.db.tables.courses import learners
from forewarn.db.tables.models import training_rows
from forewarn.db.tables.outreach import case_entries, cases, outbox
from forewarn.db.tables.privacy import restrictions

EXCLUDED_IDS_QUERY = sa.select(restrictions.c.learner_id).where(restrictions.c.excluded)
NO_CONTACT_IDS_QUERY = sa.select(restrictions.c.learner_id).where(restrictions.c.no_contact)
REDACTED_MAIL_FIELDS = dict.fromkeys(("recipient", "reply_to", "subject", "body"), "")

_mark, _marked, _recipient = case_entries.alias("mark"), learners.alias("marked"), learners.alias("recipient")
# An advisor's message has no course. The marks that are older than it were checked when it was written.
_IS_MARKED_SINCE_ENTRY = (
    sa.exists()
    .where(_recipient.c.id == case_entries.c.learner_id, _marked.c.person_id == _recipient.c.person_id)
    .where(_mark.c.learner_id == _marked.c.id, _mark.c.kind == "no_contact", _mark.c.id > case_entries.c.id)
    .where(cases.c.course_id == _mark.c.course_id, cases.c.learner_id == _mark.c.learner_id, cases.c.no_contact)
)

# Matches mail to a learner who has either restriction, or whom a course's staff marked as not to be contacted.
IS_MAIL_RESTRICTED = sa.exists().where(
    case_entries.c.id == outbox.c.entry_id,
    case_entries.c.learner_id.in_(sa.select(restrictions.c.learner_id))
    | (case_entries.c.course_id.is_(None) & _IS_MARKED_SINCE_ENTRY)
    | sa.exists().where(
        cases.c.course_id == case_entries.c.course_id,
        cases.c.learner_id == case_entries.c.learner_id,
        cases.c.no_contact,
    ),
)


def set_restrictions(connection: sa.Connection, learner_ids: Collection[int], **flags: bool) -> None:
    """The keys of `flags` are `excluded` and `no_contact`."""
    for learner_id in learner_ids:
        upsert_row(connection, restrictions, learner_id=learner_id, **flags)
    connection.execute(sa.delete(restrictions).where(~restrictions.c.excluded, ~restrictions.c.no_contact))
    cancel_restricted_mail(connection)


def schedule_reanalysis(connection: sa.Connection, course_ids: Collection[int]) -> None:
    delete_caches(connection, course_ids)
    connection.execute(sa.delete(training_rows).where(training_rows.c.course_id.in_(course_ids)))
    # The API's change log compares the courses' runs again.
    connection.execute(sa.delete(logged_runs).where(logged_runs.c.course_id.in_(course_ids)))
    for course_id in course_ids:
        mark_course_changed(connection, course_id)


def load_excluded_keys(connection: sa.Connection, realm: str) -> set[str]:
    query = sa.select(learners.c.key).filter_by(realm=realm).where(learners.c.id.in_(EXCLUDED_IDS_QUERY))
    return set(connection.scalars(query))


def list_restricted_learners(connection: sa.Connection) -> list[Any]:
    query = sa.select(learners.c.realm, learners.c.key, restrictions).join_from(restrictions, learners)
    return list(connection.execute(query.order_by(learners.c.realm, learners.c.key)))


def cancel_restricted_mail(connection: sa.Connection) -> None:
    cancel_queued_mail(connection, IS_MAIL_RESTRICTED)


def cancel_queued_mail(connection: sa.Connection, condition: sa.ColumnElement[bool]) -> int:
    """Cancels and redacts the queued `outbox` rows that match `condition`. Returns the row count."""
    update = sa.update(outbox).where(outbox.c.status == "queued", condition)
    return connection.execute(update.values(status="cancelled", **REDACTED_MAIL_FIELDS)).rowcount
