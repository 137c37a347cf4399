"""A course's assessments: the values from its data sources, and the overrides set by staff."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec

from forewarn.course import Adjustment, Course
from forewarn.db.courses.catalog import StoredCourse, get_course_by_key, save_course
from forewarn.db.courses.setup import load_assessment_titles, load_known_assessments
from forewarn.db.database import Connection, Database
from forewarn.errors import ForewarnError
from forewarn.services.courses import validation
from forewarn.services.courses.validation import validate_date, validate_text
from forewarn.services.transactions import with_read_transaction

ADJUSTABLE_FIELDS = ("title", "due", "weight", "max", "optional")
MAX_ADJUSTMENTS = 2_000


class TargetAssessmentError(ForewarnError):
    pass


@dataclass(frozen=True)
class AssessmentConfig:
    key: str
    source_values: Adjustment | None  # None if staff added the assessment and no source has it
    overrides: Adjustment

    @property
    def effective(self) -> Adjustment:
        """The source values with the overrides applied."""
        values = {name: value for name in ADJUSTABLE_FIELDS if (value := getattr(self.overrides, name)) is not None}
        return msgspec.structs.replace(self.source_values or self.overrides, counted=self.overrides.counted, **values)

    @property
    def name(self) -> str:
        return self.effective.title or self.key

    @property
    def is_adjusted(self) -> bool:
        return not self.source_values or self.overrides != Adjustment(self.key)

    def build_overrides(self, **values: Any) -> Adjustment | None:
        """Keeps only the `values` that differ from the source, so that the others track it. None if there are none."""
        source = self.source_values or Adjustment(self.key)
        for name in values.keys() & ADJUSTABLE_FIELDS:
            source_value = bool(source.optional) if name == "optional" else getattr(source, name)
            if values[name] == source_value:
                values[name] = None
        overrides = msgspec.structs.replace(self.overrides, **values)
        return None if self.source_values and overrides == Adjustment(self.key) else overrides


def load_assessment_configs(connection: Connection, course: StoredCourse) -> dict[str, AssessmentConfig]:
    """Returns the configs by key, ordered by due date with undated ones last."""
    rows = load_known_assessments(connection, course).iter_rows(named=True)
    sources = {row["assessment"]: Adjustment(**row) for row in rows}
    overrides = {adjustment.assessment: adjustment for adjustment in course.settings.adjustments}
    configs = [
        AssessmentConfig(key, sources.get(key), overrides.get(key, Adjustment(key))) for key in sources | overrides
    ]
    configs.sort(key=lambda config: config.effective.due or datetime.max.replace(tzinfo=UTC))
    return {config.key: config for config in configs}


class AssessmentCatalog(NamedTuple):
    course: Course
    configs: dict[str, AssessmentConfig]
    suggested_titles: dict[str, str | None]  # of the activities that could be added as assessments


def query_assessment_catalog(connection: Connection, course: StoredCourse) -> AssessmentCatalog:
    configs, titles = load_assessment_configs(connection, course), load_assessment_titles(connection, course)
    return AssessmentCatalog(course.settings, configs, {key: titles[key] for key in titles if key not in configs})


load_assessment_catalog = with_read_transaction(query_assessment_catalog)


def list_assessments(database: Database, course_key: str) -> tuple[Course, dict[str, AssessmentConfig]]:
    with database.begin_read() as connection:
        course = get_course_by_key(connection, course_key)
        return course.settings, load_assessment_configs(connection, course)


def adjust_assessments(database: Database, course_key: str, overrides: Mapping[str, Mapping[str, Any] | None]) -> None:
    """`overrides` maps assessment keys to `Adjustment` fields. An unknown key adds an assessment.

    None as a field's value clears that override. None in place of the fields clears all of them.
    """
    with database.begin_read() as connection:
        course = get_course_by_key(connection, course_key)
        configs = load_assessment_configs(connection, course)
        titles = load_assessment_titles(connection, course) if overrides.keys() - configs.keys() else {}
    updates: dict[str, Adjustment | None] = dict.fromkeys(overrides)
    for key, values in overrides.items():
        if values is not None:
            blank = Adjustment(key, title=titles.get(key))
            config = configs.get(key) or AssessmentConfig(validate_text("key", key), None, blank)
            updates[key] = config.build_overrides(**_validate_overrides(values))
    with validation.lock_course_settings(database) as connection:
        current = get_course_by_key(connection, course_key).settings
        adjustments = merge_adjustments(current, updates)
        _require_target_counted(current, updates, configs)
        save_course(connection, validation.build_validated_course(current, adjustments=adjustments))


def merge_adjustments(course: Course, updates: Mapping[str, Adjustment | None]) -> list[Adjustment]:
    """None in `updates` removes that assessment's adjustment."""
    by_key = {adjustment.assessment: adjustment for adjustment in course.adjustments} | dict(updates)
    if len(merged := list(filter(None, by_key.values()))) > MAX_ADJUSTMENTS:
        raise ForewarnError(f"At most {MAX_ADJUSTMENTS:,} assessments can be adjusted: list them in assessments.csv.")
    return merged


def check_target(connection: Connection, course: StoredCourse, assessment: str) -> None:
    config = load_assessment_configs(connection, course).get(assessment)
    if not config or not config.effective.counted:
        raise ForewarnError(f"{assessment!r} is not a counted assessment of the course: add it, or aim at another.")


def _validate_overrides(values: Mapping[str, Any]) -> Mapping[str, Any]:
    validate_text("title", values.get("title") or "")
    if due := values.get("due"):
        validate_date(due.date())
        return {**values, "due": due.astimezone(UTC)}
    return values


def _require_target_counted(
    course: Course, updates: Mapping[str, Adjustment | None], configs: Mapping[str, AssessmentConfig]
) -> None:
    if course.target and (key := course.target.assessment) in updates and key in configs:
        adjustment = updates[key]
        if not (adjustment.counted if adjustment else configs[key].source_values):
            raise TargetAssessmentError(f"Performance risk is aimed at {configs[key].name}: change the target first.")
