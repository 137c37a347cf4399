"""The OpenID Connect exchange that starts a launch.

A login generates a secret that only the browser stores. The state and the nonce are hashes of it, so a login writes
nothing to the database, and a launch is valid only in the browser that started the login.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

import jwt
import msgspec
from pylti1p3.contrib.flask.message_launch import FlaskMessageLaunch
from pylti1p3.contrib.flask.oidc_login import FlaskOIDCLogin
from pylti1p3.contrib.flask.request import FlaskRequest
from pylti1p3.exception import LtiException
from pylti1p3.registration import Registration
from pylti1p3.tool_config.abstract import ToolConfAbstract

from forewarn.common.tokens import generate_token, hash_token
from forewarn.db.database import Database
from forewarn.db.lti.platforms import Platform, StoredPlatform, list_platforms
from forewarn.db.lti.sessions import claim_nonce
from forewarn.errors import ForewarnError
from forewarn.integrations.lti.claims import CLAIM_PREFIX, LaunchClaims, sanitize_claim
from forewarn.integrations.lti.jwks import fetch_jwks_cached

# templates/lti/refused.html shows the advice for each reason.
RejectionReason = Literal[
    "not_a_launch",
    "unknown_platform",
    "unknown_deployment",
    "lms_error",
    "lms_unreachable",
    "other_browser",
    "expired",
    "used",
    "unverified",
    "no_course",
    "not_signed_in",
    "sections_unknown",
]

CLOCK_LEEWAY_SECONDS = 120
STATE_PATTERN = re.compile(r"state-[0-9a-f]{32}")


class LaunchRejectedError(ForewarnError):
    """`detail` is for the administrator, and is shown below the advice for `reason`."""

    def __init__(self, reason: RejectionReason, detail: str = "") -> None:
        super().__init__(detail[:500])
        self.reason = reason


@dataclass(frozen=True)
class OidcLogin:
    secret: str
    state: str
    auth_url: str


def start_login(platform: Platform, fields: Mapping[str, str], launch_url: str) -> OidcLogin:
    """The redirect URI is always `launch_url`, regardless of `target_link_uri` in `fields`."""
    secret = generate_token()
    login = _StatelessOidcLogin(platform, fields, secret)
    return OidcLogin(secret, _derive_state(secret), login.get_redirect_object(launch_url).get_redirect_url())


def resolve_platform(database: Database, issuer: object, client_id: object) -> StoredPlatform:
    """`client_id` may be None if `issuer` has exactly one registration."""
    with database.begin_read() as connection:
        candidates = list_platforms(connection, sanitize_claim(str(issuer)))
    matches = [platform for platform in candidates if client_id in (None, platform.settings.client_id)]
    if len(matches) != 1:
        cause = f"No registration has the issuer {issuer!r} and the client id {client_id!r}"
        raise LaunchRejectedError("unknown_platform", f"{cause}: compare them with `forewarn platform list`.")
    return matches[0]


def resolve_token_platform(database: Database, id_token: str) -> StoredPlatform:
    """Selects, from unverified claims, the platform whose keys must verify `id_token`."""
    try:
        claims = jwt.decode(id_token, options={"verify_signature": False})
    except (jwt.InvalidTokenError, RecursionError) as error:
        raise LaunchRejectedError("unverified", "The id_token is not a JSON Web Token.") from error
    audience = claims.get("aud")
    only_audience = audience[0] if isinstance(audience, list) and len(audience) == 1 else audience
    return resolve_platform(database, claims.get("iss"), claims.get("azp") or only_audience or "")


def verify_launch(database: Database, platform: Platform, id_token: str, state: str, secret: str) -> LaunchClaims:
    if not secret or state != _derive_state(secret):
        raise LaunchRejectedError("other_browser")
    launch = _LaunchVerifier(platform, id_token).verify()
    if launch.nonce != _derive_nonce(secret):
        raise LaunchRejectedError("unverified", "The id_token has the nonce of another login.")
    # The nonce must outlive the token on every server, allowing for clock skew.
    expires_at = datetime.fromtimestamp(launch.exp + 2 * CLOCK_LEEWAY_SECONDS, UTC)
    with database.begin_write() as connection:
        is_new = claim_nonce(connection, launch.nonce, expires_at)
    if not is_new:
        raise LaunchRejectedError("used")
    return launch


def build_registration(platform: Platform) -> Registration:
    """Converts `platform` to PyLTI1p3's representation."""
    registration = Registration().set_issuer(platform.issuer).set_client_id(platform.client_id)
    registration.set_auth_login_url(platform.auth_url).set_auth_token_url(platform.token_url)
    return registration.set_key_set_url(platform.jwks_url)


