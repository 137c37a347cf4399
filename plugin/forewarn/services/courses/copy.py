"""Copies settings from an earlier offering of a course. Dates, breaks, links and students are never copied."""

from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from msgspec.structs import replace

from forewarn.course import EVENT_KINDS, Adjustment, Course, Target
from forewarn.db.courses.catalog import StoredCourse, list_courses
from forewarn.db.courses.setup import load_assessment_titles
from forewarn.db.database import Connection
from forewarn.errors import ForewarnError
from forewarn.services.courses.assessments import AssessmentConfig, load_assessment_configs, merge_adjustments
from forewarn.services.courses.choices import Choices, load_choices
from forewarn.study_settings import StudySettings

MIN_OVERLAP_BASE = 4  # so that one or two generic titles, such as "Quiz 1", are no sign of a copy


def find_previous_offering(connection: Connection, course: Course) -> StoredCourse | None:
    """Returns the latest course of the same series that starts before `course`."""
    earlier = [other for other in list_courses(connection) if other.settings.start < course.start]
    offerings = [other for other in earlier if course.series == (other.settings.series or other.settings.key)]
    return max(offerings, key=lambda other: other.settings.start, default=None)


def compute_copied_settings(
    connection: Connection, source: StoredCourse, course: StoredCourse
) -> tuple[dict[str, Any], int]:
    """Returns the changes to apply to `course`, and the number of `source`'s assessments that have no match in it."""
    old, new = source.settings, course.settings
    if old.key == new.key:
        raise ForewarnError(f"{new.key} cannot be copied from itself: name an earlier course.")
    previous, current = load_assessment_configs(connection, source), load_assessment_configs(connection, course)
    matches = _match_assessments(previous, current, same_lms_course=bool({*old.activities} & {*new.activities}))
    updates = {config.key: _copy_adjustment(previous[key], config, old, new) for key, config in matches.items()}
    changes: dict[str, Any] = {"series": old.series or old.key, "pass_mark": old.pass_mark}
    if new.expected_failure_rate is None:
        changes["expected_failure_rate"] = old.expected_failure_rate
    changes["adjustments"] = merge_adjustments(new, updates)
    if "timezone" in new.unconfirmed and "timezone" not in old.unconfirmed:
        changes["timezone"] = old.timezone
    if old.target and old.target.assessment in matches:
        changes["target"] = Target(matches[old.target.assessment].key, old.target.mark)
    if new.studies == StudySettings() and all(key in matches and matches[key].key == key for key in previous):
        # Study settings refer to assessments by key.
        undated_tests = tuple(replace(test, start=None) for test in old.studies.reading)
        changes["studies"] = replace(old.studies, reading=undated_tests)
    return changes, len(previous) - len(matches)


def compute_inheritable_choices(connection: Connection, source: StoredCourse, course: StoredCourse) -> Choices:
    """The choices of `source` in terms of `course`'s keys. Omits those whose assessment or item has not appeared.

    Unlike `compute_copied_settings`, it takes only what staff chose, since the LMS supplies this term's own values.
    """
    keys = _map_assessment_keys(
        load_assessment_configs(connection, source), load_assessment_configs(connection, course)
    )
    choices = load_choices(connection, source)
    if any(path[0] == "studies" for path in choices):
        keys = _map_item_keys(connection, source, course) | keys
    inheritable: Choices = {("series",): source.settings.series or source.settings.key}
    for path, value in choices.items():
        with suppress(KeyError):
            match path:
                case ("assessment", key, "counted" | "optional" | "weight" as name):
                    inheritable["assessment", keys[key], name] = value
                case ("studies", name, key):
                    inheritable["studies", name, keys[key]] = _translate_references(value, keys)
                case ("studies", "band_tasks"):
                    inheritable[path] = [keys[key] for key in value]
                case ("target",):
                    inheritable[path] = _translate_references(value, keys)
                case (kind, *_) if kind != "assessment":
                    inheritable[path] = value
    return inheritable


