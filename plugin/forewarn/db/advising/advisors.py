"""Advisors. A launch is matched to one only by the LMS's user id, which a user cannot change."""

from collections.abc import Collection
from datetime import datetime
from typing import Any

import msgspec
import sqlalchemy as sa

from forewarn.db.advising.caseloads import build_assignments_query
from forewarn.db.dialects import build_insert
from forewarn.db.lti.platforms import list_platforms
from forewarn.db.persons.types import compute_account_digest, compute_key_digest
from forewarn.db.privacy.audit import AuditActor
from forewarn.db.structs import convert_rows
from forewarn.db.tables.advising import advisors
from forewarn.db.tables.courses import learners, staff
from forewarn.db.tables.persons import learner_identifiers
from forewarn.errors import ForewarnError


class Advisor(msgspec.Struct, frozen=True):
    id: int
    realm: str
    user_id: str
    lti_user_id: str | None
    name: str
    email: str
    launch_email: str
    locale: str
    signed_in_at: datetime | None

    @property
    def display_name(self) -> str:
        return self.name or self.email or self.user_id

    @property
    def contact_email(self) -> str:
        return self.email or self.launch_email

    @property
    def site_url(self) -> str:
        return self.realm.partition(" ")[0]  # a realm may end with a deployment id

    @property
    def actor(self) -> AuditActor:
        return AuditActor("panel", self.lti_user_id or self.user_id, self.display_name)


def list_advisors(connection: sa.Connection, /, **filters: Any) -> list[Advisor]:
    query = sa.select(advisors).filter_by(**filters).order_by(advisors.c.name, advisors.c.id)
    return convert_rows(Advisor, connection.execute(query))


def find_advisor(connection: sa.Connection, realm: str, lti_user_id: str) -> Advisor | None:
    return next(iter(list_advisors(connection, realm=realm, lti_user_id=lti_user_id)), None)


def get_advisor_by_reference(connection: sa.Connection, reference: str) -> Advisor:
    """`reference` is an LMS user id, or the email address that an admin gave."""
    matches = [row for row in list_advisors(connection) if reference and reference.lower() in list_references(row)]
    if len(matches) != 1:
        problem = f"{len(matches)} advisors have" if matches else "No advisor has"
        raise ForewarnError(f"{problem} the LMS user id or address {reference!r}: `forewarn advisor list` shows them.")
    return matches[0]


def list_references(advisor: Advisor) -> set[str]:
    return {advisor.user_id.lower(), advisor.email.lower()} - {""}


def load_advisors(connection: sa.Connection, learner_ids: Collection[int]) -> dict[int, list[Advisor]]:
    """Maps each of `learner_ids` to the current advisors of its person, omitting those whose LMS is not registered."""
    site_urls = {platform.settings.url for platform in list_platforms(connection)}
    person_ids = sa.select(learners.c.person_id).where(learners.c.id.in_(learner_ids)).correlate(None)
    assignments = build_assignments_query(person_ids=person_ids).subquery()
    query = (
        sa.select(advisors, assignments.c.learner_id)
        .join_from(assignments, advisors, advisors.c.id == assignments.c.advisor_id)
        .where(assignments.c.learner_id.in_(learner_ids))
    )
    advisors_by_learner: dict[int, list[Advisor]] = {learner_id: [] for learner_id in learner_ids}
    for row in connection.execute(query.order_by(advisors.c.id)):
        if (advisor := msgspec.convert(row, Advisor, from_attributes=True)).site_url in site_urls:
            advisors_by_learner[row.learner_id].append(advisor)
    return advisors_by_learner


def save_advisor(
    connection: sa.Connection, realm: str, user_id: str, lti_user_id: str | None, name: str = "", email: str = ""
) -> Advisor:
    """Creates or updates the advisor. An empty `name` or `email` keeps the stored value."""
    values = {"realm": realm, "user_id": user_id, "lti_user_id": lti_user_id, "name": name, "email": email}
    changes = {column: value for column, value in values.items() if value}
    upsert = build_insert(connection, advisors).values(values)
    upsert = upsert.on_conflict_do_update(index_elements=["realm", "user_id"], set_=changes)
    return convert_rows(Advisor, connection.execute(upsert.returning(advisors)))[0]


def update_advisor(connection: sa.Connection, /, advisor_id: int, **values: Any) -> None:
    connection.execute(sa.update(advisors).filter_by(id=advisor_id).values(values))


def delete_advisor(connection: sa.Connection, advisor_id: int) -> None:
    connection.execute(sa.delete(advisors).filter_by(id=advisor_id))


def is_student_account(connection: sa.Connection, realm: str, user_id: str) -> bool:
    """Whether the LMS user is on a roster, by their key or by an account, and is not known to teach that course."""
    identifier = learner_identifiers.c
    digests = (compute_key_digest(realm, user_id), compute_account_digest(realm, user_id))
    is_staff = sa.exists().where(staff.c.course_id == identifier.course_id, staff.c.key == user_id)
    return bool(connection.scalar(sa.select(sa.exists().where(identifier.digest.in_(digests), ~is_staff))))
