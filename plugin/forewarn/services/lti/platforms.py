"""Adds, changes and removes registrations."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec

from forewarn.common.http import require_secure_origin
from forewarn.db.database import Connection, Database
from forewarn.db.lti import platforms
from forewarn.db.lti.course_links import find_links
from forewarn.db.lti.platforms import Platform, PlatformKind, StoredPlatform
from forewarn.db.lti.roster_syncs import delete_sync
from forewarn.db.lti.sessions import delete_course_sessions
from forewarn.errors import ForewarnError
from forewarn.integrations.course_urls import strip_page_path
from forewarn.integrations.lti.urls import get_canvas_cloud_origins
from forewarn.services.lti.course_urls import repair_linked_courses
from forewarn.services.lti.new_course import is_valid_timezone

ENDPOINT_FIELDS = ("issuer", "auth_url", "token_url", "jwks_url")


def build_platform(
    name: str, kind: PlatformKind, url: str, client_id: str, *, self_hosted: bool = False, **overrides: Any
) -> Platform:
    """Fills in the endpoints that Moodle and Canvas always have. `overrides` holds other `Platform` fields."""
    url = normalize_site_url(url)
    fields = _build_default_endpoints(kind, url, self_hosted)
    fields |= {field: value for field, value in overrides.items() if value}
    if missing := [f"--{field.replace('_', '-')}" for field in ENDPOINT_FIELDS if field not in fields]:
        raise ForewarnError(f"Forewarn does not know this LMS's endpoints: give {', '.join(missing)}.")
    return Platform(name=name, kind=kind, url=url, client_id=client_id.strip(), **fields)


def add_platform(database: Database, platform: Platform, deployments: Sequence[str] = ()) -> StoredPlatform:
    """If `deployments` is empty, a Canvas registration accepts every deployment of one account."""
    if not deployments and platform.kind != "canvas":
        raise ForewarnError("The deployment id is missing: copy it from the LMS and give it with --deployment.")
    platform = _validate_platform(msgspec.structs.replace(platform, learns_deployments=not deployments))
    with database.begin_write() as connection:
        if not (stored_platform := platforms.insert_platform(connection, platform)):
            check_name_available(connection, platform.name)
            raise ForewarnError(f"Client {platform.client_id} is registered already: see `forewarn platform list`.")
        for deployment in deployments:
            platforms.add_deployment(connection, stored_platform.id, deployment.strip())
    return stored_platform


def reconfigure_platform(database: Database, name: str, deployments: Sequence[str] = (), **changes: Any) -> None:
    """Applies `changes` to non-identifying `Platform` fields. Non-empty `deployments` replace the stored ones."""
    assert not changes.keys() & {"kind", "url", "issuer", "client_id"}
    with database.begin_write() as connection:
        platform = platforms.get_platform_by_name(connection, name)
        if deployments:
            changes["learns_deployments"] = False
            platforms.delete_deployments(connection, platform.id)
        for deployment in deployments:
            platforms.add_deployment(connection, platform.id, deployment.strip())
        updated_settings = _validate_platform(msgspec.structs.replace(platform.settings, **changes))
        platforms.update_platform(connection, platform.id, updated_settings)
        if updated_settings.other_origins != platform.settings.other_origins:
            repair_linked_courses(connection, platform.id, updated_settings)


def remove_platform(database: Database, name: str) -> None:
    """Deletes the platform with its sessions and roster syncs. Courses and their records are retained."""
    with database.begin_write() as connection:
        platform = platforms.get_platform_by_name(connection, name)
        course_ids = {link.course_id for link in find_links(connection, platform_id=platform.id)}
        platforms.delete_platform(connection, platform.id)
        for course_id in course_ids:
            delete_course_sessions(connection, course_id)
            if not find_links(connection, course_id=course_id):
                delete_sync(connection, course_id)


def normalize_site_url(url: str) -> str:
    """Keeps the base path, as Moodle may be installed under one. The result matches Moodle's issuer."""
    match = re.fullmatch(r"\w+://[^/?#]+(/[^?#]*)?", url.strip())
    origin = require_secure_origin(url.strip())
    if not match:
        raise ForewarnError(f"{url} is a page inside the LMS: give the address of the site itself.")
    return origin + strip_page_path(match[1] or "")


def check_name_available(connection: Connection, name: str) -> None:
    if platforms.find_platform(connection, name):
        raise ForewarnError(f"There is a platform {name!r} already: choose another name, or remove that one.")


def validate_name_and_timezone(name: str, timezone: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,39}", name):
        raise ForewarnError(f"{name!r} cannot start a course's key: use up to 40 letters, digits and hyphens.")
    if timezone and not is_valid_timezone(timezone):
        raise ForewarnError(f"{timezone!r} is not a time zone: give a name such as Europe/Dublin.")


def _validate_platform(platform: Platform) -> Platform:
    validate_name_and_timezone(platform.name, platform.timezone)
    if not platform.client_id or not platform.client_id.isprintable():
        raise ForewarnError("The client id is empty or has unprintable characters: copy it from the LMS.")
    for url in (platform.url, platform.auth_url, platform.token_url, platform.jwks_url):
        require_secure_origin(url)
    return msgspec.structs.replace(platform, other_origins=tuple(map(require_secure_origin, platform.other_origins)))


def _build_default_endpoints(kind: PlatformKind, url: str, self_hosted: bool) -> dict[str, Any]:
    if kind == "moodle":
        pages = (f"{url}/mod/lti/{page}.php" for page in ("auth", "token", "certs"))
        return dict(zip(ENDPOINT_FIELDS, (url, *pages), strict=True))
    if kind == "canvas":
        issuer, sso_origin = get_canvas_cloud_origins(url)
        api = f"{url if self_hosted else sso_origin}/api/lti"
        urls = (issuer, f"{api}/authorize_redirect", f"{url}/login/oauth2/token", f"{api}/security/jwks")
        return dict(zip(ENDPOINT_FIELDS, urls, strict=True))
    return {}
