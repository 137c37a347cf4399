"""Loads what has arrived for a course since its run."""

from collections.abc import Collection
from datetime import date, datetime, timedelta

import sqlalchemy as sa

from forewarn.analytics.summaries.current import CourseFacts, compute_coursework_facts
from forewarn.common.statement_kind import TEAM_SUBMISSION_DETAIL, StatementKind
from forewarn.db.changes.log import ALL_DAYS, Change, ChangeKind, PendingChange, find_earliest_changed_day
from forewarn.db.courses.catalog import StoredCourse
from forewarn.db.courses.records import load_records, load_roster
from forewarn.db.scoring.run_history import Run
from forewarn.db.statements.course_statements import build_course_filter, build_unvoided_filter
from forewarn.db.statements.datasets import match_learners
from forewarn.db.tables.courses import batches, events, learners
from forewarn.db.tables.runs import runs
from forewarn.db.tables.statements import statements
from forewarn.pulled_events import UNOBSERVED_ACTION

MAX_FINISHED_RUN_AGE = timedelta(days=14)  # an older run of a finished course is a record of its day


def load_course_facts(
    connection: sa.Connection, course: StoredCourse, run: Run, changes: Collection[Change | PendingChange], today: date
) -> CourseFacts | None:
    """Reads only what `changes` can have altered. Returns None if `run` needs no update."""
    if not changes or not (course.settings.is_running(today) or today - run.day <= MAX_FINISHED_RUN_AGE):
        return None
    kinds, until = {change.kind for change in changes}, course.settings.get_day_start(today + timedelta(days=1))
    days = [change.day for change in changes if change.kind != ChangeKind.COURSE]
    if replaces_activity := not kinds <= {ChangeKind.ACTIVITY, ChangeKind.RESULTS}:
        began_at = connection.scalars(sa.select(runs.c.began_at).filter_by(id=run.id)).one()
        days += [run.day, find_earliest_changed_day(connection, course.id, began_at) or run.day]
    last_active = _load_last_statement_times(connection, course, min(days), until)
    if replaces_activity:
        for learner, time in _load_last_event_times(connection, course.id, until).items():
            last_active[learner] = max(time, last_active.get(learner, time))
    if kinds == {ChangeKind.ACTIVITY}:
        return CourseFacts(last_active)
    records = load_records(connection, course, until, with_activity=False)
    return CourseFacts(last_active, compute_coursework_facts(records, today), replaces_activity)


def _load_last_statement_times(
    connection: sa.Connection, course: StoredCourse, first_day: date, until: datetime
) -> dict[str, datetime]:
    query = sa.select(statements.c.identity_id, sa.func.max(statements.c.time).label("time")).where(
        build_course_filter(course.settings, until),
        build_unvoided_filter(),
        statements.c.meaning.in_([StatementKind.ACTIVITY.value, StatementKind.SUBMISSION.value]),
        statements.c.detail.is_distinct_from(TEAM_SUBMISSION_DETAIL),
    )
    if first_day != ALL_DAYS:
        query = query.where(statements.c.time >= course.settings.get_day_start(first_day))
    if not (times := dict(connection.execute(query.group_by(statements.c.identity_id).order_by("time")).all())):
        return {}
    keys = match_learners(connection, course, load_roster(connection, course), times)
    return {keys[id_]: time for id_, time in times.items() if id_ in keys}  # a learner's latest account comes last


def _load_last_event_times(connection: sa.Connection, course_id: int, until: datetime) -> dict[str, datetime]:
    batch_ids = sa.select(batches.c.id).filter_by(course_id=course_id, part="events")
    query = sa.select(events.c.learner_id, sa.func.max(events.c.time).label("time")).group_by(events.c.learner_id)
    times = query.where(events.c.batch_id.in_(batch_ids), events.c.time < until, events.c.action != UNOBSERVED_ACTION)
    rows = times.subquery()
    return dict(
        connection.execute(sa.select(learners.c.key, rows.c.time).join(rows, rows.c.learner_id == learners.c.id)).all()
    )
