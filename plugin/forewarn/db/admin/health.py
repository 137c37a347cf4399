"""Health of sources, courses and jobs: whether data arrives, matches learners and is scored."""

from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Any, Literal

import msgspec
import sqlalchemy as sa

from forewarn.analytics.types import Reason
from forewarn.db.admin.jobs import list_jobs
from forewarn.db.courses.activity_pulls import load_activity_pulls
from forewarn.db.courses.catalog import StoredCourse, list_courses
from forewarn.db.courses.checks import CourseCheck
from forewarn.db.courses.gradebooks import load_gradebook_pulls
from forewarn.db.scoring import models
from forewarn.db.statements.feeds import CanvasFeed, LrsFeed, list_feeds
from forewarn.db.statements.raw_statements import list_set_aside_summaries
from forewarn.db.statements.sources import Source, list_sources
from forewarn.db.tables.courses import PART_TABLES, batches, courses, enrolments, learners, staff
from forewarn.db.tables.lti import roster_syncs
from forewarn.db.tables.outreach import colleagues
from forewarn.db.tables.runs import failures, runs

HEALTH_CHECK_JOB = "health checks"
SCHEDULER_HEARTBEAT_TIMEOUT = timedelta(minutes=5)
SOURCE_IDLE_THRESHOLD = timedelta(days=2)
RECENT_RUN_COUNT = 5  # per course; some may have been computed before their date
LOW_MATCH_RATE_THRESHOLD = 0.8  # staff and visitors who are not on the roster do not explain a lower rate

CourseState = Literal["coming", "running", "finished"]
SourceState = Literal["revoked", "not_connected", "failing", "nothing_yet", "quiet", "receiving"]


class SourceHealth(msgspec.Struct):
    name: str
    has_credentials: bool
    statements: int
    last_statement_at: datetime | None
    set_aside: dict[str, int]  # by reason
    problem: str | None  # of a feed
    state: SourceState

    @property
    def is_connected(self) -> bool:
        return self.state not in ("revoked", "not_connected")


class CourseHealth(msgspec.Struct, kw_only=True):
    id: int
    key: str
    title: str
    state: CourseState
    unconfirmed: tuple[str, ...]
    roster: int  # enrolled students, excluding staff
    roster_at: datetime | None
    roster_error: str | None
    checked_at: datetime | None  # None if `last_statement_at` and `matched_share` have not been computed
    last_statement_at: datetime | None
    matched_share: float | None
    last_file_at: datetime | None  # when a file or a gradebook last changed its events, scores or outcomes
    gradebook_error: str | None
    activity_error: str | None
    last_run: date | None
    warning: Reason | None
    problem: str | None  # why it has no prediction for today

    @property
    def has_low_match_rate(self) -> bool:
        return self.matched_share is not None and self.matched_share < LOW_MATCH_RATE_THRESHOLD

    @property
    def needs_attention(self) -> bool:
        sync_errors = (self.roster_error, self.gradebook_error, self.activity_error)
        problems = (self.problem, self.warning, self.unconfirmed, *sync_errors)
        return self.state != "finished" and (any(problems) or self.has_low_match_rate)


class JobHealth(msgspec.Struct):
    name: str
    is_running: bool
    began_at: datetime
    ended_at: datetime | None
    error: str | None


class HealthReport(msgspec.Struct):
    statements: int
    set_aside: int
    paused: list[str]
    has_scheduler: bool
    sources: list[SourceHealth]
    courses: list[CourseHealth]
    jobs: list[JobHealth]


