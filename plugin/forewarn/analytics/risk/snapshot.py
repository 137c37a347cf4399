"""A course's features and data status on one as-of date: every input of a forecast except the models."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, datetime

import numpy as np
import polars as pl

from forewarn.analytics.features.calendar import BoolArray, Cohort
from forewarn.analytics.features.table import CourseFeatures
from forewarn.analytics.gaps.detector import GapReport
from forewarn.analytics.gaps.feed_delay import find_first_incomplete_day
from forewarn.analytics.gaps.sources import find_unmatched_activity
from forewarn.analytics.gaps.warning import find_data_warning
from forewarn.analytics.risk.reading_signals import ReadingSignal
from forewarn.analytics.risk.reasons import add_recent_struggles
from forewarn.analytics.types import Reason
from forewarn.course import Course
from forewarn.records import Records, filter_learners

MAX_DATA_AGE_DAYS = 7  # teaching days; older data does not support the level "low"


@dataclass(frozen=True)
class FeatureSnapshot:
    course: Course
    day: date
    table: pl.DataFrame  # a row for each enrolled student
    data_until: datetime | None
    warning: Reason | None
    reading_signals: Mapping[str, ReadingSignal] = field(default_factory=dict)  # by learner; the nightly job sets them


def build_scoring_features(records: Records, day: date, source_activity: pl.DataFrame | None = None) -> CourseFeatures:
    """The features of the data known on `day`, with its gaps applied. `source_activity` must end before `day`."""
    unmatched = find_unmatched_activity(records).filter(pl.col("time") < records.course.get_day_start(day))
    source_activity = unmatched if source_activity is None else pl.concat([source_activity, unmatched])
    records = records.filter_as_of(day)
    features = CourseFeatures(records, source_activity, find_first_incomplete_day(records.course, records.events, day))
    features.apply_submission_gaps(day)
    return features


def build_feature_snapshot(records: Records, day: date, features: CourseFeatures | None = None) -> FeatureSnapshot:
    """`features` must come from `build_scoring_features`, for the same `day`."""
    features = features or build_scoring_features(records, day)
    records, table, calendar = features.records, features.compute_features(day), features.calendar
    cohort, report = features.build_cohort_and_gaps(day)
    has_events = features.activity.has_events[cohort.roster_indices, : cohort.today_index]
    events = filter_learners(records.events["learner", "time"], table)
    data_until: datetime | None = events.select(pl.col("time").max()).item()
    last_due = calendar.get_date(features.last_due_index) if features.last_due_index >= 0 else None
    warning = find_data_warning(calendar, report, has_events, day, data_until, last_due)
    if len(table):
        measures = features.measures.get_day_measures(day)
        table = add_recent_struggles(table, records, day, measures.efforts)
        lacks_data = _find_students_without_data(cohort, report, has_events) | ~table["ever_active"].to_numpy()
        if data_until is None:
            has_work = (table["graded_count"] + table["handed_in_count"] > 0).to_numpy()
            if warning == Reason("no_data") and has_work.any():
                warning = Reason("scores_only")
            lacks_data = ~has_work
        table = table.with_columns(measures.engagement["engagement_score"], lacks_data=lacks_data)
    return FeatureSnapshot(records.course, day, table, data_until, warning)


def _find_students_without_data(cohort: Cohort, report: GapReport, has_events: BoolArray) -> BoolArray:
    """Marks the students whose data is too old to show that their risk is low."""
    lacks_data = np.zeros(len(has_events), dtype=bool)
    recent_days = np.flatnonzero(cohort.teaching_mask)[-MAX_DATA_AGE_DAYS - 1 :]
    if len(recent_days) and not cohort.valid_day_mask[recent_days].any() and not report.is_lull:
        lacks_data |= ~has_events[:, recent_days[0] :].any(axis=1)
    for gap in filter(report.is_ongoing, report.group_gaps):
        first_index = max(gap.start_index, recent_days.min(initial=cohort.today_index))
        lacks_data |= gap.student_mask & ~has_events[:, first_index:].any(axis=1)
    return lacks_data
