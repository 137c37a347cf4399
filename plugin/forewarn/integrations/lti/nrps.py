"""Fetches a course's members from the Names and Role Provisioning Services (NRPS)."""

import re
import time
from xml.sax.saxutils import unescape

import msgspec
import requests
from pylti1p3.exception import LtiServiceException
from pylti1p3.service_connector import ServiceConnector
from pylti1p3.utils import add_param_to_url

from forewarn.common import http
from forewarn.db.lti.platforms import Platform
from forewarn.errors import ForewarnError
from forewarn.integrations.lti import claims
from forewarn.integrations.lti.keys import load_current_key
from forewarn.integrations.lti.oidc import build_registration
from forewarn.integrations.lti.urls import JWKS_PATH, list_platform_origins
from forewarn.settings import Settings

MEMBERSHIP_MEDIA_TYPE = "application/vnd.ims.lti-nrps.v2.membershipcontainer+json"
MAX_MEMBERS = 100_000
MAX_PAGES = MAX_MEMBERS // 50
TOKEN_MARGIN_SECONDS = 60


class TokenRequestError(ForewarnError):
    """The LMS granted no access token, so none of its rosters can be read."""


class Member(claims.UserClaims, frozen=True, kw_only=True):
    user_id: claims.LtiId
    roles: list[str]
    status: str | None = None
    ext_user_username: str | None = None
    message: list[claims.CustomClaims] | None = None

    @property
    def is_staff(self) -> bool:
        return bool(claims.expand_roles(self.roles) & {claims.INSTRUCTOR_ROLE, claims.TEST_USER_ROLE})

    @property
    def is_active(self) -> bool:
        return self.status in (None, "Active")

    @property
    def is_learner(self) -> bool:
        return self.is_active and claims.LEARNER_ROLE in claims.expand_roles(self.roles) and not self.is_staff

    @property
    def variables(self) -> claims.CustomClaims:
        return self.message[0] if self.message else claims.CustomClaims()


class _MembershipPage(msgspec.Struct):
    members: list[Member]
    context: claims.ContextClaim | None = None


class RosterClient(ServiceConnector):
    """Caches its token per instance, because PyLTI1p3's cache is shared by all clients of an issuer."""

    def __init__(self, settings: Settings, platform: Platform, timeout_seconds: float | None = None) -> None:
        key = load_current_key(settings)
        # The library annotates a PEM string but passes the value straight to PyJWT, which expects a `jwt.Key`.
        registration = build_registration(platform).set_tool_private_key(key.private_key)  # type: ignore[arg-type]
        self.session = http.HttpSession(timeout_seconds or http.BACKGROUND_TIMEOUT_SECONDS)
        super().__init__(registration.set_tool_public_key(key.public_pem), self.session)
        self.platform = platform
        self.jwks_url = settings.public_url.rstrip("/") + JWKS_PATH
        self._token, self._token_expires_at = "", 0.0

    def fetch_token(self) -> str:
        try:
            return self.get_access_token([claims.ROSTER_SCOPE])
        except LtiServiceException as error:
            raise TokenRequestError(_format_token_error(self.platform, error.response, self.jwks_url)) from error
        except (KeyError, TypeError, ValueError) as error:
            raise TokenRequestError(f"{self.platform.token_url} returned no token: check that URL.") from error

    def fetch_members(self, members_url: str, context: str, role: str | None = None) -> list[Member]:
        """Returns every member or raises. With `role`, check each member's roles: Moodle's `next` link drops it."""
        origin = http.parse_origin(members_url)
        if origin not in (*list_platform_origins(self.platform), http.parse_origin(self.platform.token_url)):
            raise ForewarnError(
                f"The roster is at {origin}, which is not an address of {self.platform.name}: "
                "if it should be, add it with `forewarn platform set --origin`."
            )
        if self.platform.kind == "canvas":
            members_url = add_param_to_url(members_url, "rlid", context)  # adds each member's sections and Canvas id
        if role:
            members_url = add_param_to_url(members_url, "role", role)
        members: dict[str, Member] = {}
        for response in http.fetch_linked_pages(self._fetch_page, members_url, "the roster", MAX_PAGES):
            page = http.decode_json_response(response, _MembershipPage, "the roster")
            if page.context and page.context.id != context:
                raise ForewarnError(f"{self.platform.url} sent another course's roster: open Forewarn in the course.")
            members |= {member.user_id: member for member in page.members}
            if len(members) > MAX_MEMBERS:
                raise ForewarnError(f"The roster has over {MAX_MEMBERS:,} members: import it from a file instead.")
        return [_unescape_member(member) if self.platform.kind == "moodle" else member for member in members.values()]

    def _fetch_page(self, url: str) -> requests.Response:
        headers = {"Authorization": f"Bearer {self.fetch_token()}", "Accept": MEMBERSHIP_MEDIA_TYPE}
        response = self.session.get(url, headers=headers)
        if response.status_code in (401, 403, 404):
            raise ForewarnError(
                f"{self.platform.url} withheld the roster (HTTP {response.status_code}): "
                "check that the course is still open there, with Forewarn installed and allowed to read its members."
            )
        return response

    def _get_cached_access_token(self, scope_key: str) -> str | None:
        return self._token if time.monotonic() < self._token_expires_at else None

    def _cache_access_token(self, scope_key: str, access_token: str, expires_in: float) -> None:
        self._token, self._token_expires_at = access_token, time.monotonic() + float(expires_in) - TOKEN_MARGIN_SECONDS


def _unescape_member(member: Member) -> Member:
    """Moodle HTML-escapes roster fields: `&` arrives as `&amp;`."""
    return msgspec.structs.replace(member, name=unescape(member.full_name), email=unescape(member.email or ""))


def _format_token_error(platform: Platform, response: requests.Response, jwks_url: str) -> str:
    """Infers the cause of a failed token request, and its fix, from `response`."""
    try:
        body = msgspec.json.decode(response.content, type=dict[str, object])
    except msgspec.DecodeError, UnicodeDecodeError, RecursionError:
        body = {}
    detail = " ".join(str(body.get(field, "")) for field in ("error", "error_description")).strip()[:200]
    if not body and platform.kind == "moodle" and response.status_code in (404, 500):
        fix = (
            f"it probably cannot fetch {jwks_url}, so allow that host and port under Site administration > Security > "
            "HTTP security, or paste the key from `forewarn platform public-key` into the tool's settings"
        )
    elif "invalid_scope" in detail:
        fix = "allow the tool to use Names and Roles in the LMS"
    elif "invalid_client" in detail:
        fix = f"check that client {platform.client_id} exists there and is switched on"
    elif re.search(r"\baud", detail, re.I):
        fix = "set --token-url to exactly the address that the LMS has for itself, with no slash at the end"
    elif re.search(r"\b(expired|exp|iat|nbf)\b", detail, re.I):
        fix = "synchronize the clocks of both servers"
    elif body:
        fix = f"check that it can fetch {jwks_url}, or that the public key pasted into it is the current one"
    else:
        fix = f"check that {platform.token_url} is its token endpoint"
    return f"{platform.url} refused a token (HTTP {response.status_code}{', ' if detail else ''}{detail}): {fix}."
