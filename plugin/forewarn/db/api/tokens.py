"""API tokens and their rate limit counters."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

import msgspec
import sqlalchemy as sa

from forewarn.common.api_access import ApiResource, TokenScope
from forewarn.db.dialects import build_insert
from forewarn.db.privacy.ledger import LedgerEntry
from forewarn.db.structs import convert_rows
from forewarn.db.tables.api import api_token_courses, api_tokens
from forewarn.db.tables.courses import courses

RATE_LIMIT_WINDOW = timedelta(minutes=1)


class ApiToken(msgspec.Struct, frozen=True):
    id: int
    name: str
    token_hash: str
    resources: tuple[ApiResource, ...]
    scope: TokenScope
    categories: tuple[str, ...]
    advisor_id: int | None
    requests_per_minute: int
    created_at: datetime
    expires_at: datetime | None
    revoked_at: datetime | None
    window_started_at: datetime | None
    window_request_count: int

    @property
    def state(self) -> Literal["active", "expired", "revoked"]:
        if self.revoked_at:
            return "revoked"
        return "expired" if self.expires_at and self.expires_at <= datetime.now(UTC) else "active"


def list_tokens(connection: sa.Connection, /, **filters: str | int) -> list[ApiToken]:
    query = sa.select(api_tokens).filter_by(**filters).order_by(api_tokens.c.name)
    return convert_rows(ApiToken, connection.execute(query))


def find_token(connection: sa.Connection, /, **filters: str | int) -> ApiToken | None:
    return next(iter(list_tokens(connection, **filters)), None)


def load_token_course_keys(connection: sa.Connection) -> defaultdict[int, list[str]]:
    """Keyed by token id."""
    query = sa.select(api_token_courses.c.token_id, courses.c.key).join(courses).order_by(courses.c.key)
    keys = defaultdict(list)
    for token_id, key in connection.execute(query):
        keys[token_id].append(key)
    return keys


def insert_token(connection: sa.Connection, course_ids: Collection[int], **values: Any) -> bool:
    """Returns False if a token has that name."""
    insert = build_insert(connection, api_tokens).values(created_at=datetime.now(UTC), **values)
    token_id = connection.scalar(insert.on_conflict_do_nothing().returning(api_tokens.c.id))
    if token_id and course_ids:
        rows = [{"token_id": token_id, "course_id": course_id} for course_id in course_ids]
        connection.execute(sa.insert(api_token_courses), rows)
    return bool(token_id)


def apply_ledger_revocations(connection: sa.Connection, entries: Iterable[LedgerEntry]) -> None:
    for entry in entries:
        if entry.action == "revoke-token":
            update = sa.update(api_tokens).filter_by(token_hash=entry.digests[0].hex(), revoked_at=None)
            connection.execute(update.values(revoked_at=entry.at))


def count_request(connection: sa.Connection, token_id: int, now: datetime) -> ApiToken:
    """Increments the fixed-window counter in one statement, which is atomic across workers and servers."""
    started_at, request_count = api_tokens.c.window_started_at, api_tokens.c.window_request_count
    is_current = started_at.between(now - RATE_LIMIT_WINDOW, now + RATE_LIMIT_WINDOW)  # the clock may be set back
    update = sa.update(api_tokens).filter_by(id=token_id)
    update = update.values(
        window_started_at=sa.case((is_current, started_at), else_=sa.literal(now, started_at.type)),
        window_request_count=sa.case((is_current, request_count + 1), else_=1),
    )
    return convert_rows(ApiToken, connection.execute(update.returning(api_tokens)))[0]
