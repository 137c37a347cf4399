"""The choices that staff make for a course, as values by path, so that each can be copied and reverted by itself.

A choice that has its default value is absent. Values are in the form in which JSON returns them.
"""

from collections.abc import Mapping
from typing import Any

import msgspec

from forewarn.course import Course
from forewarn.db.courses.catalog import StoredCourse, save_course
from forewarn.db.courses.lineages import ChoicePath
from forewarn.db.database import Connection
from forewarn.db.outreach import staff_members
from forewarn.services.courses.validation import build_validated_course

type Choices = dict[ChoicePath, Any]

COURSE_FIELDS = ("series", "pass_mark", "expected_failure_rate", "target")
# Lists in the settings whose entries are separate choices, and the field that identifies an entry.
_STUDY_ENTRY_KEYS = {"reading": "assessment", "tasks": "item", "homework": "problem"}


def load_choices(connection: Connection, course: StoredCourse) -> Choices:
    """Paths: (field), ("assessment", key, field), ("studies", field[, key]) and ("template", topic, language)."""
    values = msgspec.json.decode(msgspec.json.encode(course.settings))
    choices: Choices = {(name,): values[name] for name in COURSE_FIELDS if name in values}
    if course.settings.series == course.settings.key:
        del choices["series",]
    for adjustment in values.get("adjustments", ()):
        key = adjustment.pop("assessment")
        choices |= {("assessment", key, name): value for name, value in adjustment.items()}
    for name, value in values.get("studies", {}).items():
        if name in _STUDY_ENTRY_KEYS:
            choices |= {("studies", name, entry[_STUDY_ENTRY_KEYS[name]]): entry for entry in value}
        else:
            choices["studies", name] = value
    for topic, language, subject, body in staff_members.list_custom_templates(connection, course.id):
        choices["template", topic, language] = [subject, body]
    return choices


def save_choices(connection: Connection, course: StoredCourse, updates: Mapping[ChoicePath, Any]) -> None:
    """None in `updates` restores the default. The caller holds the lock on course settings."""
    values = msgspec.json.decode(msgspec.json.encode(course.settings))
    adjustments = {entry["assessment"]: entry for entry in values.get("adjustments", ())}
    studies = values.setdefault("studies", {})
    for path, value in updates.items():
        match path:
            case ("template", topic, language) if value:
                row = {"topic": topic, "language": language, "subject": value[0], "body": value[1]}
                staff_members.save_template(connection, course_id=course.id, **row)
            case ("template", topic, language):
                staff_members.delete_template(connection, course.id, topic, language)
            case ("assessment", key, name):
                _set_value(adjustments.setdefault(key, {"assessment": key}), name, value)
                if len(adjustments[key]) == 1:
                    del adjustments[key]
            case ("studies", name, key):
                entries = [entry for entry in studies.get(name, ()) if entry[_STUDY_ENTRY_KEYS[name]] != key]
                studies[name] = [*entries, value] if value else entries
            case ("studies", name):
                _set_value(studies, name, value)
            case ("series",):
                values["series"] = value or course.settings.key
            case (name,):
                _set_value(values, name, value)
    settings = msgspec.convert(values | {"adjustments": list(adjustments.values())}, Course)
    save_course(connection, build_validated_course(settings))


def _set_value(values: dict[str, Any], name: str, value: Any) -> None:
    if value is None:
        values.pop(name, None)
    else:
        values[name] = value
