"""Synchronizes rosters with their LMS: soon after the first launch, then every night."""

import logging
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import polars as pl

from forewarn.common.http import UnreachableError
from forewarn.db.courses.catalog import StoredCourse, get_course_by_id, get_course_by_key, load_staff_keys
from forewarn.db.courses.datasets import CourseUpdate, save_course_updates
from forewarn.db.courses.discovery import list_discovered_courses
from forewarn.db.courses.learners import ensure_learners
from forewarn.db.courses.lms_people import load_linked_keys
from forewarn.db.courses.records import load_part
from forewarn.db.database import Connection, Database
from forewarn.db.lti import roster_syncs
from forewarn.db.lti.course_links import CourseLink, find_links
from forewarn.db.lti.platforms import Platform, list_platforms
from forewarn.db.lti.roster_syncs import RosterSync
from forewarn.db.persons.refresh import link_accounts
from forewarn.db.privacy.tombstones import load_tombstones
from forewarn.errors import ForewarnError, describe_failure
from forewarn.integrations.lti.claims import sanitize_claim
from forewarn.integrations.lti.nrps import Member, RosterClient, TokenRequestError
from forewarn.records import SCHEMAS
from forewarn.services.imports.history import CourseHistory
from forewarn.services.lti.courses import has_lms_keys
from forewarn.services.lti.roles import apply_member_roles
from forewarn.services.sync import roster_diff
from forewarn.services.sync.gradebook_sites import load_inactive_keys
from forewarn.services.sync.roster_diff import RosterRow, collect_enrolled_keys, index_keys_by_account_name
from forewarn.settings import Settings

type RosterSources = list[tuple[Platform, CourseLink]]

log = logging.getLogger(__name__)

MIDNIGHT_LEAD_TIME = timedelta(hours=1)  # so that the nightly run includes the day's enrolment changes
RETRY_DELAY = timedelta(minutes=30)
MAX_CONCURRENT_PLATFORMS = 8


@dataclass(frozen=True)
class RosterSyncResult:
    student_count: int
    joined_count: int
    left_count: int


def sync_due_rosters(settings: Settings, database: Database) -> None:
    """Uses one thread per platform, so that an LMS that hangs delays only its own courses."""
    by_platform: dict[int | None, list[RosterSync]] = defaultdict(list)
    with database.begin_read() as connection:
        for sync in roster_syncs.list_due_syncs(connection, datetime.now(UTC)):
            links = find_links(connection, course_id=sync.course_id)
            by_platform[links[0].platform_id if links else None].append(sync)
    with ThreadPoolExecutor(MAX_CONCURRENT_PLATFORMS) as pool:
        for syncs in by_platform.values():
            pool.submit(_RosterSynchronizer(settings, database).sync_due_courses, syncs)


def sync_roster(settings: Settings, database: Database, course_key: str) -> RosterSyncResult:
    """Syncs immediately, even if not due. A failure changes only the course's row in `roster_syncs`."""
    with database.begin_read() as connection:
        course = get_course_by_key(connection, course_key)
    return _RosterSynchronizer(settings, database).sync_course(course)


def list_roster_sources(connection: Connection, course: StoredCourse) -> RosterSources:
    """The LTI contexts whose members form the roster, each with the registration of its latest launch."""
    platforms = {platform.id: platform.settings for platform in list_platforms(connection)}
    sources = {}
    for link in reversed(find_links(connection, course_id=course.id)):
        platform = platforms[link.platform_id]
        if has_lms_keys(course, platform, link.deployment):
            sources[platform.url, link.context] = platform, link
    return list(sources.values())


