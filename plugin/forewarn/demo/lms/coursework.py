"""A course's groups, assessments and submissions, in neither LMS's terms. The API modules serialize them."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

# "offline" work has a due date and takes no submission. A "manual" item is only a gradebook column.
type AssessmentKind = Literal["assignment", "quiz", "offline", "manual", "discussion", "interactive"]


@dataclass
class Group:
    id: int
    member_ids: set[str]
    name: str = ""


@dataclass
class Category:
    """A weighted part of the course total. Within it, assessments are weighted by their points."""

    id: int
    weight: float
    drop_lowest: int = 0  # by percentage, which agrees with Canvas only if the assessments have equal points


@dataclass
class Override:
    """A due date for one person or one group. `due=None` removes the due date."""

    due: datetime | None
    person_id: str | None = None
    group_id: int | None = None


@dataclass
class Submission:
    submitted_at: datetime | None = None
    score: float | None = None
    graded_at: datetime | None = None
    is_released: bool = True
    is_excused: bool = False


@dataclass
class Post:
    person_id: str
    time: datetime
    text: str = ""


@dataclass
class Discussion:
    id: int  # unique in the LMS
    posts: list[Post]  # in time order


@dataclass(eq=False)
class Assessment:
    id: int  # unique in the LMS, since Moodle's functions take it without a course id
    title: str
    kind: AssessmentKind = "assignment"
    points: float = 100
    due: datetime | None = None
    category: Category | None = None
    is_hidden: bool = False
    is_extra_credit: bool = False
    audience: Group | None = None  # None assigns the work to everyone
    teams: list[Group] = field(default_factory=list)  # if not empty, one member submits for the team
    overrides: list[Override] = field(default_factory=list)
    extensions: dict[str, datetime] = field(default_factory=dict)  # by person id
    submissions: dict[str, Submission] = field(default_factory=dict)  # by person id

    def is_in_audience(self, person_id: str) -> bool:
        return not self.audience or person_id in self.audience.member_ids

    def get_submission(self, person_id: str) -> Submission:
        return self.submissions.get(person_id) or Submission()

    def find_team(self, person_id: str) -> Group | None:
        return next((team for team in self.teams if person_id in team.member_ids), None)

    def find_submission_time(self, person_id: str) -> datetime | None:
        """The time of the person's own submission, or of their team's."""
        member_ids = team.member_ids if (team := self.find_team(person_id)) else {person_id}
        return max(filter(None, (self.get_submission(key).submitted_at for key in member_ids)), default=None)

    def find_overridden_due(self, person_id: str, groups: list[Group]) -> datetime | None:
        """The person's override, else the most lenient of their groups', else `due`. Ignores `extensions`."""
        group_ids = {group.id for group in groups if person_id in group.member_ids}
        own_dates = [row.due for row in self.overrides if row.person_id == person_id]
        dates = own_dates or [row.due for row in self.overrides if row.group_id in group_ids] or [self.due]
        return None if None in dates else max(filter(None, dates))
