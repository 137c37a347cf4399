"""Caches the public keys of LMSs. An unknown key id triggers a rate-limited refetch."""

import logging
import math
import time
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from forewarn.common import http
from forewarn.errors import ForewarnError

log = logging.getLogger(__name__)

CACHE_TTL_SECONDS = 600  # how long a revoked key can still be accepted
REFETCH_INTERVAL_SECONDS = 10  # limits the requests that forged key ids can trigger
RETRY_INTERVAL_SECONDS = 60  # between attempts to refresh keys that are expired but still usable


class _KeySet(msgspec.Struct):
    keys: list[dict[str, Any]]


@dataclass(frozen=True)
class _CacheEntry:
    keys: list[dict[str, Any]]
    fetched_at: float
    refetch_after: float = -math.inf
    retry_after: float = -math.inf


_jwks_cache: dict[str, _CacheEntry] = {}


def fetch_jwks(jwks_url: str) -> list[dict[str, Any]]:
    with http.HttpSession(http.INTERACTIVE_TIMEOUT_SECONDS) as session:
        return http.decode_json_response(session.get(jwks_url), _KeySet, "its public keys").keys


def fetch_jwks_cached(jwks_url: str, key_id: object, max_stale_seconds: float = 0) -> list[dict[str, Any]]:
    """If a refresh fails, returns cached keys that include `key_id` and expired at most `max_stale_seconds` ago."""
    now, entry = time.monotonic(), _jwks_cache.get(jwks_url)
    if not entry:
        entry = _jwks_cache[jwks_url] = _CacheEntry(fetch_jwks(jwks_url), now)
        return entry.keys
    expires_at, has_key = entry.fetched_at + CACHE_TTL_SECONDS, any(key.get("kid") == key_id for key in entry.keys)
    if now <= expires_at and (has_key or now <= entry.refetch_after):
        return entry.keys
    is_stale_usable = has_key and now <= expires_at + max_stale_seconds
    if is_stale_usable:
        if now <= entry.retry_after:
            return entry.keys
        # Set before the request, so that concurrent callers do not all wait for its timeout.
        _jwks_cache[jwks_url] = replace(entry, retry_after=now + RETRY_INTERVAL_SECONDS)
    try:
        keys = fetch_jwks(jwks_url)
    except ForewarnError as error:
        if not is_stale_usable:
            raise
        log.warning("The keys at %s could not be refreshed, so the cached ones are used. %s", jwks_url, error)
        return entry.keys
    _jwks_cache[jwks_url] = _CacheEntry(keys, now, now + REFETCH_INTERVAL_SECONDS if now <= expires_at else -math.inf)
    return keys
