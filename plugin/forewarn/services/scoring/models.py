"""Model administration: versions, training requests, rollback, pausing and track records."""

from typing import NamedTuple

from forewarn.analytics.types import RISKS, Risk
from forewarn.db.admin.health import get_course_state
from forewarn.db.admin.job_queue import NIGHTLY_JOB, JobRequest, enqueue_job, load_job_requests
from forewarn.db.courses.catalog import list_courses, mark_course_changed
from forewarn.db.database import Database
from forewarn.db.scoring import models, track_records
from forewarn.errors import ForewarnError
from forewarn.services.transactions import with_read_transaction, with_write_transaction

TRAINING_PAUSED_MESSAGE = (
    "Training is paused: resume it first, in the console or with `forewarn model resume training`."
)

set_paused = with_write_transaction(models.set_paused)
load_track_record = with_read_transaction(track_records.load_track_record)
request_track_record = with_write_transaction(track_records.request_track_record)


class ModelStatus(NamedTuple):
    versions: list[models.ModelVersion]
    active: dict[Risk, models.ModelVersion | None]  # None where the prior is used
    paused: set[models.PauseTarget]


def load_model_status(database: Database) -> ModelStatus:
    with database.begin_read() as connection:
        versions, paused = models.list_model_versions(connection), models.load_paused_targets(connection)
        active_ids = {risk: model[0] for risk in RISKS if (model := models.find_active_model(connection, risk))}
    by_id: dict[int | None, models.ModelVersion] = {version.id: version for version in versions}
    return ModelStatus(versions, {risk: by_id.get(active_ids.get(risk)) for risk in RISKS}, paused)


def request_training(database: Database) -> None:
    with database.begin_write() as connection:
        if "training" in models.load_paused_targets(connection):
            raise ForewarnError(TRAINING_PAUSED_MESSAGE)
        enqueue_job(connection, NIGHTLY_JOB)


def find_training_request(database: Database) -> JobRequest | None:
    return database.run_read(load_job_requests).get(NIGHTLY_JOB)


def rollback_model(database: Database, risk: Risk, expected_id: int | None = None) -> str:
    """Makes the running courses due for scoring, and returns a message for the user.

    With `expected_id`, fails if another model has become active.
    """
    with database.begin_write() as connection:
        active = models.find_active_model(connection, risk)
        if active and expected_id not in (None, active[0]):
            raise ForewarnError("Another model is in use by now, so nothing was rolled back: look at it first.")
        previous_id = models.rollback_model(connection, risk)
        for course in list_courses(connection):
            if get_course_state(course) == "running":
                mark_course_changed(connection, course.id)
    return f"The next run uses {f'model {previous_id}' if previous_id else 'the prior'}. Training is paused."
