"""Discovery: lists the courses that an admin selected at an LMS, and keeps their settings up to date."""

import logging
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import msgspec

from forewarn.course import Course
from forewarn.db.courses import catalog, discovery, gradebooks, lms_people
from forewarn.db.courses.catalog import StoredCourse
from forewarn.db.courses.categories import save_course_category
from forewarn.db.courses.discovery import DiscoveredCourse
from forewarn.db.database import Connection, Database
from forewarn.db.lti.platforms import StoredPlatform, list_platforms, lock_platform
from forewarn.errors import ForewarnError, describe_failure
from forewarn.integrations.connectors import open_connector
from forewarn.integrations.course_urls import LmsCourse, LmsKind
from forewarn.integrations.lms_types import CourseListing, LmsSite, Scope, Selection
from forewarn.services.courses.validation import lock_course_settings
from forewarn.services.lti.courses import find_or_create_offering
from forewarn.services.lti.new_course import is_valid_timezone
from forewarn.services.sync import listing_settings
from forewarn.services.sync.connections import get_site
from forewarn.services.sync.listing_settings import ListingStatus
from forewarn.settings import Settings

log = logging.getLogger(__name__)

DISCOVERY_INTERVAL = timedelta(hours=6)  # a listing takes few requests, and a course may start on any day
RETRY_DELAY = timedelta(hours=1)


class PreviewRow(NamedTuple):
    listing: CourseListing
    course: Course  # the settings that it would be created with
    status: ListingStatus  # only a "running" course is synced
    existing_key: str | None = None  # of the unfinished course that already names this LMS course


class _SiteContext(NamedTuple):
    kind: LmsKind
    url: str
    selection: Selection
    platform: StoredPlatform | None
    now: datetime

    def build_row(self, listing: CourseListing) -> PreviewRow:
        lms_course, platform = (
            LmsCourse(self.kind, self.url, listing.id),
            self.platform.settings if self.platform else None,
        )
        course = listing_settings.build_course_from_listing(lms_course, listing, self.selection, platform, self.now)
        return PreviewRow(listing, course, listing_settings.get_listing_status(listing, course, self.now))


def fetch_scopes(settings: Settings, database: Database, address: str) -> list[Scope]:
    with open_connector(get_site(settings, database, address)) as connector:
        return connector.fetch_scopes()


def preview_selection(settings: Settings, database: Database, address: str, selection: Selection) -> list[PreviewRow]:
    """Changes nothing."""
    site = get_site(settings, database, address)
    with database.begin_read() as connection:
        context, courses = _build_context(connection, site.kind, site.url, selection), catalog.list_courses(connection)
    current = [row.settings for row in courses if not row.settings.is_finished(row.settings.to_local_date(context.now))]
    keys_by_url = {url: course.key for course in current for url in course.activities}
    rows = map(context.build_row, _fetch_validated_listings(site, selection))
    return [row._replace(existing_key=keys_by_url.get(row.course.activities[0])) for row in rows]


def save_selection(settings: Settings, database: Database, address: str, selection: Selection) -> list[PreviewRow]:
    """Replaces the site's selection, and makes its running courses due. Deselected courses keep their data."""
    site, rows = get_site(settings, database, address), preview_selection(settings, database, address, selection)
    with lock_course_settings(database) as connection:
        discovery.update_connection(connection, site.url, kind=site.kind, selection=msgspec.to_builtins(selection))
        _stop_following(connection, site.url, {row.listing.id for row in rows})
        _apply_listings(connection, site.url, [row.listing for row in rows])
    return rows


def clear_selection(settings: Settings, database: Database, address: str) -> None:
    """The courses keep their data, and their gradebooks are still pulled."""
    url = get_site(settings, database, address).url
    with database.begin_write() as connection:
        discovery.update_connection(connection, url, selection=None, discovery_error=None)
        _stop_following(connection, url, set())


def discover_due_sites(settings: Settings, database: Database, force: bool = False) -> list[str]:
    """Returns the error of each site that failed. A course that a listing omits is still followed."""
    errors = []
    for stored in database.run_read(discovery.load_connections).values():
        if stored.selection is None or not (
            force or (stored.discovery_due_at or datetime.now(UTC)) <= datetime.now(UTC)
        ):
            continue
        try:
            with open_connector(get_site(settings, database, stored.site)) as connector:
                listings = connector.fetch_courses(msgspec.convert(stored.selection, Selection))
            with lock_course_settings(database) as connection:
                latest = discovery.load_connections(connection).get(stored.site)
                if latest and latest.selection == stored.selection:
                    _apply_listings(connection, stored.site, listings)
        except Exception as error:
            errors.append(message := describe_failure(error))
            is_unexpected = not isinstance(error, ForewarnError)
            log.warning("The courses of %s were not listed. %s", stored.site, message, exc_info=is_unexpected)
            values = {"discovery_due_at": datetime.now(UTC) + RETRY_DELAY, "discovery_error": message}
            database.run_write(discovery.update_connection, stored.site, **values)
    return errors


def link_course(database: Database, site: str, lms_id: str) -> StoredCourse:
    """Creates the course, unless a launch or a file has. Called once its first sync has found students."""
    with lock_course_settings(database) as connection:
        if not (rows := discovery.list_discovered_courses(connection, site=site, lms_id=lms_id)):
            raise ForewarnError(f"Course {lms_id} of {site} was deselected during its sync.")
        context = _load_context(connection, site)
        if context.platform:
            lock_platform(connection, context.platform.id)  # as a launch does
        row = context.build_row(msgspec.convert(rows[0].listing, CourseListing))
        course = find_or_create_offering(connection, None, row.course, site, context.now)
        # A launch took its values from the LMS. In a course from a file or the console, all were set by hand.
        applied = listing_settings.serialize_confirmed_settings(row.course) if course.realm == site else {}
        discovery.set_realm_if_empty(connection, course.id, site)
        course = _update_settings(connection, catalog.get_course_by_id(connection, course.id), row, applied, context)
        gradebooks.save_pull(connection, course.id, context.now)  # so that an interrupted sync is resumed
        values = {"course_id": course.id, "last_full_sync": None, "error": None}
        discovery.update_discovered_courses(connection, {"site": site, "lms_id": lms_id}, **values)
    return course


