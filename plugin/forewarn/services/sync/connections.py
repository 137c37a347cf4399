"""The connection to each LMS: its kind and its token."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime

from msgspec.structs import replace

from forewarn.common import encryption
from forewarn.common.http import require_secure_origin
from forewarn.db.courses import activity_pulls, discovery, gradebooks
from forewarn.db.courses.catalog import StoredCourse, list_courses
from forewarn.db.courses.discovery import StoredConnection
from forewarn.db.database import Connection, Database
from forewarn.db.lti.platforms import list_platforms
from forewarn.errors import ForewarnError
from forewarn.integrations.course_urls import LmsCourse, LmsKind, list_lms_courses, strip_page_path
from forewarn.integrations.lms_types import LmsSite
from forewarn.settings import Settings


class SiteRegistry:
    """Decrypts each token on first use. The connectors of one sync share its `LmsSite` objects."""

    def __init__(self, settings: Settings, encrypted_tokens: Mapping[str, str]) -> None:
        self._settings, self._encrypted_tokens = settings, encrypted_tokens
        self._sites: dict[tuple[LmsKind, str], LmsSite] = {}

    def get_site(self, kind: LmsKind, url: str) -> LmsSite:
        if (kind, url) not in self._sites:
            token = encryption.decrypt_secret(self._settings, self._encrypted_tokens[url])
            self._sites[kind, url] = LmsSite(kind, url, token)
        return self._sites[kind, url]

    def list_connected_courses(self, course: StoredCourse) -> list[LmsCourse]:
        return [row for row in list_lms_courses(course.settings) if row.site in self._encrypted_tokens]


def load_site_registry(settings: Settings, database: Database) -> SiteRegistry:
    return SiteRegistry(settings, database.run_read(gradebooks.load_encrypted_tokens))


def connect_site(settings: Settings, database: Database, address: str, token: str, kind: LmsKind | None = None) -> str:
    """Stores `token` for every course of the site at `address` (a form field's name). Returns a message to show."""
    site, token = parse_site_url(address), token.strip()
    if not re.fullmatch(r"[!-~]{8,2000}", token):
        raise ForewarnError("That is not a token: paste it whole, with nothing around it.")
    with database.begin_write() as connection:
        gradebooks.save_token(connection, site, encryption.encrypt_secret(settings, token))
        activity_pulls.clear_retry_delays(connection)
        stored, now = discovery.load_connections(connection)[site], datetime.now(UTC)
        if stored.selection and kind not in (None, stored.kind):
            raise ForewarnError(f"{site} is connected as {stored.kind}, not {kind}: disconnect it first.")
        discovery.update_connection(connection, site, kind=kind or stored.kind, discovery_due_at=now)
        discovery.update_discovered_courses(connection, {"site": site}, due_at=now)
        sites_by_course = [
            {row.site for row in list_lms_courses(course.settings)} for course in list_courses(connection)
        ]
    if not (course_count := sum(site in sites for sites in sites_by_course)):
        return f"Saved the token for {site}. No course has an activity there yet: select its courses next."
    return f"Saved the token for {site}. Courses that will use it: {course_count}."


def disconnect_site(database: Database, url: str) -> None:
    """Keeps the courses, with the rosters and scores that were already pulled."""
    with database.begin_write() as connection:
        if not gradebooks.delete_token(connection, site := parse_site_url(url)):
            raise ForewarnError(f"There is no token for {site}: `forewarn gradebook list` shows the sites.")


def list_connections(database: Database) -> list[StoredConnection]:
    """A `kind` that was not stored is inferred from the site's courses or its LTI registration, if there are any."""
    with database.begin_read() as connection:
        rows = discovery.load_connections(connection).values()
        return [replace(row, kind=row.kind or _infer_kind(connection, row.site)) for row in rows]


def get_site(settings: Settings, database: Database, address: str) -> LmsSite:
    url = parse_site_url(address)
    if not (stored := next((row for row in list_connections(database) if row.site == url), None)):
        raise ForewarnError(f"There is no token for {url}: connect it first.")
    if not stored.kind:
        raise ForewarnError(f"Forewarn cannot tell whether {url} is Moodle or Canvas: connect it again with its kind.")
    return LmsSite(stored.kind, url, encryption.decrypt_secret(settings, stored.sealed_token))


def parse_site_url(url: str) -> str:
    """Keeps the path, since Moodle may be installed below one. Also accepts the URL of a page in the LMS."""
    url = url.strip()
    path = re.sub(r"^\w+://[^/?#]*|[?#].*", "", url)
    return require_secure_origin(url) + strip_page_path(path)


def _infer_kind(connection: Connection, site: str) -> LmsKind | None:
    for platform in list_platforms(connection):
        if platform.settings.url == site and platform.settings.kind != "other":
            return platform.settings.kind
    lms_courses = (row for course in list_courses(connection) for row in list_lms_courses(course.settings))
    return next((row.kind for row in lms_courses if row.site == site), None)
