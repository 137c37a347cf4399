"""Tells a self-paced course, whose students start on different days, from a fixed cohort."""

from datetime import date
from operator import or_

import numpy as np
import polars as pl

from forewarn.records import Records

COHORT_START_DAYS = 14  # in a fixed cohort, most students start within a period of this length
MIN_COHORT_SHARE = 2 / 3


def is_self_paced(records: Records, day: date) -> bool:
    """True if no required work has a due date, and enrolment before `day` was rolling."""
    # Lists, because a query takes far longer and this runs often.
    is_undated, is_optional = records.assessments["due"].is_null().to_list(), records.assessments["optional"].to_list()
    if not all(map(or_, is_undated, is_optional, strict=True)):
        return False
    first, midnight = records.course.get_day_start(records.course.start), records.course.get_day_start(day)
    joined = records.roster.select(pl.col("joined").fill_null(first).clip(lower_bound=first))
    starts = joined.filter(pl.col("joined") < midnight).select((pl.col("joined") - first).dt.total_days())
    days = np.sort(starts.to_series().to_numpy())
    cohort_sizes = np.searchsorted(days, days + COHORT_START_DAYS) - np.arange(len(days))
    return bool(cohort_sizes.max(initial=0) < MIN_COHORT_SHARE * len(days))
