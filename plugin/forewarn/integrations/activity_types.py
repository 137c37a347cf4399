"""What a token alone can read of students' activity, in neither LMS's terms."""

from datetime import datetime
from typing import NamedTuple

from forewarn.integrations.gradebook_types import GradebookUser


class LastAccess(NamedTuple):
    user: GradebookUser
    time: datetime | None  # None if the user has never accessed the course


class Post(NamedTuple):
    user_id: str
    time: datetime
