"""LTI Dynamic Registration. An invitation is single-use and bound to one LMS URL."""

from datetime import UTC, datetime, timedelta

import msgspec

from forewarn.common import http
from forewarn.common.tokens import generate_token, hash_token
from forewarn.db.database import Database
from forewarn.db.lti.platforms import Invitation, Platform, PlatformKind, claim_invitation, save_invitation
from forewarn.errors import ForewarnError
from forewarn.integrations.lti.claims import LtiId
from forewarn.integrations.lti.configuration import CUSTOM_VARIABLES, TOOL_CONFIGURATION_KEY, build_registration_request
from forewarn.integrations.lti.urls import REGISTER_PATH, get_canvas_cloud_origins, require_public_url
from forewarn.services.lti import platforms
from forewarn.services.student_page.settings import is_student_page_enabled
from forewarn.settings import Settings

INVITATION_TTL = timedelta(days=7)


class _OpenIdConfiguration(msgspec.Struct):
    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    jwks_uri: str
    registration_endpoint: str


class _ToolConfiguration(msgspec.Struct, frozen=True):
    deployment_id: LtiId | None = None


class _RegistrationResponse(msgspec.Struct):
    client_id: LtiId
    tool: _ToolConfiguration = msgspec.field(default=_ToolConfiguration(), name=TOOL_CONFIGURATION_KEY)


def create_invitation(
    settings: Settings, database: Database, name: str, kind: PlatformKind, url: str, timezone: str = ""
) -> str:
    """Returns the registration URL to paste into the LMS."""
    if kind not in CUSTOM_VARIABLES:
        raise ForewarnError("Invitations are for Moodle and Canvas: register others with `forewarn platform add`.")
    platforms.validate_name_and_timezone(name, timezone)
    tool_url, token = require_public_url(settings), generate_token()
    site_url, expires_at = platforms.normalize_site_url(url), datetime.now(UTC) + INVITATION_TTL
    invitation = Invitation(name=name, kind=kind, url=site_url, timezone=timezone, expires_at=expires_at)
    with database.begin_write() as connection:
        platforms.check_name_available(connection, name)
        save_invitation(connection, hash_token(token), invitation)
    return f"{tool_url}{REGISTER_PATH}/{token}"


def register_platform(
    database: Database, tool_url: str, token: str, configuration_url: str, lms_token: str
) -> Platform:
    """Restores the invitation if registration fails, so that it can be retried."""
    with database.begin_write() as connection:
        if not (invitation := claim_invitation(connection, hash_token(token))):
            raise ForewarnError("This invitation is used or has expired: make another with `forewarn platform invite`.")
        platforms.check_name_available(connection, invitation.name)
    try:
        return _register_with_lms(database, tool_url, invitation, configuration_url, lms_token)
    except Exception:
        database.run_write(save_invitation, hash_token(token), invitation)
        raise


def _register_with_lms(
    database: Database, tool_url: str, invitation: Invitation, configuration_url: str, lms_token: str
) -> Platform:
    _check_invitation_origin(invitation, configuration_url)
    with http.HttpSession(http.INTERACTIVE_TIMEOUT_SECONDS) as session:
        session.headers["Authorization"] = f"Bearer {lms_token}"  # Canvas requires it for the configuration too
        response = session.get(configuration_url)
        openid = http.decode_json_response(response, _OpenIdConfiguration, "its OpenID configuration")
        for url in msgspec.structs.astuple(openid):
            _check_invitation_origin(invitation, url)
        if invitation.kind == "moodle" and openid.issuer != invitation.url:
            raise ForewarnError(f"This Moodle's address is {openid.issuer}: make an invitation for exactly that.")
        body = build_registration_request(tool_url, invitation.kind, is_student_page_enabled(database))
        response = session.post(openid.registration_endpoint, json=body)
        client = http.decode_json_response(response, _RegistrationResponse, "a registration")
    platform = Platform(
        **{name: getattr(invitation, name) for name in ("name", "kind", "url", "timezone")},
        issuer=openid.issuer,
        client_id=client.client_id,
        auth_url=openid.authorization_endpoint,
        token_url=openid.token_endpoint,
        jwks_url=openid.jwks_uri,
    )
    # Canvas may return its first deployment id, but creates another for each later install.
    deployments = [client.tool.deployment_id] if client.tool.deployment_id and invitation.kind != "canvas" else []
    return platforms.add_platform(database, platform, deployments).settings


def _check_invitation_origin(invitation: Invitation, url: str) -> None:
    cloud_origins = get_canvas_cloud_origins(invitation.url) if invitation.kind == "canvas" else ()
    if http.parse_origin(url) not in (http.require_secure_origin(invitation.url), *cloud_origins):
        raise ForewarnError(
            f"This invitation is for {invitation.url}, but the registration points to "
            f"{http.parse_origin(url) or 'no web address'}: make an invitation for the LMS's own address."
        )
