"""The panel's forms."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from datetime import date, datetime, timedelta
from typing import Any

from flask import g, request
from werkzeug.datastructures import MultiDict
from wtforms import BooleanField, DateField, Field, Form, HiddenField, IntegerField, SelectField, ValidationError
from wtforms.fields import EmailField, SelectChoice, StringField, TextAreaField
from wtforms.validators import DataRequired, InputRequired, Length, NumberRange, Optional

from forewarn.analytics.summaries.types import AssessmentSummary
from forewarn.common.tokens import hash_token
from forewarn.db.outreach.class_list import Student
from forewarn.services.outreach import mailer, templates
from forewarn.services.outreach.cases import CORRECTION_KINDS, PAUSE_KINDS
from forewarn.services.outreach.contacts import CASE_STATES
from forewarn.web.edit_tracker import EditTracker
from forewarn.web.i18n import get_current_language, gettext
from forewarn.web.i18n import lazy_gettext as _
from forewarn.web.panel import context, labels

MAX_TEXT_LENGTH = 5_000
MAX_DATE_OFFSET = timedelta(days=366)
NOTE_HINT = _("The student may ask to read this. Leave out health details.")


def get_clean_form_data() -> MultiDict[str, str] | None:
    """Returns the POST data with CRLF normalized to LF."""
    if request.method != "POST":
        return None
    fields = request.form.items(multi=True)
    return MultiDict((name, text.replace("\r\n", "\n")) for name, text in fields)


def generate_idempotency_key() -> str:
    return secrets.token_hex(12)


def compute_submission_key() -> str:
    """An idempotency key from all form fields, so that a form edited after back navigation is a new submission."""
    return hash_token(repr(list(request.form.items(multi=True))))


class PanelForm(Form):
    def __init__(self, formdata: MultiDict[str, str] | None = None, **kwargs: Any) -> None:
        super().__init__(formdata, meta={"locales": [get_current_language()]}, **kwargs)


class IdempotentForm(PanelForm):
    once = HiddenField(default=generate_idempotency_key, validators=[InputRequired(), Length(max=64)])


def validate_date_range(form: Form, field: Field) -> None:
    today = datetime.now(g.zone).date()
    if field.data and field.data != field.object_data and not today <= field.data <= today + MAX_DATE_OFFSET:
        raise ValidationError(gettext("Choose a date from today to a year ahead."))


def build_kind_choices(kinds: tuple[str, ...]) -> list[SelectChoice]:
    return [SelectChoice(kind, labels.ENTRY_KINDS[kind]) for kind in kinds]


class FollowUpForm(IdempotentForm):
    state = SelectField(
        _("What happened"),
        choices=[SelectChoice("", _("No change")), *build_kind_choices(CASE_STATES)],
        description=_("“Referred” records a referral that you made elsewhere. It notifies nobody."),
    )
    owner = SelectField(_("Owner"))
    due = DateField(_("Follow-up date"), [Optional()])
    note = TextAreaField(_("Note"), [Length(max=MAX_TEXT_LENGTH)], description=NOTE_HINT)
    tracker = EditTracker()

    def __init__(self, formdata: MultiDict[str, str] | None, owner: str, due: date | None) -> None:
        super().__init__(formdata, owner=owner, due=due)
        cleared = {"due": None} if self.state.data == "resolved" else {}
        submitted = {"owner": self.owner.data or "", "due": self.due.data} | cleared
        self.tracker.track_values({"owner": owner, "due": due}, submitted, overwritten=cleared)

    def validate_due(self, field: Field) -> None:
        if self.tracker.edits.get("due"):
            validate_date_range(self, field)


class ReferralForm(IdempotentForm):
    note = TextAreaField(
        _("Note for the advisor"), [DataRequired(), Length(max=MAX_TEXT_LENGTH)], description=NOTE_HINT
    )


class CorrectionForm(IdempotentForm):
    kind = SelectField(_("Reason"), choices=build_kind_choices(CORRECTION_KINDS))
    until = DateField(_("Until"), [Optional(), validate_date_range], description=_("For a snooze."))
    note = TextAreaField(_("Note"), [Length(max=MAX_TEXT_LENGTH)], description=NOTE_HINT)
    tracker = EditTracker()

    def __init__(self, formdata: MultiDict[str, str] | None, student: Student, until: date) -> None:
        super().__init__(formdata, prefix="correction", until=until)
        kind = self.kind.data
        submitted = {"due": None} if kind == "wrong_flag" else {"kind": kind} if kind in PAUSE_KINDS else {}
        current, field_labels = {"due": student.due, "kind": student.pause}, {"due": gettext("Follow-up date")}
        self.tracker.track_values(current, submitted, overwritten=submitted, labels=field_labels)

    def validate_kind(self, field: Field) -> None:
        if field.data == "snoozed" and not self.until.data:
            raise ValidationError(gettext("A snooze needs a date on which it ends."))


class ExtensionForm(IdempotentForm):
    assessment = SelectField(_("Assessment"), [InputRequired()])
    due = DateField(_("New due date"), [InputRequired()], description=_("The work is due at the end of that day."))
    note = TextAreaField(_("Note"), [Length(max=MAX_TEXT_LENGTH)], description=NOTE_HINT)
    tracker = EditTracker()

    def __init__(
        self,
        formdata: MultiDict[str, str] | None,
        assessments: Sequence[AssessmentSummary],
        last_days: Mapping[str, date],
        default_key: str,
    ) -> None:
        """`last_days` has the student's recorded extensions by assessment key."""
        super().__init__(formdata, prefix="extension", assessment=default_key)
        self.assessments_by_key = {assessment.key: assessment for assessment in assessments}
        self.last_days = last_days
        titles = {assessment.key: assessment.title for assessment in assessments}
        self.assessment.choices = [
            SelectChoice("", gettext("Choose an assessment")),
            *(SelectChoice(*choice) for choice in titles.items()),
        ]
        submitted = {self.assessment.data: self.due.data} if self.assessment.data in titles else {}
        current = {key: last_days.get(key) for key in titles}
        self.tracker.track_values(current, submitted, overwritten=submitted, labels=titles)

    def get_title(self, key: str) -> str:
        """Falls back to `key` for an assessment that is no longer counted."""
        return self.assessments_by_key[key].title if key in self.assessments_by_key else key

    def validate_due(self, field: Field) -> None:
        """Accepts a past date, because an extension may be recorded after the work came in."""
        staff_context, assessment = g.panel.staff_context, self.assessments_by_key.get(self.assessment.data)
        course = staff_context.course
        earliest = course.to_local_date(assessment.due) if assessment and assessment.due else course.start
        if field.data and not earliest <= field.data <= max(earliest, staff_context.today) + MAX_DATE_OFFSET:
            raise ValidationError(gettext("Choose a date from the class's due date to a year ahead."))


