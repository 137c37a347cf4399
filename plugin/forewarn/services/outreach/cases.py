"""Staff actions on a student's case. Each action adds one history entry and updates the case."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from forewarn.common.audit_actions import AuditAction
from forewarn.db.courses.catalog import add_staff_key, mark_course_changed
from forewarn.db.courses.extensions import save_extension
from forewarn.db.database import Connection
from forewarn.db.lti.roster_syncs import remove_staff_key
from forewarn.db.outreach import cases, outbox, reopening, statuses
from forewarn.db.outreach.class_list import Student
from forewarn.db.privacy.audit import insert_audit_entries
from forewarn.db.privacy.restrictions import cancel_restricted_mail
from forewarn.services.outreach.contacts import CASE_STATES, FOLLOW_UP_INTERVAL, mark_contacted
from forewarn.services.outreach.snapshot import PanelSnapshot
from forewarn.services.outreach.staff_context import StaffContext

PAUSE_KINDS = ("snoozed", "auditing", "not_student")
CORRECTION_KINDS = ("snoozed", "wrong_flag", "auditing", "not_student", "no_contact")
HANDLED_KINDS = {*CASE_STATES, *cases.CONTACT_KINDS, "referral"}
AUDIT_ACTIONS: dict[str, tuple[AuditAction, str]] = {
    "mailed": ("contacted", "by mail"),
    "copied": ("contacted", "by a message sent by hand"),
    "contacted": ("contacted", "in another way"),
    "summary": ("exported", "summary for an advisor"),
    "replied": ("changed", "recorded a reply"),
    "met": ("changed", "recorded a meeting"),
    "referred": ("changed", "recorded a referral"),
    "referral": ("changed", "referred the student to an advisor"),
    "referral_note": ("changed", "added a note to a referral"),
    "resolved": ("changed", "resolved the case"),
    "snoozed": ("changed", "snoozed the student"),
    "wrong_flag": ("changed", "marked the flag as wrong"),
    "auditing": ("changed", "marked as auditing the course"),
    "not_student": ("changed", "marked as not a student"),
    "no_contact": ("changed", "marked as not to be contacted in the course"),
    "restored": ("changed", "undid corrections"),
    "extension": ("changed", "gave an extension"),
    "extension_withdrawn": ("changed", "withdrew an extension"),
    "mail_cancelled": ("changed", "cancelled a waiting message"),
}
END_OF_DAY = time(23, 59, 59)

type CaseUpdate = Callable[[CaseEditor], object]


@dataclass(frozen=True)
class CaseEditor:
    """Applies one form submission to one student's case. Repeating an `idempotency_key` has no effect."""

    connection: Connection
    context: StaffContext
    student: Student
    idempotency_key: str

    def record_message(self, kind: str, subject: str, body: str) -> int | None:
        """Returns the entry's id, or None for a repeated submission. Mail counts as a contact only once it is sent."""
        if entry_id := self.record_entry(kind, body, subject=subject):
            self._update_case(owner=self.student.owner or self.context.staff_member.viewer.key, undelivered=False)
            if kind != "mailed":
                mark_contacted(self.connection, self.context.scope.course_id, self.student.id, entry_id)
        return entry_id

    def cancel_mail(self, entry_id: int) -> None:
        """Has no effect unless `entry_id` is a queued message to this student."""
        entries = cases.list_case_entries(self.connection, self.context.scope.course_id, [self.student.id])
        if entry_id in {entry.id for entry in entries} and outbox.cancel_entry_mail(self.connection, entry_id):
            self.record_entry("mail_cancelled")

    def record_follow_up(self, state: str | None, owner: str | None, due: date | None, text: str = "") -> None:
        """`state=None` keeps the state. Otherwise an unchanged `due` that is empty or reached is set a week ahead."""
        due = self._resolve_due(state, due)
        if self.record_entry(state or "note", text, until=due):
            self._apply_follow_up(state, owner, due)

    def set_state(self, state: str) -> None:
        """For an action that has recorded its own entry. An unowned case becomes the staff member's."""
        owner = self.student.owner or self.context.staff_member.viewer.key
        self._apply_follow_up(state, owner, self._resolve_due(state, self.student.due))

    def _resolve_due(self, state: str | None, due: date | None) -> date | None:
        if state == "resolved":
            return None
        if state and due == self.student.due and (not due or due <= self.context.today):
            return self.context.today + FOLLOW_UP_INTERVAL
        return due

    def _apply_follow_up(self, state: str | None, owner: str | None, due: date | None) -> None:
        student = self.student
        # Unchanged columns are not written, because a concurrent request may have changed them since `student` loaded.
        changes: dict[str, Any] = {"owner": owner} if owner != student.owner else {}
        if due != student.due:
            changes |= {"due": due, "undelivered": False}
        if state:
            opens_case = state != "resolved" and student.state in (None, *statuses.CLOSED_STATES)
            changes |= {"state": state, "undelivered": False, "help_requested_at": None}
            if state in ("contacted", *cases.CONVERSATION_KINDS) and (opens_case or not student.contacted_at):
                changes["contacted_at"] = datetime.now(UTC)
            if opens_case or state == "resolved" or student.status == "worse":
                changes |= self._build_baseline()
        elif due and student.state in statuses.CLOSED_STATES:
            changes["state"] = None  # a closed case never becomes due
        self._update_case(**changes)

    def apply_correction(self, kind: str, until: date | None, text: str = "") -> None:
        until = until if kind == "snoozed" else None
        if not self.record_entry(kind, text, until=until):
            return
        if kind == "wrong_flag":
            self._update_case(state=kind, due=None, undelivered=False, **self._build_baseline())
        elif kind == "no_contact":
            self._update_case(no_contact=True)
            cancel_restricted_mail(self.connection)
        else:
            self._set_pause(kind, until)

    def undo_corrections(self, keep_no_contact: bool) -> None:
        if self.record_entry("restored"):
            self._set_pause(None, None)
            if self.student.state == "wrong_flag":
                self._update_case(state=None)
            if not keep_no_contact:
                self._update_case(no_contact=False)

    def set_extension(self, assessment_key: str, title: str, last_day: date | None, text: str = "") -> None:
        """The work is due at the end of `last_day`. None withdraws the extension."""
        if self.record_entry("extension" if last_day else "extension_withdrawn", text, title, last_day):
            due = datetime.combine(last_day, END_OF_DAY, self.context.course.zone) if last_day else None
            # Today's run reads only what precedes midnight, and must include the extension.
            recorded_at = self.context.course.get_day_start(self.context.today) - timedelta(seconds=1)
            course_id = self.context.scope.course_id
            save_extension(self.connection, course_id, self.student.id, assessment_key, due, recorded_at)

    def apply_bulk_action(self, action: str | None) -> None:
        if action == "resolve":
            self.record_follow_up("resolved", self.student.owner, None)
        elif action == "snooze" and self.student.status != "paused":
            self.apply_correction("snoozed", self.context.today + FOLLOW_UP_INTERVAL)

    def record_entry(self, kind: str, text: str = "", subject: str = "", until: date | None = None) -> int | None:
        """Adds a history entry and its audit entry. Returns the id, or None if `idempotency_key` was already used."""
        author = self.context.staff_member
        entry_id = cases.add_case_entry(
            self.connection,
            course_id=self.context.scope.course_id,
            learner_id=self.student.id,
            once=self.idempotency_key,
            at=datetime.now(UTC),
            author=author.viewer.key,
            author_name=author.name,
            kind=kind,
            until=until,
            subject=subject,
            text=text,
        )
        if entry_id:
            action, detail = AUDIT_ACTIONS.get(kind, ("changed", kind.replace("_", " ")))
            audit_entries = author.actor.build_entries(action, detail, self.context.course.key, [self.student.id])
            insert_audit_entries(self.connection, audit_entries)
        return entry_id

    def _set_pause(self, kind: str | None, until: date | None) -> None:
        course_id = self.context.scope.course_id
        if kind == "not_student":
            add_staff_key(self.connection, course_id, self.student.key)
        elif self.student.pause == "not_student":
            remove_staff_key(self.connection, course_id, self.student.key)
        if "not_student" in (kind, self.student.pause):
            mark_course_changed(self.connection, course_id)
        self._update_case(pause=kind, pause_until=until)

    def _build_baseline(self) -> dict[str, Any]:
        course_id = self.context.scope.course_id
        return reopening.build_baseline(self.connection, course_id, self.student.id, self.context.today)

    def _update_case(self, **values: Any) -> None:
        cases.upsert_case(self.connection, self.context.scope.course_id, self.student.id, **values)


def update_cases(panel: PanelSnapshot, students: Iterable[Student], idempotency_key: str, update: CaseUpdate) -> None:
    """Applies `update` to the case of each of `students`, in one transaction."""
    with panel.database.begin_write() as connection:
        for student in sorted(students, key=lambda student: student.id):  # a fixed lock order prevents deadlocks
            update(CaseEditor(connection, panel.staff_context, student, idempotency_key))


def exclude_changed_cases(panel: PanelSnapshot, students: list[Student], since: datetime) -> list[Student]:
    """Returns the `students` whose case no colleague has changed after `since`."""
    viewer_key, entries = panel.staff_context.staff_member.viewer.key, panel.list_case_entries(students)
    changes = (
        entry for entry in entries if entry.at > since and entry.author != viewer_key and entry.kind != "summary"
    )
    changed_ids = {entry.learner_id for entry in changes}
    return [student for student in students if student.id not in changed_ids]


def record_summary_export(panel: PanelSnapshot, student: Student) -> None:
    """Records at most one entry per staff member, student and day."""
    idempotency_key = f"summary {panel.staff_context.staff_member.viewer.key} {panel.staff_context.today}"
    update_cases(panel, [student], idempotency_key, lambda editor: editor.record_entry("summary"))
