"""Formats actions, n-grams and features for display to instructors. Results store the English form."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from forewarn.common.localizer import ENGLISH, Localizer


def format_action(action: str) -> str:
    """A task's actions are named by its author, so they have no translation."""
    return action.lower().replace("_", " ")


def format_action_path(actions: Iterable[str], localizer: Localizer = ENGLISH) -> str:
    return _join_steps(map(format_action, actions), localizer)


def format_reading_action(action: str, localizer: Localizer = ENGLISH) -> str:
    _ = localizer.gettext
    labels = {
        "OPEN": _("open"),
        "CLOSE": _("close"),
        "NEXT": _("next page"),
        "PREV": _("previous page"),
        "PAGE_JUMP": _("jump to a page"),
        "SEARCH": _("search"),
        "SEARCH_JUMP": _("go to a search result"),
        "BOOKMARK_JUMP": _("go to a bookmark"),
        "MEMO_JUMP": _("go to a note"),
        "ADD_MARKER": _("highlight"),
        "DELETE_MARKER": _("remove a highlight"),
        "ADD_MEMO": _("write a note"),
        "CHANGE_MEMO": _("edit a note"),
        "DELETE_MEMO": _("remove a note"),
        "ADD_BOOKMARK": _("set a bookmark"),
        "DELETE_BOOKMARK": _("remove a bookmark"),
        "LINK_CLICK": _("follow a link"),
        "VIEW": _("view"),
    }
    return labels.get(action) or format_action(action)


def format_reading_ngram(ngram: str, localizer: Localizer = ENGLISH) -> str:
    """Each action in `ngram` has the suffix b (before the test began) or a (after)."""
    actions = ngram.split()
    labels = [format_reading_action(action[:-1], localizer) for action in actions]
    pretest_count = sum(action.endswith("b") for action in actions)
    if 0 < pretest_count < len(labels):
        labels.insert(pretest_count, localizer.gettext("(test begins)"))
    return _join_steps(labels, localizer)


def describe_feature(feature: Sequence[str], localizer: Localizer = ENGLISH) -> str:
    """`feature` is a key of the task study: (kind, *arguments)."""
    _, (kind, *arguments) = localizer.gettext, feature
    if kind == "gram":
        return _("doing %(path)s", path=format_action_path(arguments, localizer))
    first, second, *_unused = *map(format_action, arguments), "", ""
    descriptions = {
        "first": _("time to the first action"),
        "seconds": _("seconds used"),
        "actions": _("actions made"),
        "tfidf": _("how often “%(name)s” was done", name=first),
        "time": _("if and when “%(name)s” came", name=first),
        "idle": _("time since the latest action"),
        "gap": _("pause after action %(number)s", number=first),
        "shortest": _("shortest pause"),
        "longest": _("longest pause"),
        "usual": _("usual pause"),
        "working": _("time from the first action to the latest"),
        "before_simple": _("usual pause before a one-word action"),
        "before_compound": _("usual pause before an action of several parts"),
        "latest": _("uses of “%(name)s” within the latest action", name=first),
        "places": _("different placings of “%(name)s” within actions", name=first),
        "distinct": _("different actions tried"),
        "repeats": _("actions repeated at once"),
        "part": _("uses of “%(name)s” within actions", name=first),
        "parts": _("actions with “%(name)s” in %(number)s of their parts", name=first, number=second),
        "place": _("actions with “%(name)s” as part %(number)s", name=first, number=second),
        "changed": _("actions that change %(number)s of the parts of the one before", number=first),
        "step": _("uses of “%(name)s” within action %(number)s", name=first, number=second),
    }
    return descriptions[kind]


def _join_steps(labels: Iterable[str], localizer: Localizer) -> str:
    runs = ((label, len(list(run))) for label, run in groupby(labels))
    return " → ".join(
        label if count == 1 else localizer.gettext("%(action)s (%(count)s times)", action=label, count=count)
        for label, count in runs
    )
