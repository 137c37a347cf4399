"""An admin's changes to the advisors, and to the LMS groups that supply their caseloads."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from forewarn.common.staff import split_sections
from forewarn.db.advising import advisors, caseloads
from forewarn.db.advising.advisors import Advisor
from forewarn.db.courses import catalog
from forewarn.db.courses.catalog import StoredCourse
from forewarn.db.database import Connection, Database
from forewarn.db.lti.platforms import PlatformKind, get_platform_by_name, list_deployments, list_platforms
from forewarn.db.outreach.class_list import load_roster_sections
from forewarn.errors import ForewarnError
from forewarn.integrations.lti.claims import sanitize_claim
from forewarn.services.lti.courses import derive_realm
from forewarn.services.outreach.mailer import is_valid_email
from forewarn.services.outreach.referral_routing import count_unrouted_referrals
from forewarn.services.transactions import with_read_transaction

_NUMERIC_ID = r"[1-9][0-9]{0,19}"
_USER_ID_PATTERNS: dict[PlatformKind, str] = {
    "moodle": _NUMERIC_ID,
    "canvas": _NUMERIC_ID + r"|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
    "other": r"[!-~]{1,255}",
}

get_advisor = with_read_transaction(advisors.get_advisor_by_reference)


class AdvisorSite(NamedTuple):
    """The LMS from which advisors launch."""

    realm: str
    kind: PlatformKind

    def find_problem(self, user_id: str, email: str) -> str | None:
        if not re.fullmatch(_USER_ID_PATTERNS[self.kind], user_id):
            return f"{user_id[:80]!r} is not an LMS user id: use the number in the address of the advisor's profile"
        return f"{email[:80]!r} is not one email address" if email and not is_valid_email(email) else None

    def save_advisor(self, connection: Connection, user_id: str, name: str, email: str) -> Advisor:
        """A Canvas launch has the LTI id, which only Canvas's API can map to a numeric `user_id`."""
        lti_user_id = None if self.kind == "canvas" and user_id.isdigit() else user_id
        return advisors.save_advisor(connection, self.realm, user_id, lti_user_id, sanitize_claim(name), email)


class AdvisingOverview(NamedTuple):
    advisors: list[Advisor]
    student_counts: dict[int, int]  # by advisor id
    groups: list[caseloads.CaseloadGroup]
    imports: list[caseloads.CaseloadImport]
    courses: dict[int, StoredCourse]
    platform_names: list[str]
    unrouted_referral_count: int


def load_overview(database: Database) -> AdvisingOverview:
    with database.begin_read() as connection:
        return AdvisingOverview(
            advisors.list_advisors(connection),
            caseloads.count_caseloads(connection),
            caseloads.list_groups(connection),
            caseloads.list_imports(connection),
            {course.id: course for course in catalog.list_courses(connection)},
            [platform.settings.name for platform in list_platforms(connection)],
            count_unrouted_referrals(connection),
        )


def get_advisor_site(connection: Connection, platform_name: str | None) -> AdvisorSite:
    """`platform_name` may be omitted if all platforms are registrations with one LMS."""
    platforms = [get_platform_by_name(connection, platform_name)] if platform_name else list_platforms(connection)
    sites = {
        AdvisorSite(derive_realm(platform.settings, deployment), platform.settings.kind)
        for platform in platforms
        for deployment in list_deployments(connection, platform.id) or [""]
    }
    if not sites:
        raise ForewarnError("Advisors sign in through an LMS, and none is registered: add a platform first.")
    if len(sites) > 1:
        if len(platforms) == 1:
            raise ForewarnError(f"{platforms[0].settings.name} has several deployments, whose user ids may collide.")
        raise ForewarnError("Several LMSs are registered, whose user ids may collide: name the advisor's platform.")
    return sites.pop()


def add_advisor(database: Database, user_id: str, name: str, email: str, platform_name: str | None = None) -> Advisor:
    """Also changes the name or the address of an existing advisor."""
    user_id, email = user_id.strip(), email.strip()
    with database.begin_write() as connection:
        site = get_advisor_site(connection, platform_name)
        if problem := site.find_problem(user_id, email):
            raise ForewarnError(f"{problem}.")
        return site.save_advisor(connection, user_id, name, email)


def remove_advisor(database: Database, advisor_id: int) -> None:
    """Deletes their assignments. Their notes stay with the students, for the next advisor."""
    database.run_write(advisors.delete_advisor, advisor_id)


def assign_group(database: Database, advisor_id: int, course_key: str, group: str, hides_course: bool) -> None:
    """An empty `group` assigns the whole course."""
    with database.begin_write() as connection:
        course = catalog.get_course_by_key(connection, course_key)
        if not advisors.list_advisors(connection, id=advisor_id):
            raise ForewarnError("That advisor has been removed.")
        if group and group not in (
            names := _list_group_names(load_roster_sections(connection, [course.id])[course.id])
        ):
            raise ForewarnError(f"{course_key} has no group {group!r}. Its groups: {', '.join(names) or 'none'}.")
        caseloads.save_group(connection, advisor_id, course.id, group, hides_course)


def unassign_group(database: Database, advisor_id: int, course_key: str, group: str) -> None:
    with database.begin_write() as connection:
        course_id = catalog.get_course_by_key(connection, course_key).id
        if not caseloads.delete_group(connection, advisor_id=advisor_id, course_id=course_id, section=group):
            raise ForewarnError(
                f"That advisor does not have {f'the group {group!r}' if group else 'all'} of {course_key}."
            )


def _list_group_names(sections: Iterable[str]) -> list[str]:
    return sorted({name for section in sections for name in split_sections(section)})
