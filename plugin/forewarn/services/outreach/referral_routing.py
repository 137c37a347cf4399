"""Routes each open referral to the student's current advisors, and reports where it stands."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import batched
from typing import Literal

from forewarn.common.i18n import load_translations, resolve_language
from forewarn.db.advising.advisors import Advisor, load_advisors
from forewarn.db.courses.catalog import get_course_by_id
from forewarn.db.database import Connection, Database
from forewarn.db.outreach import cases, referrals
from forewarn.db.outreach.outbox import Mail, queue_mail
from forewarn.db.outreach.referrals import Referral
from forewarn.db.outreach.statuses import CLOSED_STATES
from forewarn.services.outreach.mailer import can_send_mail, is_valid_email
from forewarn.settings import Settings

ROUTING_BATCH_SIZE = 1_000


@dataclass(frozen=True)
class ReferralRoute:
    referral: Referral
    advisors: list[Advisor]  # the student's current advisors

    @property
    def state(self) -> Literal["closed", "unrouted", "taken_up", "waiting"]:
        """A referral is waiting again once the advisor who took it up no longer has the student."""
        if self.referral.closed_at:
            return "closed"
        if not self.advisors:
            return "unrouted"
        return "taken_up" if any(advisor.id == self.referral.taken_up_by for advisor in self.advisors) else "waiting"

    def compute_routed_to(self, can_mail: bool) -> dict[str, bool]:
        """The value that `referral.routed_to` must have. Each advisor is mailed once, while the referral is waiting."""
        should_mail = can_mail and self.state == "waiting"
        return {
            key: self.referral.routed_to.get(key) or (should_mail and is_valid_email(advisor.contact_email))
            for advisor in self.advisors
            for key in [str(advisor.id)]
        }


def load_latest_routes(
    connection: Connection, course_id: int, learner_ids: Collection[int]
) -> dict[int, ReferralRoute]:
    """The latest referral from `course_id`, by learner id. Takes three queries."""
    advisors = load_advisors(connection, learner_ids)
    rows = referrals.list_referrals(connection, learner_ids, course_id=course_id)
    return {referral.learner_id: ReferralRoute(referral, advisors[referral.learner_id]) for referral in reversed(rows)}


def count_unrouted_referrals(connection: Connection) -> int:
    return sum(route.state == "unrouted" for route in _iter_open_routes(connection))


def route_open_referrals(settings: Settings, database: Database) -> None:
    """Applies caseload changes. A roster sync or a merge of persons can cause one, so this runs periodically."""
    can_mail = can_send_mail(settings)
    with database.begin_read() as connection:
        routes = list(_iter_open_routes(connection))
    for route in routes:
        if route.compute_routed_to(can_mail) != route.referral.routed_to:
            with database.begin_write() as connection:
                if referral := referrals.lock_open_referral(connection, route.referral.id):
                    route_referral(connection, referral, can_mail)


def route_referral(connection: Connection, referral: Referral, can_mail: bool) -> ReferralRoute:
    """Mails new advisors. If the last advisor is gone, the case's follow-up becomes due."""
    route = ReferralRoute(referral, load_advisors(connection, [referral.learner_id])[referral.learner_id])
    routed_to = route.compute_routed_to(can_mail)
    for advisor in route.advisors:
        if routed_to[str(advisor.id)] and not referral.routed_to.get(str(advisor.id)):
            queue_mail(connection, _build_notification(referral, advisor))
    if referral.routed_to and not routed_to:
        case = cases.lock_case(connection, referral.course_id, referral.learner_id)
        today = get_course_by_id(connection, referral.course_id).settings.to_local_date(datetime.now(UTC))
        if case.state not in CLOSED_STATES:
            cases.upsert_case(connection, referral.course_id, referral.learner_id, due=today)
    referrals.update_referral(connection, referral.id, routed_to=routed_to)
    return route


def _iter_open_routes(connection: Connection) -> Iterator[ReferralRoute]:
    for batch in batched(referrals.list_referrals(connection, None, only_open=True), ROUTING_BATCH_SIZE):
        advisors = load_advisors(connection, {referral.learner_id for referral in batch})
        yield from (ReferralRoute(referral, advisors[referral.learner_id]) for referral in batch)


def _build_notification(referral: Referral, advisor: Advisor) -> Mail:
    """Omits the student, the course and the note, because a mailbox is outside the audit log and erasure."""
    _ = load_translations(resolve_language(advisor.locale)).gettext
    paragraphs = [
        _("%(name)s has referred one of your students to you.") % {"name": referral.author_name},
        _("Open Forewarn from your learning system to see the student and the note."),
        advisor.site_url,
    ]
    subject, body = _("A referral is waiting in Forewarn"), "\n\n".join(paragraphs)
    return Mail(course_id=referral.course_id, recipient=advisor.contact_email, subject=subject, body=body)
