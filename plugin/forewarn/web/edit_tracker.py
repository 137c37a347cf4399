"""A three-way merge of form values, so that saving a stale page does not revert a colleague's changes."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import msgspec
from wtforms import HiddenField, ValidationError

from forewarn.web.i18n import gettext


class EditTracker(HiddenField):
    """Carries the values that the page was rendered with. The form must call `track_values` in its constructor."""

    def track_values(
        self,
        current: Mapping[str, Any],
        submitted: Mapping[str, Any],
        *,
        overwritten: Collection[str] = (),
        labels: Mapping[str, str] | None = None,
    ) -> None:
        """`overwritten` names count as edited even if unchanged. `labels` is for names that are not form fields."""
        self._current, self._labels = _to_json_values(current), labels or {}
        self._initial = dict(self._current)
        with suppress(msgspec.DecodeError, RecursionError):  # without initial values, compare with the current ones
            self._initial |= msgspec.json.decode(self.data or "", type=dict[str, Any])
        self.edits = {
            name: submitted[name]
            for name, value in _to_json_values(submitted).items()
            if value != self._initial[name] or name in overwritten
        }
        self.merged_values = {**current, **self.edits}

    def pre_validate(self, form: Any) -> None:
        """Rejects the first submission that would replace a concurrent change to the same value."""
        edits = _to_json_values(self.edits)
        if conflicts := [name for name in edits if self._current[name] not in (self._initial[name], edits[name])]:
            self._initial |= {name: self._current[name] for name in conflicts}
            labels = ", ".join(str(self._labels.get(name) or form[name].label.text) for name in conflicts)
            message = gettext("Someone changed “%(fields)s” after you opened this page. Submit again to replace that.")
            raise ValidationError(message % {"fields": labels})

    def _value(self) -> str:
        return msgspec.json.encode(self._initial).decode()


def _to_json_values(values: Mapping[str, Any]) -> dict[str, Any]:
    return msgspec.json.decode(msgspec.json.encode(values), type=dict[str, Any])
