"""Tests what each connection's token may do, on request and every hour, and stores the result for the console."""

from datetime import UTC, datetime, timedelta

import msgspec

from forewarn.common.http import INTERACTIVE_TIMEOUT_SECONDS, HttpSession
from forewarn.db.admin import connection_checks
from forewarn.db.courses import discovery
from forewarn.db.courses.discovery import StoredConnection
from forewarn.db.courses.gradebooks import load_encrypted_tokens
from forewarn.db.database import Connection, Database
from forewarn.errors import ForewarnError
from forewarn.integrations.canvas import checks as canvas_checks
from forewarn.integrations.check_types import FEATURES, CheckResult, Feature
from forewarn.integrations.course_urls import LmsKind
from forewarn.integrations.lms_types import LmsSite, Selection
from forewarn.integrations.moodle import checks as moodle_checks
from forewarn.services.sync import connections
from forewarn.services.sync.gradebook_sites import list_gradebook_links
from forewarn.settings import Settings

CHECK_INTERVAL = timedelta(hours=1)
RETRY_DELAY = timedelta(minutes=10)  # after the LMS did not answer
GRANT_HINTS = moodle_checks.GRANT_HINTS | canvas_checks.GRANT_HINTS


def connect_checked_site(settings: Settings, database: Database, kind: LmsKind, address: str, token: str) -> str:
    """Returns the site's URL. A token that allows no call is rejected, so that it cannot replace a working one."""
    site = LmsSite(kind, connections.parse_site_url(address), token.strip())
    if (result := _fetch_result(database, site)).error:
        raise ForewarnError(f"The token was not saved. {result.error}")
    connections.connect_site(settings, database, site.url, site.token, kind)
    with database.begin_write() as connection:
        encrypted_token = load_encrypted_tokens(connection).get(site.url, "")
        connection_checks.save_check(connection, site.url, encrypted_token, msgspec.to_builtins(result))
    return site.url


def check_connection(settings: Settings, database: Database, address: str) -> CheckResult:
    url = connections.parse_site_url(address)
    if not (encrypted_token := database.run_read(load_encrypted_tokens).get(url)):
        raise ForewarnError(f"There is no token for {url}: `forewarn gradebook list` shows the sites.")
    try:
        result = _fetch_result(database, connections.get_site(settings, database, url))
    except ForewarnError as error:  # the token cannot be decrypted, or the kind of LMS is unknown
        result = CheckResult(token_state="refused", error=str(error))
    database.run_write(connection_checks.save_check, url, encrypted_token, msgspec.to_builtins(result))
    return result


def check_due_connections(settings: Settings, database: Database) -> None:
    checks = database.run_read(load_checks)
    for stored in connections.list_connections(database):
        checked_at, result = checks.get(stored.site, (None, None))
        interval = RETRY_DELAY if result and result.token_state == "unreachable" else CHECK_INTERVAL
        if stored.kind and (not checked_at or checked_at + interval <= datetime.now(UTC)):
            check_connection(settings, database, stored.site)


def load_checks(connection: Connection) -> dict[str, tuple[datetime, CheckResult]]:
    rows = connection_checks.load_checks(connection).items()
    return {site: (checked_at, msgspec.convert(result, CheckResult)) for site, (checked_at, result) in rows}


def list_used_features(stored: StoredConnection) -> tuple[Feature, ...]:
    return tuple(feature for feature in FEATURES if stored.selection or feature != "discovery")


def describe_problem(result: CheckResult, features: tuple[Feature, ...]) -> str | None:
    """Names what prevents `features` from working, and where to grant it."""
    missing = [row for row in result.missing if not row.is_optional and set(row.features) & set(features)]
    sentences = [
        f"The token lacks {', '.join(names)}. {hint}"
        for kind, hint in GRANT_HINTS.items()
        if (names := [row.name for row in missing if row.kind == kind])
    ]
    return result.error or " ".join(sentences) or None


def _fetch_result(database: Database, site: LmsSite) -> CheckResult:
    check_token = moodle_checks.check_token if site.kind == "moodle" else canvas_checks.check_token
    context_id = database.run_read(_find_context_id, site)
    try:
        with HttpSession(INTERACTIVE_TIMEOUT_SECONDS) as session:
            return check_token(session, site.url, site.token, context_id)
    except ForewarnError as error:
        return CheckResult(token_state="unreachable", error=str(error))


def _find_context_id(connection: Connection, site: LmsSite) -> str | None:
    """A selected Canvas account, or the Moodle course that was synced last, since a role may cover only those."""
    if site.kind == "canvas":
        stored = discovery.load_connections(connection).get(site.url)
        return next(iter(msgspec.convert((stored and stored.selection) or {}, Selection).account_ids), None)
    candidates = [
        (link.last_pull.pulled_at, lms_course.id)
        for link in list_gradebook_links(connection)
        for lms_course in link.lms_courses
        if lms_course.site == site.url and link.last_pull and link.last_pull.pulled_at
    ]
    return max(candidates)[1] if candidates else None
