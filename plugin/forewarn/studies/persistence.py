"""The persistence study: which kinds of struggle on homework correlate with later quiz scores.

A student struggles on a problem by exceeding its time or attempt threshold. The paper's final ten features,
standardized within the problem, feed a random forest that predicts the percentage earned on the aligned questions.
Submissions after a full score or after the quiz do not count, and those within one second count once. Where no event
is of kind `homework`, the problems are the assessments that someone submitted five times or more. A zero on a quiz that
the student did not sit is omitted.

Departures from the paper:

- A threshold is the problem's 75th percentile, but at least 15 minutes or 9 attempts. The paper writes "minimum", but
  its explanation describes a floor.
- Thresholds come from the whole class, not the training fold. They decide which rows exist, and use no quiz score.
- 5 outer and 3 inner folds by student tune 4 settings, in place of one 70/30 split and 500 Bayesian steps, since a
  class gives far fewer than the paper's 7,673 rows.
- The forest is XGBoost's, which gives exact SHAP values. "Gini" is its share of the reduction in squared error.
- Wheel-spinning is graded struggle that ends under 80% of the marks, or under half if it exceeds only the time
  threshold. Polishing a good solution should not list a student.
- Where no quiz has events, a problem with no score of its own skips the next assessment, which would predict itself.
- A course with no quiz predicts the final grade. The homework is part of that grade, which inflates the result.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np
import polars as pl
import xgboost
from sklearn.metrics import r2_score, root_mean_squared_error
from sklearn.model_selection import GroupKFold

from forewarn.analytics.measures.grades import FloatArray
from forewarn.analytics.measures.persistence import build_homework_submissions, compute_effort_features
from forewarn.records import UTC_DATETIME, Records
from forewarn.studies import common
from forewarn.studies.alignment import align_problems_to_quizzes
from forewarn.studies.common import IndexArray, ProgressCallback, StudyResult, TooLittleDataError
from forewarn.studies.sittings import list_sittings, truncate_to_local_day

# The ten features of the paper's final model.
FEATURE_DESCRIPTIONS = {
    "solved": "solved by the deadline",
    "rapid_guessing": "rapid guessing",
    "took_break": "took a break",
    "beyond_time": "beyond the time threshold",
    "beyond_attempts": "beyond the attempt threshold",
    "submissions": "submissions",
    "total_seconds": "total time",
    "mean_gap": "mean time between submissions",
    "gap_spread": "spread of time between submissions",
    "interleaved": "tried another problem in between",
}
TREE_COUNT = 100
PARAMETER_GRID = tuple(product((3, 7), (3, 15)))  # (max_depth, min_child_weight)
MAX_PLOTTED_ROWS = 200

_KEY_COLUMNS = ["learner", "problem"]


def study_persistence(
    records: Records, *, seed: int = 0, progress: ProgressCallback = common.skip_progress
) -> StudyResult:
    """Predicts the score on the aligned quiz questions from how a student struggled with a problem.

    Uses the roster, the homework events, the assessments and the scores.
    """
    alignment = align_problems_to_quizzes(records)
    rows = build_struggle_dataset(records, alignment)
    students = rows["learner"].n_unique()
    if students < common.MIN_STUDENTS:
        raise TooLittleDataError(
            f"No figure can be given from too few students ({students} struggled with a problem and then took its "
            f"quiz, where {common.MIN_STUDENTS} are needed): import more homework attempts and dated quiz scores."
        )
    if rows["percent"].n_unique() == 1:
        raise TooLittleDataError(
            "No figure can be given from only one quiz score: align the homework to other questions."
        )
    outcome = "quiz" if len(alignment) else "final_grade"
    result = {
        "rows": len(rows),
        "students": students,
        "outcome": outcome,
        **_run_cross_validation(rows, seed, progress),
    }
    result["features"] = _compute_feature_importances(rows, result.pop("permutation"), seed)
    progress(common.OUTER_FOLDS + 1, common.OUTER_FOLDS + 1)
    return common.normalize_result(result | {"problems": count_struggles_by_problem(records).to_dicts()})


def build_struggle_dataset(records: Records, alignment: pl.DataFrame | None = None) -> pl.DataFrame:
    """Returns a row per learner and problem beyond a struggle threshold, with the percent on its quiz questions."""
    submissions = build_homework_submissions(records).join(records.roster, "learner", "semi", maintain_order="left")
    alignment = align_problems_to_quizzes(records) if alignment is None else alignment
    quizzes = _score_quizzes(records, alignment) if len(alignment) else _score_final_grades(records, submissions)
    submissions = submissions.join(quizzes, _KEY_COLUMNS, "left", maintain_order="left")
    before_quiz = submissions.filter((pl.col("time") < pl.col("tested")).fill_null(True))
    return compute_effort_features(before_quiz).filter("struggled").join(quizzes, _KEY_COLUMNS).sort(_KEY_COLUMNS)


def _score_quizzes(records: Records, alignment: pl.DataFrame) -> pl.DataFrame:
    """A quiz with no time at all is left out, because homework before it cannot be told from homework after it."""
    sittings = list_sittings(records, alignment["assessment"].unique().to_list())
    # Without the learner's own time, the quiz may have begun at any time on the day on which the class sat it.
    class_time = pl.min_horizontal("due", pl.col("submitted").median().over("assessment"))
    own_time = pl.min_horizontal("started", "first_action_time", "submitted")
    sittings = sittings.with_columns(
        tested=pl.coalesce(own_time, truncate_to_local_day(class_time, records.course.timezone))
    )
    aligned = sittings.drop_nulls("tested").join(alignment, "assessment").group_by(_KEY_COLUMNS)
    return aligned.agg(pl.col("tested").min(), percent=100 * pl.col("score").sum() / pl.col("max").sum())


def _score_final_grades(records: Records, submissions: pl.DataFrame) -> pl.DataFrame:
    """The outcome for a course with no quiz. A zero is left out, because it stands for an absence."""
    grades = records.outcomes.filter(pl.col("grade") > 0).select("learner", percent="grade")
    pairs = submissions.select(_KEY_COLUMNS).unique().join(grades, "learner")
    return pairs.with_columns(tested=pl.lit(None, UTC_DATETIME))


def count_struggles_by_problem(records: Records) -> pl.DataFrame:
    """Counts each problem's students by kind of struggle, sorted by the rate of wheel-spinning and guessing."""
    submissions = build_homework_submissions(records).join(records.roster, "learner", "semi", maintain_order="left")
    by_problem = compute_effort_features(submissions).group_by("problem")
    flags = pl.col("struggled", "wheel_spinning", "rapid_guessing")
    counts = by_problem.agg(flags.sum(), pl.col("time_threshold", "attempt_threshold").first(), students=pl.len())
    titled = counts.join(records.assessments.select(problem="assessment", title="title"), "problem", "left")
    rate = (pl.col("wheel_spinning") + pl.col("rapid_guessing")) / pl.col("students")
    return titled.with_columns(pl.coalesce("title", "problem")).sort(-rate, "problem")


