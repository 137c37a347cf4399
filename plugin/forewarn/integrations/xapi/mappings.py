"""Selects the profile for a statement and applies the administrator's mapping rules."""

from pathlib import Path
from typing import Literal

import msgspec

from forewarn.common.statement_kind import StatementKind
from forewarn.course import EVENT_KINDS, NonEmptyText
from forewarn.integrations.xapi.profiles import base, bookroll, canvas, ebook, general, moodle, openedx
from forewarn.integrations.xapi.statement import Statement
from forewarn.settings import load_toml_struct


class MappingRule(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A statement that matches all the conditions that are set gets all the values that are set."""

    verb: NonEmptyText | None = None
    object_type: NonEmptyText | None = None
    object_prefix: NonEmptyText | None = None
    meaning: Literal["nothing", "activity", "submission", "grade", "outcome"] | None = None
    action: NonEmptyText | None = None
    kind: str | None = None

    def __post_init__(self) -> None:
        if not (self.verb or self.object_type or self.object_prefix):
            raise ValueError("a rule needs `verb`, `object_type` or `object_prefix`")
        if self.kind not in (None, *EVENT_KINDS):
            raise ValueError(f"`kind` is not one of {', '.join(EVENT_KINDS)}")

    def matches(self, statement: Statement) -> bool:
        return (
            self.verb in (None, statement.verb.id)
            and self.object_type in (None, statement.object.type)
            and (statement.object.id or "").startswith(self.object_prefix or "")
        )


class Mappings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """config/mappings.toml explains the format."""

    extensions: dict[NonEmptyText, NonEmptyText] = {}  # name that a profile reads -> the emitter's key
    rules: tuple[MappingRule, ...] = ()

    def map_statement(self, statement: Statement) -> base.MappedStatement:
        mapped = moodle.map_statement(statement) or self._map_non_moodle_statement(statement)
        for rule in self.rules:
            if rule.matches(statement):
                mapped.action, mapped.kind = rule.action or mapped.action, rule.kind or mapped.kind
                if rule.meaning:
                    mapped.meaning, mapped.score = StatementKind[rule.meaning.upper()], base.extract_score(statement)
        return mapped

    def _map_non_moodle_statement(self, statement: Statement) -> base.MappedStatement:
        extensions = base.collect_extensions(statement)
        extensions |= {
            name: extensions[key]
            for name, emitter_key in self.extensions.items()
            if (key := base.extract_short_name(emitter_key)) in extensions
        }
        return (
            bookroll.map_statement(statement, extensions)
            or canvas.map_statement(statement, extensions)
            or openedx.map_statement(statement, extensions)
            or ebook.map_statement(statement, extensions)
            or general.map_statement(statement, extensions)
        )


def load_mappings(path: Path | None) -> Mappings:
    return load_toml_struct(path, Mappings) if path else Mappings()
