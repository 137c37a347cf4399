"""Decodes a Live Events request body, which is JSON or a signed JWT."""

from typing import Any

import jwt

from forewarn.errors import ForewarnError
from forewarn.integrations.lti.jwks import fetch_jwks_cached
from forewarn.integrations.xapi.request_parser import decode_json

ALGORITHMS = ["RS256", "RS384", "RS512"]
# Canvas deactivates a subscription after about 28,000 errors in a day, so an outage of its JWKS must not reject events.
MAX_STALE_KEY_SECONDS = 7 * 24 * 3600


class InvalidSignatureError(ForewarnError):
    pass


def verify_and_decode_payload(body: bytes, keys_url: str | None) -> Any:
    """If `keys_url` is None, the signature is not verified: the secret URL is the only authentication."""
    text = body.strip().strip(b'"')
    if not text.startswith(b"ey"):
        if keys_url:
            raise InvalidSignatureError("An event came unsigned: tick Sign Payload in Canvas's Data Services.")
        return decode_json(body)
    try:
        if not keys_url:
            return decode_json(jwt.api_jws.decode(text, options={"verify_signature": False}))
        header = jwt.get_unverified_header(text)
        key_id, algorithm = header.get("kid"), header.get("alg")
        keys = fetch_jwks_cached(keys_url, key_id, MAX_STALE_KEY_SECONDS)
        key = next((key for key in keys if key.get("kid") == key_id), None)
        if not key:
            raise InvalidSignatureError(f"An event was signed with a key that is not at {keys_url}: check that URL.")
        if algorithm not in ALGORITHMS:
            raise jwt.InvalidAlgorithmError
        # Expiry is not checked: late retries are valid, and replays are deduplicated.
        return decode_json(jwt.api_jws.decode(text, jwt.PyJWK(key, algorithm), algorithms=ALGORITHMS))
    except (jwt.PyJWTError, TypeError) as error:
        raise InvalidSignatureError("An event had a wrong signature: check who else knows the feed's URL.") from error
