"""Reads what happened in one course: its runs, listings, contacts, and the last view of its lists."""

from datetime import date, datetime, timedelta
from typing import NamedTuple

import polars as pl
import sqlalchemy as sa

from forewarn.db.courses.catalog import StoredCourse, build_roster_filter
from forewarn.db.frames import read_frame
from forewarn.db.outreach.cases import CONTACT_KINDS
from forewarn.db.outreach.statuses import FLAGGED_LEVELS
from forewarn.db.privacy.restrictions import EXCLUDED_IDS_QUERY
from forewarn.db.tables.courses import enrolments, learners, staff
from forewarn.db.tables.outreach import case_entries, cases, outbox
from forewarn.db.tables.privacy import audit_log
from forewarn.db.tables.runs import predictions, runs

_LIST_PAGE_PREFIX = "lists: "  # of `audit_log.what`, for the panel's work list and list of students


class StoredRun(NamedTuple):
    id: int
    day: date
    began_at: datetime


def list_term_runs(connection: sa.Connection, course: StoredCourse) -> list[StoredRun]:
    """The publishable runs up to the course's end, by day. A later run could have used the outcomes."""
    settings = course.settings
    query = sa.select(*runs.c[StoredRun._fields]).where(runs.c.course_id == course.id, runs.c.day <= settings.end)
    rows = map(StoredRun._make, connection.execute(query.order_by(runs.c.day)))
    return [run for run in rows if settings.is_publishable_run(run.day, run.began_at)]


def load_scored_students(connection: sa.Connection, course: StoredCourse, run_ids: list[int]) -> pl.DataFrame:
    """Returns learner_id, learner, person_id and left. Omits staff, auditors and students excluded from analysis."""
    auditor_ids = sa.select(cases.c.learner_id).filter_by(course_id=course.id, pause="auditing")
    query = sa.select(enrolments.c.learner_id, learners.c.key.label("learner"), learners.c.person_id, enrolments.c.left)
    query = query.join_from(enrolments, learners, learners.c.id == enrolments.c.learner_id).where(
        build_roster_filter(course.id),
        sa.exists().where(predictions.c.run_id.in_(run_ids), predictions.c.learner_id == learners.c.id),
        learners.c.id.not_in(EXCLUDED_IDS_QUERY),
        learners.c.id.not_in(auditor_ids),
        learners.c.key.not_in(sa.select(staff.c.key).filter_by(course_id=course.id)),
    )
    return read_frame(connection, query.order_by(learners.c.key))


def load_predictions(connection: sa.Connection, run_ids: list[int], *, only_listed: bool) -> pl.DataFrame:
    query = sa.select(*predictions.c["run_id", "learner_id", "level", "performance_risk", "engagement_risk"])
    query = query.where(predictions.c.run_id.in_(run_ids))
    return read_frame(connection, query.where(predictions.c.level.in_(FLAGGED_LEVELS)) if only_listed else query)


def load_contacts(connection: sa.Connection, course: StoredCourse) -> pl.DataFrame:
    """Returns person_id, at and is_advisor, for the contacts that reached a student during `course`.

    An advisor's entry has no course, and counts in each course of the person.
    """
    settings, entry = course.settings, case_entries.c
    members = sa.select(learners.c.person_id).join(enrolments, enrolments.c.learner_id == learners.c.id)
    query = sa.select(learners.c.person_id, entry.at, entry.course_id).join_from(case_entries, learners)
    query = query.outerjoin(outbox, outbox.c.entry_id == entry.id).where(
        learners.c.person_id.in_(members.where(build_roster_filter(course.id)).correlate(None)),
        sa.func.coalesce(entry.course_id, course.id) == course.id,
        entry.kind.in_((*CONTACT_KINDS, "met")),
        sa.func.coalesce(outbox.c.status, "sent") == "sent",
        entry.at >= settings.get_day_start(settings.start),
        entry.at < settings.get_day_start(settings.end + timedelta(days=1)),
    )
    return read_frame(connection, query).select("person_id", "at", is_advisor=pl.col("course_id").is_null())


def find_last_list_view(connection: sa.Connection, course: StoredCourse, since: date) -> date | None:
    """The last day from `since` up to the course's end on which staff opened one of its lists."""
    settings, log = course.settings, audit_log.c
    query = sa.select(log.at).filter_by(course=settings.key, action="viewed", route="panel")
    query = query.where(
        log.what.startswith(_LIST_PAGE_PREFIX),
        log.at >= settings.get_day_start(since),
        log.at < settings.get_day_start(settings.end + timedelta(days=1)),
    )
    viewed_at = connection.scalar(query.order_by(log.at.desc()).limit(1))
    return settings.to_local_date(viewed_at) if viewed_at else None
