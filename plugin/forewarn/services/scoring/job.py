"""The nightly job, as run by the scheduler and by `forewarn run`."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from functools import partial

import polars as pl

from forewarn.analytics.risk.model import downsample_training_rows
from forewarn.analytics.risk.prior import load_prior
from forewarn.db.admin.job_queue import NIGHTLY_JOB
from forewarn.db.admin.jobs import JobBusyError, hold_job_lease
from forewarn.db.changes.statements import track_changes
from forewarn.db.courses.catalog import StoredCourse, get_course_by_key, list_courses
from forewarn.db.courses.datasets import discard_abandoned_batches
from forewarn.db.database import Connection, Database
from forewarn.db.imports.snapshots import discard_abandoned_snapshots
from forewarn.db.scoring import models
from forewarn.db.scoring.runs import clear_failures, is_scoring_due, save_failure
from forewarn.errors import ForewarnError, describe_failure
from forewarn.services.jobs.pool import WorkerPool
from forewarn.services.scoring import load
from forewarn.services.scoring.models import TRAINING_PAUSED_MESSAGE
from forewarn.services.scoring.score import score_courses
from forewarn.services.scoring.train import retrain_models
from forewarn.settings import Settings

log = logging.getLogger(__name__)

GRACE_PERIOD = timedelta(minutes=30)  # so that a submission at 23:59 arrives before it could count as missing
RETRY_DELAY = timedelta(hours=1)
MIN_COURSES_FOR_SCORING_POOL = 150  # with fewer, importing XGBoost in each worker takes longer than the workers save


@dataclass
class RunReport:
    lines: list[str] = field(default_factory=list)
    training_lines: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def raise_failures(self) -> None:
        if self.failures:
            count = f"{len(self.failures)} {'failure' if len(self.failures) == 1 else 'failures'}"
            raise ForewarnError(f"The run finished with {count}: {'; '.join(self.failures)}")


def run_scoring(settings: Settings, database: Database, as_of: date | None = None, key: str | None = None) -> RunReport:
    """Retrains, then scores course `key` or every running course. `as_of` defaults to each course's local date."""
    now = datetime.now(UTC)
    with database.begin_read() as connection:
        if "predictions" in models.load_paused_targets(connection):
            raise ForewarnError("Predictions are paused: `forewarn model resume predictions` starts them again.")
        courses = [get_course_by_key(connection, key)] if key else list_courses(connection)
    days = {course: as_of or course.settings.to_local_date(now) for course in courses}
    requested_days = {course: day for course, day in days.items() if key or course.settings.is_running(day)}
    with hold_job_lease(database, NIGHTLY_JOB):
        idle_day = min(days.values(), default=None)
        live_time = None if as_of else now
        return run_scoring_for_days(settings, database, requested_days, train=True, now=live_time, idle_day=idle_day)


def run_training(settings: Settings, database: Database) -> RunReport:
    """Retrains, then scores the running courses unless predictions are paused. The caller holds the job's lease."""
    now = datetime.now(UTC)
    with database.begin_read() as connection:
        paused = models.load_paused_targets(connection)
        days = _load_current_days(connection, now)
    if "training" in paused:
        raise ForewarnError(TRAINING_PAUSED_MESSAGE)
    if not days:
        raise ForewarnError("There is no course to learn from: import a finished course with its outcomes.")
    running_days = {} if "predictions" in paused else _filter_running(days)
    return run_scoring_for_days(settings, database, running_days, train=True, now=now, idle_day=min(days.values()))


def run_training_with_lease(settings: Settings, database: Database) -> RunReport:
    with hold_job_lease(database, NIGHTLY_JOB):
        return run_training(settings, database)


def rescore_due_courses(settings: Settings, database: Database) -> list[str]:
    """Returns report lines. If another process holds the lease, the courses stay due."""
    try:
        with hold_job_lease(database, NIGHTLY_JOB):
            return score_due_courses(settings, database).lines
    except JobBusyError:
        return ["A nightly job is in progress. The scheduler will score the running courses after it."]


def run_training_job(settings: Settings, database: Database, _subject_id: int) -> str:
    report = run_training(settings, database)
    report.raise_failures()
    return " ".join(report.training_lines)


