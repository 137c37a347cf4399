"""Builds the feature table. Training, scoring and backtests all use it."""

from dataclasses import replace
from datetime import date
from functools import cached_property

import numpy as np
import polars as pl

from forewarn.analytics.features.activity import ActivityFeatures
from forewarn.analytics.features.assessments import AssessmentFeatures, select_required_work
from forewarn.analytics.features.calendar import START_INDEX, Cohort, CourseCalendar, NumericArray
from forewarn.analytics.features.materials import MaterialFeatures
from forewarn.analytics.features.measures import MeasureFeatures
from forewarn.analytics.features.names import FEATURE_NAMES, INTERACTION_FEATURES, MATERIAL_FEATURES, MEASURE_FEATURES
from forewarn.analytics.features.pacing import is_self_paced
from forewarn.analytics.features.scaling import compute_normal_cdf
from forewarn.analytics.gaps.coverage import PollCoverage
from forewarn.analytics.gaps.detector import GapDetector, GapReport
from forewarn.analytics.gaps.missing_work import MissingWork
from forewarn.analytics.gaps.sources import SOURCE_ACTIVITY_SCHEMA, find_unmatched_activity
from forewarn.analytics.gaps.submissions import build_submission_gaps
from forewarn.analytics.status.inference import MAJORITY_THRESHOLD
from forewarn.analytics.status.types import NEVER_INDEX, StatusMatrix
from forewarn.records import Records

# Increment when a feature or a label changes, to invalidate the stored training rows.
FEATURES_VERSION = 6

# Each of these amounts halves the distance from `evidence` to 1.
EVIDENCE_DAYS, EVIDENCE_ASSESSMENTS = 200, 30

# A course is "unscored" if, after this many teaching days, less than this share has completed an assessment.
UNSCORED_DAYS = 28
UNSCORED_COMPLETION_THRESHOLD = 0.1

TARGET_SCORE_STD = 0.15  # of one score around the student's expected score

_MATERIAL_COLUMNS = (*MATERIAL_FEATURES, "revisit_rank", "study_pattern", "core_opened", "core_items", "core_late")


