"""Console actions that are too slow for a request, and so run in the background."""

from datetime import timedelta

from forewarn.db.admin.health import get_course_state
from forewarn.db.courses import catalog, checks
from forewarn.db.database import Database
from forewarn.db.scoring.models import load_paused_targets
from forewarn.errors import ForewarnError
from forewarn.services.statements.reprocess import reprocess_statements, retry_set_aside
from forewarn.settings import Settings

REPROCESS_JOB_NAME, RETRY_JOB_NAME = "re-reading", "set-aside retry"
CHECK_INTERVAL = timedelta(minutes=30)
CHECK_TIME_LIMIT_SECONDS = 15


def request_rescoring(database: Database, key: str | None = None) -> int:
    """Marks course `key`, or every running course, as changed so that it is scored again. Returns their count."""
    with database.begin_write() as connection:
        if "predictions" in load_paused_targets(connection):
            raise ForewarnError("Predictions are paused: resume them first.")
        courses = [catalog.get_course_by_key(connection, key)] if key else catalog.list_courses(connection)
        if not (running_courses := [course for course in courses if get_course_state(course) == "running"]):
            raise ForewarnError("Only running courses are scored here: `forewarn run --course KEY` scores any.")
        for course in running_courses:
            catalog.mark_course_changed(connection, course.id)
    return len(running_courses)


def check_courses(settings: Settings, database: Database) -> None:
    checks.refresh_checks(database, CHECK_INTERVAL, CHECK_TIME_LIMIT_SECONDS)


def run_reprocessing_job(settings: Settings, database: Database, _subject_id: int) -> str:
    return f"Statements read again: {reprocess_statements(settings, database):,}."


def run_set_aside_retry_job(settings: Settings, database: Database, _subject_id: int) -> str:
    return f"Statements now stored: {retry_set_aside(settings, database):,}."
