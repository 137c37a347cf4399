"""Admin accounts, their one-time links and sessions, and recent sign-in attempts."""

from datetime import UTC, datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from forewarn.db.dialects import build_insert
from forewarn.db.tables.admin import admin_sessions, admins, sign_in_tries

Notices = list[tuple[str, str]]


class Admin(NamedTuple):
    id: int
    name: str
    password_hash: str | None
    link_expires_at: datetime | None
    signed_in_at: datetime | None


_ADMINS_QUERY = sa.select(*admins.c[Admin._fields])


def list_admins(connection: sa.Connection) -> list[Admin]:
    return [Admin(*row) for row in connection.execute(_ADMINS_QUERY.order_by(admins.c.name))]


def find_admin(connection: sa.Connection, name: str) -> Admin | None:
    row = connection.execute(_ADMINS_QUERY.where(admins.c.name == name)).first()
    return Admin(*row) if row else None


def find_admin_by_link(connection: sa.Connection, link_hash: str) -> Admin | None:
    query = _ADMINS_QUERY.where(admins.c.link_hash == link_hash, admins.c.link_expires_at > datetime.now(UTC))
    row = connection.execute(query).first()
    return Admin(*row) if row else None


def insert_admin(connection: sa.Connection, name: str) -> int | None:
    """Returns the new id, or None if `name` already exists."""
    insert = build_insert(connection, admins).values(name=name).on_conflict_do_nothing()
    return connection.execute(insert.returning(admins.c.id)).scalar()


def update_admin(connection: sa.Connection, admin_id: int, **values: Any) -> None:
    connection.execute(sa.update(admins).filter_by(id=admin_id).values(values))


def delete_admin(connection: sa.Connection, admin_id: int) -> None:
    connection.execute(sa.delete(admins).filter_by(id=admin_id))


def add_session(connection: sa.Connection, token_hash: str, admin_id: int, expires_at: datetime) -> None:
    connection.execute(sa.delete(admin_sessions).where(admin_sessions.c.expires_at < datetime.now(UTC)))
    row = {"token_hash": token_hash, "admin_id": admin_id, "expires_at": expires_at, "notices": []}
    connection.execute(sa.insert(admin_sessions).values(row))


def find_session(connection: sa.Connection, token_hash: str) -> tuple[Admin, Notices] | None:
    query = _ADMINS_QUERY.add_columns(admin_sessions.c.notices).join_from(admins, admin_sessions)
    query = query.where(admin_sessions.c.token_hash == token_hash, admin_sessions.c.expires_at > datetime.now(UTC))
    row = connection.execute(query).first()
    return (Admin(*row[:-1]), row.notices) if row else None


def save_notices(connection: sa.Connection, token_hash: str, notices: Notices) -> None:
    connection.execute(sa.update(admin_sessions).filter_by(token_hash=token_hash).values(notices=notices))


def delete_sessions(connection: sa.Connection, /, **filters: int | str) -> None:
    """`filters` is `admin_id` or `token_hash`."""
    connection.execute(sa.delete(admin_sessions).filter_by(**filters))


def count_sign_in_attempts(connection: sa.Connection, since: datetime, **filters: str) -> int:
    query = sa.select(sa.func.count()).select_from(sign_in_tries).filter_by(**filters)
    return connection.execute(query.where(sign_in_tries.c.tried_at >= since)).scalar_one()


def record_sign_in_attempt(connection: sa.Connection, name_hash: str, prune_before: datetime) -> None:
    connection.execute(sa.delete(sign_in_tries).where(sign_in_tries.c.tried_at < prune_before))
    connection.execute(sa.insert(sign_in_tries).values(name_hash=name_hash, tried_at=datetime.now(UTC)))


def clear_sign_in_attempts(connection: sa.Connection, name_hash: str) -> None:
    connection.execute(sa.delete(sign_in_tries).filter_by(name_hash=name_hash))
