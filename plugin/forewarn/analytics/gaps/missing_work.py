"""Uses the LMS's gradebook, which does not depend on the activity feed, to tell a real absence from a gap."""

import numpy as np
import polars as pl

from forewarn.analytics.features.calendar import CourseCalendar, NumericArray
from forewarn.analytics.gaps.types import Gap
from forewarn.analytics.status.scores import VERDICT_TIME
from forewarn.analytics.status.types import NEVER_INDEX

MIN_MISSING_SHARE = 0.75  # of a gap's students
MAX_PEER_MISSING_SHARE = 0.5  # above it, the work says little about one group


class MissingWork:
    """The dated work that the LMS itself reported as missing."""

    def __init__(self, calendar: CourseCalendar, scores: pl.DataFrame, assessments: pl.DataFrame) -> None:
        """`scores` has `row`, the roster index."""
        to_index, cell = calendar.build_day_index, ("row", "assessment")
        required = assessments.filter(~pl.col("optional")).select("assessment", class_due="due")
        verdicts = scores.filter(lms_status="missing").join(required, "assessment")
        verdicts = verdicts.select(*cell, due=to_index(pl.coalesce("due", "class_due")), known=to_index(VERDICT_TIME))
        submissions = scores.join(verdicts, cell, "semi").group_by(cell).agg(submitted=to_index("submitted").min())
        self._verdicts = verdicts.drop_nulls().join(submissions.fill_null(NEVER_INDEX), cell)

    def confirms_absence(self, gap: Gap, rows: NumericArray, today: int) -> bool:
        """Whether the students of `gap`, unlike the others at roster indices `rows`, missed work that was due in it."""
        if self._verdicts.is_empty() or gap.student_mask.all() or not gap.student_mask.any():
            return False
        is_due_in_gap = pl.col("due").is_between(gap.start_index, gap.end_index, closed="none")
        verdicts = self._verdicts.filter(is_due_in_gap, pl.col("known") < today, pl.col("submitted") >= today)
        for work in verdicts.partition_by("assessment"):
            is_missing = np.isin(rows, work["row"].to_numpy())
            share, peer_share = is_missing[gap.student_mask].mean(), is_missing[~gap.student_mask].mean()
            if share >= MIN_MISSING_SHARE and peer_share <= MAX_PEER_MISSING_SHARE:
                return True
        return False
