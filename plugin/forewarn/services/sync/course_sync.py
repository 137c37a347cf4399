"""Synchronizes one course with its LMS: its gradebook, and its roster and staff if discovery follows it."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

import msgspec

from forewarn.db.courses import discovery
from forewarn.db.courses.catalog import StoredCourse
from forewarn.db.courses.datasets import load_active_batches
from forewarn.db.courses.discovery import DiscoveredCourse, FullSync
from forewarn.db.database import Connection, Database
from forewarn.db.privacy.tombstones import load_tombstones
from forewarn.errors import ForewarnError
from forewarn.integrations.connectors import open_connector
from forewarn.integrations.course_urls import LmsCourse
from forewarn.integrations.gradebook_types import Gradebook
from forewarn.integrations.lms_types import CourseListing, CourseSnapshot
from forewarn.services.sync.connections import SiteRegistry
from forewarn.services.sync.gradebook import PullResult, save_gradebooks
from forewarn.services.sync.lms_roster import apply_roster
from forewarn.services.sync.lms_staff import apply_staff, revoke_student_access

MAX_SNAPSHOT_AGE = timedelta(days=6, hours=12)  # a weekly full sync repairs whatever a version does not cover


def fetch_snapshot(sites: SiteRegistry, lms_course: LmsCourse, known_version: str | None = None) -> CourseSnapshot:
    with open_connector(sites.get_site(lms_course.kind, lms_course.site)) as connector:
        return connector.fetch_course(lms_course.id, known_version)


def sync_course(
    database: Database,
    sites: SiteRegistry,
    course: StoredCourse,
    *,
    incremental: bool = False,
    snapshots: Mapping[LmsCourse, CourseSnapshot] = {},
) -> PullResult:
    """One course may combine several LMS courses. `snapshots` has those that the caller has already fetched."""
    lms_courses = sites.list_connected_courses(course)
    rows = database.run_read(discovery.list_discovered_courses, course_id=course.id)
    last = _find_reusable_sync(database, course, rows) if incremental and len(lms_courses) == 1 else None
    snapshots = {
        row: snapshots.get(row) or fetch_snapshot(sites, row, last.version if last else None) for row in lms_courses
    }
    for site in {row.site for row in lms_courses if row.kind == "moodle"}:
        members = [member for row in lms_courses if row.site == site for member in snapshots[row].members]
        revoke_student_access(database, course.id, site, members)
    books = [snapshot.gradebook for snapshot in snapshots.values() if snapshot.gradebook]
    if last and not books:
        return PullResult(last.summary, last.warning)
    if rows:
        database.run_write(discovery.update_discovered_courses, {"course_id": course.id}, last_full_sync=None)
        _apply_members(database, sites, course, rows, snapshots)
    result = save_gradebooks(database, course, books)
    if rows and len(snapshots) == 1:
        version, expires_at = snapshots[lms_courses[0]].version, _compute_expiry(books[0], datetime.now(UTC))
        full_sync = FullSync(version, *database.run_read(_load_roster_state, course.id), expires_at, *result)
        values = {"last_full_sync": msgspec.to_builtins(full_sync)}
        database.run_write(discovery.update_discovered_courses, {"course_id": course.id}, **values)
    return result


def _find_reusable_sync(database: Database, course: StoredCourse, rows: list[DiscoveredCourse]) -> FullSync | None:
    if not rows or not (last := rows[0].last_full_sync) or last.expires_at <= datetime.now(UTC):
        return None
    digest, tombstone_count = database.run_read(_load_roster_state, course.id)
    # An import or its undo changes the digest, and a readmission removes tombstones.
    return last if digest == last.roster_digest and tombstone_count >= last.tombstone_count else None


def _load_roster_state(connection: Connection, course_id: int) -> tuple[str | None, int]:
    digests = (row.digest for (part, _), row in load_active_batches(connection, course_id).items() if part == "roster")
    return next(digests, None), len(load_tombstones(connection))


def _compute_expiry(gradebook: Gradebook, now: datetime) -> datetime:
    """The LMS's verdict on unsubmitted work changes at its due date, although nothing was edited."""
    due_dates = [row.due for rows in (gradebook.assessments, gradebook.entries) for row in rows]
    return min([now + MAX_SNAPSHOT_AGE, *(due for due in due_dates if due and due > now - timedelta(minutes=10))])


def _apply_members(
    database: Database,
    sites: SiteRegistry,
    course: StoredCourse,
    rows: list[DiscoveredCourse],
    snapshots: Mapping[LmsCourse, CourseSnapshot],
) -> None:
    if not (lms_courses := [lms_course for lms_course in snapshots if lms_course.site == rows[0].site]):
        return

    def fetch_member_ids() -> set[str]:
        with open_connector(sites.get_site(lms_courses[0].kind, lms_courses[0].site)) as connector:
            return {user_id for lms_course in lms_courses for user_id in connector.fetch_member_ids(lms_course.id)}

    if not (members := [member for lms_course in lms_courses for member in snapshots[lms_course].members]):
        raise ForewarnError("The LMS lists nobody in the course, so nobody was removed: check the token's permissions.")
    apply_roster(database, course, lms_courses[0], members, fetch_member_ids)
    has_separate_groups = any(msgspec.convert(row.listing, CourseListing).has_separate_groups for row in rows)
    apply_staff(database, course, lms_courses[0], members, has_separate_groups)
