"""The compose page: one personalized message per student, previewed in full before sending."""

from functools import partial

from flask import Blueprint, redirect, url_for
from flask.typing import ResponseReturnValue

from forewarn.analytics.summaries.types import LearnerSummary
from forewarn.db.outreach.cases import CaseEntry
from forewarn.db.outreach.class_list import Student
from forewarn.services.outreach import messages
from forewarn.services.outreach.contacts import load_recent_outside_contacts
from forewarn.services.outreach.draft_basis import DraftBasis
from forewarn.services.outreach.mailer import can_send_mail, is_valid_email
from forewarn.services.outreach.templates import load_panel_templates, select_topic
from forewarn.web.context import get_app_context
from forewarn.web.panel import forms, labels, student_summary
from forewarn.web.panel.context import PanelContext, require_panel_context
from forewarn.web.panel.drafts import MessageDraft, get_template_choice, handle_compose_request

blueprint = Blueprint("contact", __name__)


@blueprint.route("/write", methods=["GET", "POST"], endpoint="write")
@require_panel_context
def compose_messages(panel: PanelContext) -> ResponseReturnValue:
    students = panel.get_selected_students()
    if not students:
        return redirect(url_for("panel.lists.work", done="nobody"), 303)
    entries, sender = panel.list_case_entries(students), panel.staff_context.staff_member
    drafts = _build_drafts(panel, [student for student in students if student.is_contactable], entries)
    return handle_compose_request(
        drafts,
        entries,
        partial(messages.submit_messages, panel),
        "panel.lists.work",
        layout="panel/layout.html",
        students=students,
        topics=labels.TOPICS,
        outside_contacts=load_recent_outside_contacts(panel.connection, panel.course_id, [row.id for row in students]),
        reply_to=sender.email if sender.has_valid_email else None,
    )


def _build_drafts(
    panel: PanelContext, students: list[Student], entries: list[CaseEntry]
) -> list[MessageDraft[Student]]:
    topic, language = get_template_choice()
    templates, form_data = load_panel_templates(panel, language), forms.get_clean_form_data()
    summaries = panel.load_current_summaries(students)
    recent_contacts = messages.find_recent_contacts(entries)
    sender_can_mail = can_send_mail(get_app_context().settings) and panel.staff_context.staff_member.has_valid_email
    context, drafts = panel.staff_context, []
    for student in students:
        contact, can_mail = recent_contacts.get(student.id), sender_can_mail and is_valid_email(student.email)
        include = len(students) == 1 or (not contact and can_mail == sender_can_mail)
        form = forms.MessageForm(
            form_data, prefix=str(student.id), include=include, seen=str(contact.id if contact else "")
        )
        summary = summaries.get(student.id)
        draft = MessageDraft(panel.update_reasons(student, summary), form, contact, can_mail)
        basis = _build_draft_basis(panel, draft.student, summary, topic)
        names = {"name": student.name, "course": context.course.name, "sender": context.staff_member.name}
        draft.fill_form(templates[basis.topic], names | {"missing_work": ", ".join(basis.missing_titles)}, basis)
        drafts.append(draft)
    return drafts


def _build_draft_basis(
    panel: PanelContext, student: Student, summary: LearnerSummary | None, requested_topic: str
) -> DraftBasis:
    coursework = student_summary.list_coursework(panel.class_summary, summary)
    missing_titles = tuple(assessment.title for assessment, result in coursework if result.state == "missing")
    has_new_activity = bool(summary and summary.has_new_activity)
    topic = select_topic(student, bool(missing_titles), requested_topic, has_new_activity=has_new_activity)
    return DraftBasis(topic, missing_titles, has_new_activity)
