"""Scores courses for one day with the active models."""

from collections import Counter
from collections.abc import Mapping
from datetime import date
from functools import partial
from gettext import NullTranslations

from forewarn.analytics.risk.model import decode_model
from forewarn.analytics.risk.predict import build_forecast
from forewarn.analytics.risk.prior import Prior
from forewarn.analytics.risk.reason_messages import format_reason
from forewarn.analytics.types import RISKS, Risk
from forewarn.db.courses.catalog import StoredCourse
from forewarn.db.database import Database
from forewarn.db.scoring.models import find_active_model
from forewarn.db.scoring.runs import find_previous_forecast, save_run
from forewarn.services.jobs.pool import WorkerPool
from forewarn.services.scoring.load import CompressedInput


def score_courses(
    database: Database, workers: WorkerPool, inputs: Mapping[StoredCourse, CompressedInput], prior: Prior, day: date
) -> list[str]:
    """Saves the runs, and returns a report line for each."""
    with database.begin_read() as connection:
        models = {risk: stored for risk in RISKS if (stored := find_active_model(connection, risk, day))}
    tasks = {course: partial(_score_course, scoring_input, prior, models) for course, scoring_input in inputs.items()}
    return [line for _, line in workers.run_tasks(tasks)]


def _score_course(
    compressed_input: CompressedInput,
    prior: Prior,
    models: Mapping[Risk, tuple[int, str]],
    database: Database,
    course: StoredCourse,
) -> str:
    """`models` has each model's id and JSON, which is much faster to send to a worker than the decoded model."""
    scoring_input = compressed_input.decompress()
    day = scoring_input.snapshot.day
    previous = database.run_read(find_previous_forecast, course, day, scoring_input.read_at)
    decoded_models = {risk: decode_model(body) for risk, (_, body) in models.items()}
    forecast = build_forecast(scoring_input.snapshot, prior, decoded_models, previous)
    model_ids = {risk: model_id for risk, (model_id, _) in models.items()}
    save_run(database, course, forecast, model_ids, scoring_input.summaries, scoring_input.read_at)
    level_counts = Counter(prediction.level for prediction in forecast.predictions)
    counts = f"{level_counts.total():,} enrolled, {level_counts['high']} high, {level_counts['medium']} medium"
    warning = f" Data warning: {format_reason(forecast.warning, NullTranslations())}" if forecast.warning else ""
    return f"{course.settings.key}, {day}: {counts}.{warning}"
