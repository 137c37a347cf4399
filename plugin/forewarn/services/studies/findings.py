"""Applies the studies' methods to a course as of one day, for the class and for each student."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from itertools import chain

import msgspec
import polars as pl

from forewarn.analytics.measures import reading
from forewarn.analytics.risk.snapshot import build_scoring_features
from forewarn.analytics.summaries.types import ClassPreparation, ClassSummary, LearnerPreparation, LearnerSummary
from forewarn.db.scoring import run_history
from forewarn.records import Records
from forewarn.services.studies import types
from forewarn.services.studies.offerings import CourseOfferings
from forewarn.services.studies.reading_outlook import build_reading_outlook
from forewarn.services.studies.reading_tests import select_reading_tests
from forewarn.studies import TooLittleDataError, grade_bands
from forewarn.studies.attempts import (
    Attempt,
    get_failure_labels,
    get_task_title,
    list_first_scored_attempts,
    list_task_items,
)
from forewarn.studies.common import find_sample_size_error
from forewarn.studies.persistence import count_struggles_by_problem
from forewarn.studies.sequences.paths import ActionPaths, match_reference_paths, select_reference_paths
from forewarn.studies.task.live import WindowModel, train_window_models

MAX_LISTED_ACTIONS = 2000

FindingsByLearner = defaultdict[str, types.LearnerFindings]
TaskModels = dict[str, list[WindowModel]]


def compute_findings(offerings: CourseOfferings) -> tuple[types.ClassFindings, FindingsByLearner, TaskModels]:
    records, day = offerings.records, offerings.day
    is_running = records.course.is_running(day)
    learners: FindingsByLearner = defaultdict(types.LearnerFindings)
    tasks, models = {}, {}
    # Includes earlier offerings' tasks: one is often completed within a lesson, so its model must already exist.
    for item in offerings.collect_keys(list_task_items):
        attempts = list_first_scored_attempts(records, records.course.studies.get_task_settings(item))
        training = attempts + _collect_earlier_attempts(offerings, item)
        references = _select_references(offerings, item, attempts)
        _add_path_matches(get_task_title(records, item), attempts, references, learners)
        if is_running and (trained := train_window_models(training)):
            models[item] = trained
        if actions := _list_frequent_actions(records, item):
            tasks[item] = types.TaskSummary(get_task_title(records, item), actions, [*map(list, references)])
    problems = count_struggles_by_problem(records).filter(pl.col("wheel_spinning") + pl.col("rapid_guessing") > 0)
    tests = select_reading_tests(offerings)
    findings = types.ClassFindings(
        day=day,
        tests=dict(tests.select("assessment", title=pl.coalesce("title", "assessment")).iter_rows()),
        tasks=tasks,
        has_live_models=bool(models),
        live_windows={item: _summarize_windows(trained) for item, trained in models.items()},
        problems=msgspec.convert(problems.to_dicts(), list[types.ProblemStats]),
        reading=_add_reading_forecasts(offerings, learners) if is_running else None,
        bands=_predict_grade_bands(offerings, learners) if is_running else None,
    )
    return findings, learners, models


def _collect_earlier_attempts(offerings: CourseOfferings, item: str) -> list[Attempt]:
    """Applies this course's task settings to earlier offerings, and excludes learners who are repeating the course."""
    task, enrolled = offerings.records.course.studies.get_task_settings(item), set(offerings.records.roster["learner"])
    attempts = [
        attempt
        for records, key in offerings.find_earlier_assessments(item)
        for attempt in list_first_scored_attempts(records, msgspec.structs.replace(task, item=key))
    ]
    return list({attempt.learner: attempt for attempt in attempts if attempt.learner not in enrolled}.values())


def _select_references(offerings: CourseOfferings, item: str, attempts: list[Attempt]) -> ActionPaths:
    """Uses the offering that the sequences study would: this one, or else the latest that has a large enough sample."""
    task = offerings.records.course.studies.get_task_settings(item)
    earlier_samples = (
        list_first_scored_attempts(records, msgspec.structs.replace(task, item=key))
        for records, key in offerings.find_earlier_assessments(item)
    )
    for sample in chain([attempts], earlier_samples):
        if not find_sample_size_error(get_failure_labels(sample), "failed", "succeeded"):
            return select_reference_paths(task, sample)
    return select_reference_paths(task, attempts)


def _summarize_windows(models: list[WindowModel]) -> list[types.LiveWindow]:
    return [types.LiveWindow(model.window.unit, model.window.size, model.auc) for model in models]


def _add_path_matches(
    title: str, attempts: list[Attempt], references: ActionPaths, learners: FindingsByLearner
) -> None:
    if attempts and references:
        for attempt, similarity, efficiency in zip(attempts, *match_reference_paths(attempts, references), strict=True):
            learners[attempt.learner].paths.append(types.PathMatch(title, float(similarity), float(efficiency)))


def _list_frequent_actions(records: Records, item: str) -> list[str]:
    counts = records.events.filter(item=item)["action"].value_counts().sort("count", "action", descending=[True, False])
    return counts["action"].head(MAX_LISTED_ACTIONS).to_list()


def _add_reading_forecasts(
    offerings: CourseOfferings, learners: FindingsByLearner
) -> types.ReadingForecastSummary | None:
    summary, by_learner = _load_preparation(offerings)
    if not summary or not summary.past_aucs:
        return None
    for learner, preparation in by_learner.items():
        if preparation.low_probabilities:
            learners[learner].low_probabilities = preparation.low_probabilities
    targets = {target for preparation in by_learner.values() for target in preparation.low_probabilities}
    predictable = [target for target in summary.past_aucs if target in targets]
    return types.ReadingForecastSummary(summary.title, summary.mark, summary.past_aucs, predictable)


def _load_preparation(offerings: CourseOfferings) -> tuple[ClassPreparation | None, Mapping[str, LearnerPreparation]]:
    """Returns what the latest nightly run stored. Computes it only for a course that has no run."""
    if not reading.has_reading_actions(offerings.records):
        return None, {}
    with offerings.database.begin_read() as connection:
        class_body = run_history.load_class_evidence(connection, offerings.course.id)
        bodies = run_history.load_all_learner_evidence(connection, offerings.course.id)
    if not class_body:
        outlook = build_reading_outlook(offerings, build_scoring_features(offerings.records, offerings.day))
        return (outlook.class_summary, outlook.learner_summaries) if outlook else (None, {})
    summaries = {key: msgspec.msgpack.decode(body, type=LearnerSummary) for key, body in bodies.items()}
    by_learner = {key: summary.preparation for key, summary in summaries.items() if summary.preparation}
    return msgspec.msgpack.decode(class_body, type=ClassSummary).preparation, by_learner


def _predict_grade_bands(offerings: CourseOfferings, learners: FindingsByLearner) -> types.BandForecastSummary | None:
    if not offerings.earlier_records:
        return None
    records = replace(offerings.records, events=offerings.records.events.clear()).filter_as_of(offerings.day)
    try:
        forecast = grade_bands.build_band_forecast(records, offerings.earlier_records, offerings.day)
    except TooLittleDataError:
        return None
    for learner, band in forecast.bands.items():
        learners[learner].band = band
    return types.BandForecastSummary(forecast.task_count, forecast.method, forecast.past_accuracy)
