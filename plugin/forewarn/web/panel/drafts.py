"""Message drafts, and the requests of the compose page, for a course's staff and for advisors."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import quote, urlencode

from flask import redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from forewarn.common.i18n import LANGUAGES, resolve_language
from forewarn.db.outreach.cases import WAITING_DELIVERIES, CaseEntry
from forewarn.services.outreach import messages
from forewarn.services.outreach.draft_basis import DraftBasis, DraftConflict, find_draft_conflict
from forewarn.services.outreach.mailer import can_send_mail, is_valid_email
from forewarn.services.outreach.templates import MessageTemplate
from forewarn.web.context import get_settings
from forewarn.web.i18n import format_date_time, get_current_language
from forewarn.web.i18n import gettext as _
from forewarn.web.panel import forms

# Takes the messages and `by_mail`, and returns the conflicting contacts by student id.
type MessageSubmitter[R: messages.Recipient] = Callable[[list[messages.OutgoingMessage[R]], bool], dict[int, CaseEntry]]


@dataclass
class MessageDraft[R: messages.Recipient]:
    student: R
    form: forms.MessageForm
    recent_contact: CaseEntry | None
    can_mail: bool
    has_kept_edits: bool = False
    fact_conflict: DraftConflict | None = None

    @property
    def mailto_url(self) -> str:
        """Omits a text that is known to be invalid, since without scripts nothing else would check it."""
        message = self.form.message_template
        query = urlencode({"subject": message.subject, "body": message.body.replace("\n", "\r\n")}, quote_via=quote)
        email = self.student.email if is_valid_email(self.student.email) else ""
        is_invalid = self.form.errors or message.find_placeholders()
        return f"mailto:{quote(email or '', safe='@')}?{'' if is_invalid else query}"

    @property
    def contact_warning(self) -> str:
        if not (contact := self.recent_contact):
            return ""
        if contact.delivery in WAITING_DELIVERIES:
            text = _("A message that %(name)s wrote on %(time)s is waiting to be sent.")
        elif contact.delivery == "uncertain":
            text = _("A message that %(name)s wrote on %(time)s may have been delivered.")
        else:
            text = _("%(name)s already contacted this student on %(time)s.")
        return text % {"name": contact.author_name, "time": format_date_time(contact.at)}

    @property
    def fact_warning(self) -> str:
        if not self.fact_conflict:
            return ""
        if titles := ", ".join(self.fact_conflict.resolved_titles):
            return _("No longer missing since this message was drafted: %(titles)s.") % {"titles": titles}
        return _("This student has been active since this message was drafted.")

    def build_message(self) -> messages.OutgoingMessage[R]:
        form, message = self.form, self.form.message_template
        keys = form.once.data or "", form.seen.data or ""
        return messages.OutgoingMessage(self.student, message.subject, message.body, *keys)

    def fill_form(self, template: MessageTemplate, values: Mapping[str, str], basis: DraftBasis) -> None:
        """Fills the placeholders in the submitted text, or in `template` if that is requested or the text is outdated.

        `basis` has the current facts, from which `template` and `values` derive.
        """
        form = self.form
        self.fact_conflict = find_draft_conflict(form.message_template, DraftBasis.decode(form.basis.data), basis)
        if not request.form or request.form.get("action") == "template" or self.fact_conflict:
            self._apply_template(template.fill_placeholders(values))
            if self.fact_conflict or not self.has_kept_edits:
                form.basis.data = basis.encode()
        else:
            form.set_message(form.message_template.fill_placeholders(values))

    def _apply_template(self, message: MessageTemplate) -> None:
        """Keeps an edited text on the first request, so that replacing it takes a second, informed one."""
        form = self.form
        self.has_kept_edits = bool(form.body.data) and form.digest.data != form.compute_digest()
        if not self.has_kept_edits:
            form.set_message(message)
        form.digest.data = form.compute_digest()

    def mark_conflict(self, contact: CaseEntry) -> None:
        """Deselects the draft and shows `contact`, so that sending takes a second, informed submission."""
        self.recent_contact = contact
        self.form.seen.data, self.form.once.data = str(contact.id), forms.generate_idempotency_key()
        self.form.include.data, self.form.include.raw_data = False, None


def get_template_choice() -> tuple[str, str]:
    """Returns the requested topic, which may be empty, and the message language."""
    topic, language = (request.form.get(name, request.args.get(name, "")) for name in ("topic", "language"))
    return topic, resolve_language(language or get_current_language())


def handle_compose_request[R: messages.Recipient](
    drafts: Sequence[MessageDraft[R]],
    entries: Sequence[CaseEntry],
    submit: MessageSubmitter[R],
    work_endpoint: str,
    **context: object,
) -> ResponseReturnValue:
    """`entries` is the students' history. `context` needs `layout`, `students`, `topics` and `reply_to`."""
    action, (topic, language) = request.form.get("action"), get_template_choice()
    selected_drafts, error = [draft for draft in drafts if draft.form.include.data], None
    if action == "check":
        return _check_draft(entries, next(iter(selected_drafts), None))
    if request.method == "POST" and action != "template":
        by_mail = action == "send"
        if not (error := _submit_drafts(submit, selected_drafts, by_mail)):
            return redirect(url_for(work_endpoint, done="queued" if by_mail else "recorded"), 303)
    context |= {"drafts": drafts, "topic": topic, "message_language": language, "languages": LANGUAGES}
    context |= {"has_mail_server": can_send_mail(get_settings()), "work_url": url_for(work_endpoint)}
    return render_template("panel/write.html", error=error, **context), 422 if error else 200


def _check_draft[R: messages.Recipient](
    entries: Sequence[CaseEntry], draft: MessageDraft[R] | None
) -> ResponseReturnValue:
    """Validates without recording. panel.js copies or opens only the text that this returns."""
    if not draft:
        return {"error": _("This student has asked not to be contacted.")}, 422
    if draft.fact_conflict:
        return {"error": f"{draft.fact_warning} {_('Choose “Use this template” to update it.')}"}, 422
    form = draft.form
    if not form.validate():
        return {"error": " ".join(f"{field.label.text}: {error}" for field in form for error in field.errors)}, 422
    if contact := messages.find_conflicts(entries, [draft.build_message()], by_mail=False).get(draft.student.id):
        return {"error": f"{draft.contact_warning} {_('Click again to go on.')}", "seen": contact.id}, 422
    return {"subject": form.subject.data, "body": form.body.data}


def _submit_drafts[R: messages.Recipient](
    submit: MessageSubmitter[R], drafts: list[MessageDraft[R]], by_mail: bool
) -> str | None:
    """Submits all `drafts` or none. Returns an error code for write.html, or None on success."""
    if not drafts:
        return "nobody"
    if any(draft.fact_conflict for draft in drafts):
        return "outdated"
    if [draft for draft in drafts if not draft.form.validate()]:  # no short circuit: every form must get its errors
        return "invalid"
    if by_mail and not all(draft.can_mail for draft in drafts):
        return "no_email"
    conflicts = submit([draft.build_message() for draft in drafts], by_mail)
    for draft in drafts:
        if contact := conflicts.get(draft.student.id):
            draft.mark_conflict(contact)
    return "conflict" if conflicts else None
