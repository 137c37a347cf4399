"""Queries for linking accounts to learners, and for activities that belong to no course."""

from collections.abc import Iterable
from typing import NamedTuple

import sqlalchemy as sa

from forewarn.db.courses.catalog import StoredCourse, build_roster_filter, list_courses
from forewarn.db.dialects import select_in_chunks
from forewarn.db.statements.course_statements import list_course_activity_ids
from forewarn.db.tables.courses import enrolments, learners
from forewarn.db.tables.statements import identities, place_activities, places


class Account(NamedTuple):
    home: str
    name: str
    learner: str | None  # the linked learner's key, in any course


class UnclaimedActivity(NamedTuple):
    activity: str
    place_count: int
    example_titles: list[str]  # titles of items under the activity


_ACCOUNTS_QUERY = sa.select(identities.c.home, identities.c.name, learners.c.key).outerjoin_from(identities, learners)
MAX_EXAMPLE_TITLES = 3


def load_accounts_by_id(connection: sa.Connection, ids: Iterable[int]) -> dict[int, Account]:
    rows = select_in_chunks(connection, _ACCOUNTS_QUERY.add_columns(identities.c.id), identities.c.id, ids)
    return {row.id: Account(*row[:-1]) for row in rows}


def find_account(connection: sa.Connection, home: str, name: str) -> Account | None:
    row = connection.execute(_ACCOUNTS_QUERY.where(identities.c.home == home, identities.c.name == name)).first()
    return Account(*row) if row else None


def list_linked_accounts(connection: sa.Connection, course: StoredCourse) -> list[Account]:
    """Returns the accounts that an admin or a roster sync has linked to a learner on the roster of `course`."""
    enrolled_ids = sa.select(enrolments.c.learner_id).where(build_roster_filter(course.id))
    query = _ACCOUNTS_QUERY.where(identities.c.learner_id.in_(enrolled_ids)).order_by(learners.c.key, identities.c.id)
    return [Account(*row) for row in connection.execute(query)]


def list_unclaimed_activities(connection: sa.Connection, substring: str, limit: int) -> list[UnclaimedActivity]:
    """Orders by descending `place_count`, so that courses usually come first.

    Omits an activity that shares a `places` row with a course's activity, as the LMS site's own activity does.
    """
    claimed_ids = {id_ for course in list_courses(connection) for id_ in list_course_activity_ids(course.settings)}
    outer, inner = place_activities.alias(), place_activities.alias()
    # Rendered as literals, because their number may exceed the bind parameter limit.
    claimed = sa.bindparam("claimed", sorted(claimed_ids), sa.Text, expanding=True, literal_execute=True)
    is_claimed = outer.c.place_id.in_(sa.select(inner.c.place_id).where(inner.c.activity.in_(claimed)))
    query = sa.select(outer.c.activity, sa.func.count()).group_by(outer.c.activity)
    if substring:
        query = query.where(outer.c.activity.icontains(substring, autoescape=True))
    query = query.having(sa.func.max(sa.case((is_claimed, 1), else_=0)) == 0)
    rows = connection.execute(query.order_by(sa.func.count().desc(), outer.c.activity).limit(limit)).all()
    return [UnclaimedActivity(activity, count, _list_example_titles(connection, activity)) for activity, count in rows]


def _list_example_titles(connection: sa.Connection, activity: str) -> list[str]:
    query = sa.select(places.c.title).join(place_activities).where(place_activities.c.activity == activity)
    titles = connection.scalars(query.where(places.c.title.is_not(None)).limit(MAX_EXAMPLE_TITLES * 5))
    return list(dict.fromkeys(titles))[:MAX_EXAMPLE_TITLES]