class CourseFeatures:
    """Aggregates a course once, then computes features for any as-of date cheaply, from earlier data only."""

    def __init__(
        self, records: Records, source_activity: pl.DataFrame | None = None, incomplete_from: date | None = None
    ) -> None:
        """`source_activity` has SOURCE_ACTIVITY_SCHEMA. The events from `incomplete_from` on have not all arrived."""
        self.course, self.calendar = records.course, CourseCalendar(records.course)
        self.input_records = records
        self.records = replace(records, events=self._filter_to_term(records.events, "time"))
        roster = records.roster.sort("learner").with_row_index("row")
        self.learners = roster["learner"]
        to_index = self.calendar.build_day_index
        self._join_indices = roster.select(to_index("joined").fill_null(-NEVER_INDEX)).to_series().to_numpy()
        self._leave_indices = roster.select(to_index("left").fill_null(NEVER_INDEX)).to_series().to_numpy()
        roster_indices = roster.select("learner", "row")
        row = pl.col("learner").cast(pl.Enum(self.learners), strict=False).to_physical().cast(pl.UInt32)
        events = self.records.events.select("item", "kind", "count", row=row, day_index=to_index("time"))
        event_count = len(events)
        events, scores = events.drop_nulls("row"), records.scores.join(roster_indices, "learner")
        own_scores = scores.filter(pl.col("by_team").ne_missing(True))
        submissions = self._filter_to_term(own_scores, "submitted").with_columns(day_index=to_index("submitted"))
        self.activity = ActivityFeatures(events, submissions, (len(roster), self.calendar.day_count))
        self.materials = MaterialFeatures(events, len(roster))
        source_activity = SOURCE_ACTIVITY_SCHEMA.to_frame() if source_activity is None else source_activity
        if len(events) < event_count:
            source_activity = pl.concat([source_activity, find_unmatched_activity(self.records)])
        source_activity = self._filter_to_term(source_activity, "time")
        due_indices = records.assessments.filter(~pl.col("optional")).select(to_index("due").drop_nulls()).to_series()
        self.last_due_index = int(due_indices.to_numpy().max(initial=-1))
        self._gap_detector = GapDetector(
            self.calendar,
            roster.select("learner", "row", "section"),
            events,
            source_activity.with_columns(day_index=to_index("time")),
            due_indices.to_numpy(),
            PollCoverage(self.calendar, self.records, roster),
            MissingWork(self.calendar, scores, records.assessments),
        )
        self._incomplete_index = self.calendar.get_day_index(incomplete_from) if incomplete_from else None
        self._cached_cohort: tuple[date, Cohort, GapReport] | None = None

    @cached_property
    def assessments(self) -> AssessmentFeatures:
        """Built on first use, which is after `apply_submission_gaps`."""
        return AssessmentFeatures(self.records, self.calendar)

    @cached_property
    def measures(self) -> MeasureFeatures:
        return MeasureFeatures(self.records)

    def compute_features(self, day: date, *, include_measures: bool = True) -> pl.DataFrame:
        """One row per student enrolled on `day`, sorted by key: FEATURE_NAMES, and statistics for reason messages.

        MEASURE_FEATURES take most of the time. Without `include_measures` they are zero.
        """
        cohort = self.build_cohort(day)
        if not len(cohort.roster_indices):
            schema = {"learner": pl.String, "question": pl.String} | dict.fromkeys(FEATURE_NAMES, pl.Float32)
            return pl.DataFrame(schema=schema)
        statuses = self.assessments.compute_statuses(cohort, day)
        matrix = select_required_work(statuses)
        columns = self.assessments.compute_features(cohort, matrix)
        columns["is_finished"] = (
            cohort.is_self_paced & (columns["remaining_count"] == 0) & matrix.is_completed.any(axis=1)
        )
        columns |= self.activity.compute_features(cohort, columns["is_finished"])
        columns["has_required_work"] = np.full(len(cohort.roster_indices), bool(matrix.keys))
        columns |= self._compute_material_features(cohort, columns)
        columns |= {name: columns[first] * columns[second] for name, (first, second) in INTERACTION_FEATURES.items()}
        columns["evidence"] = _compute_evidence(cohort, matrix, columns["own_days"])
        teaching_day_count = max(int(self.calendar.teaching_mask.sum()), 1)
        progress = cohort.teaching_mask.sum() / teaching_day_count
        own_progress = pl.col("own_days") / teaching_day_count if cohort.is_self_paced else progress
        table = pl.DataFrame({"learner": self.learners[cohort.roster_indices], **columns})
        table = table.with_columns(series=pl.lit(self.course.series or self.course.key), progress=own_progress)
        table = table.with_columns(**self._build_target_columns(matrix, cohort, columns))
        if include_measures:
            table = self.measures.add_features(table, day, statuses)
        else:
            table = table.with_columns(**dict.fromkeys(MEASURE_FEATURES, 0))
        return table.with_columns(pl.col(FEATURE_NAMES).cast(pl.Float64).round(4).cast(pl.Float32))

    def build_cohort(self, day: date) -> Cohort:
        return self.build_cohort_and_gaps(day)[0]

    def build_cohort_and_gaps(self, day: date) -> tuple[Cohort, GapReport]:
        if self._cached_cohort and self._cached_cohort[0] == day:
            return self._cached_cohort[1:]
        day_index = self.calendar.get_day_index(day)
        today = min(max(day_index, 0), self.calendar.day_count)
        rows = np.flatnonzero((self._join_indices < day_index) & (self._leave_indices >= day_index))
        starts = np.minimum(self._join_indices, self.activity.first_active_index)[rows].clip(max=today)
        report = self.detect_gaps(rows, today)
        gap_mask = report.build_student_day_mask(len(rows))
        if not self.activity.has_events[rows, :today].any():
            gap_mask[:] = True  # submissions alone do not measure activity
        cohort = Cohort(
            roster_indices=rows,
            start_indices=np.where(starts > START_INDEX, starts, 0),
            teaching_mask=self.calendar.teaching_mask[:today],
            valid_day_mask=report.valid_day_mask,
            gap_mask=gap_mask,
            is_self_paced=is_self_paced(self.records, day),
            unobserved_mask=report.coverage.unobserved_mask,
            known_cells=report.build_known_cells() & self.calendar.teaching_mask[:today] & ~gap_mask,
            activity_detail=report.coverage.detail,
        )
        self._cached_cohort = day, cohort, report
        return cohort, report

    def list_joined_rows(self, day_index: int) -> NumericArray:
        """The roster indices of the students who joined before `day_index`, including those who have left."""
        return np.flatnonzero(self._join_indices < day_index)

    def detect_gaps(self, rows: NumericArray, today: int) -> GapReport:
        """The gaps before day index `today`, among the students at roster indices `rows`."""
        return self._gap_detector.detect_gaps(
            self.activity.has_events[rows, :today],
            rows,
            is_self_paced=is_self_paced(self.records, self.calendar.get_date(today)),
            incomplete_index=self._incomplete_index,
        )

    def apply_submission_gaps(self, day: date) -> None:
        """Sets `records.gaps`, so that work due in a gap is not missing. `records` must be filtered as of `day`."""
        cohort, report = self.build_cohort_and_gaps(day)
        has_events = self.activity.has_events[cohort.roster_indices, : cohort.today_index]
        learners = self.learners[cohort.roster_indices]
        gaps = build_submission_gaps(self.calendar, report, has_events, learners, self.records.scores)
        if len(gaps):
            self.records = replace(self.records, gaps=gaps)
            vars(self).pop("assessments", None)

    def _compute_material_features(self, cohort: Cohort, columns: dict[str, NumericArray]) -> dict[str, NumericArray]:
        """Zero where the class is no reference: for a self-paced student, and for one whose views may be lost."""
        if cohort.is_self_paced or cohort.activity_detail != "events":
            return {name: np.zeros(len(cohort.roster_indices)) for name in _MATERIAL_COLUMNS}
        material_columns = self.materials.compute_features(cohort, columns["points_rank"])
        is_complete = columns["is_observed"] & (cohort.gap_mask[:, START_INDEX:].sum(axis=1) * 4 <= columns["own_days"])
        return material_columns | {name: material_columns[name] * is_complete for name in _MATERIAL_COLUMNS}

    def _build_target_columns(
        self, matrix: StatusMatrix, cohort: Cohort, columns: dict[str, NumericArray]
    ) -> dict[str, pl.Expr]:
        """The PredictionTarget of performance risk. `course.target` applies until it is due or mostly completed."""
        target, target_scores = self.course.target, np.full(len(cohort.roster_indices), np.nan)
        if target and target.assessment in matrix.keys:
            index = matrix.keys.index(target.assessment)
            target_scores = matrix.scores[:, index]
            is_past_due = np.median(matrix.due_day[:, index]) < cohort.today_index
            if is_past_due or matrix.is_completed[:, index].mean() > MAJORITY_THRESHOLD:
                target = None
        if target:
            shortfall = target.mark / 100 - columns["expected_score"]
            grade_risk = compute_normal_cdf(shortfall / TARGET_SCORE_STD) * (columns["graded_count"] > 0)
            return {
                "question": pl.lit("target"),
                "shortfall": pl.lit(pl.Series(4 * shortfall)),
                "grade_risk": pl.lit(pl.Series(grade_risk)),
                "target_missed": pl.lit(pl.Series(100 * target_scores, nan_to_null=True)).round(6) < target.mark,
            }
        completed_share = matrix.is_completed.any(axis=1).mean()
        is_unscored = cohort.teaching_mask.sum() > UNSCORED_DAYS and completed_share < UNSCORED_COMPLETION_THRESHOLD
        target_name = pl.lit("unscored" if is_unscored else "performance")
        return {"question": target_name, "shortfall": pl.lit(0), "target_missed": pl.lit(None, pl.Boolean)}

    def _filter_to_term(self, table: pl.DataFrame, time_column: str) -> pl.DataFrame:
        start = self.course.get_day_start(self.calendar.first_date)
        end = self.course.get_day_start(self.calendar.get_date(self.calendar.day_count))
        is_in_term = table[time_column].is_between(start, end, "left")
        return table if is_in_term.all(ignore_nulls=False) else table.filter(is_in_term)


def _compute_evidence(cohort: Cohort, matrix: StatusMatrix, own_days: NumericArray) -> NumericArray:
    """From 0 towards 1, with the observed days and the class's mean count of completed assessments."""
    days = own_days if cohort.is_self_paced else np.full(len(own_days), cohort.valid_day_mask.sum())
    return np.asarray(1 - 0.5 ** (days / EVIDENCE_DAYS + matrix.is_completed.sum(axis=1).mean() / EVIDENCE_ASSESSMENTS))
