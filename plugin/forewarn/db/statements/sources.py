"""Statement sources and their credentials."""

import hashlib
import hmac
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import msgspec
import sqlalchemy as sa

from forewarn.db.database import Database
from forewarn.db.dialects import PLACEHOLDER, build_insert
from forewarn.db.statements.counts import SOURCE_TOTAL_COLUMNS
from forewarn.db.tables.statements import sources
from forewarn.errors import ForewarnError

MAX_SOURCE_NAME_LENGTH = 100
SOURCE_COLUMNS = (*sources.c, *SOURCE_TOTAL_COLUMNS)  # what `build_source` reads

_CREDENTIAL_COLUMNS = (*sources.c["secret_hash", "id", "name"], sa.cast(sources.c.sites, sa.Text))
_SELECT_SOURCE_BY_KEY = sa.select(*_CREDENTIAL_COLUMNS).filter_by(key=PLACEHOLDER)


@dataclass(frozen=True)
class Source:
    id: int
    name: str
    sites: tuple[str, ...]
    has_credentials: bool
    statement_count: int = 0
    last_statement_at: datetime | None = None
    revoked_at: datetime | None = None

    def is_activity_allowed(self, activity: str) -> bool:
        return any(activity == site or activity.startswith((f"{site}/", f"{site}#")) for site in self.sites)


def list_sources(connection: sa.Connection) -> list[Source]:
    return [build_source(row) for row in connection.execute(sa.select(*SOURCE_COLUMNS).order_by(sources.c.name))]


def get_source(connection: sa.Connection, name: str) -> Source:
    if row := connection.execute(sa.select(*SOURCE_COLUMNS).where(sources.c.name == name)).first():
        return build_source(row)
    raise ForewarnError(f"There is no source {name!r}: `forewarn status` lists them.")


def ensure_source(connection: sa.Connection, name: str) -> Source:
    """Gets or creates the source `name`. A new source has no credentials."""
    if not name.strip() or len(name) > MAX_SOURCE_NAME_LENGTH or not name.isprintable():
        raise ForewarnError(f"A source needs a name of 1 to {MAX_SOURCE_NAME_LENGTH} printable characters.")
    insert = build_insert(connection, sources).values(name=name, sites=[], created_at=datetime.now(UTC))
    connection.execute(insert.on_conflict_do_nothing())
    return get_source(connection, name)


def add_source(connection: sa.Connection, name: str) -> str:
    """Creates credentials and returns KEY:SECRET. Only a hash of the secret is stored."""
    source = ensure_source(connection, name)
    if source.has_credentials:
        raise ForewarnError(
            f"The source {name!r} has credentials: `forewarn source revoke` them first to get new ones."
        )
    key, secret = secrets.token_hex(8), secrets.token_hex(24)
    _update_source(connection, source, key=key, secret_hash=hash_secret(secret), revoked_at=None)
    return f"{key}:{secret}"


def revoke_source(connection: sa.Connection, name: str) -> None:
    """Deletes the source's credentials and keeps its statements."""
    if (source := get_source(connection, name)).has_credentials:
        _update_source(connection, source, key=None, secret_hash=None, revoked_at=datetime.now(UTC))


def set_source_sites(connection: sa.Connection, name: str, sites: Sequence[str]) -> None:
    """Restricts the source to activities under the URLs in `sites`. An empty sequence removes the restriction."""
    if invalid_sites := [site for site in sites if "://" not in site]:
        raise ForewarnError(f"{invalid_sites[0]!r} is not a site's address: write it as https://lms.example.")
    _update_source(connection, get_source(connection, name), sites=[site.rstrip("/") for site in sites])


def authenticate_source(database: Database, key: str, secret: str) -> Source | None:
    """Does not load `statement_count` or `last_statement_at`, which ingestion does not use."""
    rows = database.execute_raw_query(_SELECT_SOURCE_BY_KEY, [key]) if key.isalnum() else ()
    for secret_hash, source_id, name, sites in rows:
        if hmac.compare_digest(secret_hash, hash_secret(secret)):
            return Source(source_id, name, msgspec.json.decode(sites, type=tuple[str, ...]), has_credentials=True)
    return None


def build_source(row: Any) -> Source:
    history = row.statement_count, row.last_statement_at, row.revoked_at
    return Source(row.id, row.name, tuple(row.sites), row.key is not None, *history)


def hash_secret(secret: str) -> bytes:
    """A secret has 192 random bits, so a slow password hash would only add latency to each request."""
    return hashlib.sha256(secret.encode()).digest()


def _update_source(connection: sa.Connection, source: Source, **values: Any) -> None:
    connection.execute(sa.update(sources).where(sources.c.id == source.id).values(values))
