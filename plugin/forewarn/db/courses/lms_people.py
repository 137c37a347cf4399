"""The staff and students of discovered courses, as their LMS last reported them."""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

import msgspec
import sqlalchemy as sa

from forewarn.db.courses.catalog import StoredCourse
from forewarn.db.courses.learners import find_learner_ids
from forewarn.db.dialects import select_in_chunks
from forewarn.db.persons.refresh import refresh_course_persons
from forewarn.db.structs import convert_rows
from forewarn.db.tables.courses import learners
from forewarn.db.tables.discovery import lms_staff, lms_students
from forewarn.db.tables.statements import identities


class LmsStaffMember(msgspec.Struct, frozen=True):
    course_id: int
    site: str
    user_id: str
    lti_user_id: str | None
    role: Literal["instructor", "assistant"]
    name: str | None
    email: str | None
    sections: tuple[str, ...] | None  # None allows all sections; an empty tuple allows none


class LmsStudent(NamedTuple):
    user_id: str
    number: str | None
    section: str | None
    is_active: bool


def list_lms_staff(connection: sa.Connection, /, **filters: str | int) -> list[LmsStaffMember]:
    query = sa.select(lms_staff).filter_by(**filters).order_by(*lms_staff.primary_key)
    return convert_rows(LmsStaffMember, connection.execute(query))


def replace_lms_staff(connection: sa.Connection, course_id: int, members: Iterable[LmsStaffMember]) -> None:
    connection.execute(sa.delete(lms_staff).filter_by(course_id=course_id))
    if rows := list(map(msgspec.structs.asdict, members)):
        connection.execute(sa.insert(lms_staff), rows)


def save_lti_user_id(connection: sa.Connection, site: str, user_id: str, lti_user_id: str) -> None:
    connection.execute(sa.update(lms_staff).filter_by(site=site, user_id=user_id).values(lti_user_id=lti_user_id))


def load_lms_students(connection: sa.Connection, course_id: int) -> dict[str, LmsStudent]:
    """By learner key."""
    query = sa.select(learners.c.key, *lms_students.c[LmsStudent._fields]).join_from(lms_students, learners)
    return {
        key: LmsStudent(*row) for key, *row in connection.execute(query.where(lms_students.c.course_id == course_id))
    }


def replace_lms_students(connection: sa.Connection, course: StoredCourse, students: Mapping[str, LmsStudent]) -> None:
    """Omits a key without a learner, such as that of a student who was erased during the sync."""
    connection.execute(sa.delete(lms_students).filter_by(course_id=course.id))
    ids = find_learner_ids(connection, course.realm, students)
    if rows := [{"course_id": course.id, "learner_id": id_, **students[key]._asdict()} for key, id_ in ids.items()]:
        connection.execute(sa.insert(lms_students), rows)
    refresh_course_persons(connection, [course.id])


def load_linked_keys(connection: sa.Connection, site: str, account_names: Iterable[str]) -> dict[str, str]:
    """Maps account names at `site` to the keys of the learners in that site's realm to whom they are linked."""
    query = sa.select(identities.c.name, learners.c.key).join_from(identities, learners)
    query = query.where(identities.c.home == site, learners.c.realm == site)
    return dict(select_in_chunks(connection, query, identities.c.name, account_names))
