from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from werkzeug.datastructures import MultiDict
from wtforms import Choice, Field, Form, SelectChoice, ValidationError, fields
from wtforms.validators import DataRequired, InputRequired, Length, NumberRange, Optional
from wtforms.widgets import NumberInput

from forewarn.course import MAX_COURSE_DURATION, MAX_FAILURE_RATE, MIN_FAILURE_RATE, Course, Target
from forewarn.services.courses.assessments import AssessmentConfig
from forewarn.services.courses.validation import MAX_BREAKS, MAX_DATE, MAX_TEXT_LENGTH, MIN_DATE, Break
from forewarn.web.edit_tracker import EditTracker
from forewarn.web.i18n import get_current_language, gettext
from forewarn.web.i18n import lazy_gettext as _
from forewarn.web.pagination import DEFAULT_PAGE_SIZE

BLANK_BREAK_ROW_COUNT = 2
MAX_NUMERIC_INPUT = 10**9
TIMEZONE_REGIONS = ("Africa", "America", "Antarctica", "Asia", "Atlantic", "Australia", "Europe", "Indian", "Pacific")

FormData = MultiDict[str, str] | None


class NumberField(fields.FloatField):
    widget = NumberInput(step="any")

    def _value(self) -> str:
        return str(super()._value()).removesuffix(".0")  # type: ignore[misc]


def build_failure_rate_field(description: Any) -> NumberField:
    label = _("Out of 100 students, how many usually fail or withdraw?")
    return NumberField(label, [Optional(), NumberRange(MIN_FAILURE_RATE, MAX_FAILURE_RATE)], description=description)


class TimezoneField(fields.SelectField):
    """Also offers the current value, which may be a deprecated zone name."""

    def iter_choices(self) -> Any:
        names = dict.fromkeys(["", *_list_timezones(), self.object_data or ""])
        return (Choice(name, name.replace("_", " "), name == self.data, {}) for name in names)

    def has_groups(self) -> bool:
        return False

    def pre_validate(self, form: Any) -> None:
        if self.data and self.data not in (*_list_timezones(), self.object_data):
            raise ValidationError(gettext("Choose a time zone from the list."))


@cache
def _list_timezones() -> list[str]:
    return ["UTC", *sorted(name for name in available_timezones() if name.startswith(TIMEZONE_REGIONS))]


def strip_text(text: str | None) -> str:
    return (text or "").strip()


def _validate_year(form: Any, field: Field) -> None:
    if field.data and not MIN_DATE.year <= field.data.year <= MAX_DATE.year:
        raise ValidationError(gettext("Check the year."))


class _LocalizedForm(Form):
    def __init__(self, formdata: FormData = None, **kwargs: Any) -> None:
        meta = kwargs.pop("meta", {}) | {"locales": [get_current_language()]}
        super().__init__(formdata, meta=meta, **kwargs)


class BreakForm(_LocalizedForm):
    first = fields.DateField(_("First day"), [Optional(), _validate_year])
    last = fields.DateField(_("Last day"), [Optional(), _validate_year])

    def validate_last(self, field: Field) -> None:
        if field.data and (not self.first.data or field.data < self.first.data):
            raise ValidationError(gettext("A break needs a first day, no later than its last."))


class TermForm(_LocalizedForm):
    start = fields.DateField(_("First day"), [InputRequired(), _validate_year])
    end = fields.DateField(_("Last day"), [InputRequired(), _validate_year])
    timezone = TimezoneField(_("Time zone"), [InputRequired()])
    breaks = fields.FieldList(fields.FormField(BreakForm), max_entries=MAX_BREAKS + BLANK_BREAK_ROW_COUNT)
    tracker = EditTracker()

    def __init__(self, formdata: FormData = None, breaks: Iterable[Break] = (), **values: Any) -> None:
        rows: list[dict[str, Any]] = [{"first": first, "last": last} for first, last in breaks]
        super().__init__(formdata, breaks=rows[:MAX_BREAKS] + [{}] * BLANK_BREAK_ROW_COUNT, **values)
        submitted, values["breaks"] = self._parse_settings(), [(row["first"], row["last"]) for row in rows]
        labels = {"breaks": gettext("Breaks"), "target": gettext("What to predict")}
        self.tracker.track_values({name: values.get(name) for name in submitted}, submitted, labels=labels)

    def validate_end(self, field: Field) -> None:
        if self.start.data and field.data and not 0 <= (field.data - self.start.data).days <= MAX_COURSE_DURATION.days:
            raise ValidationError(gettext("The last day must come after the first, within three years."))

    def to_settings(self) -> dict[str, Any]:
        """Returns the stored value of each setting that the user did not edit."""
        return self.tracker.merged_values

    def _parse_settings(self) -> dict[str, Any]:
        """A break with no last day lasts one day."""
        breaks = [(row["first"], row["last"] or row["first"]) for row in self.breaks.data if row["first"]]
        return {"start": self.start.data, "end": self.end.data, "timezone": self.timezone.data, "breaks": breaks}


