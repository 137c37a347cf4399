"""Decides each student's status on each assessment. docs/course-folder.md states the rules."""

from datetime import date
from typing import NamedTuple

import numpy as np
import polars as pl

from forewarn.analytics.features.calendar import DAYS_PER_WEEK, START_INDEX, BoolArray, CourseCalendar, NumericArray
from forewarn.analytics.features.pacing import is_self_paced
from forewarn.analytics.status import inference
from forewarn.analytics.status.audience import AudienceEvidence
from forewarn.analytics.status.evidence import Evidence
from forewarn.analytics.status.facts import ScoreFacts, to_microseconds
from forewarn.analytics.status.inference import UNDATED_GRACE_DAYS, compute_majority_days
from forewarn.analytics.status.types import NEVER_INDEX, State, StatusMatrix
from forewarn.records import WEIGHTING_COLUMNS, Records

LATE_JOINER_GRACE_DAYS = DAYS_PER_WEEK


class _Expectations(NamedTuple):
    day: NumericArray
    joined_too_late: BoolArray
    is_exempt: BoolArray


class StatusResolver:
    """Indexes a course once, then computes the statuses for any as-of date cheaply, from earlier data only.

    Roster indices follow the sorted learner keys. Columns follow the due dates.
    """

    def __init__(self, records: Records, calendar: CourseCalendar) -> None:
        self._records, self._calendar, to_index = records, calendar, calendar.build_day_index
        roster = records.roster.sort("learner").with_row_index("row")
        self.learners = roster["learner"]
        self.join_indices = roster.select(to_index("joined").fill_null(0)).to_series().to_numpy()
        self._sections = roster["section"].rank("dense").fill_null(0).cast(pl.Int64).to_numpy()
        assessments = records.assessments.sort("due", nulls_last=True, maintain_order=True).with_row_index("column")
        self._assessments = assessments.with_columns(
            title=pl.coalesce("title", "assessment"),
            due_day=to_index("due").fill_null(NEVER_INDEX),
            due_time=to_microseconds("due"),
        )
        roster_indices = roster.select("learner", "row")
        scores = records.scores.join(roster_indices, "learner", maintain_order="left")
        scores = scores.join(assessments.select("assessment", "column", "max"), "assessment", maintain_order="left")
        if any(adjustment.weight is not None for adjustment in records.course.adjustments):
            # Staff's weights take precedence over the LMS's.
            scores = scores.with_columns(pl.lit(None, pl.Float64).alias(name) for name in WEIGHTING_COLUMNS)
        self._facts = ScoreFacts(scores, calendar, (len(roster), len(assessments)))
        self._audience = AudienceEvidence(records, calendar, roster_indices, assessments)
        gaps = records.gaps.join(roster_indices, "learner").select("row", to_index("start"), to_index("end"))
        self._gaps = [column.to_numpy() for column in gaps]

    def compute_statuses(self, day: date, roster_indices: NumericArray, start_indices: NumericArray) -> StatusMatrix:
        """The students at `roster_indices` are the class. `start_indices` has the day index on which each started."""
        today, self_paced = self._calendar.get_day_index(day), is_self_paced(self._records, day)
        evidence = Evidence(self._facts, self._assessments, roster_indices, today)
        expected = self._compute_expectations(evidence, start_indices, self_paced=self_paced)
        is_unverifiable = evidence.is_unverifiable | self._find_gap_cells(expected.day, roster_indices)
        is_exempt = expected.is_exempt | (is_unverifiable & ~evidence.is_completed)
        is_unrecorded = (expected.day < today) & ~evidence.is_completed & ~is_unverifiable

        # The class tells who owed the work only if most of it, and some of the student's section, did it.
        is_required = ~is_exempt
        has_majority = 2 * ((evidence.recorded_day < NEVER_INDEX) & is_required).sum(axis=0) > is_required.sum(axis=0)
        is_inferred = is_unrecorded & is_required & (has_majority | (self_paced & ~evidence.is_dated))
        if self._sections.any() and is_inferred.any():
            sections = self._sections[roster_indices]
            is_in_doubt = inference.find_unassigned_sections(evidence.is_completed, is_required, sections)
            is_in_doubt &= is_inferred & ~evidence.is_assigned
            is_exempt, is_inferred = is_exempt | is_in_doubt, is_inferred & ~is_in_doubt
        is_presumed = is_inferred & ~evidence.is_assigned & ~evidence.is_lms_missing
        is_unconfirmed = self._audience.find_unconfirmed(is_presumed, expected.day, roster_indices, today)

        is_optional = self._assessments["optional"].to_numpy()
        is_owed = ~(evidence.is_waived | is_optional | expected.joined_too_late)
        is_assigned_overdue = is_unrecorded & evidence.is_assigned & evidence.is_dated & evidence.is_online
        is_missing = is_owed & (evidence.is_lms_overdue | is_assigned_overdue | (is_inferred & ~is_unconfirmed))
        conditions = {
            State.EXCUSED: evidence.is_excused,
            State.MISSING: is_missing,
            State.GRADED: evidence.is_graded,
            State.UNGRADED: evidence.is_completed,
            State.NOT_ASSIGNED: evidence.is_unassigned,
            State.NOT_REQUIRED: ~is_owed,
            State.OPEN: (expected.day >= today) & (evidence.is_dated | ~evidence.verdicts["unverified"]),
        }
        return StatusMatrix(
            assessments=self._assessments.with_columns(is_known=pl.Series(evidence.is_known, dtype=pl.Boolean)),
            is_self_paced=self_paced,
            states=np.select(list(conditions.values()), np.array(list(conditions), np.int8), np.int8(State.UNRECORDED)),
            percents=evidence.percents,
            average_weights=evidence.weights * ~is_optional,
            total_adjustments=evidence.total_adjustments,
            submitted_time=evidence.submitted_time,
            submitted_day=evidence.submitted_day,
            scored_day=evidence.scored_day,
            recorded_day=evidence.recorded_day,
            due_time=evidence.due_time,
            due_day=evidence.due_day,
            expected_day=expected.day,
            is_completed=evidence.is_completed,
            is_late=evidence.is_late & evidence.is_completed & is_owed,
            is_unconfirmed=is_unconfirmed & is_owed,
            is_exempt=is_exempt & ~is_missing,
        )

    def _compute_expectations(self, evidence: Evidence, starts: NumericArray, *, self_paced: bool) -> _Expectations:
        """When the work was expected of each student, given the day indices `starts`, and who is exempt so far."""
        today, recorded_day, is_waived = evidence.today, evidence.recorded_day, evidence.is_waived
        is_class_dated = evidence.class_due_day < NEVER_INDEX
        class_day = compute_majority_days(recorded_day, is_waived) + UNDATED_GRACE_DAYS
        own_day = np.where(evidence.has_own_due, evidence.due_day, np.minimum(evidence.class_due_day, class_day))
        # The LMS's verdict ignores the enrolment date, so it is overruled for work due before the student joined.
        first_required_day = starts[:, None] + np.where(evidence.is_lms_missing, 0, LATE_JOINER_GRACE_DAYS)
        joined_too_late = (starts[:, None] > START_INDEX) & (own_day < first_required_day)
        joined_too_late &= evidence.is_dated | (not self_paced)
        is_exempt = is_waived | evidence.is_extended | joined_too_late | (evidence.is_undated & is_class_dated)
        if self_paced:
            teaching_mask = self._calendar.teaching_mask
            inferred_day = inference.infer_self_paced_days(recorded_day, is_waived, starts, teaching_mask, today)
            is_class_ahead = np.ones_like(is_class_dated)
        else:
            majority_days = compute_majority_days(recorded_day, is_exempt)
            cohort_day = inference.infer_cohort_days(majority_days, starts)
            inferred_day = np.where(evidence.is_undated, NEVER_INDEX, cohort_day)
            is_class_ahead = majority_days + UNDATED_GRACE_DAYS < today
        expected_day = np.where(evidence.is_dated, evidence.due_day, inferred_day)
        is_exempt |= is_class_ahead & ~evidence.is_dated & ~evidence.is_completed & (expected_day >= today)
        return _Expectations(expected_day, joined_too_late, is_exempt)

    def _find_gap_cells(self, expected_day: NumericArray, roster_indices: NumericArray) -> BoolArray:
        """Masks the work that was expected while the learner's data did not arrive."""
        mask = np.zeros(expected_day.shape, dtype=bool)
        cohort_indices = np.full(len(self.learners), -1)
        cohort_indices[roster_indices] = np.arange(len(roster_indices))
        rows, starts, ends = self._gaps
        in_cohort = cohort_indices[rows] >= 0
        rows = cohort_indices[rows[in_cohort]]
        days = expected_day[rows]
        np.logical_or.at(mask, rows, (starts[in_cohort, None] <= days) & (days < ends[in_cohort, None]))
        return mask


def compute_roster_statuses(records: Records, day: date) -> tuple[list[str], StatusMatrix]:
    """The learner keys and statuses of the whole roster, including the students who left."""
    resolver = StatusResolver(records, CourseCalendar(records.course))
    statuses = resolver.compute_statuses(day, np.arange(len(resolver.learners)), resolver.join_indices)
    return resolver.learners.to_list(), statuses
