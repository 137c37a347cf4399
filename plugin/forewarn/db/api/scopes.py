"""The courses and students that an API token covers."""

from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa

from forewarn.course import Course
from forewarn.db.advising.caseloads import build_caseload_query
from forewarn.db.advising.students import load_courses
from forewarn.db.api.tokens import ApiToken
from forewarn.db.courses.catalog import StoredCourse
from forewarn.db.courses.categories import list_category_course_ids
from forewarn.db.privacy.restrictions import EXCLUDED_IDS_QUERY
from forewarn.db.privacy.tombstones import ERASED_REALM
from forewarn.db.tables.api import api_token_courses
from forewarn.db.tables.courses import courses, learners

type _Query = sa.Select[*tuple[Any, ...]]

# A learner is excluded while their erasure is pending. A run that overlaps the erasure can leave rows after it.
IS_VISIBLE_LEARNER = learners.c.id.not_in(EXCLUDED_IDS_QUERY) & (learners.c.realm != ERASED_REALM)


class ReadScope(NamedTuple):
    course_filter: sa.ColumnElement[bool]  # a condition on `courses`
    learner_ids: _Query | None = None  # None covers every student of those courses


def load_read_scope(connection: sa.Connection, token: ApiToken, course_key: str | None) -> ReadScope:
    """`course_key` narrows the token's scope to one course."""
    key_filter = sa.true() if course_key is None else courses.c.key == course_key
    match token.scope:
        case "site":
            return ReadScope(key_filter)
        case "courses":
            course_ids = set(connection.scalars(sa.select(api_token_courses.c.course_id).filter_by(token_id=token.id)))
            for category in token.categories:
                course_ids |= list_category_course_ids(connection, category)
            return ReadScope(key_filter & courses.c.id.in_(course_ids))
        case "caseload" if token.advisor_id:
            learner_ids = build_caseload_query(token.advisor_id)
            return ReadScope(key_filter & courses.c.id.in_(load_courses(connection, learner_ids)), learner_ids)
    return ReadScope(sa.false())


def list_scope_courses(
    connection: sa.Connection, scope: ReadScope, min_id: int = 0, limit: int | None = None
) -> list[StoredCourse]:
    """Orders by id."""
    query = sa.select(*courses.c["id", "realm", "settings"]).where(scope.course_filter, courses.c.id >= min_id)
    rows = connection.execute(query.order_by(courses.c.id).limit(limit))
    return [StoredCourse(course_id, realm, msgspec.convert(settings, Course)) for course_id, realm, settings in rows]
