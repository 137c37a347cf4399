"""Submission, timing and score features, relative to the class."""

from dataclasses import replace
from datetime import date

import numpy as np

from forewarn.analytics.features.calendar import (
    DAYS_PER_WEEK,
    START_INDEX,
    BoolArray,
    Cohort,
    CourseCalendar,
    NumericArray,
)
from forewarn.analytics.features.scaling import compute_centered_ranks, compute_normal_cdf, divide_or_default
from forewarn.analytics.forecast import compute_grade_forecast
from forewarn.analytics.status.inference import MAJORITY_THRESHOLD
from forewarn.analytics.status.resolver import StatusResolver
from forewarn.analytics.status.types import NEVER_INDEX, State, StatusMatrix
from forewarn.records import Records

MIN_SCORE_COUNT = 5  # to estimate an assessment's difficulty
DEFAULT_SCORE = 0.7
MIN_SCORE_STD = 0.1  # bounds z-scores when the scores have almost no variance
MIN_REMAINING_SHARE = 0.3  # of the final grade: undated work, such as an exam, is not among the columns yet
DUE_HORIZON_DAYS = 42
DUE_LOOKAHEAD_DAYS = 3 * DUE_HORIZON_DAYS  # dates; enough to reach the horizon across a long break


class AssessmentFeatures:
    """Features of a course's required assessments. Optional ones count only as activity."""

    def __init__(self, records: Records, calendar: CourseCalendar) -> None:
        self._calendar, self._resolver = calendar, StatusResolver(records, calendar)

    def compute_statuses(self, cohort: Cohort, day: date) -> StatusMatrix:
        return self._resolver.compute_statuses(day, cohort.roster_indices, cohort.start_indices)

    def build_matrix(self, cohort: Cohort, day: date | None = None) -> StatusMatrix:
        """The statuses of the required work. `day` defaults to the cohort's."""
        return select_required_work(self.compute_statuses(cohort, day or self._calendar.get_date(cohort.today_index)))

    def compute_features(self, cohort: Cohort, matrix: StatusMatrix) -> dict[str, NumericArray]:
        course_weights = matrix.assessments["weight"].to_numpy()
        started = matrix.is_completed.any(axis=0)
        # The offset keeps zero-weight assessments informative.
        weights = 0.25 + divide_or_default(course_weights, course_weights[started].mean() if started.any() else 0)
        is_valid_day = np.append(
            cohort.valid_day_mask, self._calendar.build_teaching_mask(cohort.today_index, DUE_LOOKAHEAD_DAYS)
        )
        elapsed = np.append(0, np.cumsum(is_valid_day))
        required = ~matrix.is_exempt
        share = divide_or_default(((matrix.recorded_day < NEVER_INDEX) & required).sum(axis=0), required.sum(axis=0))
        return {
            **_compute_submission_features(matrix, weights, share),
            **_compute_timing_features(matrix, weights, cohort, elapsed),
            **_compute_score_features(matrix, weights, share, cohort),
            **_compute_grade_features(matrix, self._calendar.course.pass_mark),
        }


def select_required_work(statuses: StatusMatrix) -> StatusMatrix:
    """Omits optional assessments, and those that may not have existed yet."""
    return statuses.select_columns((statuses.assessments["is_known"] & ~statuses.assessments["optional"]).to_numpy())


def _compute_submission_features(
    matrix: StatusMatrix, weights: NumericArray, share: NumericArray
) -> dict[str, NumericArray]:
    incomplete, expected_weights = ~matrix.is_completed & ~matrix.is_exempt, weights * share
    missed, latest = matrix.is_missing, _build_latest_mask(matrix.is_missing, matrix.expected_day)
    is_class_done = matrix.is_completed.mean(axis=0) > MAJORITY_THRESHOLD
    is_score_only = is_class_done & ((matrix.submitted_day < NEVER_INDEX).mean(axis=0) <= MAJORITY_THRESHOLD)
    is_score_only &= matrix.is_graded.mean(axis=0) > MAJORITY_THRESHOLD
    surprisal = (incomplete * weights * -np.log(1 - 0.98 * share)).sum(axis=1) / np.sqrt(max(expected_weights.sum(), 1))
    return {
        "missing": np.log1p(surprisal) - np.log1p(surprisal).mean(),
        "missed_count": missed.sum(axis=1),
        "missed_share": (missed * weights).sum(axis=1) / max(expected_weights.sum(), 0.5),
        "missed_mark": (latest & is_score_only).sum(axis=1),
        "missed_class_done": (latest & is_class_done).sum(axis=1),
        "missed_title": _get_titles(matrix, latest),
        "unconfirmed_count": matrix.is_unconfirmed.sum(axis=1),
        "remaining_count": matrix.is_outstanding.sum(axis=1),
    }


