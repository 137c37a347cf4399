"""The settings of a course that a launch creates."""

from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from forewarn.course import MAX_COURSE_DURATION, Course
from forewarn.db.lti.platforms import Platform
from forewarn.integrations.lti.claims import ContextClaim, LaunchClaims, sanitize_claim

DEFAULT_COURSE_DURATION = timedelta(weeks=16)


def build_course_from_launch(
    platform: Platform, launch: LaunchClaims, context: ContextClaim, course_url: str | None, now: datetime
) -> Course:
    """Settings that the launch does not supply are estimated, and listed in `Course.unconfirmed`."""
    user_zone = launch.get_variable("timezone")  # per user, not per course; Moodle sends 99 for its default
    zone = ZoneInfo(platform.timezone or (user_zone if is_valid_timezone(user_zone) else "UTC"))
    times = launch.find_datetime("course_start", "term_start"), launch.find_datetime("course_end", "term_end")
    lms_start, lms_end = (time.astimezone(zone).date() if time else None for time in times)
    start, end = infer_course_dates(lms_start, lms_end, now.astimezone(zone).date())
    confirmed = {"start": start == lms_start, "end": end == lms_end, "timezone": bool(platform.timezone)}
    return Course(
        key=f"{platform.name}-{(course_url or context.id).rpartition('/')[2].rpartition('=')[2][:40]}",
        title=sanitize_claim(context.title or context.label),
        start=start,
        end=end,
        timezone=zone.key,
        activities=(course_url,) if course_url else (),
        account_homes=(platform.issuer,) if platform.sends_user_ids else (),
        unconfirmed=tuple(name for name, is_confirmed in confirmed.items() if not is_confirmed),
    )


def is_valid_timezone(name: str) -> bool:
    try:
        ZoneInfo(name)
    except KeyError, ValueError, OSError:
        return False
    return True


def infer_course_dates(start: date | None, end: date | None, today: date) -> tuple[date, date]:
    if start and end and timedelta(0) <= end - start <= MAX_COURSE_DURATION:
        return start, end
    if end and not start and end - today <= MAX_COURSE_DURATION:
        return min(today, end - DEFAULT_COURSE_DURATION), end
    if not start or today - start > MAX_COURSE_DURATION - DEFAULT_COURSE_DURATION:
        start = today
    # An estimated end date must be in the future, or a course in progress would count as finished.
    return start, max(start + DEFAULT_COURSE_DURATION, today + DEFAULT_COURSE_DURATION / 4)