def standardize_features(rows: pl.DataFrame, training: pl.DataFrame) -> FloatArray:
    """Returns z-scores within each problem, from the means and SDs of `training`. An undefined z-score is 0."""
    values = pl.col(*FEATURE_DESCRIPTIONS).cast(pl.Float64)
    moments = training.group_by("problem").agg(values.mean().name.suffix(" mean"), values.std().name.suffix(" sd"))
    z_scores = [
        pl.when(pl.col(f"{name} sd") > 1e-9).then((pl.col(name) - pl.col(f"{name} mean")) / pl.col(f"{name} sd"))
        for name in FEATURE_DESCRIPTIONS
    ]
    return rows.join(moments, "problem", "left", maintain_order="left").select(z_scores).fill_null(0).to_numpy()


def _run_cross_validation(rows: pl.DataFrame, seed: int, progress: ProgressCallback) -> StudyResult:
    targets, rng = rows["percent"].to_numpy(), np.random.default_rng(seed)
    predicted, permuted = np.empty(len(rows)), np.empty((len(FEATURE_DESCRIPTIONS), len(rows)))
    for fold, (train, test) in enumerate(_split_folds_by_student(rows, common.OUTER_FOLDS, seed)):
        progress(fold, common.OUTER_FOLDS + 1)
        forest, features = _fit_tuned_forest(rows[train], seed), standardize_features(rows[test], rows[train])
        predicted[test] = forest.inplace_predict(features)
        for column in range(len(FEATURE_DESCRIPTIONS)):
            shuffled = features.copy()
            shuffled[:, column] = rng.permutation(shuffled[:, column])
            permuted[column, test] = forest.inplace_predict(shuffled)
    r2 = r2_score(targets, predicted)
    importances = [r2 - r2_score(targets, predictions) for predictions in permuted]
    return {"r2": r2, "rmse": root_mean_squared_error(targets, predicted), "permutation": importances}


