"""Records messages to students, and queues those that are sent by mail."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Protocol

from forewarn.db.database import Connection
from forewarn.db.outreach import cases, class_list, outbox
from forewarn.db.outreach.cases import CaseEntry
from forewarn.services.outreach.cases import CaseEditor
from forewarn.services.outreach.snapshot import PanelSnapshot

RECENT_CONTACT_WINDOW = timedelta(weeks=1)
REVISION_WINDOW = timedelta(hours=1)  # a draft that is copied again within this time is still one contact


class Recipient(Protocol):
    @property
    def id(self) -> int: ...

    @property
    def email(self) -> str | None: ...


@dataclass(frozen=True)
class OutgoingMessage[R: Recipient]:
    student: R
    subject: str
    body: str
    idempotency_key: str
    seen_contact_id: str  # the recent contact that the sender was shown, or ""

    def is_recorded_by(self, entry: CaseEntry, by_mail: bool) -> bool:
        """Whether `entry` is this same message: a repeated submission, or a recent copy of an earlier revision."""
        if entry.once.partition(" ")[0] != self.idempotency_key or entry.kind != _get_entry_kind(by_mail):
            return False
        if (entry.subject, entry.text) == (self.subject, self.body):
            return entry.delivery not in cases.UNSENT_DELIVERIES
        return not by_mail and entry.at > datetime.now(UTC) - REVISION_WINDOW

    def build_mail(self, course_id: int | None, entry_id: int, sender_name: str, reply_to: str) -> outbox.Mail:
        return outbox.Mail(
            course_id=course_id,
            entry_id=entry_id,
            recipient=self.student.email or "",
            reply_to=reply_to,
            sender_name=sender_name,
            subject=self.subject,
            body=self.body,
        )


def find_recent_contacts(entries: Sequence[CaseEntry]) -> dict[int, CaseEntry]:
    """Returns the latest contact or waiting mail within RECENT_CONTACT_WINDOW by learner id.

    `entries` is ordered newest first.
    """
    cutoff = datetime.now(UTC) - RECENT_CONTACT_WINDOW
    return {
        entry.learner_id: entry
        for entry in reversed(entries)
        if entry.kind in cases.CONTACT_KINDS and entry.delivery not in cases.UNSENT_DELIVERIES and entry.at > cutoff
    }


def find_conflicts[R: Recipient](
    entries: Sequence[CaseEntry], messages: Sequence[OutgoingMessage[R]], by_mail: bool
) -> dict[int, CaseEntry]:
    """Returns the recent contacts that the sender of `messages` was not shown, by learner id."""
    contacts = find_recent_contacts(entries)
    return {
        message.student.id: contact
        for message in messages
        if (contact := contacts.get(message.student.id))
        and str(contact.id) != message.seen_contact_id
        and not message.is_recorded_by(contact, by_mail)
    }


def submit_messages(
    panel: PanelSnapshot, messages: Sequence[OutgoingMessage[class_list.Student]], by_mail: bool
) -> dict[int, CaseEntry]:
    learner_ids = sorted(message.student.id for message in messages)  # a fixed lock order prevents deadlocks
    with panel.database.begin_write() as connection:
        for learner_id in learner_ids:
            cases.lock_case(connection, panel.course_id, learner_id)
        entries = cases.list_case_entries(connection, panel.course_id, learner_ids)
        return record_messages(connection, entries, messages, by_mail, partial(_add_message, connection, panel))


def record_messages[R: Recipient](
    connection: Connection,
    entries: Sequence[CaseEntry],
    messages: Sequence[OutgoingMessage[R]],
    by_mail: bool,
    add_message: Callable[[OutgoingMessage[R], str, str], None],
) -> dict[int, CaseEntry]:
    """Records all `messages` or none. Returns the concurrent contacts that prevented it, by learner id.

    `entries` must be read under the cases' locks. `add_message` takes a message, its kind and its idempotency key.
    """
    if conflicts := find_conflicts(entries, messages, by_mail):
        return conflicts
    for message in messages:
        history = [entry for entry in entries if entry.learner_id == message.student.id]
        if entry := next((entry for entry in history if message.is_recorded_by(entry, by_mail)), None):
            cases.update_entry_text(connection, entry.id, message.subject, message.body)
        else:
            # One form can submit several messages, for example after the first was cancelled.
            add_message(message, _get_entry_kind(by_mail), f"{message.idempotency_key} {len(history)}")
    return {}


def _add_message(
    connection: Connection,
    panel: PanelSnapshot,
    message: OutgoingMessage[class_list.Student],
    kind: str,
    idempotency_key: str,
) -> None:
    sender = panel.staff_context.staff_member
    editor = CaseEditor(connection, panel.staff_context, message.student, idempotency_key)
    if (entry_id := editor.record_message(kind, message.subject, message.body)) and kind == "mailed":
        outbox.queue_mail(connection, message.build_mail(panel.course_id, entry_id, sender.viewer.name, sender.email))


def _get_entry_kind(by_mail: bool) -> str:
    return "mailed" if by_mail else "copied"
