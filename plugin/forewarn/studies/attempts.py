"""Reconstructs attempts at an interactive task from its events and scores."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import polars as pl

from forewarn.analytics.status.scores import select_attempt_scores
from forewarn.errors import ForewarnError
from forewarn.records import Records
from forewarn.studies.common import BoolArray
from forewarn.study_settings import TaskSettings

START_ACTION, END_ACTION = "START", "END"
MAX_ACTION_REPEATS = 100


@dataclass(frozen=True)
class Attempt:
    learner: str
    started: datetime
    actions: list[str]
    times: list[float]  # of each action, in seconds from the start
    seconds: float  # duration until END, or else until the latest event
    ended: bool
    score: float | None

    @property
    def failed(self) -> bool:
        return self.score is not None and self.score <= 0


def get_failure_labels(attempts: Sequence[Attempt]) -> BoolArray:
    return np.array([attempt.failed for attempt in attempts], bool)


def list_task_items(records: Records) -> list[str]:
    return records.events["item", "kind"].filter(kind="task")["item"].drop_nulls().unique().sort().to_list()


def get_task_title(records: Records, item: str) -> str:
    titles = pl.concat([records.assessments.filter(assessment=item)["title"], records.items.filter(item=item)["title"]])
    return next(filter(None, titles), item)


def require_scored_attempts(records: Records, item: str, *, require_actions: bool = True) -> list[Attempt]:
    if not (records.events["item"] == item).any():
        raise ForewarnError(f"The course has no events on an item {item!r}: give an `item` from its events.csv.")
    task = records.course.studies.get_task_settings(item)
    return list_first_scored_attempts(records, task, require_actions=require_actions)


def list_first_scored_attempts(records: Records, task: TaskSettings, *, require_actions: bool = False) -> list[Attempt]:
    """Returns each learner's first attempt that has a score. Later ones are biased by knowing the task."""
    events = records.events.filter(pl.col("learner").is_in(records.roster["learner"].implode()))
    first_attempts: dict[str, Attempt] = {}
    for attempt in extract_attempts(events, records.scores, task):
        if attempt.score is not None and (attempt.actions or not require_actions):
            first_attempts.setdefault(attempt.learner, attempt)
    return list(first_attempts.values())


def extract_attempts(events: pl.DataFrame, scores: pl.DataFrame, task: TaskSettings) -> list[Attempt]:
    """Returns attempts by learner and time. Each START begins one; without any, the learner's first event does."""
    action, attempt_key = pl.col("action"), ("learner", "number")
    excluded, repeat_count = _list_excluded_actions(task), pl.col("count").clip(0, MAX_ACTION_REPEATS)
    is_end = (action == END_ACTION).cast(pl.Int32)
    events = (
        events.filter(item=task.item)
        .with_columns(action.str.strip_chars().str.to_uppercase())
        .with_columns(number=(action == START_ACTION).cum_sum().over("learner"))
        .filter((pl.col("number") > 0) | (pl.col("number").max().over("learner") == 0))
        .filter(is_end.cum_sum().over(attempt_key) == is_end)
    )
    elapsed = (pl.col("time") - pl.col("time").first().over(attempt_key)).dt.total_microseconds() / 1e6
    events = events.with_columns(elapsed=elapsed)
    attempts = events.group_by(attempt_key).agg(
        started=pl.col("time").first(), seconds=pl.col("elapsed").last(), ended=(action == END_ACTION).any()
    )
    steps = (
        events.filter(~action.is_in(excluded), pl.col("count") > 0)
        .select(*attempt_key, "elapsed", action.replace(_build_action_aliases(task)).repeat_by(repeat_count))
        .explode("action")
        .filter(~action.is_in(excluded))
        .group_by(attempt_key)
        .agg(actions=action, times=pl.col("elapsed"))
    )
    attempts = _add_scores(attempts, select_attempt_scores(scores.filter(~pl.col("excused"), assessment=task.item)))
    attempts = attempts.join(steps, attempt_key, "left").with_columns(pl.col("actions", "times").fill_null([]))
    return [Attempt(**row) for row in attempts.sort(attempt_key).drop("number").iter_rows(named=True)]


def normalize_path(path: Iterable[str], task: TaskSettings) -> list[str]:
    """Applies the task's action aliases and exclusions to a reference path, as `extract_attempts` does to events."""
    aliases, excluded = _build_action_aliases(task), _list_excluded_actions(task)
    actions = [action for action in map(_normalize_action, path) if action not in excluded]
    return [name for action in actions if (name := aliases.get(action, action)) not in excluded]


def _add_scores(attempts: pl.DataFrame, scores: pl.DataFrame) -> pl.DataFrame:
    """Assigns each score to the latest attempt started before it, or else to the learner's last attempt."""
    attempts = attempts.sort("started", "number")
    latest = attempts.group_by("learner").agg(last=pl.col("number").max())
    scores = scores.select("learner", "score", time=pl.coalesce("submitted", "graded")).drop_nulls("score").sort("time")
    scores = scores.join_asof(attempts, left_on="time", right_on="started", by="learner", check_sortedness=False)
    by_attempt = scores.join(latest, "learner").group_by("learner", number=pl.coalesce("number", "last"))
    return attempts.join(by_attempt.agg(pl.max("score")), ["learner", "number"], "left")


def _build_action_aliases(task: TaskSettings) -> dict[str, str]:
    return {_normalize_action(action): _normalize_action(group[0]) for group in task.merge for action in group}


def _list_excluded_actions(task: TaskSettings) -> list[str]:
    return [START_ACTION, END_ACTION, *map(_normalize_action, task.remove)]


def _normalize_action(action: str) -> str:
    return action.strip().upper()