def compute_assessment_overlap(connection: Connection, source: StoredCourse, course: StoredCourse) -> float:
    """The share of the shorter list of assessments that is in the other. A course may show only its first weeks'."""
    previous, current = load_assessment_configs(connection, source), load_assessment_configs(connection, course)
    return len(_map_assessment_keys(previous, current)) / max(MIN_OVERLAP_BASE, min(len(previous), len(current)))


def _map_assessment_keys(
    previous: Mapping[str, AssessmentConfig], current: Mapping[str, AssessmentConfig]
) -> dict[str, str]:
    """Matches by the titles that the sources give, since a copy in the LMS does not have the staff's overrides."""
    previous, current = (
        {
            key: AssessmentConfig(key, row.source_values, Adjustment(key))
            for key, row in configs.items()
            if row.source_values
        }
        for configs in (previous, current)
    )
    matches = _match_assessments(previous, current, same_lms_course=False) if current else {}
    return {key: config.key for key, config in matches.items()}


def _map_item_keys(connection: Connection, source: StoredCourse, course: StoredCourse) -> dict[str, str]:
    previous, current = (
        {
            key: AssessmentConfig(key, Adjustment(key, title=title), Adjustment(key))
            for key, title in load_assessment_titles(connection, offering, EVENT_KINDS).items()
        }
        for offering in (source, course)
    )
    return _map_assessment_keys(previous, current)


def _translate_references(entry: Mapping[str, Any], keys: Mapping[str, str]) -> dict[str, Any]:
    """Raises KeyError for a reference that `keys` lacks. Drops a reading test's `start`, which is last term's."""
    translated = {name: value for name, value in entry.items() if name != "start"}
    translated |= {name: keys[entry[name]] for name in entry.keys() & {"assessment", "item", "problem"}}
    return translated | {name: [keys[key] for key in entry[name]] for name in entry.keys() & {"materials", "questions"}}


def _match_assessments(
    previous: Mapping[str, AssessmentConfig], current: Mapping[str, AssessmentConfig], same_lms_course: bool
) -> dict[str, AssessmentConfig]:
    """Maps keys of `previous` to configs of `current`, matching by key and then by exact title."""
    if not current:
        # A course copied in the LMS gets new activity URLs, so only keys that are not URLs are predictable.
        keys = [key for key in previous if same_lms_course or "://" not in key]
        return {key: AssessmentConfig(key, None, Adjustment(key)) for key in keys}
    matches = {key: current[key] for key in previous if key in current}
    candidates = _index_by_unique_title(config for config in current.values() if config.key not in matches)
    unmatched = _index_by_unique_title(config for config in previous.values() if config.key not in matches)
    return matches | {config.key: candidates[title] for title, config in unmatched.items() if title in candidates}


def _index_by_unique_title(assessments: Iterable[AssessmentConfig]) -> dict[str, AssessmentConfig]:
    """Omits duplicate titles."""
    titled = [(config.effective.title, config) for config in assessments if config.effective.title]
    counts = Counter(title for title, _ in titled)
    return {title: config for title, config in titled if counts[title] == 1}


def _copy_adjustment(source: AssessmentConfig, target: AssessmentConfig, old: Course, new: Course) -> Adjustment | None:
    """Precedence: `target`'s overrides, `source`'s overrides, `target`'s other values, `source`'s other values."""
    values: dict[str, Any] = {"counted": source.effective.counted and target.effective.counted}
    for name in ("title", "weight", "max", "optional"):
        is_override = source.source_values and getattr(source.overrides, name) is not None
        if getattr(target.overrides if is_override else target.effective, name) is None:
            values[name] = getattr(source.effective, name)
    if source.effective.due and not target.effective.due:
        values["due"] = _translate_due_date(source.effective.due, old, new)
    return target.build_overrides(**values)


def _translate_due_date(due: datetime, old: Course, new: Course) -> datetime:
    """Preserves the week of term, the weekday and the local time."""
    weeks = round((new.start - old.start).days / 7)
    return (due.astimezone(old.zone) + timedelta(weeks=weeks)).replace(tzinfo=new.zone).astimezone(UTC)