class _RosterSynchronizer:
    """Caches access tokens and connection failures across syncs, so that an unreachable LMS costs one timeout."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self.settings, self.database = settings, database
        self.clients: dict[Platform, RosterClient] = {}
        self.failures: dict[Platform, ForewarnError] = {}

    def sync_due_courses(self, syncs: list[RosterSync]) -> None:
        for sync in syncs:
            try:
                if course := self._claim_sync(sync):
                    self.sync_course(course)
            except ForewarnError as error:
                log.warning("The roster of course %d was not synced. %s", sync.course_id, error)
            except Exception:
                log.exception("The roster of course %d was not synced.", sync.course_id)

    def sync_course(self, course: StoredCourse) -> RosterSyncResult:
        with self.database.begin_read() as connection:
            sources = list_roster_sources(connection, course)
        if not sources:
            raise ForewarnError(
                f"The roster of {course.settings.key} does not come from an LMS: import it from a file, or, if its "
                "learners are Moodle's user ids, put Moodle's address in `account_homes` and open it from there."
            )
        try:
            result = self._update_roster(course, sources)
        except Exception as error:
            retry_at = datetime.now(UTC) + RETRY_DELAY
            with self.database.begin_write() as connection:
                roster_syncs.save_sync(connection, course.id, retry_at, error=describe_failure(error))
            raise
        now = datetime.now(UTC)
        with self.database.begin_write() as connection:
            next_due_at = course.settings.compute_next_daily_time(MIDNIGHT_LEAD_TIME, now)
            roster_syncs.save_sync(connection, course.id, next_due_at, synced_at=now, error=None)
        return result

    def _claim_sync(self, sync: RosterSync) -> StoredCourse | None:
        now = datetime.now(UTC)
        with self.database.begin_write() as connection:
            course = get_course_by_id(connection, sync.course_id)
            if not list_roster_sources(connection, course):
                roster_syncs.delete_sync(connection, course.id)
                return None
            # An LMS stops listing students after the course ends, which must not be recorded as leaving.
            is_over = course.settings.is_finished(course.settings.to_local_date(now)) and sync.synced_at
            due_at = course.settings.compute_next_daily_time(MIDNIGHT_LEAD_TIME, now) if is_over else now + RETRY_DELAY
            return course if roster_syncs.claim_sync(connection, sync, due_at) and not is_over else None

    def _update_roster(self, course: StoredCourse, sources: RosterSources) -> RosterSyncResult:
        members = self._fetch_course_members(course, sources)
        with self.database.begin_read() as connection:
            old_rows, staff = load_part(connection, course, "roster").to_dicts(), load_staff_keys(connection, course.id)
            last_sync = roster_syncs.find_sync(connection, course.id)
            inactive_keys = load_inactive_keys(connection, course)
            if list_discovered_courses(connection, course_id=course.id):  # its own sync has groups and suspensions
                return RosterSyncResult(len(collect_enrolled_keys(old_rows) - staff), joined_count=0, left_count=0)
        if collect_enrolled_keys(old_rows) - members.keys():
            # A removal during pagination can skip another member, so confirm absences with a second fetch.
            members |= self._fetch_course_members(course, sources)
        is_first = not (last_sync and last_sync.synced_at)
        unlisted_keys = {key for key in members if members[key].is_learner} - {row["learner"] for row in old_rows}
        with self.database.begin_read() as connection:
            join_times = CourseHistory(connection, course).load_join_times(unlisted_keys)
        now = datetime.now(UTC)
        new_rows = roster_diff.reconcile_roster(old_rows, members, now, is_first, inactive_keys, join_times)
        self._save_roster(course, sources[0][0], new_rows, members)
        old_keys, new_keys = collect_enrolled_keys(old_rows) - staff, collect_enrolled_keys(new_rows) - staff
        joined_keys, left_keys = new_keys - old_keys, old_keys - new_keys
        return RosterSyncResult(student_count=len(new_keys), joined_count=len(joined_keys), left_count=len(left_keys))

    def _fetch_course_members(self, course: StoredCourse, sources: RosterSources) -> dict[str, Member]:
        """Also applies the staff's roles. Omits erased students, whom the LMS may still list."""
        entries = [member for source in sources for member in self._fetch_context_members(*source)]
        members = {member.user_id: member for member in entries}
        with self.database.begin_write() as connection:
            for platform in {platform for platform, _ in sources}:
                apply_member_roles(connection, course.id, platform, entries)
        with self.database.begin_read() as connection:
            tombstones, platform = load_tombstones(connection), sources[0][0]
            if platform.kind == "canvas":  # discovery keys a learner whom no launch has listed by their Canvas id
                lti_keys = index_keys_by_account_name(platform, members)
                for name, key in load_linked_keys(connection, platform.url, lti_keys).items():
                    if name == key:
                        members[key] = members.pop(lti_keys[name])
        emails = {key: sanitize_claim(member.email) for key, member in members.items()}
        erased_keys = tombstones.find_matching_keys(course.realm, course.settings.account_homes, emails)
        keys_by_name = index_keys_by_account_name(platform, members)
        erased_keys |= {key for name, key in keys_by_name.items() if tombstones.has_account((platform.url, name))}
        return {key: member for key, member in members.items() if key not in erased_keys}

    def _fetch_context_members(self, platform: Platform, link: CourseLink) -> list[Member]:
        if not link.members_url:
            raise ForewarnError(
                f"{platform.name} has not said where the roster of its course {link.context} is: "
                "allow Forewarn to use Names and Roles there, then open it in that course."
            )
        if platform in self.failures:
            raise self.failures[platform]
        if platform not in self.clients:
            self.clients[platform] = RosterClient(self.settings, platform)
        try:
            return self.clients[platform].fetch_members(link.members_url, link.context)
        except (UnreachableError, TokenRequestError) as error:
            self.failures[platform] = error
            raise

    def _save_roster(
        self, course: StoredCourse, platform: Platform, rows: list[RosterRow], members: dict[str, Member]
    ) -> None:
        # An account links to only one learner, so a course in another realm must not overwrite the link.
        if course.realm == platform.url:
            keys_by_name = index_keys_by_account_name(platform, members)
            learner_ids = ensure_learners(self.database, course.realm, keys_by_name.values())
            ids_by_name = {name: learner_ids[key] for name, key in keys_by_name.items()}
            with self.database.begin_write() as connection:
                link_accounts(connection, platform.url, ids_by_name)
        roster = pl.DataFrame(rows, schema=SCHEMAS["roster"])
        save_course_updates(self.database, [CourseUpdate(course.settings, {"roster": roster}, keep_settings=True)])
