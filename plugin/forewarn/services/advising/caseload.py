"""Loads an advisor's students with their standing in every running course, in a fixed number of queries."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import UTC, date, datetime, tzinfo

from forewarn.course import Course
from forewarn.db.advising import students
from forewarn.db.advising.advisors import Advisor
from forewarn.db.advising.cases import PersonEntry, list_person_entries
from forewarn.db.advising.students import CaseloadLearner
from forewarn.db.database import Connection
from forewarn.db.outreach.help_requests import HelpRequest, list_help_requests
from forewarn.db.outreach.referrals import Referral, list_referrals
from forewarn.services.advising.case_state import derive_case_state
from forewarn.services.advising.ranking import Advisee, CourseState, Standing, build_course_state

UNCOUNTED_PAUSES = ("auditing", "not_student")


@dataclass(frozen=True)
class CaseloadCalendar:
    courses: dict[int, Course]  # also those that are not running
    running_courses: dict[int, Course]
    zone: tzinfo  # the most common among the courses
    today: date


@dataclass(frozen=True)
class Caseload:
    students: list[Advisee]  # by descending priority
    zone: tzinfo
    today: date


def load_calendar(connection: Connection, learner_ids: students.LearnerIds, now: datetime) -> CaseloadCalendar:
    courses = students.load_courses(connection, learner_ids)
    running = {key: course for key, course in courses.items() if course.is_running(course.to_local_date(now))}
    zones = Counter(course.zone for course in (running or courses).values())
    zone = max(zones, key=lambda zone: (zones[zone], zone.key), default=UTC)
    return CaseloadCalendar(courses, running, zone, now.astimezone(zone).date())


def load_caseload(connection: Connection, advisor: Advisor, learner_id: int | None = None) -> Caseload:
    """With `learner_id`, `students` has only that person, and is empty if they are outside the caseload."""
    now, learner_ids = datetime.now(UTC), students.build_learner_ids_query(advisor.id, learner_id)
    learners, calendar = students.list_learners(connection, learner_ids), load_calendar(connection, learner_ids, now)
    running, zone, today = calendar.running_courses, calendar.zone, calendar.today
    runs = students.load_latest_runs(connection, running)
    states = {key: build_course_state(key, course, runs[key], now) for key, course in running.items()}
    person_ids = {learner.id: learner.person_id for learner in learners}

    members = defaultdict[int, list[CaseloadLearner]](list)
    for learner in learners:
        members[learner.person_id].append(learner)
    standings, no_contact_ids = _load_standings(connection, learner_ids, states, person_ids)
    entries = defaultdict[int, list[PersonEntry]](list)
    for entry in list_person_entries(connection, learner_ids):
        entries[entry.learner_id].append(entry)
    referrals = defaultdict[int, list[Referral]](list)
    for referral in list_referrals(connection, learner_ids, only_open=True):
        referrals[person_ids[referral.learner_id]].append(referral)
    help_requests = defaultdict[int, list[HelpRequest]](list)
    for request in list_help_requests(connection, learner_ids):
        help_requests[person_ids[request.learner_id]].append(request)

    advisees = [
        Advisee(
            learners=rows,
            standings=standings[key],
            case=derive_case_state(entries[key], zone),
            referrals=referrals[key],
            help_requests=help_requests[key],
            has_course_restriction=key in no_contact_ids,
            today=today,
        )
        for key, rows in members.items()
    ]
    return Caseload(sorted(advisees, key=Advisee.get_sort_key), zone, today)


def _load_standings(
    connection: Connection, learner_ids: students.LearnerIds, states: dict[int, CourseState], person_ids: dict[int, int]
) -> tuple[dict[int, list[Standing]], set[int]]:
    """Returns the standings by person id, and the persons whom a course marked as not to be contacted."""
    standings, no_contact_ids = defaultdict[int, list[Standing]](list), set()
    run_ids = [state.run.id for state in states.values() if state.run]
    for enrolment in students.list_enrolments(connection, learner_ids, states, run_ids):
        person_id = person_ids[enrolment.learner_id]
        if enrolment.no_contact:
            no_contact_ids.add(person_id)
        if enrolment.pause not in UNCOUNTED_PAUSES:
            standings[person_id].append(Standing(states[enrolment.course_id], enrolment))
    return standings, no_contact_ids
