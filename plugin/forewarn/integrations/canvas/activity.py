"""Each student's last activity in a Canvas course, and their hourly page views from the analytics API."""

from collections import Counter
from datetime import UTC, datetime, timedelta

from msgspec import UNSET, Struct, UnsetType

from forewarn.errors import ForewarnError
from forewarn.integrations.activity_types import LastAccess
from forewarn.integrations.canvas.api_types import AwareDatetime
from forewarn.integrations.canvas.client import CanvasClient, CanvasError
from forewarn.integrations.gradebook_types import GradebookUser

ANALYTICS_CACHE_TTL = timedelta(hours=12)
_STUDENT_QUERY = {
    "enrollment_type[]": "student",
    "enrollment_state[]": ("active", "invited", "completed"),
    "include[]": ("email", "enrollments"),
}


class _Enrollment(Struct):
    last_activity_at: AwareDatetime | UnsetType | None = UNSET  # absent without the permission `read_reports`


class _User(Struct):
    id: int
    name: str | None = None
    sis_user_id: str | None = None
    login_id: str | None = None
    email: str | None = None
    enrollments: list[_Enrollment] = []


class _Participation(Struct):
    created_at: AwareDatetime


class _Activity(Struct):
    page_views: dict[AwareDatetime, int]
    participations: list[_Participation] = []


def fetch_last_accesses(client: CanvasClient, course_id: str) -> list[LastAccess]:
    label = f"the students of course {course_id}"
    users = list(client.fetch_rows(f"courses/{course_id}/users", list[_User], label, _STUDENT_QUERY))
    accesses = [
        LastAccess(
            GradebookUser(str(user.id), user.name, user.sis_user_id, user.login_id, user.email),
            max((time.astimezone(UTC) for time in times if time), default=None),
        )
        for user in users
        if (times := [row.last_activity_at for row in user.enrollments if row.last_activity_at is not UNSET])
    ]
    if users and not accesses:
        raise ForewarnError(
            "Canvas hides last activity from the token's user, so no activity can be read: "
            'give that user the permission "Courses - view usage reports".'
        )
    return accesses


def fetch_page_views(client: CanvasClient, course_id: str, user_id: str) -> Counter[datetime]:
    """Counts by hour, for the whole course so far. Empty if the site lacks the analytics API or withholds it."""
    path = f"courses/{course_id}/analytics/users/{user_id}/activity"
    try:
        activity = client.fetch(path, _Activity, f"the page views of course {course_id}")
    except CanvasError as error:
        if error.status == 429:
            raise
        return Counter()
    views = Counter[datetime]()
    for time, view_count in activity.page_views.items():
        views[truncate_to_hour(time)] += view_count
    # A participation is one of its hour's page views.
    return views | Counter(truncate_to_hour(row.created_at) for row in activity.participations)


def truncate_to_hour(time: datetime) -> datetime:
    return time.astimezone(UTC).replace(minute=0, second=0, microsecond=0)