class MessageTextForm(PanelForm):
    subject = StringField(_("Subject"), [DataRequired(), Length(max=200)])
    body = TextAreaField(_("Message"), [DataRequired(), Length(max=MAX_TEXT_LENGTH)])

    @property
    def message_template(self) -> templates.MessageTemplate:
        return templates.MessageTemplate(self.subject.data or "", self.body.data or "")

    def list_titles(self) -> list[str]:
        """The names that a message may quote, even if they resemble a placeholder or a risk label."""
        return [g.panel.staff_context.course.name, *(row.title for row in g.panel.class_summary.assessments)]

    def validate_body(self, field: Field) -> None:
        template = self.message_template
        if label := template.find_risk_label(self.list_titles()):
            message = gettext("Leave out “%(words)s”: a message must not label the student.")
            raise ValidationError(message % {"words": label})
        if g.token in template.subject + template.body:
            raise ValidationError(gettext("Leave out the address of this page: it is your personal key to the panel."))


def _reject_placeholders(placeholders: list[str]) -> None:
    if placeholders:
        raise ValidationError(gettext("Forewarn cannot fill in %(field)s.") % {"field": ", ".join(placeholders)})


class TemplateForm(MessageTextForm):
    tracker = EditTracker()

    def __init__(self, formdata: MultiDict[str, str] | None, template: templates.MessageTemplate) -> None:
        super().__init__(formdata, obj=template)
        self.tracker.track_values(asdict(template), asdict(self.message_template))

    def validate_body(self, field: Field) -> None:
        super().validate_body(field)
        _reject_placeholders(self.message_template.find_unknown_placeholders(self.list_titles()))


class MessageForm(MessageTextForm, IdempotentForm):
    include = BooleanField()
    seen = HiddenField()  # id of the student's recent contact when the page was rendered
    digest = HiddenField()  # of the text that "Use this template" may replace without a warning
    basis = HiddenField()  # an encoded DraftBasis

    def set_message(self, message: templates.MessageTemplate) -> None:
        self.subject.data, self.body.data = message.subject, message.body
        self.subject.raw_data = self.body.raw_data = None

    def compute_digest(self) -> str:
        return hash_token(" ".join(f"{self.subject.data} {self.body.data}".split()))

    def validate_body(self, field: Field) -> None:
        """Known placeholders are filled in before validation, so any that remain are unknown or empty."""
        super().validate_body(field)
        _reject_placeholders(self.message_template.find_placeholders(self.list_titles()))


class PreferencesForm(PanelForm):
    capacity = IntegerField(
        _("Students a week"),
        [InputRequired(), NumberRange(1, context.MAX_SELECTED_STUDENTS)],
        description=_("How many names your work list holds each week."),
    )
    reply_to = EmailField(_("Your email address"), description=_("Students' replies and the digest go here."))
    digest = BooleanField(_("Send me a digest on Monday mornings"), description=_("Counts and a link, without names."))

    def validate_reply_to(self, field: Field) -> None:
        if (field.data or self.digest.data) and not mailer.is_valid_email(field.data):
            raise ValidationError(gettext("Enter one email address, such as name@example.edu."))
