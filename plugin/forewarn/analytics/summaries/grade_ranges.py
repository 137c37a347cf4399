"""Converts the grade forecast to the stored summaries."""

import math

import numpy as np

from forewarn.analytics.forecast import compute_grade_forecast, has_complete_assessments
from forewarn.analytics.status.types import StatusMatrix
from forewarn.analytics.summaries.types import GradeRange
from forewarn.course import Course


def summarize_grade_ranges(learners: list[str], statuses: StatusMatrix, course: Course) -> dict[str, GradeRange]:
    """Omits learners with no result, with no remaining work, or whose displayed average the range would contradict."""
    is_final_grade = has_complete_assessments(statuses, course)
    forecast = compute_grade_forecast(statuses)
    low, high = forecast.compute_range()
    needed_averages = forecast.compute_needed_average(course.pass_mark).round(6)
    zero_counts = (statuses.is_missing & np.isnan(statuses.percents) & (statuses.average_weights > 0)).sum(axis=1)
    # The average leaves out unscored missing work, so it may lie above the range of a learner who has some.
    averages = statuses.compute_averages().round()
    is_contradictory = (averages < low) | ((averages > high) & (zero_counts == 0))
    return {
        learners[index]: GradeRange(
            int(low[index]),
            int(high[index]),
            course.pass_mark,
            math.ceil(needed_averages[index]),
            int(zero_counts[index]),
            is_final_grade,
        )
        for index in np.flatnonzero(~np.isnan(needed_averages) & ~is_contradictory).tolist()
    }
