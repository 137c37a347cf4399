"""What the student's own page shows, and the request for help."""

from datetime import UTC, datetime
from typing import NamedTuple

from forewarn.analytics.summaries.types import LearnerSummary
from forewarn.db.advising.advisors import load_advisors
from forewarn.db.courses.lms_people import list_lms_staff
from forewarn.db.outreach import cases
from forewarn.db.outreach.staff_members import list_staff_members
from forewarn.db.outreach.student_page import load_published_assessments
from forewarn.db.privacy.audit import insert_audit_entries
from forewarn.services.outreach.mailer import is_valid_email
from forewarn.services.outreach.staff_context import StaffMember
from forewarn.services.student_page.access import STUDENT_ACTOR, StudentAccess


class DueWork(NamedTuple):
    due: datetime
    title: str


class OwnCoursework(NamedTuple):
    """Has no scores, because an uploaded gradebook or a statement may hold one that the LMS has not released."""

    missing: list[DueWork]
    upcoming: list[DueWork]


class NamedContact(NamedTuple):
    name: str
    email: str  # "" if unknown
    is_advisor: bool


def load_own_coursework(access: StudentAccess, summary: LearnerSummary | None) -> OwnCoursework | None:
    """Returns None if no published assessment has a due date for the student.

    Undated work is omitted, because only the classmates' pace makes it missing.
    """
    panel, context = access.panel, access.panel.staff_context
    published = load_published_assessments(panel.connection, panel.course_id)
    titles = {title.casefold() for title in published.values() if title}  # a merge of origins may replace the key
    rows = sorted(
        (DueWork(due, assessment.title), result.state)
        for assessment, result in zip(panel.class_summary.assessments, summary.work if summary else (), strict=False)
        if (assessment.key in published or assessment.title.casefold() in titles)
        and result.state != "not_assigned"
        and (due := result.get_due(assessment.due))
    )
    if not rows:
        return None
    day_start = context.course.get_day_start(context.today)
    missing = [work for work, state in rows if state == "missing"]
    return OwnCoursework(missing, [work for work, state in rows if state == "open" and work.due >= day_start])


def list_named_contacts(access: StudentAccess) -> list[NamedContact]:
    """The course's instructors who can see the student, then the student's advisors."""
    connection, course_id, student = access.panel.connection, access.panel.course_id, access.student
    members = list(map(StaffMember.from_stored, list_staff_members(connection, course_id)))
    members = [member for member in members if member.can_view_section(student.section) and member.viewer.name]
    # An LMS administrator launches as an instructor of every course.
    members = [member for member in members if not member.viewer.is_lms_administrator] or members
    members = [member for member in members if member.is_instructor] or members
    contacts = [NamedContact(member.name, member.email, is_advisor=False) for member in members] or [
        NamedContact(row.name, row.email or "", is_advisor=False)
        for row in list_lms_staff(connection, course_id=course_id, role="instructor")
        if row.name
    ]
    advisors = load_advisors(connection, [student.id])[student.id]
    contacts += [
        NamedContact(name, advisor.contact_email, is_advisor=True)
        for advisor in advisors
        if (name := advisor.name or advisor.contact_email)
    ]
    return [contact if is_valid_email(contact.email) else contact._replace(email="") for contact in contacts]


def request_help(access: StudentAccess) -> None:
    """Has no effect while an earlier request is pending."""
    panel, learner_id = access.panel, access.student.id
    with panel.database.begin_write() as connection:
        if cases.lock_case(connection, panel.course_id, learner_id).help_requested_at:
            return
        cases.upsert_case(connection, panel.course_id, learner_id, help_requested_at=datetime.now(UTC))
        cases.add_event_entry(connection, panel.course_id, learner_id, "help_requested", STUDENT_ACTOR.key, "")
        entries = STUDENT_ACTOR.build_entries("changed", "asked for help", panel.staff_context.course.key, [learner_id])
        insert_audit_entries(connection, entries)
