"""Builds the forms of the student page, and converts the submitted one to a case update."""

from dataclasses import dataclass

from flask import request
from wtforms import SelectChoice

from forewarn.db.outreach.class_list import Student
from forewarn.services.outreach.cases import CaseUpdate
from forewarn.services.outreach.contacts import FOLLOW_UP_INTERVAL
from forewarn.services.outreach.mailer import can_send_mail
from forewarn.services.outreach.referrals import refer_student
from forewarn.web.context import get_settings
from forewarn.web.i18n import gettext as _
from forewarn.web.panel import forms, student_summary
from forewarn.web.panel.context import PanelContext


@dataclass(frozen=True)
class CaseForms:
    follow_up: forms.FollowUpForm
    correction: forms.CorrectionForm
    extension: forms.ExtensionForm
    referral: forms.ReferralForm

    def parse_update(self, action: str | None) -> CaseUpdate | None:
        """Returns None if `action` is unknown or its form is invalid."""
        follow_up, correction, extension = self.follow_up, self.correction, self.extension
        match action:
            case "follow_up" if follow_up.validate():
                values, state, note = follow_up.tracker.merged_values, follow_up.state.data, follow_up.note.data or ""
                owner = values["owner"] or None
                return lambda editor: editor.record_follow_up(state or None, owner, values["due"], note)
            case "correct" if correction.validate():
                note = correction.note.data or ""
                return lambda editor: editor.apply_correction(correction.kind.data, correction.until.data, note)
            case "refer" if self.referral.validate():
                note, can_mail = (self.referral.note.data or "").strip(), can_send_mail(get_settings())
                return lambda editor: refer_student(editor, note, can_mail)
            case "restore":
                return lambda editor: editor.undo_corrections(keep_no_contact="keep_no_contact" in request.form)
            case "extend" if extension.validate():
                key, note = extension.assessment.data, extension.note.data or ""
                return lambda editor: editor.set_extension(key, extension.get_title(key), extension.due.data, note)
            case "withdraw":
                key = request.form.get("assessment", "")
                return lambda editor: (
                    editor.set_extension(key, extension.get_title(key), None) if key in extension.last_days else None
                )
            case "cancel":
                return lambda editor: editor.cancel_mail(request.form.get("entry", 0, type=int))
        return None


def build_case_forms(panel: PanelContext, student: Student) -> CaseForms:
    """Only the form that the request's `action` names receives the form data."""
    form_data = {request.form.get("action"): forms.get_clean_form_data()}
    context = panel.staff_context
    owner = student.owner or (context.staff_member.viewer.key if student.state is None else "")
    follow_up = forms.FollowUpForm(form_data.get("follow_up"), owner, student.due)
    follow_up.owner.choices = [SelectChoice("", _("Nobody"))] + [
        SelectChoice(key, member.name)
        for key, member in panel.staff_members.items()
        if member.can_view_section(student.section)
    ]
    correction = forms.CorrectionForm(form_data.get("correct"), student, context.today + FOLLOW_UP_INTERVAL)
    summary = panel.load_learner_summaries([student]).get(student.id)
    coursework = [row for row in student_summary.list_coursework(panel.class_summary, summary) if row[0].key]
    assessments = [assessment for assessment, result in coursework if result.state != "not_assigned"]
    missing_keys = [assessment.key for assessment, result in coursework if result.state == "missing"]
    last_days = {key: context.course.to_local_date(due) for key, due in panel.load_extensions(student).items()}
    default_key = missing_keys[0] if len(missing_keys) == 1 else ""
    extension = forms.ExtensionForm(form_data.get("extend"), assessments, last_days, default_key)
    return CaseForms(follow_up, correction, extension, forms.ReferralForm(form_data.get("refer"), prefix="referral"))
