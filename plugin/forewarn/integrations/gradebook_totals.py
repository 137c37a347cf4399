"""Reconciles each user's weighted mean with the LMS's course total."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from forewarn.analytics.status.types import compute_weighted_means
from forewarn.integrations.gradebook_types import Gradebook, GradebookEntry
from forewarn.records import COLUMN_DEFAULTS

_ROUNDING_TOLERANCE = 0.015  # percentage points; totals have two decimals and weights have five


def add_total_adjustments(gradebook: Gradebook, totals: Mapping[str, float | None]) -> None:
    """Sets `total_adjustment` on the scored entries of each user whose percentage in `totals` differs from their mean.

    Storing the difference, and not the total, lets a score that arrives before the next pull move the average.
    """
    assessments, entries = {row.assessment: row for row in gradebook.assessments}, gradebook.entries

    def get_weight(entry: GradebookEntry) -> float:
        weights = (entry.learner_weight, assessments[entry.assessment].weight, COLUMN_DEFAULTS["assessments"]["weight"])
        return float(next(weight for weight in weights if weight is not None))

    percents_by_user: dict[str, dict[int, float]] = defaultdict(dict)  # then by index in `entries`
    for index, entry in enumerate(entries):
        if entry.score is not None and not entry.excused:
            percents_by_user[entry.user][index] = 100 * entry.score / assessments[entry.assessment].max
    for user, percents in percents_by_user.items():
        weights = np.array([[get_weight(entries[index]) for index in percents]])
        mean = compute_weighted_means(np.array([list(percents.values())]), weights).item()
        if (total := totals.get(user)) is not None and abs(total - mean) > _ROUNDING_TOLERANCE:
            for index in percents:
                entries[index] = entries[index]._replace(total_adjustment=round(total - round(mean, 2), 4))
