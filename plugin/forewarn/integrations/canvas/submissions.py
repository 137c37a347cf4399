"""Converts a Canvas submission to a gradebook entry with Canvas's verdict."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from msgspec import UNSET

from forewarn.integrations.canvas.api_types import Assignment, CheckpointSubmission, Submission
from forewarn.integrations.gradebook_types import GradebookEntry

_DUE_DATE_TOLERANCE = timedelta(minutes=1)
_OFFLINE_SUBMISSION_TYPES = {"on_paper", "none"}


def build_entry(key: str, submission: Submission, assignment: Assignment, now: datetime) -> GradebookEntry:
    due = _get_effective_due_date(submission, assignment)
    is_default_due = due and assignment.due and abs(due - assignment.due) < _DUE_DATE_TOLERANCE
    entry = GradebookEntry(
        user=str(submission.user_id),
        assessment=key,
        submitted=submission.submitted_at,
        due=None if is_default_due else due,
        is_assigned=True,
        # Canvas copies a group's submission to every member, and the API does not name the submitter.
        by_team=True if assignment.group_category_id and submission.submitted_at else None,
    )
    if submission.excused:
        return entry._replace(excused=True)
    if _is_score_released(submission, assignment):
        graded = max(filter(None, (submission.graded_at, submission.posted_at or None)), default=None)
        entry = entry._replace(score=submission.score, graded=graded)
    return entry._replace(lms_status=_get_lms_status(submission, assignment, now))


def _get_effective_due_date(submission: Submission, assignment: Assignment) -> datetime | None:
    """A null `cached_due_date` means no due date, except in a checkpointed discussion, where it is not maintained."""
    due = submission.cached_due_date
    return assignment.due if due is UNSET or assignment.checkpoints else due


def _is_score_released(submission: Submission, assignment: Assignment) -> bool:
    """False for a partial score: a quiz in `pending_review`, or a discussion with an ungraded checkpoint."""
    if submission.score is None or submission.posted_at is None or submission.workflow_state == "pending_review":
        return False
    unscored_tags = {part.sub_assignment_tag for part in submission.sub_assignment_submissions if part.score is None}
    return not any(
        checkpoint.points_possible for checkpoint in assignment.checkpoints if checkpoint.tag in unscored_tags
    )


def _get_lms_status(submission: Submission, assignment: Assignment, now: datetime) -> str | None:
    # The flags of a checkpointed discussion are recomputed only when a checkpoint is saved, so they can be stale.
    parts: Sequence[Submission | CheckpointSubmission] = submission.sub_assignment_submissions or (submission,)
    policy_status = submission.late_policy_status
    if any(part.missing for part in parts) or (submission.missing is None and policy_status == "missing"):
        return "missing"
    has_score = submission.score is not None
    if submission.workflow_state == "pending_review" or (has_score and not _is_score_released(submission, assignment)):
        return "pending"
    if any(part.late for part in parts) or policy_status == "late":
        return "late"
    if not (due := _get_effective_due_date(submission, assignment)):
        return "undated"
    if submission.submitted_at or has_score:
        return None if submission.late is None else "on_time"
    if _OFFLINE_SUBMISSION_TYPES.intersection(assignment.submission_types):
        return "unverified"
    if due >= now or (submission.missing is None and not policy_status):
        return None
    # The work is overdue and has no submission, yet Canvas does not call it missing.
    if "external_tool" in assignment.submission_types and not policy_status:
        return None  # Canvas cannot see submissions to the tool, so `missing: false` is not a verdict
    return "unverified"  # staff extended or waived the due date without setting another