def _compute_timing_features(
    matrix: StatusMatrix, weights: NumericArray, cohort: Cohort, elapsed: NumericArray
) -> dict[str, NumericArray]:
    """`elapsed` is the cumulative count of valid days at each day index."""
    is_timed = (matrix.submitted_day < NEVER_INDEX) & ~matrix.is_exempt
    today, late = cohort.today_index, matrix.is_late
    starts = cohort.start_indices.clip(START_INDEX) * matrix.is_self_paced
    order = np.zeros(is_timed.shape)
    for column in np.flatnonzero(is_timed.any(axis=0)):
        days = matrix.submitted_day[:, column] - starts
        order[:, column] = compute_centered_ranks(days, days[~matrix.is_exempt[:, column]])
    total_weight = (is_timed * weights).sum(axis=1) + 0.5
    days_to_due = elapsed[matrix.due_day.clip(0, len(elapsed) - 1)] - elapsed[today]
    is_upcoming = ~matrix.is_completed & (matrix.states != State.NOT_ASSIGNED)
    is_upcoming &= (matrix.due_day >= today) & (matrix.due_day < len(elapsed))
    days_to_due = np.where(is_upcoming, days_to_due, DUE_HORIZON_DAYS)
    next_due = days_to_due.min(axis=1, initial=DUE_HORIZON_DAYS) / DUE_HORIZON_DAYS
    has_dates = (matrix.due_day < NEVER_INDEX).any()
    last = np.where(is_timed, matrix.submitted_day, -1).max(axis=1, initial=-1).clip(-1, today)
    recency = (last >= START_INDEX) * 0.5 ** ((elapsed[today] - elapsed[last]) / 5)
    return {
        "hand_in_rank": (order * is_timed * weights).sum(axis=1) / total_weight,
        "lateness": ((late & is_timed) * weights).sum(axis=1) / total_weight,
        "next_due": next_due - next_due.mean(),
        "class_next_due": np.full(len(next_due), (next_due.mean() - 0.5) * has_dates),
        "due_soon": ((next_due * DUE_HORIZON_DAYS < 2 * DAYS_PER_WEEK - 0.5) - 0.5) * has_dates,
        "just_handed_in": recency - recency.mean(),
        "late_count": late.sum(axis=1),
        "handed_in_count": (matrix.is_completed & (matrix.states != State.EXCUSED)).sum(axis=1),
    }


def _compute_score_features(
    matrix: StatusMatrix, weights: NumericArray, share: NumericArray, cohort: Cohort
) -> dict[str, NumericArray]:
    graded, scores = matrix.is_graded, np.nan_to_num(matrix.scores)
    count = graded.sum(axis=0)
    mean = divide_or_default(scores.sum(axis=0), count)
    residuals = (scores - mean) * graded * (count >= MIN_SCORE_COUNT)
    std = np.sqrt(divide_or_default((residuals**2).sum(axis=0), count) + MIN_SCORE_STD**2)
    z_scores = (residuals / std).clip(-3, 3)
    graded_weights = graded * weights
    recent = graded_weights * 0.5 ** (cohort.valid_days_since[matrix.scored_day.clip(0, cohort.today_index)] / 28)
    mean_residual = (residuals * graded_weights).sum(axis=1) / (graded_weights.sum(axis=1) + 0.5)
    # Impute ungraded and excused work as the class mean plus the student's mean residual.
    imputed = np.where(graded, scores, np.where(count > 0, mean + mean_residual[:, None], DEFAULT_SCORE))
    is_counted = np.where(matrix.is_exempt, share > MAJORITY_THRESHOLD, matrix.is_completed)
    points = (imputed * weights * is_counted).sum(axis=1).round(9)
    latest, has_score = _build_latest_mask(graded, matrix.scored_day), ~np.isnan(matrix.percents)
    percents = np.nan_to_num(matrix.percents)
    class_percents = divide_or_default(percents.sum(axis=0), has_score.sum(axis=0))
    return {
        "points_rank": compute_centered_ranks(points, points),
        "recent_scores": (z_scores * recent).sum(axis=1) / (recent.sum(axis=1) + 0.2) / 2,
        "worst_score": z_scores.min(axis=1, initial=0) / 2,
        "expected_score": mean_residual + (np.average(mean, weights=count) if count.any() else DEFAULT_SCORE),
        "graded_count": graded.sum(axis=1),
        # Whole percentages, rounded as the student's page rounds them.
        "mean_score": matrix.compute_averages().round() / 100,
        "class_score": matrix.compute_averages(class_percents).round() / 100,
        # The two above are the LMS's totals, which may count future work as zero. These suit an absolute threshold.
        "scored_mean": matrix.compute_means().round() / 100,
        "class_scored_mean": matrix.compute_means(class_percents).round() / 100,
        "last_score": (percents * latest).sum(axis=1).round(2).round() / 100,
        "last_class_score": (class_percents * latest).sum(axis=1).round(2).round() / 100,
        "last_title": _get_titles(matrix, latest),
    }


def _compute_grade_features(matrix: StatusMatrix, pass_mark: float) -> dict[str, NumericArray]:
    """`grade_risk` is the forecast's probability of a final grade under `pass_mark`, or zero without a result."""
    forecast = compute_grade_forecast(matrix)
    forecast = replace(forecast, remaining=forecast.remaining.clip(MIN_REMAINING_SHARE))
    probability = compute_normal_cdf(forecast.compute_shortfall(pass_mark))
    return {"grade_risk": np.where(np.isnan(forecast.expected), 0, probability), "expected_grade": forecast.expected}


def _build_latest_mask(mask: BoolArray, days: NumericArray) -> BoolArray:
    """Keeps at most one True per row of `mask`: the one with the greatest value in `days`."""
    order = np.where(mask, days * mask.shape[1] + np.arange(mask.shape[1]), -np.inf)
    return np.asarray(mask & (order == order.max(axis=1, keepdims=True, initial=-np.inf)))


def _get_titles(matrix: StatusMatrix, mask: BoolArray) -> NumericArray:
    """The title at each row's one True in `mask`, or an empty string."""
    titles = matrix.assessments["title"].to_list()
    return np.asarray(np.take(["", *titles], mask @ np.arange(1, len(titles) + 1)))
