"""An advisor's end-of-term counts, for the students who are in their caseload now."""

from dataclasses import dataclass
from datetime import date, timedelta, tzinfo
from statistics import median

from forewarn.db.advising import students
from forewarn.db.advising.cases import list_person_entries
from forewarn.db.database import Connection
from forewarn.db.outreach.cases import CONVERSATION_KINDS
from forewarn.db.outreach.referrals import list_referrals
from forewarn.services.advising.case_state import is_contact_entry
from forewarn.services.advising.caseload import CaseloadCalendar

PROMPT_CONTACT_DAYS = 7
DEFAULT_PERIOD = timedelta(weeks=16)


@dataclass(frozen=True, kw_only=True)
class TermCounts:
    students: int
    listed: int  # flagged by a run without a data warning, or referred
    contacted: int  # this and the following counts are of the listed students, from the day they were listed
    contacted_within_week: int
    median_days_to_contact: float | None
    replied_or_met: int
    resolved: int
    recovered: int  # last seen with a low level in every course that had flagged them
    referrals: int
    referrals_taken_up: int
    referrals_closed: int


def get_term_start(calendar: CaseloadCalendar) -> date:
    """The earliest start among the courses that overlap the one that started last."""
    started = [course for course in calendar.courses.values() if course.start <= calendar.today]
    if not started:
        return calendar.today - DEFAULT_PERIOD
    last_start = max(course.start for course in started)
    return min(course.start for course in started if course.end >= last_start)


def compute_term_counts(
    connection: Connection, learner_ids: students.LearnerIds, zone: tzinfo, since: date, until: date
) -> TermCounts:
    """`since` and `until` are inclusive."""
    person_ids = students.load_person_ids(connection, learner_ids)
    periods = students.list_flag_periods(connection, person_ids.keys(), since, until)
    referrals = [
        (referral, day)
        for referral in list_referrals(connection, learner_ids)
        if since <= (day := referral.at.astimezone(zone).date()) <= until
    ]
    listings = [(period.first_flagged_day, period.person_id) for period in periods]
    listings += [(day, person_ids[referral.learner_id]) for referral, day in referrals]
    first_days = {person_id: day for day, person_id in sorted(listings, reverse=True)}
    entries = [
        (entry, (day - first_days[entry.learner_id]).days)
        for entry in list_person_entries(connection, learner_ids)
        if entry.learner_id in first_days
        and first_days[entry.learner_id] <= (day := entry.at.astimezone(zone).date()) <= until
    ]
    delays = {entry.learner_id: delay for entry, delay in entries if is_contact_entry(entry)}  # the oldest wins
    unrecovered_ids = {period.person_id for period in periods if not period.has_recovered}
    return TermCounts(
        students=len(set(person_ids.values())),
        listed=len(first_days),
        contacted=len(delays),
        contacted_within_week=sum(delay <= PROMPT_CONTACT_DAYS for delay in delays.values()),
        median_days_to_contact=median(delays.values()) if delays else None,
        replied_or_met=len({entry.learner_id for entry, _ in entries if entry.kind in CONVERSATION_KINDS}),
        resolved=len({entry.learner_id for entry, _ in entries if entry.kind == "resolved"}),
        recovered=len({period.person_id for period in periods} - unrecovered_ids),
        referrals=len(referrals),
        referrals_taken_up=sum(bool(referral.taken_up_at) for referral, _ in referrals),
        referrals_closed=sum(bool(referral.closed_at) for referral, _ in referrals),
    )
