"""Manual links from actors to learners and from activities to courses. No link is inferred."""

from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

from forewarn.db.courses import catalog
from forewarn.db.courses.catalog import StoredCourse, get_course_by_key
from forewarn.db.courses.checks import MATCH_WINDOW, find_last_statement_time, load_actor_summaries
from forewarn.db.courses.learners import find_learner_ids
from forewarn.db.courses.records import load_part
from forewarn.db.database import Connection, Database
from forewarn.db.lti.course_links import CourseLink, find_links
from forewarn.db.lti.platforms import list_platforms
from forewarn.db.lti.roster_syncs import remove_staff_key
from forewarn.db.outreach.staff_members import list_staff_members
from forewarn.db.persons.refresh import link_accounts
from forewarn.db.statements import unmatched
from forewarn.db.statements.unmatched import Account
from forewarn.errors import ForewarnError
from forewarn.services.courses.calendars import terms_overlap
from forewarn.services.courses.validation import build_validated_course, lock_course_settings
from forewarn.services.transactions import with_read_transaction

list_unclaimed_activities = with_read_transaction(unmatched.list_unclaimed_activities)


class UnmatchedActor(NamedTuple):
    account: Account
    statement_count: int
    last_statement_at: datetime


class CourseActors(NamedTuple):
    roster: dict[str, str | None]  # names by learner key
    staff: dict[str, str | None]
    linked: list[Account]
    unmatched: list[UnmatchedActor]

    def count_roster_matches_by_home(self) -> dict[str, int]:
        """Counts the unmatched, unlinked accounts whose name equals a roster key."""
        unlinked = (actor.account for actor in self.unmatched if not actor.account.learner)
        return dict(Counter(account.home for account in unlinked if account.name in self.roster).most_common())


def load_course_actors(database: Database, course: StoredCourse, *, linked: bool, whole_course: bool) -> CourseActors:
    """Loads the linked accounts if `linked` is true, and the unmatched actors otherwise."""
    with database.begin_read() as connection:
        roster = dict(load_part(connection, course, "roster").select("learner", "name").iter_rows())
        names = roster | {member.key: member.viewer.get("name") for member in list_staff_members(connection, course.id)}
        staff = {key: names.get(key) for key in sorted(catalog.load_staff_keys(connection, course.id))}
        if linked:
            return CourseActors(roster, staff, unmatched.list_linked_accounts(connection, course), [])
        return CourseActors(roster, staff, [], _find_unmatched_actors(connection, course, whole_course))


def list_unmatched_actors(database: Database, key: str, whole_course: bool) -> list[UnmatchedActor]:
    with database.begin_read() as connection:
        return _find_unmatched_actors(connection, get_course_by_key(connection, key), whole_course)


def load_course_links(
    database: Database, course: StoredCourse
) -> tuple[list[StoredCourse], dict[int, str], list[CourseLink]]:
    """Returns the concurrent courses that share an activity, platform names by id, and the course's LTI contexts."""
    with database.begin_read() as connection:
        activities, courses = set(course.settings.activities), catalog.list_courses(connection)
        others = [other for other in courses if other.id != course.id and activities & {*other.settings.activities}]
        overlapping = [other for other in others if terms_overlap(other.settings, course.settings)]
        platform_names = {platform.id: platform.settings.name for platform in list_platforms(connection)}
        return overlapping, platform_names, find_links(connection, course_id=course.id)


def search_unclaimed_activities(
    database: Database, text: str, limit: int
) -> tuple[list[unmatched.UnclaimedActivity], list[StoredCourse]]:
    """Also returns all courses, as the possible link targets."""
    with database.begin_read() as connection:
        return unmatched.list_unclaimed_activities(connection, text, limit), catalog.list_courses(connection)


def link_actor(database: Database, key: str, home: str, name: str, learner: str) -> None:
    """The link applies in all of the learner's courses."""
    with lock_course_settings(database) as connection:
        course, account = get_course_by_key(connection, key), _get_account(connection, home, name)
        if learner not in load_part(connection, course, "roster")["learner"]:
            raise ForewarnError(f"{key} has no learner {learner!r}: give the key exactly as the roster has it.")
        if account.learner:
            raise ForewarnError(f"{name} is linked to the learner {account.learner} already: unlink it first.")
        learner_id = find_learner_ids(connection, course.realm, [learner])[learner]
        link_accounts(connection, account.home, {name: learner_id})


def unlink_actor(database: Database, home: str, name: str) -> None:
    with lock_course_settings(database) as connection:
        account = _get_account(connection, home, name)
        link_accounts(connection, account.home, {name: None})


def set_staff_status(database: Database, key: str, learner: str, is_staff: bool) -> None:
    """Needed for Moodle's non-editing teachers, who count as learners until their first launch."""
    with database.begin_write() as connection:
        course = get_course_by_key(connection, key)
        roster_keys = set(load_part(connection, course, "roster")["learner"])
        if learner not in roster_keys | catalog.load_staff_keys(connection, course.id):
            raise ForewarnError(f"{key} has no learner {learner!r}: give their user id in the LMS.")
        (catalog.add_staff_key if is_staff else remove_staff_key)(connection, course.id, learner)
        catalog.mark_course_changed(connection, course.id)


def mark_account_as_staff(database: Database, key: str, home: str, name: str) -> None:
    """Excludes a teacher who is not on the roster from the match rate."""
    with lock_course_settings(database) as connection:
        course = get_course_by_key(connection, key)
        if not can_be_staff(course, _get_account(connection, home, name)):
            raise ForewarnError(f"Staff are known by their key, so {home} must be one of the course's account homes.")
        if name in load_part(connection, course, "roster")["learner"]:
            raise ForewarnError(f"{name} is on the roster: `forewarn platform staff` leaves them out of the class.")
        catalog.add_staff_key(connection, course.id, name)
        catalog.mark_course_changed(connection, course.id)


def can_be_staff(course: StoredCourse, account: Account) -> bool:
    return account.home in [home.rstrip("/") for home in course.settings.account_homes]


def add_links(database: Database, key: str, activities: Iterable[str] = (), homes: Iterable[str] = ()) -> None:
    with lock_course_settings(database) as connection:
        course = get_course_by_key(connection, key).settings
        changes = {"activities": [*course.activities, *activities], "account_homes": [*course.account_homes, *homes]}
        catalog.save_course(connection, build_validated_course(course, **changes))


def _find_unmatched_actors(connection: Connection, course: StoredCourse, whole_course: bool) -> list[UnmatchedActor]:
    """Sorted by statement count. Starts `MATCH_WINDOW` before the last statement, or before the course's start."""
    if not (end := find_last_statement_time(connection, course.settings, datetime.now(UTC))):
        return []
    start = (min(end, course.settings.get_day_start(course.settings.start)) if whole_course else end) - MATCH_WINDOW
    summaries = load_actor_summaries(connection, course, start, end)
    summaries = {id_: summary for id_, summary in summaries.items() if not summary.learner}
    accounts = unmatched.load_accounts_by_id(connection, summaries)
    actors = [UnmatchedActor(accounts[id_], row.statement_count, row.last_seen_at) for id_, row in summaries.items()]
    return sorted(actors, key=lambda actor: (-actor.statement_count, actor.account[:2]))


def _get_account(connection: Connection, home: str, name: str) -> Account:
    if account := unmatched.find_account(connection, home.rstrip("/"), name):
        return account
    raise ForewarnError(f"No statement has named {name!r} of {home}: `forewarn course unmatched KEY` lists the actors.")
