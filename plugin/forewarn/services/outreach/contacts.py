"""Updates a case when a message has reached the student."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta

from forewarn.db.courses.catalog import get_course_by_id
from forewarn.db.database import Connection
from forewarn.db.outreach import cases, help_requests, reopening
from forewarn.db.outreach.outside_contacts import OutsideContact, load_outside_contacts

CASE_STATES = ("contacted", "replied", "met", "referred", "resolved")
FOLLOW_UP_INTERVAL = timedelta(weeks=1)


def load_recent_outside_contacts(
    connection: Connection, course_id: int, learner_ids: Collection[int]
) -> dict[int, OutsideContact]:
    """The latest contact from outside `course_id` within FOLLOW_UP_INTERVAL, by learner id."""
    return load_outside_contacts(connection, course_id, learner_ids, datetime.now(UTC) - FOLLOW_UP_INTERVAL)


def mark_contacted(connection: Connection, course_id: int | None, learner_id: int, entry_id: int) -> None:
    """Keeps a future follow-up date that staff chose, and any state recorded after the message's entry `entry_id`.

    `course_id` is None for an advisor's message, which only answers requests for help.
    """
    help_requests.clear_help_requests(connection, [learner_id], course_id, cases.find_entry_time(connection, entry_id))
    if course_id is None:
        return
    now, case = datetime.now(UTC), cases.lock_case(connection, course_id, learner_id)
    course = get_course_by_id(connection, course_id).settings
    today, entries = course.to_local_date(now), cases.list_case_entries(connection, course_id, [learner_id])
    changes: dict[str, object] = {"contacted_at": now, "undelivered": False}
    if not any(entry.id > entry_id and entry.kind in (*CASE_STATES, "referral", "wrong_flag") for entry in entries):
        changes |= {"state": "contacted", **reopening.build_baseline(connection, course_id, learner_id, today)}
        chosen_dates = {entry.until for entry in entries if entry.kind in (*CASE_STATES, "note")}
        if not (case.due and case.due > today and case.due in chosen_dates):
            changes["due"] = today + FOLLOW_UP_INTERVAL
    cases.upsert_case(connection, course_id, learner_id, **changes)
