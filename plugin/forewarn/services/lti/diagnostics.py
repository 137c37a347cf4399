"""Checks the public URL, keys, clock skew, token and roster of a platform."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz

from forewarn.common import http
from forewarn.db.database import Database
from forewarn.db.lti.course_links import CourseLink, find_links
from forewarn.db.lti.platforms import Platform, get_platform_by_name
from forewarn.errors import ForewarnError
from forewarn.integrations.lti.jwks import fetch_jwks
from forewarn.integrations.lti.nrps import RosterClient
from forewarn.integrations.lti.oidc import CLOCK_LEEWAY_SECONDS
from forewarn.integrations.lti.urls import require_public_url
from forewarn.settings import Settings

CLIENT_ASSERTION_TTL_SECONDS = 60  # of the signed request that PyLTI1p3 sends for a token


@dataclass(frozen=True)
class DiagnosticResult:
    check_name: str
    is_ok: bool
    message: str


def diagnose_platform(settings: Settings, database: Database, name: str) -> list[DiagnosticResult]:
    """Sends requests to the LMS, and writes nothing to the database."""
    with database.begin_read() as connection:
        stored_platform = get_platform_by_name(connection, name)
        links = find_links(connection, platform_id=stored_platform.id)
    platform = stored_platform.settings
    results = [_run_check("Forewarn's address", lambda: require_public_url(settings))]
    results.append(_run_check("LMS's keys", lambda: _check_jwks(platform)))
    if not results[-1].is_ok:
        return results
    client = RosterClient(settings, platform)
    results.append(_run_check("Clocks", lambda: _check_clock_skew(platform)))
    results.append(_run_check("Token", lambda: client.fetch_token() and "granted"))
    if results[-1].is_ok and links:
        results.append(_run_check("Roster", lambda: _check_roster(client, links[0])))
    return results


def _run_check(check_name: str, check: Callable[[], str]) -> DiagnosticResult:
    try:
        return DiagnosticResult(check_name, True, check())
    except ForewarnError as error:
        return DiagnosticResult(check_name, False, str(error))


def _check_jwks(platform: Platform) -> str:
    if not (keys := fetch_jwks(platform.jwks_url)):
        raise ForewarnError(f"{platform.jwks_url} lists no keys: check that URL.")
    return f"{len(keys)} published"


def _check_clock_skew(platform: Platform) -> str:
    with http.HttpSession(http.INTERACTIVE_TIMEOUT_SECONDS) as session:
        lms_time = parsedate_tz(session.get(platform.jwks_url).headers.get("Date"))
    if not lms_time:
        return "the LMS sends no Date header"
    skew_seconds = abs(mktime_tz(lms_time) - int(time.time()))
    if skew_seconds > min(CLOCK_LEEWAY_SECONDS, CLIENT_ASSERTION_TTL_SECONDS):
        raise ForewarnError(f"The LMS's clock and this one differ by {skew_seconds} seconds: set both by NTP.")
    return f"{skew_seconds} s apart"


def _check_roster(client: RosterClient, link: CourseLink) -> str:
    if not link.members_url:
        raise ForewarnError("The last launch named no roster: allow Names and Roles in the LMS, then launch again.")
    learners = [member for member in client.fetch_members(link.members_url, link.context) if member.is_learner]
    if learners and not any(member.full_name for member in learners):
        raise ForewarnError("The roster has no names: have the LMS share names and email addresses with Forewarn.")
    return f"{len(learners)} learners in the course opened last"
