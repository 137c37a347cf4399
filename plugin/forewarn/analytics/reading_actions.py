"""BookRoll's names for reading actions, which Forewarn uses for every reading system."""

import re

# BookRoll renamed these in 2025, and replaced spaces by underscores in the rest.
_ACTION_ALIASES = {"QUIZ_ANSWER": "ANSWER_QUIZ", "LINK_CLICK": "CLICK_LINK", "REGIST_CONTENTS": "REGISTER_CONTENTS"}

# In BookRoll, a red marker means important and a yellow one means difficult.
_MARKER_TYPE_BY_COLOR = {
    **dict.fromkeys(("red", "#ff0000", "rgb(255,0,0)"), "important"),
    **dict.fromkeys(("yellow", "#ffff00", "rgb(255,255,0)"), "difficult"),
}


def normalize_action_name(text: str) -> str:
    """Converts to upper snake case: "add marker" becomes ADD_MARKER."""
    return re.sub(r"[\s-]+", "_", text.strip().upper())


def normalize_reading_action(operation: str) -> str:
    name = normalize_action_name(operation)
    return _ACTION_ALIASES.get(name, name)


def parse_marker_type(marker: str | None) -> str | None:
    name = (marker or "").lower().replace(" ", "")
    return _MARKER_TYPE_BY_COLOR.get(name, name or None)
