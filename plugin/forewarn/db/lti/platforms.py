"""LTI platforms, their deployments, and dynamic registration invitations."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

import msgspec
import sqlalchemy as sa

from forewarn.db.dialects import build_insert
from forewarn.db.tables.lti import deployments, invitations, platforms
from forewarn.errors import ForewarnError

PlatformKind = Literal["moodle", "canvas", "other"]


class Platform(msgspec.Struct, frozen=True, kw_only=True):
    """One registration of Forewarn with one institution's LMS."""

    name: str
    kind: PlatformKind
    url: str  # the LMS's browser URL; on Canvas it differs from `issuer`
    issuer: str
    client_id: str
    auth_url: str
    token_url: str
    jwks_url: str
    other_origins: tuple[str, ...] = ()  # other origins of the same LMS, such as a vanity domain
    timezone: str = ""  # for the courses that launches create
    learns_deployments: bool = False
    admits_administrators: bool = False
    sends_usernames: bool = False  # Moodle's statements identify users by username, not by id

    @property
    def course_url_prefix(self) -> str | None:
        """A course's URL without the trailing course id. The LMS's events identify the course by that URL."""
        return {"moodle": f"{self.issuer}/course/view.php?id=", "canvas": f"{self.url}/courses/"}.get(self.kind)

    @property
    def sends_user_ids(self) -> bool:
        """Whether statements identify users by the same ids as launches and rosters."""
        return self.kind == "moodle" and not self.sends_usernames


@dataclass(frozen=True)
class StoredPlatform:
    id: int
    settings: Platform


class Invitation(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    kind: PlatformKind
    url: str
    timezone: str = ""
    expires_at: datetime


def list_platforms(connection: sa.Connection, issuer: str | None = None) -> list[StoredPlatform]:
    query = sa.select(platforms).order_by(platforms.c.name)
    rows = connection.execute(query if issuer is None else query.where(platforms.c.issuer == issuer))
    return [_build_stored_platform(row) for row in rows]


def find_platform(connection: sa.Connection, name: str) -> StoredPlatform | None:
    row = connection.execute(sa.select(platforms).where(platforms.c.name == name)).first()
    return _build_stored_platform(row) if row else None


def get_platform_by_name(connection: sa.Connection, name: str) -> StoredPlatform:
    if platform := find_platform(connection, name):
        return platform
    raise ForewarnError(f"There is no platform {name!r}: `forewarn platform list` shows the names.")


def insert_platform(connection: sa.Connection, platform: Platform) -> StoredPlatform | None:
    """Returns None if `name`, or the pair of `issuer` and `client_id`, already exists."""
    values = {"name": platform.name, "issuer": platform.issuer, "client_id": platform.client_id}
    insert = build_insert(connection, platforms).values(**values, settings=msgspec.to_builtins(platform))
    row = connection.execute(insert.on_conflict_do_nothing().returning(platforms)).first()
    return _build_stored_platform(row) if row else None


def update_platform(connection: sa.Connection, platform_id: int, platform: Platform) -> None:
    connection.execute(sa.update(platforms).filter_by(id=platform_id).values(settings=msgspec.to_builtins(platform)))


def delete_platform(connection: sa.Connection, platform_id: int) -> None:
    connection.execute(sa.delete(platforms).where(platforms.c.id == platform_id))


def lock_platform(connection: sa.Connection, platform_id: int) -> None:
    """Locks the row until the transaction ends, so that concurrent first launches create one course."""
    query = sa.select(platforms.c.id).where(platforms.c.id == platform_id)
    connection.execute(query.with_for_update(key_share=True))  # a plain FOR UPDATE deadlocks with new deployments


def pin_institution(connection: sa.Connection, platform_id: int, institution: str) -> bool:
    """Stores `institution` if none is stored, and returns whether it equals the stored value."""
    pinned = sa.func.coalesce(platforms.c.institution, institution)
    update = sa.update(platforms).where(platforms.c.id == platform_id).values(institution=pinned)
    return bool(connection.scalar(update.returning(platforms.c.institution)) == institution)


def list_deployments(connection: sa.Connection, platform_id: int) -> list[str]:
    query = sa.select(deployments.c.deployment).filter_by(platform_id=platform_id).order_by(deployments.c.deployment)
    return list(connection.scalars(query))


def add_deployment(connection: sa.Connection, platform_id: int, deployment: str) -> None:
    insert = build_insert(connection, deployments).values(platform_id=platform_id, deployment=deployment)
    connection.execute(insert.on_conflict_do_nothing())


def delete_deployments(connection: sa.Connection, platform_id: int) -> None:
    connection.execute(sa.delete(deployments).where(deployments.c.platform_id == platform_id))


def save_invitation(connection: sa.Connection, token_hash: str, invitation: Invitation) -> None:
    connection.execute(sa.delete(invitations).where(invitations.c.expires_at < datetime.now(UTC)))
    values = {"settings": msgspec.to_builtins(invitation), "expires_at": invitation.expires_at}
    connection.execute(sa.insert(invitations).values(token_hash=token_hash, **values))


def claim_invitation(connection: sa.Connection, token_hash: str) -> Invitation | None:
    """Deletes and returns an unexpired invitation, so that it is single-use."""
    is_valid = sa.and_(invitations.c.token_hash == token_hash, invitations.c.expires_at > datetime.now(UTC))
    settings = connection.scalar(sa.delete(invitations).where(is_valid).returning(invitations.c.settings))
    return msgspec.convert(settings, Invitation) if settings else None


def _build_stored_platform(row: Any) -> StoredPlatform:
    return StoredPlatform(row.id, msgspec.convert(row.settings, Platform))
