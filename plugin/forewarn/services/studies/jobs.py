"""Background jobs that run studies and refresh findings."""

import logging
from datetime import UTC, datetime

import msgspec

from forewarn.db.changes.statements import track_changes
from forewarn.db.courses.catalog import StoredCourse, get_course_by_id
from forewarn.db.database import Database, DatabaseUnavailableError
from forewarn.db.scoring import models, runs, studies
from forewarn.errors import ForewarnError, describe_failure
from forewarn.services.jobs.dask import call_single_threaded, run_on_cluster_or_locally
from forewarn.services.jobs.pool import WorkerPool
from forewarn.services.studies import offerings, runner, types
from forewarn.services.studies.findings import compute_findings
from forewarn.services.studies.scheduling import is_nightly_job_running, schedule_studies
from forewarn.settings import Settings
from forewarn.studies.common import TooLittleDataError

log = logging.getLogger(__name__)

PANEL_TRIAL_COUNT = 5
MIN_COURSES_FOR_POOL = 80  # with fewer, importing the studies in each worker takes longer than the workers save


def run_study_job(settings: Settings, database: Database, study_id: int) -> None:
    study = database.run_read(studies.find_pending_study, study_id)
    if not study:  # `forewarn study` completed it first
        return
    try:
        run_on_cluster_or_locally(_run_queued_study, settings, database, study)
    except Exception as error:
        if not isinstance(error, ForewarnError):
            log.exception("The %s study failed.", study.name)
        with database.begin_write() as connection:
            lacks_data = isinstance(error, TooLittleDataError)
            studies.save_study_failure(connection, study, describe_failure(error), lacks_data=lacks_data)


def refresh_findings(settings: Settings, database: Database) -> None:
    """Recomputes the findings of each course that has changed or been scored since they were computed."""
    with database.begin_read() as connection:
        if "predictions" in models.load_paused_targets(connection):
            return
        course_ids = studies.list_stale_findings_course_ids(connection)
        uses_pool = len(course_ids) >= MIN_COURSES_FOR_POOL
        if not course_ids or (uses_pool and is_nightly_job_running(connection)):  # its workers occupy the cores
            return
        courses = [get_course_by_id(connection, course_id) for course_id in course_ids]
    track_changes(database)
    if not uses_pool:
        for course in courses:
            call_single_threaded(_refresh_course_findings, database, course)
        return
    with WorkerPool(settings, database, len(courses)) as workers:
        list(workers.map(_refresh_course_findings, courses))
    if messages := list(workers.failures.values()):
        raise ForewarnError(f"Courses whose findings failed: {len(messages)}. {messages[0]}")


def _run_queued_study(database: Database, study: studies.StoredStudy) -> None:
    def save_progress(completed: int, total: int) -> None:
        database.run_write(studies.save_study_progress, study, 100 * completed // total)

    # An interrupted study is not resumed: if it crashed the process, it would do so on every attempt.
    if study.state == "running":
        raise ForewarnError("The server stopped during this study: start it again.")
    save_progress(0, 1)
    course = database.run_read(get_course_by_id, study.course_id)
    subjects = [study.subject] if study.subject else []
    request = runner.StudyRequest(study.name, subjects, PANEL_TRIAL_COUNT, is_from_panel=True)
    runner.run_study(database, course, request, save_progress)


def _refresh_course_findings(database: Database, course: StoredCourse) -> None:
    now = datetime.now(UTC)
    with database.begin_read() as connection:
        course = get_course_by_id(connection, course.id)  # it may have changed since the job began
        today = course.settings.to_local_date(now)
        # Use the date of the predictions that the panel shows beside the findings.
        day = runs.find_latest_run_day(connection, course.id) or today
    course_offerings = offerings.CourseOfferings(database, course, day)
    try:
        computed = compute_findings(course_offerings)
    except DatabaseUnavailableError:
        raise
    except Exception:  # continue with the other courses; this one is retried after its next run
        log.exception("The findings for %s failed.", course.settings.key)
        studies.save_findings(
            database, course, now, msgspec.to_builtins(types.ClassFindings(day=day, failed=True)), {}, {}
        )
        return
    studies.save_findings(database, course, now, *msgspec.to_builtins(computed))
    schedule_studies(course_offerings, computed[0])
