"""Receives Canvas Live Events for a feed."""

import msgspec

from forewarn.db.database import Database
from forewarn.db.statements import feeds, sources
from forewarn.integrations.canvas.live_events import parse_live_event, unwrap_event_payloads
from forewarn.integrations.canvas.statements import convert_to_statement
from forewarn.integrations.xapi.request_parser import InvalidBodyError
from forewarn.services.statements.ingest import StatementIngester

MAX_REQUEST_EVENTS = 1_000  # Canvas sends one


def authenticate_feed(database: Database, token: str) -> feeds.CanvasFeed | None:
    return database.run_read(feeds.find_canvas_feed, sources.hash_secret(token))


def list_event_payloads(document: object) -> list[object]:
    if len(payloads := unwrap_event_payloads(document)) > MAX_REQUEST_EVENTS:
        raise InvalidBodyError(f"The request has more than {MAX_REQUEST_EVENTS:,} events")
    return payloads


def ingest_live_events(ingester: StatementIngester, feed: feeds.CanvasFeed, payloads: list[object]) -> None:
    statements, rejected = [], []
    for payload in payloads:
        try:
            if (event := parse_live_event(payload)) and (statement := convert_to_statement(event, feed.url)):
                statements.append(statement)
        except msgspec.ValidationError as error:
            rejected.append((payload, f"The Live Event is not as Canvas describes it: {error}"))
    ingester.ingest(feed.source, statements)
    ingester.set_aside(feed.source, rejected)


def record_feed_error(database: Database, feed: feeds.CanvasFeed, message: str | None) -> None:
    """Stores `message` for the administrator, because Canvas does not show why a delivery failed. None clears it."""
    if message != feed.problem:
        database.run_write(feeds.update_feed, feed, problem=message)
