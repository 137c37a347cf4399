"""Configures feeds, for the command line and the console."""

import secrets
from datetime import UTC, date, datetime

import msgspec

from forewarn.common import encryption, http
from forewarn.db.database import Database
from forewarn.db.lti.platforms import list_platforms
from forewarn.db.statements.feeds import CanvasFeed, LrsFeed, find_lrs_feed, get_lrs_feed, save_feed, update_feed
from forewarn.db.statements.sources import ensure_source, hash_secret
from forewarn.errors import ForewarnError
from forewarn.integrations.lti.urls import list_platform_origins, require_public_url
from forewarn.integrations.xapi.lrs_client import LrsClient
from forewarn.settings import Settings

CANVAS_EVENTS_PATH = "/canvas/events"
INSTRUCTURE_JWKS_URL = "https://8axpcl50e4.execute-api.us-east-1.amazonaws.com/main/jwks"


def add_lrs_feed(
    settings: Settings, database: Database, name: str, endpoint: str, user: str, password: str, since: date | None
) -> None:
    """Tests the credentials first. Adding a feed again with the same `endpoint` and `since` keeps its progress."""
    http.require_secure_origin(endpoint)
    if "?" in endpoint or "#" in endpoint:
        raise ForewarnError("An LRS's endpoint has no query: write it as https://lrs.example/xapi.")
    url, login = endpoint.rstrip("/").removesuffix("/statements") + "/statements", f"{user}:{password}"
    with http.HttpSession(http.INTERACTIVE_TIMEOUT_SECONDS) as session:
        LrsClient(session, url, login).check_connection()
    with database.begin_write() as connection:
        source, existing = ensure_source(connection, name), find_lrs_feed(connection, name)
        progress: dict[str, object] = {"sweeps": {}, "caught_up_at": None}
        if existing and (existing.url, existing.since) == (url, since):
            progress = {"sweeps": msgspec.to_builtins(existing.sweeps), "caught_up_at": existing.caught_up_at}
        encrypted_login, now = encryption.encrypt_secret(settings, login), datetime.now(UTC)
        save_feed(connection, LrsFeed, source, url=url, login=encrypted_login, since=since, due_at=now, **progress)


def request_lrs_pull(database: Database, name: str, backfill_from: date | None = None) -> None:
    """Makes the feed's scheduled pull due now. With `backfill_from=date.min`, every statement is fetched again."""
    with database.begin_write() as connection:
        feed = get_lrs_feed(connection, name)
        update_feed(connection, feed, due_at=datetime.now(UTC), backfill_from=backfill_from or feed.backfill_from)


def add_canvas_feed(settings: Settings, database: Database, name: str, url: str, keys_url: str | None) -> str:
    """Returns the secret URL for Canvas, which is stored only as a hash. It invalidates the feed's previous URL."""
    public_url, origin, token = require_public_url(settings), http.require_secure_origin(url), secrets.token_hex(24)
    if keys_url:
        http.require_secure_origin(keys_url)
    with database.begin_write() as connection:
        # Courses and rosters are keyed by the platform's registered URL, so resolve an alias to it.
        platforms = (stored.settings for stored in list_platforms(connection))
        site = next((platform.url for platform in platforms if origin in list_platform_origins(platform)), origin)
        source = ensure_source(connection, name)
        save_feed(connection, CanvasFeed, source, url=site, token_hash=hash_secret(token), keys_url=keys_url)
    return f"{public_url}{CANVAS_EVENTS_PATH}/{token}"
