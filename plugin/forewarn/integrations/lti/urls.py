"""URLs and origins of Forewarn, of an LMS and of Canvas's cloud."""

import re
from urllib.parse import urlsplit

from forewarn.common.http import require_secure_origin
from forewarn.db.lti.platforms import Platform
from forewarn.errors import ForewarnError
from forewarn.settings import Settings

LOGIN_PATH, LAUNCH_PATH, JWKS_PATH, REGISTER_PATH = "/lti/login", "/lti/launch", "/lti/jwks", "/lti/register"


def list_platform_origins(platform: Platform) -> tuple[str, ...]:
    """Returns the origins that serve the LMS's pages, which are the allowed `frame-ancestors`."""
    return (require_secure_origin(platform.url), *platform.other_origins)


def require_public_url(settings: Settings) -> str:
    if not settings.public_url:
        raise ForewarnError("The LMS needs Forewarn's URL: set FOREWARN_PUBLIC_URL, as in https://forewarn.example.")
    return require_secure_origin(settings.public_url)


def get_canvas_cloud_origins(url: str) -> tuple[str, str]:
    """Returns the issuer and the SSO origin of the environment of `url`: production, beta or test."""
    match = re.search(r"\.(beta\.|test\.)instructure\.com$", urlsplit(url).hostname or "")
    environment = match[1] if match else ""
    return f"https://canvas.{environment}instructure.com", f"https://sso.{environment}canvaslms.com"
