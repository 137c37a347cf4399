"""Scores attempts in progress when the page is requested, so that statement ingestion does no extra work."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import msgspec
import polars as pl

from forewarn.db.courses import catalog, records
from forewarn.db.database import Connection
from forewarn.db.privacy.restrictions import load_excluded_keys
from forewarn.db.scoring.studies import has_task_activity, load_task_models
from forewarn.db.statements import datasets
from forewarn.db.statements.rows import read_rows_since
from forewarn.records import exclude_learners, make_records

# Slow to import, and needed only while a student is working on a task.
lazy from forewarn.studies.attempts import Attempt, extract_attempts
lazy from forewarn.studies.task.live import WindowModel, predict_failure_probabilities

MAX_ATTEMPT_DURATION = timedelta(hours=3)
IDLE_TIMEOUT = timedelta(minutes=30)
MIN_STALL_DURATION = timedelta(minutes=2)
STALL_URGENCY = 0.599  # sorts a stalled attempt directly below those shown as "Likely"


@dataclass(frozen=True)
class OpenAttempt:
    learner: str
    title: str
    started: datetime
    action_count: int
    stalled_minutes: int  # since the latest event; 0 if under MIN_STALL_DURATION
    failure_probability: float | None = None  # None until the attempt fills a model's window
    auc: float | None = None

    @property
    def urgency(self) -> tuple[float, int]:
        return max(self.failure_probability or 0, STALL_URGENCY if self.stalled_minutes else 0), self.stalled_minutes


def load_open_attempts(connection: Connection, course: catalog.StoredCourse, now: datetime) -> list[OpenAttempt]:
    """Returns the attempts in progress, the most urgent first."""
    if not has_task_activity(connection, course, now - MAX_ATTEMPT_DURATION):  # usually avoids loading the roster
        return []
    roster = records.load_part(connection, course, "roster")
    rows = read_rows_since(connection, course.settings, now - MAX_ATTEMPT_DURATION)
    statements = datasets.resolve_statement_rows(connection, course, roster, rows)
    statements = exclude_learners(statements, load_excluded_keys(connection, course.realm))
    statements = statements.filter((pl.col("action") == "START").any().over("learner", "item"), kind="task")
    if statements.is_empty():
        return []
    scores = datasets.extract_scores(statements, datasets.extract_assessments(statements))
    recent = make_records(course.settings, events=datasets.extract_events(statements), scores=scores)
    models = msgspec.convert(load_task_models(connection, course.id) or {}, dict[str, list[WindowModel]])
    titles = dict(datasets.extract_items(statements).select("item", title=pl.coalesce("title", "item")).iter_rows())
    open_attempts = []
    for item in recent.events["item"].drop_nulls().unique():
        attempts = extract_attempts(recent.events, recent.scores, course.settings.studies.get_task_settings(item))
        latest = {attempt.learner: attempt for attempt in attempts}
        active = [attempt for attempt in latest.values() if _is_active(attempt, now)]
        idle_times = {attempt.learner: _compute_idle_time(attempt, now) for attempt in active}
        active = [replace(attempt, seconds=(now - attempt.started).total_seconds()) for attempt in active]
        predictions = predict_failure_probabilities(models.get(item, []), active)
        for attempt in active:
            idle_time = idle_times[attempt.learner]
            stalled_minutes = idle_time // timedelta(minutes=1) if idle_time >= MIN_STALL_DURATION else 0
            fields = attempt.learner, titles[item], attempt.started, len(attempt.actions), stalled_minutes
            open_attempts.append(OpenAttempt(*fields, *predictions.get(attempt.learner, ())))
    open_attempts.sort(key=lambda attempt: (attempt.started, attempt.learner))
    return sorted(open_attempts, key=lambda attempt: attempt.urgency, reverse=True)


def _is_active(attempt: Attempt, now: datetime) -> bool:
    return not attempt.ended and attempt.score is None and _compute_idle_time(attempt, now) < IDLE_TIMEOUT


def _compute_idle_time(attempt: Attempt, now: datetime) -> timedelta:
    return now - attempt.started - timedelta(seconds=attempt.seconds)
