"""Retrains on all data so far, and promotes a candidate only if it is no worse than the active model."""

import hashlib
from datetime import date, timedelta
from importlib.metadata import version

import msgspec
import polars as pl

from forewarn.analytics.risk.model import decode_model, sample_training_rows, train_model
from forewarn.analytics.risk.prior import Prior
from forewarn.analytics.risk.promotion import evaluate_candidate
from forewarn.analytics.types import RISKS, Risk
from forewarn.db.database import Database
from forewarn.db.scoring import models


def retrain_models(database: Database, rows: pl.DataFrame, prior: Prior, day: date) -> list[str]:
    """Returns a report line for each risk."""
    return [f"{risk.capitalize()}: {_train_and_evaluate(database, risk, rows, prior, day)}" for risk in RISKS]


def _train_and_evaluate(database: Database, risk: Risk, rows: pl.DataFrame, prior: Prior, day: date) -> str:
    sample = sample_training_rows(rows, risk)
    digest = _hash_training_inputs(sample, prior)
    with database.begin_read() as connection:
        if models.is_candidate_evaluated(connection, risk, day, digest):
            return "nothing new to learn from."
        stored = models.find_active_model(connection, risk, day - timedelta(days=1))
    active_model = decode_model(stored[1]) if stored else None
    if (candidate := train_model(risk, sample, prior)) is None:
        unlabelled_courses = set(rows["course"].unique()) - set(sample["course"].unique())
        with database.begin_write() as connection:
            models.mark_models_replaced(connection, risk, day)
            if active_model and unlabelled_courses.intersection(active_model.courses):  # as after an undone import
                models.retire_models(connection, risk, day)
        return "too few students with a known result to learn from."
    evaluation = evaluate_candidate(candidate, active_model, rows, prior)
    new, old = evaluation.candidate_metrics, evaluation.current_metrics
    summary = models.ModelSummary(
        candidate.basis, candidate.courses, candidate.students, new.auc, new.log_loss, old.auc, old.log_loss
    )
    body = msgspec.json.encode(candidate).decode() if evaluation.should_promote else None
    with database.begin_write() as connection:
        models.save_model_version(connection, risk, day, digest, body, evaluation.reason, summary)
        if evaluation.should_retire_current:
            models.retire_models(connection, risk, day)
    verdict = "a new model is in use" if evaluation.should_promote else "the candidate was rejected"
    return (
        f"{verdict}{', and the prior is in use again' if evaluation.should_retire_current else ''}. {evaluation.reason}"
    )


def _hash_training_inputs(rows: pl.DataFrame, prior: Prior) -> str:
    """Hashes everything that determines a model. Performance rows change only when a course's outcomes arrive."""
    prefix = msgspec.json.encode([version("forewarn"), prior])
    return hashlib.sha256(prefix + rows.hash_rows().to_numpy().tobytes()).hexdigest()
