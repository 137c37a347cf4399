"""What the sources say about each student and assessment on one day, before any inference about who owes what."""

from functools import partial

import numpy as np
import polars as pl

from forewarn.analytics.features.calendar import DAYS_PER_WEEK, START_INDEX, NumericArray
from forewarn.analytics.status.facts import NO_VERDICT, VERDICT_CODES, ScoreFacts
from forewarn.analytics.status.types import NEVER_INDEX

GRADING_GRACE_DAYS = DAYS_PER_WEEK  # before a score without a submission counts towards the majority


class Evidence:
    """Student-by-assessment matrices as of the day index `today`, named as in `StatusMatrix`."""

    def __init__(self, facts: ScoreFacts, assessments: pl.DataFrame, roster_indices: NumericArray, today: int) -> None:
        self.today, self._get_fact = today, partial(facts.get_matrix, roster_indices=roster_indices, today=today)
        self._read_verdicts()
        self._read_due_dates(assessments)
        self._read_submissions()
        self._read_scores()
        own_weights = self._get_fact("weight", np.nan)
        self.weights = np.where(np.isnan(own_weights), assessments["weight"].to_numpy(), own_weights)
        adjustments = np.fmax.reduce(self._get_fact("total_adjustment", np.nan), axis=1, initial=np.nan)
        self.total_adjustments = np.nan_to_num(adjustments)
        self.is_known = (self.class_due_day < NEVER_INDEX) | self._get_fact("has_row", False).any(axis=0)

    def _read_verdicts(self) -> None:
        verdicts, assignments = self._get_fact("verdict", NO_VERDICT), self._get_fact("is_assigned", NO_VERDICT)
        self.verdicts = {status: verdicts == code for status, code in VERDICT_CODES.items()}
        self._has_no_verdict = verdicts == NO_VERDICT
        self.is_assigned, self.is_unassigned = assignments == 1, assignments == 0
        self.is_excused = self._get_fact("is_excused", False)
        self.is_waived = self.is_excused | self.is_unassigned
        self.is_lms_missing = self.verdicts["missing"] & ~self._get_fact("is_submitted_after_missing", False)
        # The absence of a submission proves nothing if the LMS says so, if a team may have submitted,
        # or if the learner is new or unmatched, and so absent from a gradebook that lists most of the class.
        is_listed = assignments != NO_VERDICT
        self.is_unverifiable = (
            (self.verdicts["unverified"] | self.verdicts["on_time"] | self.verdicts["late"])
            | (self._get_fact("is_team_work", False) & self._has_no_verdict & ~self.is_assigned)
            | (~is_listed.any(axis=1, keepdims=True) & (2 * is_listed.sum(axis=0) > len(is_listed)))
        )

    def _read_due_dates(self, assessments: pl.DataFrame) -> None:
        self.class_due_day, own_due_day = assessments["due_day"].to_numpy(), self._get_fact("due_day", NEVER_INDEX)
        self.has_own_due = own_due_day < NEVER_INDEX
        self.is_undated = self.verdicts["undated"] & ~self.has_own_due
        is_overridden = self.has_own_due | self.is_undated
        self.due_day = np.where(is_overridden, own_due_day, self.class_due_day)
        self.due_time = np.where(is_overridden, self._get_fact("due_time", np.nan), assessments["due_time"].to_numpy())
        self.is_dated, self.is_past_due = self.due_day < NEVER_INDEX, self.due_day < self.today
        self.is_lms_overdue = self.is_lms_missing & (self.is_past_due | ~self.is_dated)

    def _read_submissions(self) -> None:
        self.submitted_day = np.where(self.is_lms_missing, NEVER_INDEX, self._get_fact("submitted_day", NEVER_INDEX))
        self.is_submitted = self.submitted_day < NEVER_INDEX
        self.submitted_time = np.where(self.is_submitted, self._get_fact("submitted_time", np.nan), np.nan)
        self.is_online = self.is_submitted.any(axis=0)  # otherwise the work may be on paper, and not graded yet
        self.is_extended = self.has_own_due & (self.due_day != self.class_due_day)
        self.is_extended &= ~self.is_past_due | (self.submitted_day <= self.due_day)
        is_after_due = (self.submitted_time > self.due_time) & ~self.verdicts["on_time"] & ~self.verdicts["unverified"]
        self.is_late = is_after_due | (self.verdicts["late"] & ~self.is_extended)

    def _read_scores(self) -> None:
        """A missing-work policy's score or an automatic zero completes nothing, and is kept only if the LMS has it."""
        percents, is_owed = self._get_fact("percent", np.nan), ~self.is_waived
        has_majority = 2 * (self.is_submitted & is_owed).sum(axis=0) > is_owed.sum(axis=0)
        is_automatic_zero = (percents == 0) & ~self.is_submitted & self._has_no_verdict & ~self.is_unassigned
        is_automatic_zero &= np.where(self.is_assigned, self.is_online & self.is_past_due, has_majority)
        self.is_graded = ~np.isnan(percents) & ~self.is_lms_missing & ~is_automatic_zero & ~self.is_excused
        self.is_completed = self.is_submitted | self.is_graded | self.verdicts["pending"]
        has_policy_score = (self.is_lms_overdue | (is_automatic_zero & self.is_assigned)) & ~self.is_excused
        self.percents = np.where(self.is_graded | has_policy_score, percents, np.nan)
        self.scored_day = self._get_fact("scored_day", NEVER_INDEX)
        settled_day = self.scored_day.clip(START_INDEX) + GRADING_GRACE_DAYS
        is_settled = self.is_graded & (settled_day < self.today)
        self.recorded_day = np.minimum(self.submitted_day, np.where(is_settled, settled_day, NEVER_INDEX))
