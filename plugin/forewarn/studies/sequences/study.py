"""The sequences study: n-grams typical of each outcome, and similarity to the reference paths."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

from forewarn.records import Records
from forewarn.studies import attempts as task_attempts
from forewarn.studies import common
from forewarn.studies.attempts import Attempt, get_failure_labels, get_task_title
from forewarn.studies.common import OUTER_FOLDS, ProgressCallback, StudyResult, TooLittleDataError
from forewarn.studies.sequences import grams, lasso, paths
from forewarn.studies.words import format_action_path
from forewarn.study_settings import TaskSettings

MIN_SECTION_SIZE = 5
SIMILARITY_GROUPS = ("low", "moderate", "high")
CONSISTENCY_GROUPS = ("consistent", "moderate", "inconsistent")

_MEASURES = ("similarity", "efficiency")


def study_sequences(
    records: Records, items: Sequence[str] = (), *, seed: int = 0, progress: ProgressCallback = common.skip_progress
) -> StudyResult:
    """Compares the paths of success and of failure on the items, by default on every task.

    Uses the roster, the items' events, the scores, and the final grades where there are any.
    """
    items = list(dict.fromkeys(items or task_attempts.list_task_items(records)))
    attempts = {item: task_attempts.require_scored_attempts(records, item, require_actions=False) for item in items}
    if not attempts:
        raise TooLittleDataError("The course has no events of kind `task`: import some, or name an item.")
    labels = {item: get_failure_labels(attempts[item]) for item in items}
    errors = {item: common.find_sample_size_error(labels[item], "failed", "succeeded") for item in items}
    if all(errors.values()):
        item, reason = next(iter(errors.items()))
        raise TooLittleDataError(f"No figure can be given from {reason}: wait for more graded attempts at {item!r}.")
    summaries: list[StudyResult] = []
    matches, sections = [], records.roster.select("learner", "section")
    for index, (item, item_attempts) in enumerate(attempts.items()):
        progress(index, len(attempts) + 1)
        task, title = records.course.studies.get_task_settings(item), get_task_title(records, item)
        summaries.append({"item": item, "title": title, "attempts": len(item_attempts), "note": errors[item]})
        if not errors[item]:
            matches.append(_build_match_table(task, item_attempts))
            summaries[-1] |= _summarize_item(task, item_attempts, matches[-1], seed)
            item_rows = matches[-1].with_columns(success=~pl.col("failed")).join(sections, "learner")
            summaries[-1]["sections"] = aggregate_by_section(item_rows)
    learners, overall_scores = aggregate_by_learner(pl.concat(matches)), lasso.compute_overall_scores(records)
    result = {
        "items": summaries,
        "groups": _count_group_members(learners),
        "proficiency": _compare_proficiency(learners, overall_scores),
        "sections": aggregate_by_section(learners.join(sections, "learner")),
        "lasso": lasso.evaluate_lasso(attempts, overall_scores, seed),
        "learners": learners.to_dicts(),
    }
    progress(len(attempts) + 1, len(attempts) + 1)
    return common.normalize_result(result)


def aggregate_by_learner(matches: pl.DataFrame) -> pl.DataFrame:
    """Returns each learner's mean and SD of both measures, and groups. One item gives no SD or consistency group."""
    learners = matches.group_by("learner").agg(
        pl.col(_MEASURES).mean(), pl.col(_MEASURES).std().name.suffix("_sd"), success=1 - pl.col("failed").mean()
    )
    return learners.sort("learner").with_columns(
        similarity_group=_group_by_z_score("similarity", SIMILARITY_GROUPS),
        consistency_group=_group_by_z_score("similarity_sd", CONSISTENCY_GROUPS),
    )