def load_health_report(connection: sa.Connection, checks: Mapping[int, CourseCheck]) -> HealthReport:
    courses, set_aside_summaries = list_courses(connection), list_set_aside_summaries(connection)
    problems = load_feed_problems(connection)
    sources = [
        SourceHealth(
            source.name,
            source.has_credentials,
            source.statement_count,
            source.last_statement_at,
            {
                summary.reason: summary.statement_count
                for summary in set_aside_summaries
                if summary.source == source.name
            },
            problems.get(source.id),
            _get_source_state(source, problems),
        )
        for source in list_sources(connection)
    ]
    return HealthReport(
        statements=sum(source.statements for source in sources),
        set_aside=sum(summary.statement_count for summary in set_aside_summaries),
        paused=sorted(models.load_paused_targets(connection)),
        has_scheduler=has_scheduler(connection),
        sources=sources,
        courses=list_course_health(connection, courses, checks),
        jobs=[JobHealth(*job) for job in list_jobs(connection)],
    )


def load_feed_problems(connection: sa.Connection) -> dict[int, str | None]:
    """Maps the source id of every feed to its error, or to None."""
    problems = {feed.source.id: feed.problem for feed in list_feeds(connection, LrsFeed)}
    return problems | {feed.source.id: feed.problem for feed in list_feeds(connection, CanvasFeed)}


def _get_source_state(source: Source, feed_problems: Mapping[int, str | None]) -> SourceState:
    if not source.has_credentials and source.id not in feed_problems:
        return "revoked" if source.revoked_at else "not_connected"
    if feed_problems.get(source.id):
        return "failing"
    if not source.last_statement_at:
        return "nothing_yet"
    return "quiet" if datetime.now(UTC) - source.last_statement_at > SOURCE_IDLE_THRESHOLD else "receiving"


def has_scheduler(connection: sa.Connection) -> bool:
    cutoff = datetime.now(UTC) - SCHEDULER_HEARTBEAT_TIMEOUT
    health_jobs = (job for job in list_jobs(connection) if job.name == HEALTH_CHECK_JOB)
    return any(job.is_running or job.began_at > cutoff for job in health_jobs)


def has_panel_visit(connection: sa.Connection) -> bool:
    return bool(connection.scalar(sa.select(sa.exists().select_from(colleagues))))


def get_course_state(course: StoredCourse) -> CourseState:
    today = course.settings.to_local_date(datetime.now(UTC))
    return "running" if course.settings.is_running(today) else "finished" if course.settings.end < today else "coming"


def list_course_health(
    connection: sa.Connection, courses: Sequence[StoredCourse], checks: Mapping[int, CourseCheck]
) -> list[CourseHealth]:
    """The query count is independent of the number of `courses`."""

    def load_by_course(query: sa.Select[*tuple[Any, ...]]) -> dict[int, Any]:
        if len(courses) == 1:
            query = query.where(query.selected_columns.course_id == courses[0].id)
        return {row.course_id: row for row in connection.execute(query)}

    rosters, files = load_by_course(_build_roster_size_query()), load_by_course(_build_last_import_query())
    last_runs = _load_last_runs(connection, courses)
    last_failures, syncs = load_by_course(sa.select(failures)), load_by_course(sa.select(roster_syncs))
    pulls, activity_pulls = load_gradebook_pulls(connection), load_activity_pulls(connection)
    is_paused, is_scheduled = "predictions" in models.load_paused_targets(connection), has_scheduler(connection)
    rows = []
    for course in courses:
        roster, run, sync = rosters.get(course.id), last_runs.get(course.id), syncs.get(course.id)
        check = checks.get(course.id)
        row = CourseHealth(
            id=course.id,
            key=course.settings.key,
            title=course.settings.name,
            state=get_course_state(course),
            unconfirmed=course.settings.unconfirmed,
            roster=roster.students if roster else 0,
            roster_at=(sync and sync.synced_at) or (roster and roster.created_at),
            roster_error=sync and sync.error,
            checked_at=check.checked_at if check else None,
            last_statement_at=check.last_statement_at if check else None,
            matched_share=check.matched_share if check else None,
            last_file_at=files[course.id].created_at if course.id in files else None,
            gradebook_error=(pull.error or pull.warning) if (pull := pulls.get(course.id)) else None,
            activity_error=poll.error if (poll := activity_pulls.get(course.id)) else None,
            last_run=run and run.day,
            warning=msgspec.convert(run and run.warning, Reason | None),
            problem=last_failures[course.id].message if course.id in last_failures else None,
        )
        if row.state == "running" and not row.problem:
            today = course.settings.to_local_date(datetime.now(UTC))
            row.problem = _diagnose_scoring_problem(row, today, is_paused, is_scheduled)
        rows.append(row)
    return rows


