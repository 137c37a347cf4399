"""The Canvas Live Events endpoint. Its URL contains a secret, because all institutions share the signing keys."""

from flask import Blueprint, Response, current_app, request

from forewarn.errors import ForewarnError
from forewarn.integrations.canvas.signatures import InvalidSignatureError, verify_and_decode_payload
from forewarn.integrations.xapi.request_parser import InvalidBodyError
from forewarn.services.statements.live_events import (
    authenticate_feed,
    ingest_live_events,
    list_event_payloads,
    record_feed_error,
)
from forewarn.services.sync.feeds import CANVAS_EVENTS_PATH
from forewarn.web.context import get_database

MAX_PAYLOAD_BYTES = 2**20  # Canvas sends one event per request, with text fields truncated to 8,192 characters

blueprint = Blueprint("feeds", __name__)


@blueprint.post(f"{CANVAS_EVENTS_PATH}/<token>", strict_slashes=False, endpoint="receive")
def receive_live_events(token: str) -> Response:
    if not (feed := authenticate_feed(get_database(), token)):
        return Response("Unknown feed URL: `forewarn feed add-canvas` prints a new one.", 401, mimetype="text/plain")
    request.max_content_length = MAX_PAYLOAD_BYTES
    status, message = 200, None
    try:
        payloads = list_event_payloads(verify_and_decode_payload(request.get_data(), feed.keys_url))
    except InvalidBodyError as error:
        status, message = 400, f"An event could not be read. {error}."
    except InvalidSignatureError as error:
        status, message = 401, str(error)
    except ForewarnError as error:  # the JWKS could not be fetched; Canvas retries after a 503
        status, message = 503, f"Events cannot be checked. {error}"
    else:
        ingest_live_events(current_app.extensions["ingester"], feed, payloads)
    record_feed_error(get_database(), feed, message)
    return Response(message, status, mimetype="text/plain")
