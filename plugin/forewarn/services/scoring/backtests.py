"""Computes the track records of finished courses."""

from collections.abc import Callable
from datetime import UTC, date, datetime

import polars as pl

from forewarn.analytics.risk.backtest import run_backtest
from forewarn.analytics.risk.backtest_result import TrackRecord
from forewarn.analytics.risk.model import RiskModel, downsample_training_rows, train_model
from forewarn.analytics.risk.prior import Prior, load_prior
from forewarn.analytics.risk.promotion import evaluate_candidate
from forewarn.analytics.types import RISKS, Risk
from forewarn.db.courses.catalog import StoredCourse, get_course_by_id, list_courses
from forewarn.db.courses.defaults import apply_site_defaults
from forewarn.db.courses.records import load_records
from forewarn.db.database import Database
from forewarn.db.scoring.track_records import save_track_record
from forewarn.errors import ForewarnError, describe_failure
from forewarn.services.scoring.load import load_training_rows
from forewarn.settings import Settings


def compute_track_record(
    settings: Settings, database: Database, course: StoredCourse, on_progress: Callable[[date], None] = lambda _: None
) -> TrackRecord:
    """Backtests `course` with models trained only on courses that ended before its start, and saves the result."""
    key, start, end = course.settings.key, course.settings.start, course.settings.end
    if not course.settings.is_finished(course.settings.to_local_date(datetime.now(UTC))):
        raise ForewarnError(f"{key} runs until {end}: ask for its track record after that.")
    prior = load_prior(settings.prior)
    with database.begin_read() as connection:
        records = load_records(connection, apply_site_defaults(connection, course))
        earlier_courses = [other for other in list_courses(connection) if other.settings.is_finished(start)]
    rows = downsample_training_rows(load_training_rows(database, other, start) for other in earlier_courses)
    performance, engagement = (_train_promotable_model(risk, rows, prior) for risk in RISKS)
    record = run_backtest(records, prior, performance, engagement, on_progress)
    with database.begin_write() as connection:
        save_track_record(connection, course.id, record, error=None)
    return record


def run_track_record_job(settings: Settings, database: Database, course_id: int) -> None:
    with database.begin_read() as connection:
        course = get_course_by_id(connection, course_id)
    try:
        compute_track_record(settings, database, course)
    except Exception as error:
        with database.begin_write() as connection:
            save_track_record(connection, course_id, None, describe_failure(error))
        raise


def _train_promotable_model(risk: Risk, rows: pl.DataFrame, prior: Prior) -> RiskModel | None:
    candidate = train_model(risk, rows, prior)
    return candidate if candidate and evaluate_candidate(candidate, None, rows, prior).should_promote else None
