"""An advisor's page of one student, and the message to that student."""

from datetime import datetime
from functools import partial
from typing import Any

from flask import Blueprint, g, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from forewarn.db.advising.cases import PersonEntry, list_person_entries
from forewarn.db.advising.students import load_course_names
from forewarn.db.outreach.referrals import list_referrals
from forewarn.services.advising import actions
from forewarn.services.advising.case_state import is_contact_entry
from forewarn.services.advising.course_details import CourseDetail, load_course_details
from forewarn.services.advising.ranking import Advisee
from forewarn.services.advising.templates import ADVISING_TOPICS, build_advising_template
from forewarn.services.outreach.draft_basis import DraftBasis
from forewarn.services.outreach.mailer import can_send_mail, is_valid_email
from forewarn.services.outreach.messages import find_recent_contacts
from forewarn.web.advising import forms
from forewarn.web.advising.context import AdvisingContext, require_advisor
from forewarn.web.context import get_database, get_settings
from forewarn.web.panel import charts, labels, student_summary
from forewarn.web.panel.drafts import MessageDraft, get_template_choice, handle_compose_request
from forewarn.web.panel.forms import compute_submission_key, get_clean_form_data

blueprint = Blueprint("student", __name__, url_prefix="/students/<int:number>")


@blueprint.route("", methods=["GET", "POST"], endpoint="page")
@require_advisor
def show_student(context: AdvisingContext, number: int) -> ResponseReturnValue:
    advisee, connection = context.get_student_or_404(number), context.connection
    case_forms = forms.build_case_forms(datetime.now(g.zone).date(), [referral.id for referral in advisee.referrals])
    if request.method == "POST" and (update := case_forms.parse_update()):
        actions.update_case(get_database(), context.advisor, advisee, compute_submission_key(), update)
        is_cancel = request.form.get("action") == "cancel"  # the entry shows whether it was cancelled in time
        done, anchor = (None, "history") if is_cancel else ("saved", None)
        return redirect(url_for(".page", number=number, done=done, _anchor=anchor), 303)
    entries = list_person_entries(connection, advisee.learner_ids, with_course_contacts=True)
    referrals = list_referrals(connection, advisee.learner_ids)
    course_ids = {
        row.course_id for rows in (entries, referrals, advisee.help_requests) for row in rows if row.course_id
    }
    page = render_template(
        "advising/student.html",
        advisee=advisee,
        courses=[
            _build_course_context(row, entries) for row in load_course_details(get_database(), connection, advisee)
        ],
        entries=entries,
        closed_referrals=[referral for referral in referrals if referral.closed_at],
        course_names=load_course_names(connection, course_ids),
        **vars(case_forms),
    )
    return page, 422 if request.method == "POST" else 200


@blueprint.route("/write", methods=["GET", "POST"], endpoint="write")
@require_advisor
def compose_message(context: AdvisingContext, number: int) -> ResponseReturnValue:
    advisee, advisor = context.get_student_or_404(number), context.advisor
    entries = list_person_entries(context.connection, advisee.learner_ids, with_course_contacts=True)
    return handle_compose_request(
        [_build_draft(context, advisee, entries)] if advisee.is_contactable else [],
        entries,
        partial(actions.submit_messages, get_database(), advisor, advisee),
        "panel.advising.lists.work",
        layout="advising/layout.html",
        students=[advisee],
        topics={topic: labels.TOPICS[topic] for topic in ADVISING_TOPICS},
        reply_to=advisor.contact_email if is_valid_email(advisor.contact_email) else None,
    )


def _build_course_context(detail: CourseDetail, entries: list[PersonEntry]) -> dict[str, Any]:
    """The variables of the macros in panel/student_parts.html."""
    standing, panel, student, summary = detail
    course, weeks = standing.course.settings, student_summary.summarize_weekly_activity(panel.class_summary, summary)
    contact_days = [course.to_local_date(entry.at) for entry in entries if is_contact_entry(entry)]
    return {
        "standing": standing,
        "panel": panel,
        "student": student,
        "learner_summary": summary,
        "may_be_active_later": summary and student_summary.has_unknown_days_since(course, summary, summary.last_active),
        "coursework": student_summary.list_coursework(panel.class_summary, summary),
        "weeks": weeks,
        "activity_chart": weeks and charts.plot_student_activity(course, panel.class_summary, weeks, contact_days),
    }


def _list_missing_titles(detail: CourseDetail, needs_current_facts: bool) -> list[str]:
    """Skips the current facts of a course without missing work, which a draft cannot ask for."""
    standing, panel, student, summary = detail
    if standing.problem or not (summary and any(result.state == "missing" for result in summary.work)):
        return []
    if needs_current_facts:
        summary = panel.load_current_summaries([student]).get(student.id)
    coursework = student_summary.list_coursework(panel.class_summary, summary)
    return [assessment.title for assessment, result in coursework if result.state == "missing"]


def _build_draft(context: AdvisingContext, advisee: Advisee, entries: list[PersonEntry]) -> MessageDraft[Advisee]:
    advisor, contact = context.advisor, find_recent_contacts(entries).get(advisee.id)
    details = load_course_details(get_database(), context.connection, advisee)
    topic, language = get_template_choice()
    # Current facts are slow to load for several courses, and only that template or a submitted text can quote them.
    needs_current_facts = topic == "missed_work" or request.method == "POST"
    missing_work = [
        (title, detail.standing.course.settings.name)
        for detail in details
        for title in _list_missing_titles(detail, needs_current_facts)
    ]
    seen = str(contact.id if contact else "")
    form = forms.MessageForm(get_clean_form_data(), prefix=str(advisee.id), include=True, seen=seen)
    form.titles = [row.standing.course.settings.name for row in details] + [title for title, _ in missing_work]
    can_mail = can_send_mail(get_settings()) and is_valid_email(advisor.contact_email) and is_valid_email(advisee.email)
    if topic not in ADVISING_TOPICS or (topic == "missed_work" and not missing_work):
        topic = "again" if advisee.case.state == "contacted" and not advisee.case.undelivered else "general"
    missing_text = ", ".join(f"{title} ({course_name})" for title, course_name in missing_work)
    draft = MessageDraft(advisee, form, contact, can_mail)
    values = {"name": advisee.name, "sender": advisor.display_name, "missing_work": missing_text}
    basis = DraftBasis(topic, tuple(title for title, _ in missing_work))
    draft.fill_form(build_advising_template(topic, language), values, basis)
    return draft
