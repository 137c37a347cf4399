"""Stored referrals."""

from collections.abc import Collection
from datetime import datetime
from typing import Any

import msgspec
import sqlalchemy as sa

from forewarn.db.outreach.cases import lock_case
from forewarn.db.privacy.restrictions import EXCLUDED_IDS_QUERY
from forewarn.db.structs import convert_rows
from forewarn.db.tables.referrals import referrals


class Referral(msgspec.Struct, frozen=True):
    id: int
    course_id: int
    learner_id: int
    at: datetime
    author: str
    author_name: str
    note: str
    routed_to: dict[str, bool]
    taken_up_at: datetime | None
    taken_up_by: int | None
    advisor_name: str | None
    closed_at: datetime | None
    reply: str


def add_referral(connection: sa.Connection, **values: Any) -> Referral:
    insert = sa.insert(referrals).values(routed_to={}, **values).returning(referrals)
    return convert_rows(Referral, connection.execute(insert))[0]


def update_referral(connection: sa.Connection, referral_id: int, **values: Any) -> None:
    connection.execute(sa.update(referrals).filter_by(id=referral_id).values(values))


def find_referral(connection: sa.Connection, referral_id: int) -> Referral | None:
    return next(iter(convert_rows(Referral, connection.execute(sa.select(referrals).filter_by(id=referral_id)))), None)


def lock_open_referral(connection: sa.Connection, referral_id: int) -> Referral | None:
    """Takes the row lock of the referral's case, which serializes all changes to the referral."""
    if referral := find_referral(connection, referral_id):
        lock_case(connection, referral.course_id, referral.learner_id)
        referral = find_referral(connection, referral_id)
    return referral if referral and not referral.closed_at else None


def list_referrals(
    connection: sa.Connection,
    learner_ids: Collection[int] | sa.Select[int] | None,
    *,
    course_id: int | None = None,
    only_open: bool = False,
) -> list[Referral]:
    """Ordered newest first. An argument that is None does not filter. Omits excluded students."""
    query = (
        sa.select(referrals).where(referrals.c.learner_id.not_in(EXCLUDED_IDS_QUERY)).order_by(referrals.c.id.desc())
    )
    if learner_ids is not None:
        query = query.where(referrals.c.learner_id.in_(learner_ids))
    if course_id is not None:
        query = query.filter_by(course_id=course_id)
    if only_open:
        query = query.where(referrals.c.closed_at.is_(None))
    return convert_rows(Referral, connection.execute(query))
