"""An advisor's actions on a student. Each is one transaction, with its audit entry."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime

from forewarn.db.advising import cases as advising_cases
from forewarn.db.advising.advisors import Advisor
from forewarn.db.advising.caseloads import find_assigned_learner_id
from forewarn.db.database import Connection, Database
from forewarn.db.outreach import cases, outbox
from forewarn.db.outreach.cases import CaseEntry
from forewarn.db.outreach.help_requests import clear_help_requests
from forewarn.db.privacy.audit import insert_audit_entries
from forewarn.services.advising.ranking import Advisee
from forewarn.services.outreach import messages, referrals
from forewarn.services.outreach.cases import AUDIT_ACTIONS

FOLLOW_UP_KINDS = ("contacted", "replied", "met", "resolved")

type AdvisingUpdate = Callable[[AdvisingEditor], object]


@dataclass(frozen=True)
class AdvisingEditor:
    """Applies one form submission to one student. Repeating an `idempotency_key` has no effect."""

    connection: Connection
    advisor: Advisor
    student: Advisee
    idempotency_key: str

    def record_entry(self, kind: str, text: str = "", until: date | None = None, subject: str = "") -> int | None:
        """Returns the entry's id, or None for a repeated submission or a student who has left the caseload."""
        actor, student = self.advisor.actor, self.student
        if not (learner_id := find_assigned_learner_id(self.connection, self.advisor.id, student.id)):
            return None
        author = {"author": actor.key, "author_name": actor.name, "once": self.idempotency_key}
        content = {"at": datetime.now(UTC), "kind": kind, "until": until, "subject": subject, "text": text}
        entry_id = cases.add_case_entry(self.connection, course_id=None, learner_id=learner_id, **author, **content)
        if not entry_id:
            return None
        if kind in (*FOLLOW_UP_KINDS, *cases.MESSAGE_KINDS):
            levels = {row.course.settings.key: row.enrolment.level or "low" for row in student.slipping}
            advising_cases.save_baseline(self.connection, learner_id, levels)
            if kind != "mailed":  # the mailer clears them once the message is sent
                clear_help_requests(self.connection, student.learner_ids)
        action, detail = AUDIT_ACTIONS.get(kind, ("changed", kind.replace("_", " ")))
        insert_audit_entries(self.connection, actor.build_entries(action, f"advising: {detail}", None, [learner_id]))
        return entry_id

    def cancel_mail(self, entry_id: int) -> None:
        """Has no effect unless `entry_id` is an advisor's queued message to this student."""
        entries = cases.list_case_entries(self.connection, None, self.student.learner_ids)
        if entry_id in {entry.id for entry in entries} and outbox.cancel_entry_mail(self.connection, entry_id):
            self.record_entry("mail_cancelled")

    def take_up_referral(self, referral_id: int) -> None:
        if self._is_open_referral(referral_id):
            referrals.take_up_referral(self.connection, referral_id, self.advisor.id, self.advisor.actor)

    def close_referral(self, referral_id: int, reply: str) -> None:
        if self._is_open_referral(referral_id):
            referrals.close_referral(self.connection, referral_id, self.advisor.id, self.advisor.actor, reply)

    def _is_open_referral(self, referral_id: int) -> bool:
        return any(referral.id == referral_id for referral in self.student.referrals)


def update_case(
    database: Database, advisor: Advisor, student: Advisee, idempotency_key: str, update: AdvisingUpdate
) -> None:
    with database.begin_write() as connection:
        update(AdvisingEditor(connection, advisor, student, idempotency_key))


def submit_messages(
    database: Database,
    advisor: Advisor,
    student: Advisee,
    outgoing: Sequence[messages.OutgoingMessage[Advisee]],
    by_mail: bool,
) -> dict[int, CaseEntry]:
    """Returns the contact by anyone, in any course, that the advisor was not shown and that prevented it."""
    with database.begin_write() as connection:

        def add_message(message: messages.OutgoingMessage[Advisee], kind: str, idempotency_key: str) -> None:
            editor = AdvisingEditor(connection, advisor, student, idempotency_key)
            if (entry_id := editor.record_entry(kind, message.body, subject=message.subject)) and by_mail:
                outbox.queue_mail(connection, message.build_mail(None, entry_id, advisor.name, advisor.contact_email))

        advising_cases.lock_case(connection, student.id)
        entries = advising_cases.list_person_entries(connection, student.learner_ids, with_course_contacts=True)
        return messages.record_messages(connection, entries, outgoing, by_mail, add_message)


def record_list_export(database: Database, advisor: Advisor, student_count: int) -> None:
    entries = advisor.actor.build_entries("exported", "advising: list of students", student_count=student_count)
    database.run_write(insert_audit_entries, entries)