def score_due_courses(settings: Settings, database: Database, now: datetime | None = None) -> RunReport:
    """Scores each running course that has no run for its local date, or has changed since that run.

    New outcomes make training due, even between terms, and with it every running course.
    """
    now = now or datetime.now(UTC)
    with database.begin_read() as connection:
        if "predictions" in (paused := models.load_paused_targets(connection)):
            return RunReport()
        days = _load_current_days(connection, now)
        running_days = _filter_running(days)
        candidate_days = {*running_days.values()} or {*sorted(days.values())[:1]}
        training_days = {
            day
            for day in candidate_days
            if "training" not in paused
            and (finished_ids := [course.id for course in days if course.settings.is_finished(day)])
            and models.is_training_due(connection, day, finished_ids, now - RETRY_DELAY)
        }
        due_days = {
            course: day
            for course, day in running_days.items()
            if day in training_days or is_scoring_due(connection, course, day, now - RETRY_DELAY)
        }
        train = bool(training_days) or not all(models.is_trained(connection, day) for day in set(due_days.values()))
    idle_day = min(training_days, default=None)
    report = run_scoring_for_days(settings, database, due_days, train=train, now=now, idle_day=idle_day)
    for line in report.lines:
        log.info("%s", line)
    report.raise_failures()
    return report


def run_scoring_for_days(
    settings: Settings,
    database: Database,
    days: dict[StoredCourse, date],
    *,
    train: bool,
    now: datetime | None = None,
    idle_day: date | None = None,
) -> RunReport:
    """Scores each course for its day. If `days` is empty, only trains for `idle_day`.

    `now` is set for a live run: see `load_training_rows`.
    """
    report = RunReport()
    track_changes(database)
    for day in sorted(set(days.values())) or ([idle_day] if idle_day else []):
        _run_day(settings, database, [course for course in days if days[course] == day], day, now, train, report)
    discard_abandoned_batches(database)
    discard_abandoned_snapshots(database)
    return report


def _load_current_days(connection: Connection, now: datetime) -> dict[StoredCourse, date]:
    return {course: course.settings.to_local_date(now - GRACE_PERIOD) for course in list_courses(connection)}


def _filter_running(days: dict[StoredCourse, date]) -> dict[StoredCourse, date]:
    return {course: day for course, day in days.items() if course.settings.is_running(day)}


def _run_day(
    settings: Settings,
    database: Database,
    courses: Sequence[StoredCourse],
    day: date,
    now: datetime | None,
    train: bool,
    report: RunReport,
) -> None:
    began_at, has_failed = datetime.now(UTC), False
    prior = load_prior(settings.prior)
    with database.begin_read() as connection:
        should_train = train and "training" not in models.load_paused_targets(connection)
        training_courses = list_courses(connection) if should_train else []
    inputs: dict[StoredCourse, load.CompressedInput] = {}
    with WorkerPool(settings, database, max(len(courses), len(training_courses))) as workers:
        if training_courses:
            try:
                frames = _iter_training_rows(workers, training_courses, set(courses), day, now, inputs)
                rows = downsample_training_rows(frames)
                workers.release_processes()  # training is the peak of this process's memory
                report.training_lines = retrain_models(database, rows, prior, day)
            except Exception as error:  # scoring continues with the previous models
                log.exception("Training failed.")
                report.failures.append(f"the training: {describe_failure(error)}")
                has_failed = True
            with database.begin_write() as connection:
                models.save_training_run(connection, day, began_at, has_failed=has_failed)
        unloaded_courses = [course for course in courses if course not in inputs]
        inputs |= workers.map(partial(load.load_scoring_input, day=day), unloaded_courses)
    with WorkerPool(settings, database, len(inputs), MIN_COURSES_FOR_SCORING_POOL) as scorers:
        report.lines += score_courses(database, scorers, inputs, prior, day)
    with database.begin_write() as connection:
        # A finished course is used only for training, so `save_run` never clears its failure.
        clear_failures(connection, [course.id for course in training_courses if course.settings.is_finished(day)])
        for course, message in (workers.failures | scorers.failures).items():
            save_failure(connection, course.id, message)
            report.failures.append(f"{course.settings.key}: {message}")


def _iter_training_rows(
    workers: WorkerPool,
    courses: Sequence[StoredCourse],
    requested: set[StoredCourse],
    day: date,
    now: datetime | None,
    inputs: dict[StoredCourse, load.CompressedInput],
) -> Iterator[pl.DataFrame]:
    """Yields each course's training rows. Also fills `inputs` for the running courses in `requested`."""
    started_courses = [course for course in courses if course.settings.start < day]
    to_score = [course for course in started_courses if course in requested and course.settings.is_running(day)]
    for course, (rows, scoring_input) in workers.map(partial(load.load_rows_and_scoring_input, day=day), to_score):
        inputs[course] = scoring_input
        yield rows
    other_courses = [course for course in started_courses if course not in inputs and course not in workers.failures]
    yield from (rows for _, rows in workers.map(partial(load.load_training_rows, day=day, now=now), other_courses))