def _fetch_validated_listings(site: LmsSite, selection: Selection) -> list[CourseListing]:
    if selection.timezone and not is_valid_timezone(selection.timezone):
        raise ForewarnError(f"{selection.timezone!r} is not a time zone: give a name such as Europe/Dublin.")
    ids_by_kind = {"category": selection.category_ids, "account": selection.account_ids, "term": selection.term_ids}
    if not (selected := {(kind, key) for kind, keys in ids_by_kind.items() for key in keys}):
        raise ForewarnError(
            f"Nothing is selected: give {'a category' if site.kind == 'moodle' else 'a term or an account'}."
        )
    with open_connector(site) as connector:
        if unknown := selected - {(scope.kind, scope.id) for scope in connector.fetch_scopes()}:
            kind, key = min(unknown)
            raise ForewarnError(f"{site.url} shows the token no {kind} with the id {key!r}: select one that it lists.")
        return connector.fetch_courses(selection)


def _build_context(connection: Connection, kind: LmsKind, url: str, selection: Selection) -> _SiteContext:
    platforms = [platform for platform in list_platforms(connection) if platform.settings.kind == kind]
    platform = next((platform for platform in platforms if platform.settings.url == url), None)
    if not platform and (alias := next((row.settings for row in platforms if url in row.settings.other_origins), None)):
        raise ForewarnError(f"Launches from {url} name their courses at {alias.url}: connect that address instead.")
    return _SiteContext(kind, url, selection, platform, datetime.now(UTC))


def _load_context(connection: Connection, site: str) -> _SiteContext:
    stored = discovery.load_connections(connection)[site]
    assert stored.kind
    return _build_context(connection, stored.kind, site, msgspec.convert(stored.selection, Selection))


def _stop_following(connection: Connection, site: str, retained_ids: set[str]) -> None:
    for row in discovery.list_discovered_courses(connection, site=site):
        if row.lms_id not in retained_ids:
            _unlink_course(connection, row)


def _unlink_course(connection: Connection, row: DiscoveredCourse) -> None:
    """Also deletes the staff list, which would no longer follow the LMS but would still grant access."""
    discovery.delete_discovered_course(connection, row.site, row.lms_id)
    if row.course_id and not discovery.list_discovered_courses(connection, course_id=row.course_id):
        lms_people.replace_lms_staff(connection, row.course_id, [])


def _apply_listings(connection: Connection, site: str, listings: list[CourseListing]) -> None:
    context = _load_context(connection, site)
    known = {row.lms_id: row for row in discovery.list_discovered_courses(connection, site=site)}
    for row in map(context.build_row, listings):
        stored, listing = known.get(row.listing.id), msgspec.to_builtins(row.listing)
        if stored and stored.course_id and _update_linked_course(connection, stored, stored.course_id, row, context):
            if listing != stored.listing:
                filters: dict[str, str | int] = {"site": site, "lms_id": stored.lms_id}
                discovery.update_discovered_courses(connection, filters, listing=listing, last_full_sync=None)
        elif row.status == "running":
            discovery.save_discovered_course(connection, site, row.listing.id, listing=listing, due_at=context.now)
        elif stored:
            discovery.delete_discovered_course(connection, site, stored.lms_id)
    values = {"discovery_due_at": context.now + DISCOVERY_INTERVAL, "discovered_at": context.now}
    discovery.update_connection(connection, site, discovery_error=None, **values)


def _update_linked_course(
    connection: Connection, stored: DiscoveredCourse, course_id: int, row: PreviewRow, context: _SiteContext
) -> bool:
    """Returns False after unlinking a course that no longer is the LMS course's current offering."""
    course = catalog.get_course_by_id(connection, course_id)
    settings, today = course.settings, course.settings.to_local_date(context.now)
    is_reset = listing_settings.is_new_offering(settings, row.course, today)
    if is_reset and not settings.is_finished(today):
        end = min(row.course.start, today) - timedelta(days=1)
        catalog.save_course(connection, msgspec.structs.replace(settings, end=end))
    if is_reset or row.course.activities[0] not in settings.activities:
        _unlink_course(connection, stored)
        return False
    _update_settings(connection, course, row, stored.applied_settings or {}, context)
    return True


def _update_settings(
    connection: Connection, course: StoredCourse, row: PreviewRow, applied: dict[str, str], context: _SiteContext
) -> StoredCourse:
    today, listed = course.settings.to_local_date(context.now), row.course
    settings = listing_settings.merge_settings(course.settings, listed, applied, row.status == "running", today)
    if course.realm == context.url and not settings.account_homes:
        settings = msgspec.structs.replace(settings, account_homes=listed.account_homes)
    lms_values = listing_settings.serialize_confirmed_settings(listed)
    followed = {name: value for name, value in lms_values.items() if value == str(getattr(settings, name))}
    is_from_lms = {name for name in followed if name in applied or name in course.settings.unconfirmed}
    applied = applied | {name: followed[name] for name in is_from_lms}
    filters: dict[str, str | int] = {"site": context.url, "lms_id": row.listing.id}
    discovery.update_discovered_courses(connection, filters, applied_settings=applied)
    save_course_category(connection, course.id, row.listing.category, row.listing.term)
    return catalog.save_course(connection, settings)
