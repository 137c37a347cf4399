"""The wording of the reasons that `reading_signals` builds."""

from collections.abc import Mapping
from gettext import NullTranslations
from typing import Any


def translate_reading_reason(translations: NullTranslations, values: Mapping[str, Any]) -> str:
    """Returns a format string for `values`."""
    _ = translations.gettext
    if values["measure"] == "forecast":
        return _("Reads like the students who scored low on this test in an earlier term")
    scopes = {
        "test": _("the pages that the test covers"),
        "test_so_far": _("the test's pages that the class has reached"),
        "course": _("the pages in the class's reading so far"),
    }
    groups = {
        "half": _("%(fact)s; half of the class, %(reference)s"),
        "quarter": _("%(fact)s; a quarter of the class, %(reference)s"),
    }
    actions = format_actions(translations, values.get("actions", ""))
    fact = _translate_measure(translations, values["measure"], values["count"])
    fact %= {"count": values["count"], "pages": scopes[values["scope"]], "actions": actions}
    reference = f"{values['class_count']}{'%' if values['measure'].endswith('_percent') else ''}"
    return (groups[values["group"]] % {"fact": fact, "reference": reference}).replace("%", "%%")


def format_actions(translations: NullTranslations, actions: str) -> str:
    """`actions` is a space-separated 5-gram. An action without a translation keeps its logged name."""
    _ = translations.gettext
    names = {
        "OPEN": _("open the book"),
        "CLOSE": _("close the book"),
        "NEXT": _("next page"),
        "PREV": _("previous page"),
        "PAGE_JUMP": _("jump to a page"),
        "SEARCH": _("search the text"),
        "SEARCH_JUMP": _("jump to a search result"),
        "ADD_MARKER": _("add a marker"),
        "ADD_MEMO": _("add a memo"),
        "ADD_BOOKMARK": _("add a bookmark"),
    }
    return " → ".join(names.get(action, action.lower().replace("_", " ")) for action in actions.split())


def _translate_measure(translations: NullTranslations, measure: str, count: int) -> str:
    _, ngettext = translations.gettext, translations.ngettext
    return {
        "jumped_percent": _("Has jumped past %(count)s%% of %(pages)s"),
        "opened_percent": _("Has opened %(count)s%% of %(pages)s"),
        "page_seconds": ngettext(
            "Typically spends %(count)s second a page on %(pages)s",
            "Typically spends %(count)s seconds a page on %(pages)s",
            count,
        ),
        "search_count": ngettext(
            "Has made %(count)s search in %(pages)s", "Has made %(count)s searches in %(pages)s", count
        ),
        "jump_count": ngettext("Has made %(count)s jump in %(pages)s", "Has made %(count)s jumps in %(pages)s", count),
        "note_count": ngettext(
            "Has added %(count)s marker, memo or bookmark to %(pages)s",
            "Has added %(count)s markers, memos or bookmarks to %(pages)s",
            count,
        ),
        "back_count": ngettext(
            "Has turned back %(count)s time in %(pages)s", "Has turned back %(count)s times in %(pages)s", count
        ),
        "action_count": ngettext(
            "Has %(count)s recorded action on %(pages)s", "Has %(count)s recorded actions on %(pages)s", count
        ),
        "day_count": ngettext(
            "Has read from %(pages)s on %(count)s day", "Has read from %(pages)s on %(count)s days", count
        ),
        "sequence": ngettext(
            "Has taken the steps “%(actions)s” %(count)s time in %(pages)s",
            "Has taken the steps “%(actions)s” %(count)s times in %(pages)s",
            count,
        ),
    }[measure]
