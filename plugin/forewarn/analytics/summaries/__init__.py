"""Aggregates for the panel's charts, computed by the nightly job."""

from datetime import date

import msgspec
import numpy as np
import polars as pl

from forewarn.analytics.features.calendar import START_INDEX, BoolArray
from forewarn.analytics.features.measures import DayMeasures
from forewarn.analytics.features.table import CourseFeatures
from forewarn.analytics.measures.engagement import ENGAGEMENT_COMPONENTS
from forewarn.analytics.summaries.activity import summarize_activity
from forewarn.analytics.summaries.assessments import summarize_coursework
from forewarn.analytics.summaries.grade_ranges import summarize_grade_ranges
from forewarn.analytics.summaries.preparation import ReadingOutlook
from forewarn.analytics.summaries.reading import summarize_materials
from forewarn.analytics.summaries.types import ClassSummary, EngagementComponent, LearnerSummary
from forewarn.records import Records


def build_summaries(
    records: Records, day: date, features: CourseFeatures | None = None, reading: ReadingOutlook | None = None
) -> tuple[bytes, dict[str, bytes]]:
    """The ClassSummary and each enrolled learner's LearnerSummary as of `day`, encoded as MessagePack.

    Statuses and core items come from `features`, as the reasons do. By default it is built from `records`.
    """
    records = (features.input_records if features else records).filter_as_of(day)
    features = features or CourseFeatures(records)
    cohort, report = features.build_cohort_and_gaps(day)
    coverage = report.coverage
    learners = features.learners[cohort.roster_indices].to_list()
    statuses = features.assessments.compute_statuses(cohort, day)
    activity = summarize_activity(records, day, count_days=coverage.detail == "active_days")
    coursework = summarize_coursework(learners, statuses)
    core_items = features.materials.find_core_items(cohort)
    # In a self-paced course, what the class has opened says nothing about what a student should have opened.
    is_unopened = core_items.is_expected & ~core_items.is_opened & (not statuses.is_self_paced)
    is_unopened &= coverage.detail == "events"  # pulled activity does not name the items
    unknown_days = dict(zip(learners, map(_list_term_days, coverage.unknown_cells), strict=True))
    titles = dict(records.items.select("item", "title").iter_rows())
    measures = features.measures.get_day_measures(day)
    # Unlike the features, the totals include events outside the term.
    totals = (measures if len(measures.records.events) == len(records.events) else DayMeasures(records, day)).engagement
    names = [name for name in ENGAGEMENT_COMPONENTS if name in totals.columns]
    class_summary = ClassSummary(
        first_day=records.course.start,
        students=len(learners),
        active_share=activity.active_share,
        weekly_median=activity.weekly_median,
        assessments=coursework.assessments,
        averages=coursework.averages,
        part_medians=totals.select(pl.col(names).median()).row(0, named=True) if names else {},
        materials=summarize_materials(records),
        core_items=tuple(titles.get(key) or key for key in core_items.keys),
        preparation=reading.class_summary if reading else None,
        activity_detail=coverage.detail,
        unobserved_days=_list_term_days(coverage.unobserved_mask),
    )
    grade_ranges = summarize_grade_ranges(learners, statuses, records.course)
    learner_summaries = {}
    for key, row, unopened_mask in zip(learners, totals.iter_rows(named=True), is_unopened, strict=True):
        components = tuple(EngagementComponent(name, row[name], row[f"{name}_rank"]) for name in names)
        results, unopened = coursework.results.get(key, ()), tuple(unopened_mask.nonzero()[0].tolist())
        daily_counts, last_active = activity.daily_counts[key], activity.last_active.get(key)
        grade_range, preparation = grade_ranges.get(key), reading.learner_summaries.get(key) if reading else None
        summary = LearnerSummary(
            daily_counts, last_active, results, components, unopened, grade_range, preparation, unknown_days[key]
        )
        learner_summaries[key] = msgspec.msgpack.encode(summary)
    return msgspec.msgpack.encode(class_summary), learner_summaries


def _list_term_days(day_mask: BoolArray) -> tuple[int, ...]:
    """The offsets from the course's start of the days in `day_mask`."""
    return tuple(np.flatnonzero(day_mask[START_INDEX:]).tolist())
