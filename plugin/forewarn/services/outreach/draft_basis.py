"""Detects a draft that asks for work or activity which has arrived since it was written."""

from collections import Counter
from typing import NamedTuple

import msgspec

from forewarn.services.outreach.templates import INACTIVITY_TOPICS, MessageTemplate


class DraftBasis(msgspec.Struct, frozen=True):
    """The facts behind a draft. Its form carries them, since a run may replace the stored ones before it is sent."""

    topic: str = ""
    missing_titles: tuple[str, ...] = ()
    has_new_activity: bool = False

    @classmethod
    def decode(cls, text: str | None) -> DraftBasis:
        """An absent or malformed `text` gives a basis that nothing outdates."""
        try:
            return msgspec.json.decode(text or "", type=cls)
        except msgspec.DecodeError:
            return cls()

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()


class DraftConflict(NamedTuple):
    resolved_titles: list[str]  # empty if the conflict is the student's activity


def find_draft_conflict(message: MessageTemplate, drafted: DraftBasis, current: DraftBasis) -> DraftConflict | None:
    resolved_titles = [
        title
        for title in Counter(drafted.missing_titles) - Counter(current.missing_titles)
        if drafted.topic == "missed_work" or title in message.subject or title in message.body
    ]
    if resolved_titles or (drafted.topic in INACTIVITY_TOPICS and current.has_new_activity):
        return DraftConflict(resolved_titles)
    return None
