"""Trains and evaluates an institution's local model of one risk."""

import zlib
from collections.abc import Iterable
from functools import lru_cache

import msgspec
import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

from forewarn.analytics.features.names import PredictionTarget
from forewarn.analytics.risk.ensemble import FOLD_COUNT, Ensemble, EnsembleMember, train_ensemble
from forewarn.analytics.risk.labels import TRAINING_ROW_SCHEMA
from forewarn.analytics.risk.logistic import compute_log_losses
from forewarn.analytics.risk.prior import Prior
from forewarn.analytics.types import RISKS, Basis, Risk

MAX_TRAINING_ROWS = 150_000
MIN_TRAINING_STUDENTS = 60
MIN_STUDENTS_PER_LABEL = 10


class Metrics(msgspec.Struct, frozen=True):
    """Out-of-fold metrics. The AUC is pooled over all courses and days."""

    auc: float | None
    log_loss: float
    students: int


class RiskModel(msgspec.Struct, frozen=True, kw_only=True):
    risk: Risk
    courses: tuple[str, ...]
    students: int
    metrics: Metrics = msgspec.field(name="figures")
    ensembles: dict[PredictionTarget, Ensemble] = msgspec.field(name="answers")  # other targets use the prior

    @property
    def basis(self) -> Basis:
        return "history" if any(ensemble.basis == "history" for ensemble in self.ensembles.values()) else "term"


@lru_cache(len(RISKS))
def decode_model(body: str) -> RiskModel:
    return msgspec.json.decode(body, type=RiskModel)


def get_ensemble(target: PredictionTarget, model: RiskModel | None, prior: Prior) -> Ensemble:
    if model and target in model.ensembles:
        return model.ensembles[target]
    return Ensemble("prior", (EnsembleMember(prior.formulas[target]),))


def train_model(risk: Risk, rows: pl.DataFrame, prior: Prior) -> RiskModel | None:
    """Returns None if there are too few students. The result does not depend on the order of `rows`."""
    rows = sample_training_rows(rows, risk)
    ensembles: dict[PredictionTarget, Ensemble] = {}
    for partition in rows.partition_by("question"):
        if has_enough_students(partition, risk) and partition["fold"].n_unique() == FOLD_COUNT:
            target: PredictionTarget = partition["question"][0]
            basis: Basis = "history" if has_enough_students(partition.filter("finished"), risk) else "term"
            ensemble = train_ensemble(partition, risk, prior.formulas[target], basis)
            ensembles[target] = msgspec.structs.replace(ensemble, known_series=_list_known_series(partition, risk))
    if not ensembles:
        return None
    training_rows = rows.filter(pl.col("question").is_in(list(ensembles)))
    courses, students = tuple(training_rows["course"].unique().sort()), count_students(training_rows)
    model = RiskModel(risk=risk, courses=courses, students=students, metrics=Metrics(None, 0, 0), ensembles=ensembles)
    return msgspec.structs.replace(model, metrics=compute_held_out_metrics(risk, model, training_rows, prior))


def sample_training_rows(rows: pl.DataFrame, risk: Risk) -> pl.DataFrame:
    """At most MAX_TRAINING_ROWS rows labelled for `risk`, with a `fold`. Hash sampling keeps it stable as rows grow."""
    rows = rows.drop_nulls(risk)
    hashes = {learner: zlib.crc32(learner.encode()) for learner in rows["learner"].unique()}
    learner_hash = pl.col("learner").replace_strict(hashes, default=0, return_dtype=pl.Int64).cast(pl.Int64)
    sort_key = (learner_hash % 65_521 + 1) * (pl.col("day").cast(pl.Int64) * 40_503 % 1_000_003) % 999_983
    row_key = ["course", "day", "learner"]
    sample = rows.bottom_k(MAX_TRAINING_ROWS, by=[sort_key, *row_key]).sort(row_key)
    target = pl.lit(risk) if risk == "engagement" else pl.col("question")
    return sample.with_columns(fold=learner_hash % FOLD_COUNT, question=target)


def downsample_training_rows(tables: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Concatenates `tables` in bounded memory, preserving the result of `sample_training_rows` and the courses."""
    retained, row_count = [TRAINING_ROW_SCHEMA.to_frame()], 0
    for table in tables:
        retained.append(table)
        if (row_count := row_count + len(table)) > 2 * MAX_TRAINING_ROWS:
            rows = pl.concat(retained).with_row_index()
            sampled = pl.concat([sample_training_rows(rows, risk)["index"] for risk in RISKS]).implode()
            is_needed = pl.col("index").is_in(sampled) | pl.col("course").is_first_distinct()
            retained, row_count = [rows.filter(is_needed).drop("index")], 0
    return pl.concat(retained)


def compute_held_out_metrics(risk: Risk, model: RiskModel | None, rows: pl.DataFrame, prior: Prior) -> Metrics:
    """`rows` must come from `sample_training_rows`. If `model` is None, evaluates the prior."""
    partitions = rows.partition_by("question")
    labels = np.concatenate([partition[risk].to_numpy() for partition in partitions])
    ensembles = [get_ensemble(partition["question"][0], model, prior) for partition in partitions]
    log_odds = np.concatenate(list(map(Ensemble.predict_out_of_fold, ensembles, partitions, strict=True)))
    auc = round(float(roc_auc_score(labels, log_odds)), 4) if 0 < labels.sum() < len(labels) else None
    return Metrics(auc, round(float(compute_log_losses(labels, log_odds).mean()), 4), count_students(rows))


def _list_known_series(rows: pl.DataFrame, risk: Risk) -> tuple[str, ...]:
    partitions = rows.select("series", "course", "learner", risk).unique().partition_by("series")
    return tuple(sorted(partition["series"][0] for partition in partitions if has_enough_students(partition, risk)))


def count_students(rows: pl.DataFrame) -> int:
    return len(rows.select("course", "learner").unique())


def has_enough_students(rows: pl.DataFrame, label: str) -> bool:
    class_sizes = [count_students(rows.filter(pl.col(label) == value)) for value in (True, False)]
    return min(class_sizes) >= MIN_STUDENTS_PER_LABEL and count_students(rows) >= MIN_TRAINING_STUDENTS
