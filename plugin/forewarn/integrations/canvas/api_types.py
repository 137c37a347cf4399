"""The fields of Canvas's REST resources that the gradebook pull reads."""

from datetime import datetime
from typing import Annotated

import msgspec
from msgspec import UNSET, Struct, UnsetType

AwareDatetime = Annotated[datetime, msgspec.Meta(tz=True)]
Count = Annotated[int, msgspec.Meta(ge=0)]


class CourseSettings(Struct):
    apply_assignment_group_weights: bool | None = None


class Grades(Struct):
    current_score: float | None = None  # a percentage of the posted scores, across grading periods
    override_score: float | None = None
    unposted_current_score: float | None = None
    unposted_final_score: float | None = None  # counts ungraded work as zero


class Enrollment(Struct):
    type: str | None = None
    enrollment_state: str | None = None
    course_section_id: int | None = None
    limit_privileges_to_course_section: bool | None = None
    last_activity_at: AwareDatetime | None = None
    created_at: AwareDatetime | None = None
    grades: Grades | None = None


class User(Struct):
    id: int
    name: str | None = None
    sis_user_id: str | None = None
    login_id: str | None = None
    email: str | None = None
    enrollments: list[Enrollment] = []  # one per section


class DropRules(Struct):
    drop_lowest: Count = 0
    drop_highest: Count = 0
    never_drop: list[int] = []


class AssignmentGroup(Struct):
    id: int
    group_weight: float | None = None
    rules: DropRules | None = None


class Checkpoint(Struct):
    due_at: AwareDatetime | None = None
    points_possible: float | None = None
    tag: str | None = None


class Assignment(Struct):
    id: int
    name: str | None = None
    points_possible: float | None = None
    due_at: AwareDatetime | None = None
    grading_type: str | None = None
    published: bool = True
    omit_from_final_grade: bool | None = None
    assignment_group_id: int | None = None
    group_category_id: int | None = None  # set for a group assignment
    submission_types: list[str] = []
    checkpoints: list[Checkpoint] = []
    updated_at: AwareDatetime | None = None
    needs_grading_count: int | None = None  # only with the permission to edit grades

    @property
    def max_score(self) -> float:
        return self.points_possible or 0

    @property
    def due(self) -> datetime | None:
        """A checkpointed discussion has no `due_at`. It is due with its last checkpoint."""
        return max((checkpoint.due_at for checkpoint in self.checkpoints if checkpoint.due_at), default=self.due_at)


class CheckpointSubmission(Struct):
    sub_assignment_tag: str | None = None
    score: float | None = None
    missing: bool | None = None
    late: bool | None = None


class Submission(Struct):
    user_id: int
    assignment_id: int
    score: float | None = None
    excused: bool | None = None
    missing: bool | None = None
    late: bool | None = None
    late_policy_status: str | None = None  # set by staff; it overrides what the dates imply
    submitted_at: AwareDatetime | None = None
    graded_at: AwareDatetime | None = None
    posted_at: AwareDatetime | UnsetType | None = UNSET
    cached_due_date: AwareDatetime | UnsetType | None = UNSET
    workflow_state: str | None = None
    sub_assignment_submissions: list[CheckpointSubmission] = []