def _compute_feature_importances(rows: pl.DataFrame, permutation: list[float], seed: int) -> list[StudyResult]:
    forest, features = _fit_tuned_forest(rows, seed), standardize_features(rows, rows)
    shap = forest.predict(xgboost.DMatrix(features), pred_contribs=True)
    total_gains = forest.get_score(importance_type="total_gain")
    gains = np.array([total_gains.get(f"f{column}", 0.0) for column in range(len(FEATURE_DESCRIPTIONS))])
    plotted = np.random.default_rng(seed).permutation(len(rows))[:MAX_PLOTTED_ROWS]
    importances: list[StudyResult] = [
        {
            "feature": name,
            "words": description,
            "mean_abs_shap": np.abs(shap[:, column]).mean(),
            "gini": gains[column] / (gains.sum() or 1),
            "permutation": permutation[column],
            "shap_correlation": common.compute_correlation(features[:, column], shap[:, column]),
            "points": np.c_[features[plotted, column], shap[plotted, column]].round(3),
        }
        for column, (name, description) in enumerate(FEATURE_DESCRIPTIONS.items())
    ]
    return sorted(importances, key=lambda importance: -importance["mean_abs_shap"])


def _fit_tuned_forest(rows: pl.DataFrame, seed: int) -> xgboost.Booster:
    targets, errors = rows["percent"].to_numpy(), np.zeros(len(PARAMETER_GRID))
    for train, test in _split_folds_by_student(rows, common.INNER_FOLDS, seed):
        training = standardize_features(rows[train], rows[train])
        held_out = standardize_features(rows[test], rows[train])
        for index, parameters in enumerate(PARAMETER_GRID):
            predicted = _fit_forest(training, targets[train], parameters, seed).inplace_predict(held_out)
            errors[index] += np.sum((predicted - targets[test]) ** 2)
    return _fit_forest(standardize_features(rows, rows), targets, PARAMETER_GRID[errors.argmin()], seed)


def _fit_forest(features: FloatArray, targets: FloatArray, parameters: tuple[int, int], seed: int) -> xgboost.Booster:
    """Uses XGBoost's random forest, because it gives exact SHAP values."""
    fixed = {"num_parallel_tree": TREE_COUNT, "eta": 1, "subsample": 0.632, "colsample_bynode": 0.5, "lambda": 0}
    tuned = {"max_depth": parameters[0], "min_child_weight": parameters[1], "max_bin": 64, "seed": seed, "nthread": 1}
    return xgboost.train(fixed | tuned, xgboost.DMatrix(features, targets, nthread=1), 1)


def _split_folds_by_student(rows: pl.DataFrame, fold_count: int, seed: int) -> Iterator[tuple[IndexArray, IndexArray]]:
    students = rows["learner"].rank("dense").to_numpy()
    yield from GroupKFold(fold_count, shuffle=True, random_state=seed).split(students, groups=students)
