"""What students' reasons and courses' data warnings have in common."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from gettext import NullTranslations
from typing import Any


@dataclass(frozen=True)
class ReasonType:
    """`message` is a msgid, or a function that picks a translated one. It is formatted with `Reason.values`."""

    message: str | Callable[[NullTranslations, Mapping[str, Any]], str]
    next_step: str  # msgid of the advice to staff


def _(message: str) -> str:
    """Marks `message` for extraction. It is translated at display time."""
    return message
