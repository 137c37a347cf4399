"""Reconciles a stored roster with the LMS's member list."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from forewarn.common.staff import SECTION_SEPARATOR
from forewarn.db.lti.platforms import Platform
from forewarn.errors import ForewarnError
from forewarn.integrations.lti.claims import sanitize_claim
from forewarn.integrations.lti.nrps import Member

RosterRow = dict[str, Any]

MASS_REMOVAL_THRESHOLD = 3  # in a smaller class, every student may really leave on the same day


def collect_enrolled_keys(roster: Sequence[RosterRow]) -> set[str]:
    return {row["learner"] for row in roster if row["left"] is None}


def reconcile_roster(
    roster: Sequence[RosterRow],
    members: Mapping[str, Member],
    now: datetime,
    is_first: bool,
    inactive_keys: set[str],
    join_times: Mapping[str, datetime | None],
) -> list[RosterRow]:
    """Students who left keep their row and history. Fields that the LMS omits, such as sections, are unchanged.

    `inactive_keys` are suspended according to the gradebook: Moodle's NRPS still lists a suspended account as active.
    `join_times` restores the join date of a student whom an import removed.
    """
    learners = {key: member for key, member in members.items() if member.is_learner and key not in inactive_keys}
    enrolled = collect_enrolled_keys(roster)
    if len(enrolled) >= MASS_REMOVAL_THRESHOLD and enrolled.isdisjoint(learners):
        raise ForewarnError(
            f"The LMS lists none of the {len(enrolled)} students on the roster, so nobody was removed: "
            "if the course is over, correct its end date."
        )
    rows = {row["learner"]: row | {"left": row["left"] or now} for row in roster}
    # An LMS reports no join date. Members in the first sync count as enrolled from the course's start.
    default_join_time = None if is_first else now
    for key, member in sorted(learners.items()):
        new_row = {"name": None, "email": None, "section": None, "joined": join_times.get(key, default_join_time)}
        sections = SECTION_SEPARATOR.join(member.variables.list_sections())
        fields = {"learner": key, "name": member.full_name, "email": sanitize_claim(member.email), "section": sections}
        rows[key] = rows.get(key, new_row) | {name: value for name, value in fields.items() if value} | {"left": None}
    return [row for key, row in rows.items() if not (key in members and members[key].is_staff)]


def index_keys_by_account_name(platform: Platform, members: Mapping[str, Member]) -> dict[str, str]:
    """Maps each alias that the LMS's events may use (a Moodle username or a Canvas user id) to its learner key."""
    names = {
        key: sanitize_claim(member.ext_user_username) or member.variables.get_variable("canvas_user_id")
        for key, member in members.items()
        if member.is_learner
    }
    if platform.sends_user_ids:
        names = {key: name for key, name in names.items() if not name.isdigit()}  # may be another user's id
    name_counts = Counter(names.values())
    return {name: key for key, name in names.items() if name and name_counts[name] == 1}
