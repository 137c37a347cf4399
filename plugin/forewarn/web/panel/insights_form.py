"""The form for a task's reference paths, and its merged and removed actions."""

import re
from collections.abc import Sequence
from itertools import chain
from typing import Any

from werkzeug.datastructures import MultiDict
from wtforms import Field, TextAreaField, ValidationError
from wtforms.validators import Length

from forewarn.study_settings import MAX_PATH_ACTIONS, MAX_TASK_PATHS, TaskSettings
from forewarn.web.i18n import gettext
from forewarn.web.i18n import lazy_gettext as _
from forewarn.web.panel.forms import PanelForm
lazy from forewarn.studies.attempts import normalize_path  # slow to import

MAX_TEXT_LENGTH = 50_000

_SEPARATOR_PATTERN = re.compile("[,\N{FULLWIDTH COMMA}\N{IDEOGRAPHIC COMMA}\N{RIGHTWARDS ARROW}]")


def _validate_actions(form: TaskForm, field: Field) -> None:
    """Rejects unknown actions, because a mistyped one would silently match nothing."""
    lines = _parse_action_lines(field.data)
    if len(lines) > MAX_TASK_PATHS or any(len(line) > MAX_PATH_ACTIONS for line in lines):
        message = gettext("Give at most %(lines)s lines of %(actions)s actions.")
        raise ValidationError(message % {"lines": MAX_TASK_PATHS, "actions": MAX_PATH_ACTIONS})
    for action in chain(*lines):
        if _normalize_action(action) not in form.known_actions:
            raise ValidationError(gettext("No student has made the action “%(action)s”.") % {"action": action[:80]})


def _build_actions_field(label: str, description: str) -> TextAreaField:
    return TextAreaField(label, [Length(max=MAX_TEXT_LENGTH), _validate_actions], description=description)


class TaskForm(PanelForm):
    paths = _build_actions_field(
        _("Reference paths"), _("One good way through the task on each line, with commas between its actions.")
    )
    merge = _build_actions_field(
        _("Actions that mean the same"), _("One group on each line. It takes the name of its first action.")
    )
    remove = _build_actions_field(_("Actions to leave out"), _("Those that hand in the answer or give it away."))

    def __init__(self, formdata: MultiDict[str, str] | None, task: TaskSettings, logged_actions: Sequence[str]) -> None:
        paths, merge, remove = map(_format_action_lines, (task.paths, task.merge, [task.remove]))
        super().__init__(formdata, paths=paths, merge=merge, remove=remove)
        self.item = task.item
        actions = chain(*task.paths, *task.merge, task.remove, logged_actions)
        self.known_actions = {_normalize_action(action): action for action in actions}

    def validate(self, extra_validators: Any = None) -> bool:
        """Rejects a path that the task's exclusions leave empty, because it would be discarded."""
        if not super().validate(extra_validators):
            return False
        task = self.task
        for path in task.paths:
            if not normalize_path(path, task):
                message = gettext("The path “%(path)s” needs an action other than START, END and those left out.")
                self.paths.errors = [*self.paths.errors, message % {"path": ", ".join(path)[:80]}]
        return not self.paths.errors

    @property
    def task(self) -> TaskSettings:
        paths, merge, remove = map(self._resolve_actions, (self.paths, self.merge, self.remove))
        return TaskSettings(self.item, merge, tuple(dict.fromkeys(chain(*remove))), paths)

    def _resolve_actions(self, field: Field) -> tuple[tuple[str, ...], ...]:
        lines = _parse_action_lines(field.data)
        return tuple(tuple(self.known_actions[_normalize_action(action)] for action in line) for line in lines)


def _parse_action_lines(text: str | None) -> list[list[str]]:
    lines = map(_SEPARATOR_PATTERN.split, (text or "").splitlines())
    return [actions for line in lines if (actions := [action.strip() for action in line if action.strip()])]


def _normalize_action(action: str) -> str:
    """Lets users type an action as the reports display it."""
    return action.lower().replace("_", " ")


def _format_action_lines(lines: Sequence[Sequence[str]]) -> str:
    return "\n".join(", ".join(line) for line in lines)
