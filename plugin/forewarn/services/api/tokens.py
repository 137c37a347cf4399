"""Issues, lists, revokes and checks API tokens."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple

from forewarn.common.api_access import API_RESOURCES, DEFAULT_REQUESTS_PER_MINUTE, MAX_REQUESTS_PER_MINUTE
from forewarn.common.tokens import generate_token, hash_token
from forewarn.db.advising.advisors import get_advisor_by_reference, list_advisors
from forewarn.db.api import tokens
from forewarn.db.api.tokens import RATE_LIMIT_WINDOW, ApiToken
from forewarn.db.courses import categories
from forewarn.db.courses.catalog import get_course_by_key
from forewarn.db.database import Database
from forewarn.errors import ForewarnError
from forewarn.services.privacy.ledger import open_ledger, record_request
from forewarn.services.transactions import with_read_transaction

TOKEN_PREFIX = "fwn_"  # lets secret scanners recognize a leaked token
MAX_NAME_LENGTH = 100
MAX_EXPIRY_DAY = date(2199, 12, 31)

list_categories = with_read_transaction(categories.list_categories)


@dataclass(frozen=True, kw_only=True)
class TokenRequest:
    name: str
    resources: Sequence[str]
    is_site_wide: bool = False
    course_keys: Sequence[str] = ()
    categories: Sequence[str] = ()
    advisor: str = ""  # an LMS user id or an email address
    last_day: date | None = None  # inclusive, in UTC
    requests_per_minute: int = DEFAULT_REQUESTS_PER_MINUTE


class TokenSummary(NamedTuple):
    token: ApiToken
    scope_description: str


class InvalidTokenError(ForewarnError):
    """The token is unknown, expired or revoked."""


class RateLimitError(ForewarnError):
    def __init__(self, token: ApiToken, retry_seconds: int) -> None:
        limit = token.requests_per_minute
        super().__init__(f"The token's limit of requests per minute is {limit}: retry in {retry_seconds} s.")
        self.retry_seconds = retry_seconds


def issue_token(database: Database, request: TokenRequest) -> str:
    """Returns the token. Only its hash is stored."""
    _validate_request(request)
    secret = TOKEN_PREFIX + generate_token()
    with database.begin_write() as connection:
        is_inserted = tokens.insert_token(
            connection,
            {get_course_by_key(connection, key).id for key in request.course_keys},
            name=request.name,
            token_hash=hash_token(secret),
            resources=[resource for resource in API_RESOURCES if resource in request.resources],
            scope="site" if request.is_site_wide else "caseload" if request.advisor else "courses",
            categories=sorted({categories.resolve_category(connection, text) for text in request.categories}),
            advisor_id=get_advisor_by_reference(connection, request.advisor).id if request.advisor else None,
            requests_per_minute=request.requests_per_minute,
            expires_at=request.last_day and datetime.combine(request.last_day + timedelta(days=1), time(), UTC),
        )
    if not is_inserted:
        raise ForewarnError(f"A token is already named {request.name}: choose another, since the audit log shows it.")
    return secret


def revoke_token(database: Database, name: str) -> None:
    """Records the revocation in the privacy ledger, so that restoring an earlier backup does not undo it."""
    with database.begin_write() as connection:
        if not (token := tokens.find_token(connection, name=name)):
            raise ForewarnError(f"There is no token {name!r}: `forewarn token list` shows the names.")
        if not token.revoked_at:
            key = open_ledger(connection)
            entry = record_request(connection, key, "revoke-token", [bytes.fromhex(token.token_hash)])
            tokens.apply_ledger_revocations(connection, [entry])


def list_token_summaries(database: Database) -> list[TokenSummary]:
    with database.begin_read() as connection:
        stored_tokens, course_keys = tokens.list_tokens(connection), tokens.load_token_course_keys(connection)
        advisor_names = {advisor.id: advisor.display_name for advisor in list_advisors(connection)}

    def describe_scope(token: ApiToken) -> str:
        if token.scope == "site":
            return "The whole site"
        if token.advisor_id:
            return f"The caseload of {advisor_names[token.advisor_id]}"
        names = [*course_keys[token.id], *(f"category {category}" for category in token.categories)]
        return ", ".join(names) or "Nothing: its courses or its advisor were removed"

    return [TokenSummary(token, describe_scope(token)) for token in stored_tokens]


def authenticate_token(database: Database, secret: str) -> ApiToken:
    """Counts one request against the token's rate limit. Raises InvalidTokenError or RateLimitError."""
    token = database.run_read(tokens.find_token, token_hash=hash_token(secret))
    if not token:
        raise InvalidTokenError("The token is unknown: check it, or ask an admin for a new one.")
    if token.state != "active":
        raise InvalidTokenError(f"The token is {token.state}: ask an admin for a new one.")
    now = datetime.now(UTC)
    _check_rate_limit(token, token.window_request_count + 1, now)  # so that a client over its limit causes no writes
    token = database.run_write(tokens.count_request, token.id, now)
    _check_rate_limit(token, token.window_request_count, now)
    return token


def _check_rate_limit(token: ApiToken, request_count: int, now: datetime) -> None:
    started_at = token.window_started_at
    if started_at and request_count > token.requests_per_minute and abs(now - started_at) <= RATE_LIMIT_WINDOW:
        raise RateLimitError(token, max(1, math.ceil((started_at + RATE_LIMIT_WINDOW - now).total_seconds())))


def _validate_request(request: TokenRequest) -> None:
    if not (request.name.strip() and request.name.isprintable() and len(request.name) <= MAX_NAME_LENGTH):
        raise ForewarnError(f"A token's name needs 1 to {MAX_NAME_LENGTH} printable characters.")
    if not request.resources or not set(request.resources) <= set(API_RESOURCES):
        raise ForewarnError(f"Choose what the token may read: one or more of {', '.join(API_RESOURCES)}.")
    if sum(map(bool, (request.is_site_wide, request.course_keys or request.categories, request.advisor))) != 1:
        raise ForewarnError("Give the token exactly one scope: the site, courses and categories, or an advisor.")
    if request.last_day and not datetime.now(UTC).date() <= request.last_day <= MAX_EXPIRY_DAY:
        raise ForewarnError(f"The token's last day must be from today to {MAX_EXPIRY_DAY}, not {request.last_day}.")
    if not 1 <= request.requests_per_minute <= MAX_REQUESTS_PER_MINUTE:
        raise ForewarnError(f"The limit must be from 1 to {MAX_REQUESTS_PER_MINUTE:,} requests per minute.")
