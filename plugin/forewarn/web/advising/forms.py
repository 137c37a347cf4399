"""The forms of an advisor's student page and compose page."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from flask import request
from wtforms import DateField, SelectChoice, SelectField, TextAreaField
from wtforms.validators import InputRequired, Length, Optional

from forewarn.services.advising.actions import FOLLOW_UP_KINDS, AdvisingUpdate
from forewarn.services.outreach.contacts import FOLLOW_UP_INTERVAL
from forewarn.web.i18n import lazy_gettext as _
from forewarn.web.panel import forms

_NOTE_HINT = _("Instructors never see this. The student may ask to read it, so leave out health details.")


class FollowUpForm(forms.IdempotentForm):
    kind = SelectField(
        _("What happened"), choices=[SelectChoice("note", _("Only a note")), *forms.build_kind_choices(FOLLOW_UP_KINDS)]
    )
    due = DateField(
        _("Follow-up date"), [Optional(), forms.validate_date_range], description=_("After a contact: in a week.")
    )
    note = TextAreaField(_("Note"), [Length(max=forms.MAX_TEXT_LENGTH)], description=_NOTE_HINT)


class SnoozeForm(forms.IdempotentForm):
    until = DateField(_("Until"), [InputRequired(), forms.validate_date_range])


class ReplyForm(forms.IdempotentForm):
    reply = TextAreaField(
        _("Reply to the instructor"),
        [Length(max=forms.MAX_TEXT_LENGTH)],
        description=_("The staff of that course will read this."),
    )


class MessageForm(forms.MessageForm):
    titles: Sequence[str] = ()

    def list_titles(self) -> list[str]:
        return list(self.titles)


@dataclass(frozen=True)
class CaseForms:
    follow_up: FollowUpForm
    snooze: SnoozeForm
    replies: dict[int, ReplyForm]  # by referral id

    def parse_update(self) -> AdvisingUpdate | None:
        """Returns None if the request's `action` is unknown or its form is invalid."""
        follow_up, referral_id = self.follow_up, request.form.get("referral", 0, type=int)
        reply_form = self.replies.get(referral_id)  # None once the referral is closed
        match request.form.get("action"):
            case "follow_up" if follow_up.validate():
                kind, note = follow_up.kind.data, follow_up.note.data or ""
                due = None if kind == "resolved" else follow_up.due.data
                return lambda editor: (kind != "note" or note or due) and editor.record_entry(kind, note, due)
            case "snooze" if self.snooze.validate():
                return lambda editor: editor.record_entry("snoozed", until=self.snooze.until.data)
            case "restore":
                return lambda editor: editor.record_entry("restored")
            case "cancel":
                return lambda editor: editor.cancel_mail(request.form.get("entry", 0, type=int))
            case "take_up":
                return lambda editor: editor.take_up_referral(referral_id)
            case "close" if not reply_form or reply_form.validate():
                reply = reply_form.reply.data or "" if reply_form else ""
                return lambda editor: editor.close_referral(referral_id, reply)
        return None


def build_case_forms(today: date, referral_ids: Sequence[int]) -> CaseForms:
    """Only the form that the request's `action` and `referral` name receives the form data."""
    form_data = {(request.form.get("action"), request.form.get("referral", type=int)): forms.get_clean_form_data()}
    return CaseForms(
        FollowUpForm(form_data.get(("follow_up", None))),
        SnoozeForm(form_data.get(("snooze", None)), prefix="snooze", until=today + FOLLOW_UP_INTERVAL),
        {id_: ReplyForm(form_data.get(("close", id_)), prefix=f"referral-{id_}") for id_ in referral_ids},
    )
