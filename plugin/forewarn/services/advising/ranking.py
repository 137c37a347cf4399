"""Ranks one student across their running courses.

A course whose data is missing, stale or under a warning counts neither as trouble nor as doing well.
"""

from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from typing import Literal, NamedTuple

import msgspec

from forewarn.analytics.types import Reason
from forewarn.course import Course
from forewarn.db.advising.students import CaseloadLearner, Enrolment
from forewarn.db.api.published_runs import MAX_RUN_AGE
from forewarn.db.outreach.help_requests import HelpRequest
from forewarn.db.outreach.referrals import Referral
from forewarn.db.outreach.statuses import FLAGGED_LEVELS, LEVEL_RANKS
from forewarn.db.scoring.run_history import Run
from forewarn.services.advising.case_state import CaseState

type DataProblem = Literal["no_data", "stale", "warning"]

WORK_LIST_GROUPS = ("referred", "several", "due", "one", "unconfirmed")
RESOLUTION_TTL = timedelta(weeks=4)  # after it, a student who is still flagged is listed again

_NEVER = datetime.min.replace(tzinfo=UTC)


class CourseState(NamedTuple):
    id: int
    settings: Course
    run: Run | None
    problem: DataProblem | None
    today: date


def build_course_state(course_id: int, course: Course, run: Run | None, now: datetime) -> CourseState:
    problem: DataProblem | None = None
    today = course.to_local_date(now)
    if not run:
        problem = "no_data"
    elif today - run.day > MAX_RUN_AGE:
        problem = "stale"
    elif run.warning:
        problem = "warning"
    return CourseState(course_id, course, run, problem, today)


@dataclass(slots=True)
class Standing:
    """A student's result in one course."""

    course: CourseState
    enrolment: Enrolment
    problem: DataProblem | None = field(init=False)
    is_flagged: bool = field(init=False)  # also by unreliable data
    rank: int = field(init=False)  # positive only if the flag counts

    def __post_init__(self) -> None:
        level = self.enrolment.level
        self.problem = self.course.problem or (None if level in LEVEL_RANKS else "no_data")
        self.is_flagged = level in FLAGGED_LEVELS and not self.enrolment.is_wrong_flag
        self.rank = LEVEL_RANKS[level] if level and self.is_flagged and not self.problem else 0

    @property
    def reasons(self) -> list[Reason]:
        """Empty unless the flag counts."""
        return decode_reasons(self.enrolment.reasons_json) if self.rank else []


def decode_reasons(reasons_json: str | None) -> list[Reason]:
    return msgspec.json.decode(reasons_json or "[]", type=list[Reason])


@dataclass(slots=True, kw_only=True)
class Advisee:
    learners: list[CaseloadLearner]  # of one person
    standings: list[Standing]
    case: CaseState
    referrals: list[Referral]  # the open ones
    help_requests: list[HelpRequest]
    has_course_restriction: bool  # a running course's staff marked the student as not to be contacted
    today: date
    slipping: list[Standing] = field(init=False)  # the standings whose flag counts
    pattern: str = field(init=False)
    status: str = field(init=False)
    group: str | None = field(init=False)  # None if not on the work list

    def __post_init__(self) -> None:
        self.slipping = [standing for standing in self.standings if standing.rank]
        self.pattern = self._compute_pattern()
        self.status = self._compute_status()
        self.group = self._compute_group()

    @property
    def id(self) -> int:
        return self.learners[0].person_id

    @property
    def learner_ids(self) -> list[int]:
        return [learner.id for learner in self.learners]

    @property
    def name(self) -> str:
        return next((row.name for row in reversed(self.learners) if row.name), self.learners[0].key)

    @property
    def email(self) -> str | None:
        return next((row.email for row in reversed(self.learners) if row.email), None)

    @property
    def number(self) -> str:
        return self.learners[0].student_number or self.learners[0].key

    @property
    def has_site_restriction(self) -> bool:
        return any(learner.no_contact for learner in self.learners)

    @property
    def is_contactable(self) -> bool:
        return not (self.has_course_restriction or self.has_site_restriction)

    @property
    def unassessed_count(self) -> int:
        return sum(bool(standing.problem) for standing in self.standings)

    def list_standings(self) -> list[Standing]:
        """Ordered by descending severity, with unreliable courses before low ones."""
        return sorted(self.standings, key=lambda row: (-row.rank, not row.problem, row.course.settings.name))

    def get_sort_key(self) -> tuple[int, bool, int, int, bool, float, int]:
        return (
            WORK_LIST_GROUPS.index(self.group) if self.group else len(WORK_LIST_GROUPS),
            not self.help_requests and all(referral.taken_up_at for referral in self.referrals),
            -len(self.slipping),
            -sum(standing.rank for standing in self.slipping),
            self.pattern != "everywhere",
            -max((standing.enrolment.need or 0 for standing in self.slipping), default=0),
            self.id,
        )

    def _compute_pattern(self) -> str:
        if len(self.slipping) > 1:
            is_fading = all(row.rank and row.enrolment.engagement_level in FLAGGED_LEVELS for row in self.standings)
            return "everywhere" if is_fading else "several"
        if self.slipping:
            return "one"
        if any(standing.is_flagged for standing in self.standings):
            return "unconfirmed"
        if not self.standings:
            return "no_courses"
        return "unknown" if self.unassessed_count else "none"

    def _compute_status(self) -> str:
        """The statuses are those of a course's work list. The first matching branch wins."""
        case = self.case
        if not self.is_contactable or (case.snoozed_until and case.snoozed_until >= self.today):
            return "paused"
        if case.has_waiting_mail:
            return "open"
        if case.undelivered:
            return "due"
        if case.resolved_on:
            has_expired = bool(self.slipping) and self.today - case.resolved_on > RESOLUTION_TTL
            return "reopened" if has_expired or self._is_worse() else "closed"
        if case.state and self._is_worse():
            return "worse"
        if case.due and case.due <= self.today:
            return "due"
        if case.state:
            return "open"
        return "waiting" if self.slipping else "none"

    def _is_worse(self) -> bool:
        levels = max(self.learners, key=lambda learner: learner.baseline_at or _NEVER).baseline_levels or {}
        return any(row.rank > LEVEL_RANKS[levels.get(row.course.settings.key, "low")] for row in self.slipping)

    def _compute_group(self) -> str | None:
        if self.referrals or self.help_requests:
            return "referred"
        if self.status in ("paused", "open", "closed"):
            return None
        if len(self.slipping) > 1:
            return "several"
        if self.status == "due":
            return "due"
        return self.pattern if self.pattern in ("one", "unconfirmed") else None
