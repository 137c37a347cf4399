"""The API's queries and responses. Their docstrings and descriptions appear in the OpenAPI document."""

from datetime import date, datetime
from typing import Annotated, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from forewarn.analytics.types import Basis, Level

DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE = 500, 2_000

CourseKey = Annotated[str, Meta(description="The course's key.")]
LearnerKey = Annotated[str, Meta(description="The student's key in the course's roster.")]
StudentNumber = Annotated[str | None, Meta(description="The student number that the LMS reports, if any.")]
RunDay = Annotated[date | None, Meta(description="The day that the run scored, from the data before it.")]
IsStale = Annotated[bool, Meta(description="Scoring is over a day behind, so `low` is reported as `unknown`.")]
IsRunning = Annotated[bool, Meta(description="Whether today is within the course's dates.")]
IsContactable = Annotated[bool, Meta(description="False if the student must not be contacted now.")]
Probability = Annotated[
    Annotated[float, Meta(ge=0, le=1)] | None,
    Meta(description="Null if the student is not scored yet. Unreliable if `level` is `unknown`."),
]
NextCursor = Annotated[str | None, Meta(description="The `cursor` of the next page, or null on the last page.")]


class _Query(Struct, frozen=True, forbid_unknown_fields=True):
    limit: Annotated[int, Meta(ge=1, le=MAX_PAGE_SIZE, description="The page size.")] = DEFAULT_PAGE_SIZE
    course: Annotated[str, Meta(min_length=1, description="Only the course with this key.")] | UnsetType = UNSET


class PageQuery(_Query, frozen=True):
    cursor: Annotated[
        str, Meta(pattern="^[0-9]{1,9}-[0-9]{1,9}$", description="The `next_cursor` of the previous page.")
    ] = "0-0"


class RiskQuery(PageQuery, frozen=True):
    level: Annotated[Level, Meta(description="Only the students with this level.")] | UnsetType = UNSET


class LevelChangeQuery(_Query, frozen=True):
    cursor: Annotated[str, Meta(pattern="^[0-9]{1,18}$", description="The last `next_cursor` received.")] = "0"


class Reason(Struct):
    """A fact about a student, or a warning about a course's data."""

    code: Annotated[str, Meta(description="A stable identifier of the kind of fact.")]
    values: Annotated[dict[str, int | float | str], Meta(description="The numbers and names in the sentence.")]
    text: Annotated[str, Meta(description="The sentence, in English. Its wording may change.")]
    is_outdated: Annotated[bool, Meta(description="The activity or work has arrived since the run, as `text` says.")]


class Course(Struct):
    key: CourseKey
    title: str
    series: str
    start: date
    end: date
    timezone: str
    is_running: IsRunning
    as_of: RunDay
    is_stale: IsStale
    data_warnings: list[Reason]


class Risk(Struct):
    """One student in one course. The level `unknown` means missing or old data: never treat it as `low`."""

    course: CourseKey
    learner: LearnerKey
    student_number: StudentNumber
    level: Level
    performance_level: Level
    engagement_level: Level
    performance_risk: Probability
    engagement_risk: Probability
    engagement_score: Annotated[float | None, Meta(description="Past activity, relative to the class.")]
    basis: Annotated[Basis | None, Meta(description="Only `history` makes `performance_risk` a calibrated figure.")]
    reasons: list[Reason]
    is_contactable: IsContactable
    is_running: IsRunning
    as_of: RunDay
    is_stale: IsStale
    data_warnings: list[Reason]


class LevelChange(Struct):
    id: Annotated[str, Meta(description="Unique. As a `cursor`, it gives the changes after this one.")]
    course: CourseKey
    learner: LearnerKey
    student_number: StudentNumber
    previous_level: Annotated[Level | None, Meta(description="Null if the student had no level.")]
    level: Annotated[Level | None, Meta(description="Null if the student is no longer scored, as after leaving.")]
    as_of: RunDay
    is_stale: IsStale
    recorded_at: datetime
    is_contactable: IsContactable


class Case(Struct):
    """The follow-up of one student by one course's staff. Notes and messages are never included."""

    course: CourseKey
    learner: LearnerKey
    student_number: StudentNumber
    state: Annotated[
        Literal["contacted", "replied", "met", "referred", "resolved", "wrong_flag"] | None,
        Meta(description="What staff last recorded."),
    ]
    status: Annotated[str, Meta(description="The work list's group, such as help, open, due, worse, paused or closed.")]
    follow_up_date: date | None
    contacted_at: datetime | None
    is_contactable: IsContactable


class CoursePage(Struct):
    items: list[Course]
    next_cursor: NextCursor


class RiskPage(Struct):
    items: list[Risk]
    next_cursor: NextCursor


class CasePage(Struct):
    items: list[Case]
    next_cursor: NextCursor


class LevelChangePage(Struct):
    items: list[LevelChange]
    next_cursor: Annotated[str, Meta(description="Store it with the changes, and send it in the next request.")]
    has_more: Annotated[bool, Meta(description="False if there are no later changes yet.")]


class ErrorDetail(Struct):
    code: Annotated[str, Meta(description="The HTTP status as a name, such as `too_many_requests`.")]
    message: Annotated[str, Meta(description="The cause, and what to do.")]


class ErrorResponse(Struct):
    """With status 429 or 503, the header `Retry-After` gives the seconds to wait."""

    error: ErrorDetail
