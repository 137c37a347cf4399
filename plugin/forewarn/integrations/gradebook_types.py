"""LMS-independent types for a gradebook fetched from a web service."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple

# "inactive": a student whose account or enrolment is suspended, concluded or not yet started.
type EnrolmentStatus = Literal["active", "inactive", "staff"]


class GradebookUser(NamedTuple):
    user: str
    name: str | None = None
    number: str | None = None
    login: str | None = None
    email: str | None = None
    enrolment_status: EnrolmentStatus | None = None  # None if the LMS does not say
    joined: datetime | None = None  # the user's earliest enrolment in the course


class GradebookAssessment(NamedTuple):
    assessment: str
    title: str | None
    max: float
    due: datetime | None = None
    weight: float | None = None


class GradebookEntry(NamedTuple):
    """One user's status on one assessment. `due` is set only if it overrides the assessment's due date."""

    user: str
    assessment: str
    submitted: datetime | None = None
    score: float | None = None
    graded: datetime | None = None
    excused: bool = False
    due: datetime | None = None
    is_assigned: bool | None = None  # None if the LMS does not say
    lms_status: str | None = None  # one of LMS_STATUSES
    by_team: bool | None = None  # `submitted` is the team's submission, so it is not the user's own activity
    learner_weight: float | None = None  # overrides the assessment's weight in this user's average
    total_adjustment: float | None = None  # percentage points from the user's weighted mean to the LMS's total


@dataclass
class Gradebook:
    users: list[GradebookUser] = field(default_factory=list)
    assessments: list[GradebookAssessment] = field(default_factory=list)
    entries: list[GradebookEntry] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # data that could not be read, and the permission it needs
