"""Checks what share of a course's latest statements match a learner. Results are cached for the course list page."""

import time
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import sqlalchemy as sa

from forewarn.course import Course
from forewarn.db.courses.catalog import StoredCourse, build_roster_filter, list_courses, load_staff_keys
from forewarn.db.database import Database
from forewarn.db.dialects import upsert_row
from forewarn.db.statements import course_statements
from forewarn.db.statements.identities import match_identities
from forewarn.db.tables.admin import course_checks
from forewarn.db.tables.courses import courses, enrolments, learners
from forewarn.db.tables.statements import place_activities, statements

# `matched_share` covers only the latest statements, so that it is cheap and reflects a corrected link immediately.
MATCH_WINDOW = timedelta(days=7)
MAX_MATCHED_STATEMENTS = 2_000  # a course with more in the window gets a shorter one
MIN_MATCH_WINDOW = timedelta(minutes=1)
FINISHED_CHECK_INTERVAL = timedelta(days=1)


class CourseCheck(NamedTuple):
    checked_at: datetime
    last_statement_at: datetime | None
    matched_share: float | None


class ActorSummary(NamedTuple):
    """The statements of an actor who is not marked as staff."""

    statement_count: int
    last_seen_at: datetime
    learner: str | None


def check_course(connection: sa.Connection, course: StoredCourse) -> CourseCheck:
    now = datetime.now(UTC)
    last_time = find_last_statement_time(connection, course.settings, now)
    if not last_time:
        return CourseCheck(now, None, None)
    actors = load_actor_summaries(connection, course, _find_window_start(connection, course, last_time), last_time)
    total_count = sum(actor.statement_count for actor in actors.values())
    matched_count = sum(actor.statement_count for actor in actors.values() if actor.learner)
    return CourseCheck(now, last_time, matched_count / total_count if total_count else None)


def load_recent_checks(connection: sa.Connection, check_count: int | None) -> dict[int, CourseCheck]:
    """Checks the `check_count` courses that are most overdue, or all for None. The others' checks are cached ones."""
    courses_to_check = _list_due_courses(connection, timedelta.min, timedelta.min)[:check_count]
    return load_cached_checks(connection) | {course.id: check_course(connection, course) for course in courses_to_check}


def find_last_statement_time(connection: sa.Connection, course: Course, now: datetime) -> datetime | None:
    """Costs one index lookup per `places` row. Ignores times from `now` on, because a sender's clock may be ahead."""
    is_candidate = sa.and_(statements.c.place_id == place_activities.c.place_id, statements.c.time < now)
    latest = sa.select(sa.func.max(statements.c.time)).where(is_candidate).scalar_subquery()
    in_course = place_activities.c.activity.in_(course_statements.list_course_activity_ids(course))
    return connection.execute(sa.select(sa.func.max(latest)).where(in_course)).scalar()


def load_actor_summaries(
    connection: sa.Connection, course: StoredCourse, first: datetime, last: datetime
) -> dict[int, ActorSummary]:
    """Maps identity id to summary. Scans every statement of the course from `first` to `last`, inclusive."""
    query = sa.select(statements.c.identity_id, sa.func.count(), sa.func.max(statements.c.time))
    query = query.where(course_statements.build_course_filter(course.settings), statements.c.time.between(first, last))
    query = query.where(course_statements.build_valid_statement_filter())
    rows = connection.execute(query.group_by(statements.c.identity_id)).all()
    staff = load_staff_keys(connection, course.id)
    roster = sa.select(learners.c.key, enrolments.c.email).join(enrolments, enrolments.c.learner_id == learners.c.id)
    emails = dict.fromkeys(staff) | dict(connection.execute(roster.where(build_roster_filter(course.id))).all())
    keys = match_identities(connection, [row[0] for row in rows], course.realm, course.settings.account_homes, emails)
    return {
        id_: ActorSummary(count, seen_at, keys.get(id_)) for id_, count, seen_at in rows if keys.get(id_) not in staff
    }


def load_cached_checks(connection: sa.Connection) -> dict[int, CourseCheck]:
    """Omits checks older than their course's `changed_at`."""
    query = sa.select(course_checks).join(courses).where(course_checks.c.checked_at >= courses.c.changed_at)
    return {course_id: CourseCheck(*check) for course_id, *check in connection.execute(query)}


def refresh_checks(database: Database, older_than: timedelta, timeout_seconds: float) -> None:
    """Rechecks courses, unfinished and least recently checked first, until `timeout_seconds` have elapsed."""
    deadline, checks = time.monotonic() + timeout_seconds, {}
    with database.begin_read() as connection:
        for course in _list_due_courses(connection, older_than, FINISHED_CHECK_INTERVAL):
            checks[course.id] = check_course(connection, course)
            if time.monotonic() > deadline:
                break
    if checks:
        with database.begin_write() as connection:
            existing_ids = set(connection.scalars(sa.select(courses.c.id)))
            for course_id in sorted(checks.keys() & existing_ids):
                upsert_row(connection, course_checks, course_id=course_id, **checks[course_id]._asdict())


def _find_window_start(connection: sa.Connection, course: StoredCourse, last_time: datetime) -> datetime:
    """Each attempt reads at most `MAX_MATCHED_STATEMENTS` index entries."""
    window, query = MATCH_WINDOW, sa.select(statements.c.time).offset(MAX_MATCHED_STATEMENTS).limit(1)
    query = query.where(course_statements.build_course_filter(course.settings), statements.c.time <= last_time)
    while window > MIN_MATCH_WINDOW and connection.scalar(query.where(statements.c.time >= last_time - window)):
        window /= 2
    return last_time - window


def _list_due_courses(
    connection: sa.Connection, older_than: timedelta, finished_older_than: timedelta
) -> list[StoredCourse]:
    now, cached, due = datetime.now(UTC), load_cached_checks(connection), []
    for course in list_courses(connection):
        is_finished = course.settings.is_finished(course.settings.to_local_date(now))
        age = now - cached[course.id].checked_at if course.id in cached else timedelta.max
        if age >= (finished_older_than if is_finished else older_than):
            due.append(((not is_finished, age), course))
    return [course for _, course in sorted(due, key=lambda pair: pair[0], reverse=True)]
