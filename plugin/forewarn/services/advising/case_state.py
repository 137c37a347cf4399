"""Derives the state of an advising case from its entries, so that it follows the mailer's delivery results."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, tzinfo

from forewarn.db.outreach.cases import CONTACT_KINDS, CONVERSATION_KINDS, WAITING_DELIVERIES, CaseEntry
from forewarn.services.outreach.contacts import FOLLOW_UP_INTERVAL


@dataclass(slots=True)
class CaseState:
    state: str | None = None  # a key of labels.ENTRY_KINDS
    due: date | None = None
    contacted_at: datetime | None = None
    resolved_on: date | None = None
    snoozed_until: date | None = None
    has_waiting_mail: bool = False
    undelivered: bool = False


def derive_case_state(entries: Sequence[CaseEntry], zone: tzinfo) -> CaseState:
    """`entries` is ordered newest first. A message counts as a contact only once it is sent."""
    case = CaseState()
    for entry in reversed(entries):
        if entry.delivery in WAITING_DELIVERIES:
            case.has_waiting_mail = True
        elif entry.delivery in ("failed", "uncertain"):
            case.undelivered = True
        elif is_contact_entry(entry):
            day = entry.at.astimezone(zone).date()
            case.state = entry.kind if entry.kind in CONVERSATION_KINDS else "contacted"
            case.due = entry.until or (case.due if case.due and case.due > day else day + FOLLOW_UP_INTERVAL)
            case.contacted_at, case.resolved_on, case.undelivered = entry.at, None, False
        elif entry.kind == "resolved":
            case.state, case.due, case.undelivered = entry.kind, None, False
            case.resolved_on = entry.at.astimezone(zone).date()
        elif entry.kind == "note" and entry.until:
            case.due = entry.until
            if case.resolved_on:
                case.state = case.resolved_on = None
        elif entry.kind in ("snoozed", "restored"):
            case.snoozed_until = entry.until
    return case


def is_contact_entry(entry: CaseEntry) -> bool:
    return entry.kind in (*CONTACT_KINDS, *CONVERSATION_KINDS) and entry.delivery in (None, "sent")