class CourseForm(TermForm):
    title = fields.StringField(_("Title"), [Length(max=MAX_TEXT_LENGTH)])
    pass_mark = NumberField(
        _("Pass mark (%)"), [InputRequired(), NumberRange(0, 100)], description=_("A final grade below it is a fail.")
    )
    expected_failure_rate = build_failure_rate_field(
        _("A rough figure serves until there are final results to learn from. If empty, the site's default applies.")
    )
    aim = fields.SelectField(_("Performance risk is the risk of"))
    aim_mark = NumberField(
        _("Mark to reach (%)"), [Optional(), NumberRange(0, 100)], description=_("Only for a single assessment.")
    )

    def __init__(self, formdata: FormData, course: Course, assessments: Mapping[str, AssessmentConfig]) -> None:
        self.course, target = course, course.target
        values = {name: getattr(course, name) for name in ("title", "series", "start", "end", "timezone", "pass_mark")}
        values["expected_failure_rate"] = course.expected_failure_rate
        values |= {"aim": target.assessment, "aim_mark": target.mark} if target else {"aim": ""}
        super().__init__(formdata, course.breaks, target=target, **values)
        names = {key: config.name for key, config in assessments.items() if config.effective.counted}
        names = ({target.assessment: target.assessment} if target else {}) | names
        low_score = gettext("A low score on %(title)s")
        self.aim.choices = [
            SelectChoice("", gettext("Failing or leaving the course")),
            *(SelectChoice(key, low_score % {"title": name}) for key, name in names.items()),
        ]

    def validate_aim(self, field: Field) -> None:
        if field.data and self.aim_mark.data is None:
            raise ValidationError(gettext("Say which mark students should reach."))

    def _parse_settings(self) -> dict[str, Any]:
        target = Target(self.aim.data, self.aim_mark.data or 0) if self.aim.data else None
        settings = {"title": self.title.data or "", "pass_mark": self.pass_mark.data, "target": target}
        return super()._parse_settings() | settings | {"expected_failure_rate": self.expected_failure_rate.data}


class AssessmentForm(_LocalizedForm):
    key = fields.HiddenField()
    counted = fields.BooleanField(_("Counted"))
    optional = fields.BooleanField(_("Optional"))
    due = fields.DateTimeLocalField(
        _("Due"), [Optional(), _validate_year], format=["%Y-%m-%dT%H:%M", "%Y-%m-%dT%H:%M:%S"]
    )
    weight = NumberField(_("Weight"), [Optional(), NumberRange(0, MAX_NUMERIC_INPUT)])
    max = NumberField(_("Out of"), [Optional(), NumberRange(0, MAX_NUMERIC_INPUT)])
    tracker = EditTracker()

    def validate_max(self, field: Field) -> None:
        if field.data == 0:
            raise ValidationError(gettext("Enter a number above 0."))


class AssessmentsForm(_LocalizedForm):
    rows = fields.FieldList(fields.FormField(AssessmentForm), max_entries=DEFAULT_PAGE_SIZE)

    def __init__(
        self, formdata: FormData, configs: Mapping[str, AssessmentConfig], page_keys: Sequence[str], zone: ZoneInfo
    ) -> None:
        super().__init__(formdata, rows=[] if formdata else [_build_row_data(configs[key], zone) for key in page_keys])
        self._timezone = zone
        reset_key = formdata.get("reset") if formdata else None
        # The row that is being reset, and rows removed since the page was rendered, are neither validated nor saved.
        self._saved_rows = [row.form for row in self.rows if row.form.key.data in configs.keys() - {reset_key}]
        for row in self.rows:
            current = _build_row_data(config, zone) if (config := configs.get(row.form.key.data or "")) else {}
            row.form.tracker.track_values(current, {name: row.form[name].data for name in current})

    def check_rows(self) -> bool:
        return all([row.validate() for row in self._saved_rows])  # noqa: C419 (every row must get its errors)

    def to_overrides(self) -> dict[str, dict[str, Any]]:
        """Returns only the fields that the user edited."""
        edits = {row.key.data or "": row.tracker.edits for row in self._saved_rows}
        return {key: _attach_timezone(values, self._timezone) for key, values in edits.items() if values}


class NewAssessmentForm(_LocalizedForm):
    key = fields.StringField(
        _("Address in the LMS, or key"),
        [DataRequired(), Length(max=MAX_TEXT_LENGTH)],
        filters=[strip_text],
        description=_("Scores are matched to it by exactly this."),
    )
    title = fields.StringField(_("Title"), [Length(max=MAX_TEXT_LENGTH)])
    due = fields.DateTimeLocalField(_("Due"), [Optional(), _validate_year], format="%Y-%m-%dT%H:%M")

    def to_overrides(self, zone: ZoneInfo) -> dict[str, dict[str, Any]]:
        values = {name: self[name].data for name in ("title", "due") if self[name].data}
        return {self.key.data or "": _attach_timezone(values, zone)}


def _build_row_data(assessment: AssessmentConfig, zone: ZoneInfo) -> dict[str, Any]:
    values = assessment.effective
    due = values.due and values.due.astimezone(zone).replace(second=0, microsecond=0, tzinfo=None)
    flags = {"counted": values.counted, "optional": bool(values.optional)}
    return {"key": assessment.key, "due": due, "weight": values.weight, "max": values.max, **flags}


def _attach_timezone(values: dict[str, Any], zone: ZoneInfo) -> dict[str, Any]:
    return {key: item.replace(tzinfo=zone) if isinstance(item, datetime) else item for key, item in values.items()}
