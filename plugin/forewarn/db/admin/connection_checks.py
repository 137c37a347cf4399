"""The latest test of each connection's token."""

from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from forewarn.common.tokens import hash_token
from forewarn.db.courses.gradebooks import load_encrypted_tokens
from forewarn.db.dialects import upsert_row
from forewarn.db.tables.connection_checks import connection_checks


def load_checks(connection: sa.Connection) -> dict[str, tuple[datetime, dict[str, Any]]]:
    """Maps sites to the time and the result of their check. Omits checks of a token that has since been replaced."""
    hashes = {site: hash_token(token) for site, token in load_encrypted_tokens(connection).items()}
    rows = connection.execute(sa.select(connection_checks))
    return {row.site: (row.checked_at, row.result) for row in rows if row.token_hash == hashes.get(row.site)}


def save_check(connection: sa.Connection, site: str, encrypted_token: str, result: dict[str, Any]) -> None:
    """Has no effect if the token was replaced or removed during the check."""
    if load_encrypted_tokens(connection).get(site) == encrypted_token:
        values = {"token_hash": hash_token(encrypted_token), "checked_at": datetime.now(UTC), "result": result}
        upsert_row(connection, connection_checks, site=site, **values)