def _diagnose_scoring_problem(course: CourseHealth, today: date, is_paused: bool, is_scheduled: bool) -> str | None:
    if is_paused:
        return "Predictions are paused."
    if not course.roster:
        return "Its roster is empty: import one, or open the course from the LMS."
    if course.last_run and course.last_run >= today - timedelta(days=1):
        return None
    if is_scheduled:
        return "It is waiting to be scored."
    return "It is not being scored: start `forewarn serve`, or use `forewarn run`."


def _build_roster_size_query() -> sa.Select[*tuple[Any, ...]]:
    is_enrolled = sa.or_(enrolments.c.left.is_(None), enrolments.c.left > datetime.now(UTC))
    is_member = sa.and_(enrolments.c.batch_id == batches.c.id, is_enrolled)
    # Subqueries, because with joins SQLite scans every learner of the realm.
    staff_learner = sa.select(learners.c.id).where(learners.c.realm == courses.c.realm, learners.c.key == staff.c.key)
    staff_learner = staff_learner.correlate(courses, staff)
    is_listed = sa.exists().where(is_member, enrolments.c.learner_id == staff_learner.scalar_subquery())
    staff_count = sa.select(sa.func.count()).where(staff.c.course_id == courses.c.id, is_listed.correlate(batches))
    member_count = sa.select(sa.func.count()).where(is_member).correlate(batches).scalar_subquery()
    student_count = member_count - staff_count.correlate(batches, courses).scalar_subquery()
    query = sa.select(batches.c.course_id, batches.c.created_at, student_count.label("students"))
    return query.join_from(batches, courses).where(batches.c.part == "roster")


def _build_last_import_query() -> sa.Select[*tuple[Any, ...]]:
    """Ignores empty batches, which come from files that have only a header."""
    has_rows = (
        sa.and_(batches.c.part == part, sa.exists().where(PART_TABLES[part].c.batch_id == batches.c.id))
        for part in ("events", "scores", "outcomes")
    )
    query = sa.select(batches.c.course_id, sa.func.max(batches.c.created_at).label("created_at"))
    return query.where(sa.or_(*has_rows)).group_by(batches.c.course_id)


def _load_last_runs(connection: sa.Connection, stored_courses: Sequence[StoredCourse]) -> dict[int, Any]:
    """Maps course id to the run that its panel shows."""
    settings, other_runs = {course.id: course.settings for course in stored_courses}, runs.alias()
    latest_local_date = datetime.now(UTC).date() + timedelta(days=1)
    recent = sa.select(other_runs.c.id).where(
        other_runs.c.course_id == courses.c.id, other_runs.c.day <= latest_local_date
    )
    recent = recent.order_by(other_runs.c.day.desc()).limit(RECENT_RUN_COUNT).correlate(courses)
    query = sa.select(*runs.c["course_id", "day", "began_at", "warning"])
    # Without the equality, PostgreSQL evaluates `recent` for every pair of a course and a run.
    query = query.join_from(courses, runs, sa.and_(runs.c.course_id == courses.c.id, runs.c.id.in_(recent)))
    if len(settings) == 1:
        query = query.where(courses.c.id.in_(settings))
    return {
        run.course_id: run
        for run in connection.execute(query.order_by(runs.c.day))
        if run.course_id in settings and settings[run.course_id].is_publishable_run(run.day, run.began_at)
    }
