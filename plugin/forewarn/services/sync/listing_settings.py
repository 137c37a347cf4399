"""Derives a course's settings from the LMS's listing, and merges them with those that staff set by hand."""

from collections.abc import Mapping
from datetime import date, datetime, timedelta
from typing import Any, Literal
from zoneinfo import ZoneInfo

import msgspec

from forewarn.course import Course
from forewarn.db.lti.platforms import Platform
from forewarn.integrations.course_urls import LmsCourse
from forewarn.integrations.lms_types import CourseListing, Selection
from forewarn.integrations.lti.claims import sanitize_claim
from forewarn.services.lti.new_course import infer_course_dates, is_valid_timezone

type ListingStatus = Literal["running", "upcoming", "ended", "undated", "hidden", "empty"]

SYNCED_SETTINGS = ("title", "start", "end", "timezone")
MAX_UNDATED_AGE = timedelta(days=365)  # after that, a course without an end date is presumed to be an archive
END_EXTENSION_LEAD_TIME = timedelta(days=14)
MIN_RESET_SHIFT = timedelta(weeks=8)


def build_course_from_listing(
    lms_course: LmsCourse, listing: CourseListing, selection: Selection, platform: Platform | None, now: datetime
) -> Course:
    """Settings that the LMS does not supply are estimated, and listed in `Course.unconfirmed`."""
    zone_names = (selection.timezone, platform and platform.timezone, listing.timezone)
    zone_name = next((name for name in zone_names if name and is_valid_timezone(name)), None)
    zone = ZoneInfo(zone_name or "UTC")
    lms_start, lms_end, created_on = (
        time.astimezone(zone).date() if time and 2000 <= time.year < 2200 else None
        for time in (listing.start, listing.end, listing.created_at)
    )
    today = now.astimezone(zone).date()
    known_end = None if listing.is_end_default else lms_end
    start, end = infer_course_dates(lms_start or (None if known_end else created_on), known_end, today)
    is_confirmed = {"start": start == lms_start, "end": end == known_end, "timezone": bool(zone_name)}
    sends_user_ids = lms_course.kind == "moodle" and (not platform or platform.sends_user_ids)
    return Course(
        key=f"{platform.name if platform else lms_course.kind}-{listing.id}",
        title=sanitize_claim(listing.title or listing.code),
        start=start,
        end=min(end, lms_end) if lms_end and lms_end >= start else end,
        timezone=zone.key,
        activities=(lms_course.url,),
        account_homes=(lms_course.site,) if sends_user_ids else (),
        unconfirmed=tuple(name for name, value in is_confirmed.items() if not value),
    )


def get_listing_status(listing: CourseListing, course: Course, now: datetime) -> ListingStatus:
    """`course` is the result of `build_course_from_listing`."""
    today, began_at = course.to_local_date(now), listing.start or listing.created_at
    if course.is_finished(today) or (listing.end and listing.end < now - timedelta(days=1)):
        return "ended"
    if not listing.is_visible:
        return "hidden"
    if today < course.start:
        return "upcoming"
    if not listing.end and began_at and now - began_at > MAX_UNDATED_AGE:
        return "undated"
    return "empty" if listing.is_empty else "running"


def is_new_offering(stored: Course, listed: Course, today: date) -> bool:
    """Whether the LMS course was reset for another term."""
    if "start" in listed.unconfirmed:
        return False
    if stored.is_finished(today):
        return listed.start > stored.end
    is_end_estimated = "end" in stored.unconfirmed and "start" not in stored.unconfirmed
    return is_end_estimated and min(listed.start, today) - stored.start > MIN_RESET_SHIFT


def serialize_confirmed_settings(course: Course) -> dict[str, str]:
    return {name: str(getattr(course, name)) for name in SYNCED_SETTINGS if name not in course.unconfirmed}


def merge_settings(stored: Course, listed: Course, applied: Mapping[str, str], may_extend: bool, today: date) -> Course:
    """A setting follows the LMS if it is an estimate, or still equals its value in `applied`, from the last sync."""
    changes: dict[str, Any] = {
        name: getattr(listed, name)
        for name in serialize_confirmed_settings(listed)
        if name in stored.unconfirmed or applied.get(name) == str(getattr(stored, name))
    }
    unconfirmed = tuple(name for name in stored.unconfirmed if name not in changes)
    if "end" in unconfirmed and may_extend and stored.end - today < END_EXTENSION_LEAD_TIME:
        changes["end"] = max(stored.end, listed.end)
    try:
        return msgspec.convert(msgspec.to_builtins(stored) | changes | {"unconfirmed": unconfirmed}, Course)
    except msgspec.ValidationError:  # the LMS's date contradicts one that was set by hand
        return stored