def aggregate_by_section(learners: pl.DataFrame) -> StudyResult:
    """Suppresses small sections, and the next smallest if their values could be derived from the totals."""
    by_section = learners.group_by(pl.col("section").fill_null(""))
    sections = by_section.agg(pl.col(*_MEASURES, "success").mean(), students=pl.len()).sort("students", "section")
    smaller_total = pl.col("students").cum_sum() - pl.col("students")
    is_derivable = smaller_total.is_between(1, MIN_SECTION_SIZE - 1)
    visible = sections.filter(pl.col("students") >= MIN_SECTION_SIZE, ~is_derivable)
    return {"shown": visible.sort("section").to_dicts(), "hidden": len(sections) - len(visible)}


def _build_match_table(task: TaskSettings, attempts: Sequence[Attempt]) -> pl.DataFrame:
    similarity, efficiency = paths.match_reference_paths(attempts, paths.select_reference_paths(task, attempts))
    columns = {"learner": [attempt.learner for attempt in attempts], "failed": get_failure_labels(attempts)}
    return pl.DataFrame({**columns, "similarity": similarity, "efficiency": efficiency})


def _summarize_item(task: TaskSettings, attempts: Sequence[Attempt], matches: pl.DataFrame, seed: int) -> StudyResult:
    references = paths.select_reference_paths(task, attempts)
    result: StudyResult = {
        "without_actions": sum(not attempt.actions for attempt in attempts),
        "share_correct": 1 - get_failure_labels(attempts).mean(),
        "references": [{"path": path, "words": format_action_path(path)} for path in references],
        "references_given": bool(paths.get_configured_paths(task)),
        "similarity_auc": _compute_similarity_auc(task, attempts, seed),
    }
    ngrams = grams.rank_ngrams(attempts)
    for outcome, failed in (("success", False), ("failure", True)):
        frequent = paths.find_frequent_paths([attempt for attempt in attempts if attempt.failed == failed])
        result[outcome] = {
            **ngrams[outcome],
            **matches.filter(failed=failed).select(pl.col(_MEASURES).mean()).row(0, named=True),
            "paths": [{"path": path, "words": format_action_path(path), "students": count} for path, count in frequent],
        }
    return result


def _compute_similarity_auc(task: TaskSettings, attempts: Sequence[Attempt], seed: int) -> float:
    """Selects the references from the training fold, because a successful path would match itself."""
    failed, aucs = get_failure_labels(attempts), []
    for train, test in common.split_stratified_folds(failed, OUTER_FOLDS, seed):
        references = paths.select_reference_paths(task, [attempts[row] for row in train])
        similarity, _ = paths.match_reference_paths([attempts[row] for row in test], references)
        aucs.append(roc_auc_score(~failed[test], similarity))
    return float(np.mean(aucs))


def _group_by_z_score(column: str, names: Sequence[str]) -> pl.Expr:
    deviation, std = pl.col(column) - pl.col(column).mean(), pl.col(column).std().fill_null(0) + 1e-9
    return ((deviation >= -std).cast(pl.Int8) + (deviation > std)).replace_strict(range(3), names)


def _count_group_members(learners: pl.DataFrame) -> list[StudyResult]:
    if learners["consistency_group"].drop_nulls().is_empty():
        return []
    return [
        {"similarity": similarity, "consistency": consistency, "students": len(members)}
        for similarity, consistency in product(SIMILARITY_GROUPS, CONSISTENCY_GROUPS)
        for members in [learners.filter(similarity_group=similarity, consistency_group=consistency)]
    ]


def _compare_proficiency(learners: pl.DataFrame, overall_scores: dict[str, float]) -> list[StudyResult]:
    """Returns the overall score of each similarity group. A group that is too small to be anonymous has none."""
    score = pl.col("learner").replace_strict(overall_scores, default=None, return_dtype=pl.Float64)
    scored, rows = learners.with_columns(score=score).drop_nulls("score"), []
    for similarity in SIMILARITY_GROUPS:
        scores = scored.filter(similarity_group=similarity)["score"]
        mean, sd = (scores.mean(), scores.std()) if len(scores) >= MIN_SECTION_SIZE else (None, None)
        rows.append({"similarity": similarity, "students": len(scores), "mean_score": mean, "score_sd": sd})
    return rows