def _derive_state(secret: str) -> str:
    return "state-" + hash_token(f"state {secret}")[:32]


def _derive_nonce(secret: str) -> str:
    return hash_token(f"nonce {secret}")


def _build_library_request(fields: Mapping[str, str]) -> Any:
    """PyLTI1p3 requires a session to write to. This one is discarded."""
    return FlaskRequest(cookies={}, session={}, request_data=fields, request_is_secure=True)  # type: ignore[no-untyped-call]


class _SinglePlatformConfig(ToolConfAbstract[Any]):
    def __init__(self, platform: Platform) -> None:
        self.registration = build_registration(platform)

    def find_registration_by_issuer(self, *_: Any, **__: Any) -> Registration:
        return self.registration


class _StatelessOidcLogin(FlaskOIDCLogin):
    def __init__(self, platform: Platform, fields: Mapping[str, str], secret: str) -> None:
        super().__init__(_build_library_request(fields), _SinglePlatformConfig(platform))  # type: ignore[abstract]
        self.secret = secret

    def _get_uuid(self) -> str:
        return _derive_state(self.secret).removeprefix("state-")

    def _generate_nonce(self) -> str:
        return _derive_nonce(self.secret)


class _LaunchVerifier(FlaskMessageLaunch):
    def __init__(self, platform: Platform, id_token: str) -> None:
        super().__init__(_build_library_request({"id_token": id_token}), _SinglePlatformConfig(platform))  # type: ignore[abstract]
        self.platform = platform
        self._registration = build_registration(platform)
        self.set_auto_validation(False)

    def verify(self) -> LaunchClaims:
        try:
            self.validate_jwt_format().validate_jwt_signature()
            claims = self.get_launch_data()
            if not claims.get("sub"):
                raise LaunchRejectedError("not_signed_in")
            if not self.is_resource_launch():
                message_type = claims.get(CLAIM_PREFIX + "message_type")
                raise LaunchRejectedError("no_course", f"The message is a {message_type!r}.")
            self.validate_message()
            return msgspec.convert(claims, LaunchClaims)
        except (jwt.ExpiredSignatureError, jwt.ImmatureSignatureError) as error:
            raise LaunchRejectedError("expired", f"{error}: check the clocks of both servers.") from error
        except (LtiException, jwt.PyJWTError, msgspec.ValidationError, AttributeError, UnicodeError) as error:
            raise LaunchRejectedError("unverified", f"The id_token was refused: {error}") from error

    def fetch_public_key(self, key_set_url: str) -> Any:
        try:
            return {"keys": fetch_jwks_cached(key_set_url, self._jwt["header"].get("kid"))}
        except ForewarnError as error:
            raise LaunchRejectedError("lms_unreachable", str(error)) from error

    def validate_jwt_signature(self) -> _LaunchVerifier:
        """Replaces PyLTI1p3's check, which allows no clock skew and accepts a token without `exp`."""
        jwt.decode(
            self._get_id_token(),
            jwt.Key.load(self.get_public_key()[0], "RS256"),
            algorithms=["RS256"],
            audience=self.platform.client_id,
            issuer=self.platform.issuer,
            leeway=CLOCK_LEEWAY_SECONDS,
            options={"require": ["exp", "iat"]},
        )
        return self
